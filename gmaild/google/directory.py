"""Lists the mailboxes of a Workspace domain, org unit or group."""

from urllib.parse import quote, urlencode

from gmaild.config import schema
from gmaild.google.auth import Auth
from gmaild.google.errors import AccessDenied, Rejected
from gmaild.google.gmail import Resource
from gmaild.google.http import Http

USERS_SCOPE = "https://www.googleapis.com/auth/admin.directory.user.readonly"
MEMBERS_SCOPE = "https://www.googleapis.com/auth/admin.directory.group.member.readonly"
MAX_PAGES = 10_000


class _User(Resource):
    primary_email: str
    suspended: bool = False
    archived: bool = False
    is_mailbox_setup: bool = True
    org_unit_path: str = "/"


class _Member(Resource):
    email: str = ""
    type: str = "USER"
    status: str = "ACTIVE"


class _Page(Resource):
    users: list[_User] = []
    members: list[_Member] = []
    next_page_token: str | None = None


async def list_addresses(http: Http, auth: Auth, root: str, source: schema.Directory) -> set[str]:
    """The whole listing or an error, never a part of it."""
    if source.group:
        scope, path = MEMBERS_SCOPE, f"groups/{quote(source.group)}/members"
        query = {"includeDerivedMembership": "true", "maxResults": "200"}
    else:
        scope, path = USERS_SCOPE, "users"
        query = {"maxResults": "500"} | ({"domain": source.domain} if source.domain else {"customer": "my_customer"})
    token = auth.delegated(source.admin, scope)
    addresses: set[str] = set()
    for _ in range(MAX_PAGES):
        try:
            page = (await http.call(token, "GET", f"{root}/admin/directory/v1/{path}?{urlencode(query)}")).decode(_Page)
        except Rejected as error:
            raise AccessDenied(f"{error}. Check that {source.name} exists, and {source.admin} may read it.") from None
        addresses.update(user.primary_email.lower() for user in page.users if _wanted(user, source.org_unit or "/"))
        addresses.update(
            member.email.lower() for member in page.members if member.type == "USER" and member.status != "SUSPENDED"
        )
        if not page.next_page_token:
            return addresses - {""}
        query["pageToken"] = page.next_page_token
    raise Rejected(f"the listing of {source.name} has over {MAX_PAGES} pages. List its org units one by one.")


def _wanted(user: _User, org_unit: str) -> bool:
    inside = f"{user.org_unit_path.rstrip('/')}/".lower().startswith(
        f"/{org_unit.strip('/')}".rstrip("/").lower() + "/"
    )
    return inside and user.is_mailbox_setup and not user.suspended and not user.archived
