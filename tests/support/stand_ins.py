"""Hosted desks, as far as their documentation goes. Each keeps tickets, and refuses what the real one is said to."""

import json
import re
from dataclasses import dataclass, field

LARGEST_FILE = 100_000


@dataclass
class Ticket:
    subject: str
    requester: str | None
    texts: list[str]
    marker: str | None = None
    files: list[str] = field(default_factory=list)
    is_open: bool = True


class StandIn:
    project = None

    def __init__(self):
        self.tickets, self.uploads = {}, {}

    def open(self, subject, requester, text, marker=None):
        assert 0 < len(subject) <= 255 and "\n" not in subject and len(text.encode()) < self.longest_text
        self.tickets[number := len(self.tickets) + 1] = Ticket(subject, requester, [text], marker)
        return number

    def __call__(self, request):
        number = re.search(r"(?:tickets/|issues/|issue/SUP-)(\d+)", request.path)
        if number and not self.tickets.get(int(number[1])):
            return self.deleted, {}
        route = re.sub(r"(SUP-)?\d+(?=/|$)", "N", request.path.removeprefix(self.prefix))
        return self.answer(f"{request.method} {route}", number and self.tickets[int(number[1])], request)

    def listed(self):
        return [(number, ticket) for number, ticket in self.tickets.items() if ticket]


class Zendesk(StandIn):
    prefix, deleted, longest_text = "/api/v2", 404, 64 << 10

    def answer(self, route, ticket, request):
        if route == "POST /uploads":
            if len(request.body) > LARGEST_FILE:
                return 422, {}
            self.uploads[token := f"token-{len(self.uploads)}"] = request.query["filename"]
            return 201, {"upload": {"token": token}}
        if route == "GET /tickets":
            return 200, {
                "tickets": [{"id": n} for n, one in self.listed() if one.marker == request.query["external_id"]]
            }
        if route == "GET /tickets/N/comments":
            return 200, {"comments": [{"body": text} for text in ticket.texts]}
        given = request.body["ticket"]
        comment, number = given["comment"], None
        assert comment["public"] is False and given.get("status", "open") == "open"
        if route == "POST /tickets":
            assert given["requester"]["name"]
            number = self.open(given["subject"], given["requester"]["email"], comment["body"], given["external_id"])
            ticket = self.tickets[number]
        else:
            assert route == "PUT /tickets/N"
            ticket.texts.append(comment["body"])
            ticket.is_open |= "status" in given
        ticket.files += [self.uploads[token] for token in comment["uploads"]]
        return 200, {"ticket": {"id": number}}


class Freshdesk(StandIn):
    prefix, deleted, longest_text = "/api/v2", 405, 1 << 20

    def answer(self, route, ticket, request):
        given = request.body
        match route:
            case "GET /tickets":
                return 200, [{"id": n, "description": one.texts[0]} for n, one in self.listed()]
            case "GET /tickets/N/conversations":
                return 200, [{"body": text} for text in ticket.texts[1:]]
            case "POST /tickets":
                assert (given["status"], given["priority"]) == (2, 1) and "<i>" not in given["description"]
                return 201, {"id": self.open(given["subject"], given["email"], given["description"])}
            case "PUT /tickets/N":
                ticket.is_open = given["status"] == 2
            case "POST /tickets/N/notes" if "attachments[]" in given:
                if len(given["attachments[]"][1]) > LARGEST_FILE:
                    return 400, {}
                ticket.files.append(given["attachments[]"][0])
            case _:
                assert route == "POST /tickets/N/notes" and given["private"] is True
                ticket.texts.append(given["body"])
        return 201, {}


class Jira(StandIn):
    prefix, deleted, longest_text, project = "/rest/api/3", 404, 32_767, "SUP"

    def answer(self, route, ticket, request):
        given = request.body
        match route:
            case "GET /search/jql":
                found = [n for n, one in self.listed() if request.query["jql"] == f"labels={one.marker}"]
                return 200, {"issues": [{"key": f"SUP-{n}"} for n in found]}
            case "GET /issue/N":
                ways = [
                    {"id": id_, "to": {"statusCategory": {"key": key}}} for id_, key in (("31", "done"), ("11", "new"))
                ]
                status = {"statusCategory": {"key": "new" if ticket.is_open else "done"}}
                return 200, {"fields": {"status": status}, "transitions": ways}
            case "GET /issue/N/comment":
                return 200, {"comments": [{"body": {"content": [{"text": text}]}} for text in ticket.texts[1:]]}
            case "POST /issue":
                fields = given["fields"]
                assert fields["project"] == {"key": "SUP"}
                text = fields["description"]["content"][0]["content"][0]["text"]
                return 201, {"key": f"SUP-{self.open(fields['summary'], None, text, *fields['labels'])}"}
            case "POST /issue/N/transitions":
                ticket.is_open = given["transition"]["id"] == "11"
            case "POST /issue/N/attachments":
                assert request.headers["X-Atlassian-Token"] == "no-check"
                if len(given["file"][1]) > LARGEST_FILE:
                    return 413, {}
                ticket.files.append(given["file"][0])
            case _:
                assert route == "POST /issue/N/comment"
                ticket.texts.append(given["body"]["content"][0]["content"][0]["text"])
        return 201, {}


class GitHub(StandIn):
    prefix, deleted, longest_text, project = "/repos/acme/desk", 410, 65_536, "acme/desk"

    def answer(self, route, ticket, request):
        match route:
            case "GET /issues":
                return 200, [{"number": n, "body": one.texts[0]} for n, one in self.listed()]
            case "GET /issues/N":
                return 200, {
                    "state": "open" if ticket.is_open else "closed",
                    "comments": len(ticket.texts),
                    "locked": False,
                }
            case "GET /issues/N/comments":
                return 200, [{"body": text} for text in ticket.texts[1:]]
            case "POST /issues":
                return 201, {"number": self.open(request.body["title"], None, request.body["body"])}
            case "PATCH /issues/N":
                ticket.is_open = request.body["state"] == "open"
            case _:
                assert route == "POST /issues/N/comments"
                ticket.texts.append(request.body["body"])
        return 201, {}


class HubSpot:
    def __init__(self):
        self.contacts, self.files, self.mails = [], [], []

    def __call__(self, request):
        match request.path.rpartition("2026-03/")[2]:
            case "contacts/batch/upsert":
                [contact] = request.body["inputs"]
                self.contacts += {contact["id"]}.difference(self.contacts)
                return 200, {"results": [{"id": str(self.contacts.index(contact["id"]) + 1)}]}
            case "files":
                assert json.loads(request.body["options"]) == {"access": "PRIVATE"}
                self.files.append(request.body["file"][0])
                return 201, {"id": str(len(self.files))}
            case "emails/search":
                marker = request.body["filterGroups"][0]["filters"][0]["value"]
                return 200, {"results": [one for one in self.mails if marker in one["properties"]["hs_email_text"]]}
        self.mails.append(request.body)
        return 201, {}


DESKS = {"zendesk": Zendesk, "freshdesk": Freshdesk, "jira": Jira, "github": GitHub}
