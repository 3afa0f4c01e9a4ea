"""The Gmail API, with its quota, its limits and whatever fault is asked for."""

import asyncio
import email
import re
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
from aiohttp import web
from multidict import MultiMapping
from yarl import URL

from gmaild.simulator import replies
from gmaild.simulator.mailbox import SYSTEM_LABELS, Mailbox, Watch
from gmaild.simulator.project import FULL_ACCESS, PROJECT, Project
from gmaild.simulator.pubsub import PubSub
from gmaild.simulator.replies import Json, Refusal, json_reply, without_empty

UNITS = {"watch": 100, "stop": 50, "profile": 1, "labels": 1, "history": 2, "list": 5, "get": 20}
UNITS_WITH_BODY = 60


@dataclass
class Call:
    method: str
    mailbox: Mailbox
    message_id: str
    query: MultiMapping[str]
    body: Json

    @property
    def units(self) -> int:
        has_body = self.method == "get" and self.query.get("format", "full") in ("full", "raw")
        return UNITS_WITH_BODY if has_body else UNITS[self.method]


class Gmail:
    def __init__(self, project: Project, pubsub: PubSub) -> None:
        self._project = project
        self._pubsub = pubsub
        self.counts = Counter[str]()  # each method, "units", and each kind of limit that was hit
        self.fault: Callable[[Call], Refusal | None] = lambda call: None
        self.before_reply: Callable[[Call], Awaitable[object]] | None = None
        self.latency = 0.0
        self.page_size = 500
        self.pads_base64 = True
        self.sends_empty_pages = False
        self.listing_lag = 0.0
        self.minimal_has_history_id = True
        self.knows_expired_cursors = True
        self.unknown_label: Callable[[str], Refusal] = lambda label: replies.invalid(f"Invalid label: {label}")
        self.watch_lifetime = 7 * 86400.0
        self.units_per_minute: int | None = 6000
        self.max_concurrent: int | None = None
        self._spent = defaultdict[Mailbox, deque[tuple[float, int]]](deque)
        self._in_flight = Counter[Mailbox]()

    def routes(self) -> list[web.RouteDef]:
        return [web.route("*", "/gmail/v1/users/{path:.+}", self._single), web.post("/batch{path:.*}", self._batch)]

    async def _single(self, request: web.Request) -> web.Response:
        body = await request.read() if request.body_exists else b""
        return json_reply(await self._answer(request.rel_url, request.headers.get("Authorization", ""), body))

    async def _batch(self, request: web.Request) -> web.Response:
        """gmaild does not batch. This is here for the tools that it is measured against."""
        whole = email.message_from_bytes(
            f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + await request.read()
        )
        parts = []
        for part in list(whole.walk())[1:]:
            text, status = str(part.get_payload()), 200
            own = re.search(r"(?im)^authorization: (.+?)\r?$", text)
            try:
                body = await self._answer(
                    URL(text.split()[1]), own[1] if own else request.headers["Authorization"], b""
                )
            except Refusal as refusal:
                body, status = refusal.body, refusal.code
            name = " ".join(part["Content-ID"].split()).strip("<>")
            head = f"--batch\r\nContent-Type: application/http\r\nContent-ID: <response-{name}>\r\n\r\n"
            encoded = msgspec.json.encode(body).decode()
            parts.append(f"{head}HTTP/1.1 {status} -\r\nContent-Type: application/json\r\n\r\n{encoded}\r\n")
        return web.Response(
            text="".join(parts) + "--batch--\r\n", headers={"Content-Type": "multipart/mixed; boundary=batch"}
        )

    async def _answer(self, url: URL, authorization: str, body: bytes) -> Json | None:
        bearer = self._project.authorise(authorization, "Gmail", "gmail.readonly", FULL_ACCESS)
        user, resource, *rest = url.path.removeprefix("/gmail/v1/users/").split("/")
        method = ("get" if rest else "list") if resource == "messages" else resource
        if method not in UNITS:
            raise web.HTTPNotFound(text="<title>Error 404 (Not Found)!!1</title>", content_type="text/html")
        if (box := self._project.mailboxes.get(bearer.subject)) is None:
            raise replies.precondition_failed()
        if user != "me" and self._project.mailboxes.get(user.lower()) is not box:
            raise Refusal(403, "forbidden", f"Delegation denied for {bearer.subject}")
        call = Call(method, box, rest[0] if rest else "", url.query, msgspec.json.decode(body or b"{}"))
        self._in_flight[box] += 1
        try:
            self._admit(call)
            answer: Json | None = getattr(self, f"_{method}")(call)
            return answer
        finally:
            try:
                if self.latency:
                    await asyncio.sleep(self.latency)
                if self.before_reply:
                    await self.before_reply(call)
            finally:
                self._in_flight[box] -= 1

    def _admit(self, call: Call) -> None:
        box, now = call.mailbox, self._project.now()
        self.counts[call.method] += 1
        if not box.has_gmail:
            raise replies.precondition_failed("Mail service not enabled")
        if box.banned_until > now:
            self.counts["banned"] += 1
            until = datetime.fromtimestamp(box.banned_until, UTC).isoformat(timespec="milliseconds")[:-6]
            raise Refusal(429, "rateLimitExceeded", f"User-rate limit exceeded.  Retry after {until}Z")
        if self.max_concurrent and self._in_flight[box] > self.max_concurrent:
            self.counts["too concurrent"] += 1
            raise replies.too_concurrent()
        if self.units_per_minute:
            spent = self._spent[box]
            while spent and spent[0][0] <= now - 60:
                spent.popleft()
            if sum(units for _, units in spent) + call.units > self.units_per_minute:
                self.counts["over quota"] += 1
                raise replies.over_quota()
            spent.append((now, call.units))
        self.counts["units"] += call.units
        if refusal := self.fault(call):
            raise refusal

    def _watch(self, call: Call) -> Json:
        box, topic, labels = call.mailbox, call.body["topicName"], set(call.body.get("labelIds", ()))
        test_message = f"Error sending test message to Cloud PubSub {topic} :"
        if not topic.startswith(f"projects/{PROJECT}/topics/"):
            raise replies.invalid(f"Invalid topicName does not match projects/{PROJECT}/topics/*")
        if topic not in self._pubsub.topics:
            raise Refusal(404, "notFound", f"{test_message} Resource not found (resource={topic.rpartition('/')[2]}).")
        if not self._pubsub.lets_gmail_publish(topic):
            raise Refusal(403, "forbidden", f"{test_message} User not authorized to perform this action.")
        if box.watch and box.watch.topic != topic and box.watch.expires_at > self._project.now():
            raise replies.invalid(
                "Only one user push notification client allowed per developer (call /stop then try again)"
            )
        for label in labels - box.labels.keys():
            raise replies.invalid(f"Invalid label: {label}")
        box.watch = Watch(topic, labels, self._project.now() + self.watch_lifetime)
        box.notify()
        return {"historyId": str(box.head), "expiration": str(int(box.watch.expires_at * 1000))}

    def _stop(self, call: Call) -> None:
        call.mailbox.watch = None

    def _profile(self, call: Call) -> Json:
        box = call.mailbox
        threads = len({message.thread_id for message in box.messages.values()})
        return {
            "emailAddress": box.notifies_as or box.address,
            "messagesTotal": len(box.messages),
            "threadsTotal": threads,
            "historyId": str(box.head),
        }

    def _labels(self, call: Call) -> Json:
        labels = call.mailbox.labels.items()
        return {
            "labels": [
                {"id": id_, "name": name, "type": "system" if id_ in SYSTEM_LABELS else "user"} for id_, name in labels
            ]
        }

    def _limit(self, call: Call) -> int:
        return min(int(call.query.get("maxResults", 100)), self.page_size)

    def _history(self, call: Call) -> Json:
        box, start, token = call.mailbox, int(call.query["startHistoryId"]), call.query.get("pageToken")
        if self.knows_expired_cursors and not box.oldest_cursor <= start <= box.head:
            raise replies.not_found()
        if token and not token.startswith(f"{start}-"):
            raise replies.invalid("Invalid pageToken")
        after, limit = int(token.partition("-")[2]) if token else start, self._limit(call)
        records = box.records_after(after, limit + 1)
        if self.sends_empty_pages and records and not token:
            return {"historyId": str(box.head), "nextPageToken": f"{start}-{after}"}
        following = f"{start}-{records[limit - 1].id}" if len(records) > limit else None
        page = [box.render(record) for record in records[:limit]]
        return without_empty({"history": page, "nextPageToken": following, "historyId": str(box.head)})

    def _list(self, call: Call) -> Json:
        box, wanted, limit = call.mailbox, set(call.query.getall("labelIds", ())), self._limit(call)
        for label in wanted - box.labels.keys():
            raise self.unknown_label(label)
        hidden = set() if call.query.get("includeSpamTrash") == "true" else {"SPAM", "TRASH"}
        after = int(bound[1]) if (bound := re.search(r"after:(\d+)", call.query.get("q", ""))) else float("-inf")
        found = [
            m for m in box.messages.values() if wanted <= m.labels and not hidden & m.labels and m.received_at >= after
        ]
        if self.listing_lag:
            found = [message for message in found if message.received_at <= self._project.now() - self.listing_lag]
        before = call.query.get("pageToken", "~")
        rest = sorted(
            ((key, m) for m in found if (key := f"{m.received_at:017.3f}{m.id}") < before),
            key=lambda pair: pair[0],
            reverse=True,
        )
        following = rest[limit - 1][0] if len(rest) > limit else None
        page = [message.stub() for _, message in rest[:limit]]
        return without_empty({"messages": page, "nextPageToken": following, "resultSizeEstimate": min(len(found), 501)})

    def _get(self, call: Call) -> Json:
        if call.mailbox.refuses_fetches:
            raise Refusal(403, "forbidden", "Forbidden")
        if not re.fullmatch("[0-9a-f]{1,16}", call.message_id):
            raise replies.invalid("Invalid id value")
        if (message := call.mailbox.messages.get(call.message_id)) is None:
            raise replies.not_found()
        body = message.stub() | {
            "labelIds": sorted(message.labels),
            "historyId": str(message.history_id),
            "internalDate": str(int(message.received_at * 1000)),
            "sizeEstimate": message.size,
        }
        match call.query.get("format", "full"):
            case "raw":
                body["raw"] = message.encoded if self.pads_base64 else message.encoded.rstrip("=")
            case "metadata":
                head = email.message_from_string(message.raw.decode(errors="replace"))
                headers = [{"name": name, "value": " ".join(str(value).split())} for name, value in head.items()]
                body["payload"] = {"mimeType": head.get_content_type(), "headers": headers}
            case "minimal" if not self.minimal_has_history_id:
                del body["historyId"]
            case "full":
                raise replies.invalid("The simulator has no format=full.")
        return without_empty(body)
