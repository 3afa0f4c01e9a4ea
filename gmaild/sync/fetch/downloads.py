"""One mailbox's messages that are being downloaded and parsed.

A slow one outlives its turn, so that later mail can overtake it.
"""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import NamedTuple, cast

from gmaild.google.errors import TooLarge, Transient
from gmaild.google.http import NOT_GOOGLES_JSON, Reply
from gmaild.google.resources import Format
from gmaild.mail import best_effort
from gmaild.mail.packing import Fetched
from gmaild.mail.unparsed import Unparsed
from gmaild.sandbox.scheduler import Held, Source
from gmaild.store.sync.fetches import Cause, Fetch
from gmaild.sync.changes import CHECKED_FIRST
from gmaild.sync.context import Context
from gmaild.sync.fetch.decode_message import decode_message

PATIENCE = 0.5  # how long fetched mail waits for an earlier message, so as to be announced in order
OVERTAKEN_AFTER = 2.0
MOST_AT_ONCE = 16
LARGE_BYTES = 1 << 20
MAILBOXES_AT_ONCE = 32  # half of the turns


class NoRoom(Exception):
    """The fetch stays owed. Gmail tells a message's size only by sending it, so this costs the quota of one fetch."""


def is_large(size: int) -> bool:
    return size > LARGE_BYTES


class LargeMail:
    """Keeps large mail from taking all the turns and the bandwidth when it comes to many mailboxes at once."""

    def __init__(self) -> None:
        self._inside: set[object] = set()

    def enter(self, who: object) -> bool:
        if len(self._inside) < MAILBOXES_AT_ONCE:
            self._inside.add(who)
        return who in self._inside

    def leave(self, who: object) -> None:
        self._inside.discard(who)


class Started(NamedTuple):
    fetch: Fetch
    task: "asyncio.Task[Held[Fetched]]"
    at: float


class Downloads:
    def __init__(self, context: Context, large_mail: LargeMail, wake: Callable[[], None]) -> None:
        self._context = context
        self._large_mail = large_mail
        self._wake = wake
        self._started: dict[str, Started] = {}
        self._was_turned_away = False

    def __len__(self) -> int:
        return len(self._started)

    def __contains__(self, message_id: str) -> bool:
        return message_id in self._started

    @property
    def has_finished(self) -> bool:
        return any(started.task.done() for started in self._started.values())

    def room(self, width: int) -> int:
        slow_since = asyncio.get_running_loop().time() - OVERTAKEN_AFTER
        recent = sum(started.at > slow_since or started.task.done() for started in self._started.values())
        return max(min(width - recent, MOST_AT_ONCE - len(self)), 0)

    def may_start(self) -> bool:
        """After being turned away it must first have room for large mail, so that no message is cut off twice."""
        if self._was_turned_away:
            self._was_turned_away = not self._large_mail.enter(self)
        return not self._was_turned_away

    async def start(self, wave: list[Fetch]) -> None:
        """Returns when they have ended, or have had their time."""
        loop = asyncio.get_running_loop()
        tasks = [asyncio.create_task(self._download(fetch)) for fetch in wave]
        self._started |= {fetch.id: Started(fetch, task, loop.time()) for fetch, task in zip(wave, tasks, strict=True)}
        if tasks and (slow := (await asyncio.wait(tasks, timeout=PATIENCE))[1]):
            loop.call_later(OVERTAKEN_AFTER, self._wake)
            for task in slow:
                task.add_done_callback(lambda _: self._wake())

    def take_finished(self) -> list[Started]:
        finished = [started for started in self._started.values() if started.task.done()]
        for started in finished:
            del self._started[started.fetch.id]
        return finished

    def cancel(self, ids: Iterable[str] | None = None) -> bool:
        """They stay owed. True if there were any."""
        chosen = self._started.keys() & (self._started if ids is None else ids)
        for task in (self._started.pop(message_id).task for message_id in chosen):
            if not task.cancel() and not task.exception():
                task.result().take()
        self.give_room_back()
        return bool(chosen)

    def give_room_back(self) -> None:
        if not self._started:
            self._large_mail.leave(self)

    def _check_size(self, size: int) -> None:
        if is_large(size) and (self._was_turned_away or not self._large_mail.enter(self)):
            self._was_turned_away = True
            raise NoRoom

    async def _download(self, fetch: Fetch) -> Held[Fetched]:
        gmail, priority = self._context.gmail, fetch.causes.priority
        form: Format = "raw" if self._context.settings.content == "full" else "metadata"
        if fetch.causes == Cause.CHECK or fetch.causes in CHECKED_FIRST:  # labels and a date, at a third of the quota
            form = "minimal"
        try:
            return await self._decode(fetch, await gmail.get(fetch.id, form, priority, self._check_size), form)
        except TooLarge:
            message = await self._decode(fetch, await gmail.get(fetch.id, "metadata", priority), "metadata")
            message.value.summary.damage = "too_large"
            Unparsed.PARTS.note_in(message.value.summary)
            return message

    async def _decode(self, fetch: Fetch, reply: Reply, form: Format) -> Held[Fetched]:
        context, source = self._context, Source(reply.size, reply.load, self._context.owner.address)
        address, own_domains = context.owner.address, context.settings.own_domains
        with closing(reply):
            message = await best_effort.hold(
                context.sandbox, f"{address}, message {fetch.id}", decode_message, source, form, address, own_domains
            )
        if message.value is None:
            message.take()
            raise Transient(NOT_GOOGLES_JSON)
        return cast(Held[Fetched], message)
