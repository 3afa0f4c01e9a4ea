"""The Directory API's listings of users and of a group's members."""

from aiohttp import web

from gmaild.simulator import replies
from gmaild.simulator.project import Project
from gmaild.simulator.replies import Json, Refusal, json_reply, without_empty


class Directory:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.admins: set[str] = set()
        self.groups: dict[str, list[str]] = {}  # a member may be another group
        self.page_size = 500
        self.fault: Refusal | None = None
        self.lists_nobody = False

    def routes(self) -> list[web.RouteDef]:
        root = "/admin/directory/v1"
        return [web.get(f"{root}/users", self._users), web.get(f"{root}/groups/{{group}}/members", self._members)]

    async def _users(self, request: web.Request) -> web.Response:
        self._admit(request, "admin.directory.user.readonly")
        domain = request.query.get("domain")
        users = [
            {
                "id": box.user_id,
                "primaryEmail": address,
                "suspended": box.is_suspended,
                "archived": box.is_archived,
                "isMailboxSetup": box.has_gmail,
                "orgUnitPath": box.org_unit,
            }
            for address, box in self._project.mailboxes.items()
            if address == box.address and domain in (None, address.partition("@")[2])
        ]
        return self._page(request, "users", users)

    async def _members(self, request: web.Request) -> web.Response:
        self._admit(request, "admin.directory.group.member.readonly")
        if request.match_info["group"] not in self.groups:
            raise replies.not_found()
        members = list(self.groups[request.match_info["group"]])
        for member in members if request.query.get("includeDerivedMembership") == "true" else ():
            members += [inner for inner in self.groups.get(member, ()) if inner not in members]
        return self._page(request, "members", [without_empty(self._member(member)) for member in members])

    def _member(self, address: str) -> Json:
        """Someone outside the Workspace has no status."""
        box = self._project.mailboxes.get(address)
        status = box and ("ARCHIVED" if box.is_archived else "SUSPENDED" if box.is_suspended else "ACTIVE")
        return {"email": address, "type": "GROUP" if address in self.groups else "USER", "status": status}

    def _admit(self, request: web.Request, scope: str) -> None:
        if (
            self._project.authorise(request.headers.get("Authorization", ""), "Admin SDK", scope).subject
            not in self.admins
        ):
            raise Refusal(403, "forbidden", "Not Authorized to access this resource/api")
        if self.fault:
            raise self.fault

    def _page(self, request: web.Request, key: str, items: list[Json]) -> web.Response:
        items = [] if self.lists_nobody else items
        start = int(request.query.get("pageToken", 0))
        end = start + min(int(request.query.get("maxResults", 100)), self.page_size)
        return json_reply(
            without_empty({key: items[start:end], "nextPageToken": str(end) if end < len(items) else None})
        )
