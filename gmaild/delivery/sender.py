"""What a kind of destination must provide."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import aiohttp
import msgspec

from gmaild.config import schema
from gmaild.config.business_hours import BusinessHours, Reminder
from gmaild.config.selection import Selection
from gmaild.config.values import Duration
from gmaild.google.pubsub import PubSub
from gmaild.model import Content, EventType
from gmaild.net.outgoing import Network
from gmaild.problems import Problem
from gmaild.runtime.clock import Clock
from gmaild.sandbox.scheduler import Sandbox, Source
from gmaild.store.mail import originals
from gmaild.store.mail.attachment_texts import AttachmentTexts
from gmaild.store.mail.mail_loader import stored_mail
from gmaild.store.readers import Readers

MAX_RESPONSE_CHARACTERS = 500
WITH_CONTENT = ("message.added", "message.fetched", "message.changed", "destination.test")


class _Message(msgspec.Struct):
    id: str
    thread_id: str = ""
    size: int = 0
    content: Content | None = None
    fingerprint: str | None = None


class _Data(msgspec.Struct):
    mailbox: str | None = None
    destination: str | None = None
    message: _Message | None = None


class Envelope(msgspec.Struct):
    """The little of an event that sending it needs."""

    id: str
    seq: int
    type: str
    data: _Data


decode_envelope = msgspec.json.Decoder(Envelope).decode


class Journal:
    """Keeps the progress of an event that takes several requests. This one keeps nothing, as for a test."""

    async def load(self) -> bytes | None:
        return None

    async def may_have_been_sent(self, started_at: float) -> bool:
        return False

    async def save(self, progress: bytes | None, remember: bytes | None = None) -> None:
        """Returns once both are on disk."""

    def note(self, outcome: "Outcome", began: float) -> None:
        """Logs one request among the destination's attempts."""


class OutgoingEvent(NamedTuple):
    """One event to send. Loading `mail` raises NotStored if the event has no stored message."""

    envelope: Envelope
    body: bytes
    mail: Source
    remembered: bytes | None = None  # for its conversation, as JSON
    journal: Journal = Journal()


class Outcome(NamedTuple):
    problem: Problem | None = None
    status: int | None = None
    response: str | None = None  # the receiver's own words, so never for the log
    blames_event: bool = False
    slows_down: bool = False  # the whole destination must wait
    retry_after: float = 0
    is_final: bool = False  # trying again could not help
    step: str | None = None  # which of a template's requests this was
    # With a success
    skipped: str | None = None  # a code for why there was nothing to send
    remember: bytes | None = None  # for the conversation, as JSON
    warning: Problem | None = None


class ShownFollowup(msgspec.Struct):
    """One more request. A remembered value is shown as REMEMBERED, and replies that are yet to come as null.
    With a `when`, it is made only if that turns out true."""

    method: str
    url: str
    body: Any
    when: str | None = None


class ShownRequest(msgspec.Struct, omit_defaults=True):
    """What a template makes. It leaves out the headers, the URL's password, and a query that is always the same."""

    method: str
    url: str
    body: Any
    followup: ShownFollowup | None = None
    before: list[ShownFollowup] = []
    after: list[ShownFollowup] = []


@dataclass(frozen=True)
class Clients:
    clock: Clock
    network: Network
    session: aiohttp.ClientSession
    pubsub: PubSub
    sandbox: Sandbox
    texts: AttachmentTexts
    readers: Readers
    spool_folder: Path

    async def original(self, mailbox: str, in_reply_to: str | None) -> str:
        return await self.readers.read(originals.words, mailbox, in_reply_to) if in_reply_to else ""


class Sender(ABC):
    gap = 0.0  # the least time between two sends
    has_delivered = False  # whether its target has ever taken an event. The Outbox sets it
    is_repeat_harmful = False  # then each success is on disk before the next event goes
    remembers_for: str | None = None  # names its target, if it remembers something for each conversation

    @abstractmethod
    def needs_mail(self, event_type: str) -> bool: ...

    @abstractmethod
    async def send(self, outgoing: OutgoingEvent) -> Outcome: ...

    async def show(self, outgoing: OutgoingEvent) -> ShownRequest | Problem | None:
        """The request that `send` would make, if a template shapes it."""
        return None

    async def erase(self, address: str, months: Mapping[str, str], *, dry_run: bool) -> int | Problem:
        """Deletes the files of these messages, if it writes any. Returns how many there were."""
        return 0


class DestinationKind(schema.Destination, kw_only=True):
    """A kind's table is also its descriptor. Mark its secret keys with SECRET, and list it in `kinds/__init__.py`."""

    events: Annotated[list[EventType], schema.NOT_EMPTY] | None = None
    once_per_mail: bool | None = None
    unanswered_for: Duration | None = None
    business_hours: BusinessHours | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.business_hours and not self.unanswered_for:
            raise ValueError('unanswered_for is missing: business_hours needs it, such as "4h"')
        if self.unanswered_for and any(
            one.startswith("message.") and one != "message.added" for one in self.events or ()
        ):
            raise ValueError("with unanswered_for, message.added is the only event about mail: take the others out")

    @property
    def reminder(self) -> Reminder | None:
        return Reminder(float(self.unanswered_for), self.business_hours) if self.unanswered_for else None

    def check_against(self, config: schema.Config) -> None:
        if not self.unanswered_for:
            return
        selection = Selection.of(self.mailboxes or ["*"])
        scopes: dict[str, list[str] | None] = {one.name: one.labels for one in config.directory}
        for one in config.mailbox:
            if selection.covers(one.address, [tag.lower() for tag in one.tags]):
                scopes[one.address] = one.labels
        for name, own in (scopes or {"": None}).items():
            labels = config.sync.labels if own is None else own
            if labels and "SENT" not in map(str.upper, labels):
                line = f"labels = {json.dumps([*labels, 'SENT'])}"
                place = "[sync]" if own is None else f"the table of {name}"
                raise ValueError(
                    f"{self.name} has unanswered_for, and could never see an answer. Put {line} in {place}"
                )

    @property
    def event_types(self) -> list[str] | None:
        return None if self.events is None else [*self.events]

    @property
    def sends_once(self) -> bool:
        return bool(self.once_per_mail)

    def sender(self, clients: Clients) -> Sender:
        raise NotImplementedError


def mail_of(envelope: Envelope, readers: Readers) -> Source:
    message = envelope.data.message or _Message("", content="unavailable")
    return stored_mail(readers.read, envelope.data.mailbox or "", message.id, message.content, message.size)
