"""What a kind of destination must provide."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import aiohttp
import msgspec

from gmaild.clock import Clock
from gmaild.google.pubsub import PubSub
from gmaild.mail.parse import Mail
from gmaild.model import Content
from gmaild.network import Network
from gmaild.problems import Problem

MAX_RESPONSE_CHARACTERS = 500
WITH_CONTENT = ("message.added", "message.fetched", "message.changed", "destination.test")
Prepared = TypeVar("Prepared")


class _Message(msgspec.Struct):
    id: str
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


class Opened(NamedTuple):
    """A stored message. Where only its headers are stored, `raw` is None."""

    raw: bytes | None
    mail: Mail


class Outcome(NamedTuple):
    problem: Problem | None = None
    status: int | None = None
    response: str | None = None  # the receiver's own words, so never for the log
    blames_event: bool = False
    slows_down: bool = False  # the whole destination must wait
    retry_after: float = 0


@dataclass(frozen=True)
class Clients:
    clock: Clock
    network: Network
    session: aiohttp.ClientSession
    pubsub: PubSub


class Sender(ABC, Generic[Prepared]):
    gap = 0.0  # the least time between two sends
    carries_files = False  # what `prepare` gives can be as large as the message

    @abstractmethod
    def needs_mail(self, event_type: str) -> bool: ...

    @abstractmethod
    def prepare(self, body: bytes, opened: Opened | None) -> Prepared | Outcome:
        """CPU only, so it may run on any thread. An Outcome means that there is nothing to send."""

    @abstractmethod
    async def send(self, envelope: Envelope, prepared: Prepared) -> Outcome: ...


AnySender = Sender[Any]
