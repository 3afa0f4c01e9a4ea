"""What the kinds of destination that are sent the event itself have in common: its content, and its size."""

from abc import abstractmethod
from contextlib import closing
from typing import Literal

import msgspec

from gmaild.config.values import Size
from gmaild.delivery.sender import WITH_CONTENT, Clients, DestinationKind, Envelope, Outcome, OutgoingEvent, Sender
from gmaild.delivery.spool import Spool
from gmaild.mail import best_effort
from gmaild.mail.content import Wanted, with_content
from gmaild.model import Attachment, Included
from gmaild.problems import Problem
from gmaild.sandbox.scheduler import Held, Source
from gmaild.store.mail.mail_loader import NotStored


class EventDestination(DestinationKind, kw_only=True):
    """One that is sent each event as JSON."""

    include: list[Literal[Included, "attachments", "raw"]] = []
    max_bytes: Size | None = None

    @property
    def needs_content(self) -> bool:
        return bool(self.include)

    def wanted(self, most_bytes: int, default_bytes: int) -> Wanted:
        return Wanted(frozenset(self.include), min(int(self.max_bytes or default_bytes), most_bytes))


async def add_content(clients: Clients, name: str, mail: Source, event_json: bytes, wanted: Wanted) -> Held[bytes]:
    """Adds what is wanted to an event's message. `name` says in the log which message this is."""
    try:
        read = []
        if "attachment_text" in wanted.include:
            listed = msgspec.json.decode(event_json)["data"]["message"]["attachments"]
            read = await clients.texts.of_each(mail, msgspec.convert(listed, list[Attachment]), wanted.max_bytes)
        if "reply_text" in wanted.include:
            message = msgspec.json.decode(event_json)["data"]["message"]
            wanted = wanted._replace(original=await clients.original(message["mailbox"], message["in_reply_to"]))
        return await best_effort.hold(clients.sandbox, name, with_content, mail, event_json, wanted, read)
    except NotStored:
        return Held(with_content(None, "nothing", event_json, wanted))


async def filled(clients: Clients, outgoing: OutgoingEvent, wanted: Wanted) -> Held[bytes]:
    return await add_content(clients, f"event {outgoing.envelope.seq}", outgoing.mail, outgoing.body, wanted)


class JsonSender(Sender):
    def __init__(self, clients: Clients, table: EventDestination, most_bytes: int, default_bytes: int) -> None:
        self._clients = clients
        self._wanted = table.wanted(most_bytes, default_bytes)

    def needs_mail(self, event_type: str) -> bool:
        return bool(self._wanted.include) and event_type in WITH_CONTENT

    async def send(self, outgoing: OutgoingEvent) -> Outcome:
        with await self._body(outgoing) as held:
            if len(held.value) > self._wanted.max_bytes:
                return Outcome(Problem.of("too_large", limit=int(self._wanted.max_bytes)), blames_event=True)
            body = await Spool.of([held.value], self._clients.spool_folder)
        with closing(body):
            return await self._transmit(outgoing.envelope, body)

    async def _body(self, outgoing: OutgoingEvent) -> Held[bytes]:
        if self.needs_mail(outgoing.envelope.type):
            return await filled(self._clients, outgoing, self._wanted)
        return Held(outgoing.body)

    @abstractmethod
    async def _transmit(self, envelope: Envelope, body: Spool) -> Outcome: ...
