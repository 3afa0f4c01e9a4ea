"""Lists the mailboxes of a Workspace domain, org unit or group."""

from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import quote, urlencode

from gmaild.config import schema
from gmaild.google.auth import Auth
from gmaild.google.errors import AccessDenied, Rejected
from gmaild.google.http import Http
from gmaild.google.resources import Resource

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
    status: str = ""  # someone outside the Workspace has none


class _Page(Resource):
    users: list[_User] = []
    members: list[_Member] = []
    next_page_token: str | None = None


class Listed(NamedTuple):
    addresses: dict[str, str]  # by user id
    left_out: list[str]  # a group's archived and outside members, whom delegation cannot reach


async def list_addresses(http: Http, auth: Auth, root: str, source: schema.Directory) -> Listed:
    """The whole listing or an error, never a part of it."""
    if source.group:
        scope, path = MEMBERS_SCOPE, f"groups/{quote(source.group)}/members"
        query = {"includeDerivedMembership": "true", "maxResults": "200"}
    else:
        scope, path = USERS_SCOPE, "users"
        query = {"maxResults": "500"} | ({"domain": source.domain} if source.domain else {"customer": "my_customer"})
    token = auth.delegated(source.admin, scope)
    addresses: dict[str, str] = {}
    left_out: list[str] = []
    for _ in range(MAX_PAGES):
        try:
            page = (await http.call(token, "GET", f"{root}/admin/directory/v1/{path}?{urlencode(query)}")).decode(_Page)
        except Rejected as error:
            raise AccessDenied(f"{error}. Check that {source.name} exists, and {source.admin} may read it.") from None
        found = [(user.id, user.primary_email) for user in page.users if _wanted(user, source.org_unit or "/")]
        people = [member for member in page.members if member.type not in ("GROUP", "CUSTOMER")]
        found += [(member.id, member.email) for member in people if member.status == "ACTIVE"]
        left_out += [member.email.lower() for member in people if member.status not in ("ACTIVE", "SUSPENDED")]
        addresses |= {user_id or address: address.lower() for user_id, address in found if address}
        if not page.next_page_token:
            return Listed(addresses, left_out)
        query["pageToken"] = page.next_page_token
    raise Rejected(f"the listing of {source.name} has over {MAX_PAGES} pages. List its org units one by one.")


def _wanted(user: _User, org_unit: str) -> bool:
    inside = PurePosixPath(user.org_unit_path.lower()).is_relative_to(PurePosixPath("/", org_unit.lower()))
    return inside and user.is_mailbox_setup and not user.suspended and not user.archived
