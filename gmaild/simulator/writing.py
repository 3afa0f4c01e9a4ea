"""The Gmail methods that change a mailbox. gmaild never calls them; its live test does, with its own credential."""

import base64

from aiohttp import web

from gmaild.simulator import replies
from gmaild.simulator.project import FULL_ACCESS, Project
from gmaild.simulator.replies import Json, Refusal, json_reply

_INSERTED = b"Received: from 0 named unknown by gmailapi.google.com with HTTPREST\r\n"


class GmailWriting:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.marks_inserted_mail = True

    def routes(self) -> list[web.RouteDef]:
        path = "/gmail/v1/users/{user}/{resource:messages|labels}{rest:.*}"
        return [web.post(path, self._request), web.delete(path, self._request)]

    async def _request(self, request: web.Request) -> web.Response:
        bearer = self._project.authorise(request.headers.get("Authorization", ""), "Gmail", FULL_ACCESS)
        box, body = self._project.mailboxes[bearer.subject], await request.json() if request.can_read_body else {}
        if self._project.mailboxes.get(request.match_info["user"]) is not box:
            raise Refusal(403, "forbidden", f"Delegation denied for {bearer.subject}")
        reply: Json | None = None
        match request.method, request.match_info["resource"], *request.match_info["rest"].split("/")[1:]:
            case "POST", "labels":
                reply = {"id": box.create_label(body["name"]), "name": body["name"], "type": "user"}
            case "DELETE", "labels", label if label in box.labels:
                box.delete_label(label)
            case "POST", "messages":
                raw = _INSERTED * self.marks_inserted_mail + base64.urlsafe_b64decode(body["raw"])
                reply = box.messages[box.deliver(raw, body.get("labelIds", ()))].stub()
            case "POST", "messages", message, "modify" if message in box.messages:
                box.relabel(message, body.get("addLabelIds", ()), body.get("removeLabelIds", ()))
                reply = box.messages[message].stub()
            case "POST", "messages", message, "trash" if message in box.messages:
                box.discard(message, "TRASH")
                reply = box.messages[message].stub()
            case "DELETE", "messages", message if message in box.messages:
                box.delete(message)
            case _:
                raise replies.not_found()
        return json_reply(reply)
