"""Lists the mailboxes of a Workspace domain, org unit or group."""

from pathlib import PurePosixPath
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
    id: str = ""
    suspended: bool = False
    archived: bool = False
    is_mailbox_setup: bool = True
    org_unit_path: str = "/"


class _Member(Resource):
    email: str = ""
    id: str = ""
    type: str = "USER"
    status: str = "ACTIVE"


class _Page(Resource):
    users: list[_User] = []
    members: list[_Member] = []
    next_page_token: str | None = None


async def list_addresses(http: Http, auth: Auth, root: str, source: schema.Directory) -> dict[str, str]:
    """By user id. The whole listing or an error, never a part of it."""
    if source.group:
        scope, path = MEMBERS_SCOPE, f"groups/{quote(source.group)}/members"
        query = {"includeDerivedMembership": "true", "maxResults": "200"}
    else:
        scope, path = USERS_SCOPE, "users"
        query = {"maxResults": "500"} | ({"domain": source.domain} if source.domain else {"customer": "my_customer"})
    token = auth.delegated(source.admin, scope)
    addresses: dict[str, str] = {}
    for _ in range(MAX_PAGES):
        try:
            page = (await http.call(token, "GET", f"{root}/admin/directory/v1/{path}?{urlencode(query)}")).decode(_Page)
        except Rejected as error:
            raise AccessDenied(f"{error}. Check that {source.name} exists, and {source.admin} may read it.") from None
        found = [(user.id, user.primary_email) for user in page.users if _wanted(user, source.org_unit or "/")]
        found += [(one.id, one.email) for one in page.members if one.type == "USER" and one.status != "SUSPENDED"]
        addresses |= {user_id or address: address.lower() for user_id, address in found if address}
        if not page.next_page_token:
            return addresses
        query["pageToken"] = page.next_page_token
    raise Rejected(f"the listing of {source.name} has over {MAX_PAGES} pages. List its org units one by one.")


def _wanted(user: _User, org_unit: str) -> bool:
    inside = PurePosixPath(user.org_unit_path.lower()).is_relative_to(PurePosixPath("/", org_unit.lower()))
    return inside and user.is_mailbox_setup and not user.suspended and not user.archived
