"""Reads the mail that events are about: off the loop, apart from sync's readers, and within a bound on memory."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TypeVar

from gmaild.delivery.sender import Envelope, Opened
from gmaild.mail import parse
from gmaild.store import bodies
from gmaild.store.in_hand import InHand
from gmaild.store.readers import Readers
from gmaild.store.transaction import Sql

SMALL_BYTES = 256 << 10
LARGE_BYTES = 4 << 20

T = TypeVar("T")


class Opener:
    def __init__(self, readers: Readers, in_hand: InHand) -> None:
        self._readers = readers
        self._in_hand = in_hand
        self._medium = asyncio.Semaphore(8)
        self._large = asyncio.Semaphore(2)
        self._reading_large = asyncio.Lock()  # which takes several times the size, and a reader's thread

    @asynccontextmanager
    async def prepared(
        self, mailbox: int, envelope: Envelope, prepare: Callable[[Opened | None], T], *, stays_large: bool
    ) -> AsyncIterator[T]:
        size = envelope.data.message.size if envelope.data.message else 0
        async with AsyncExitStack() as while_sent:
            async with AsyncExitStack() as while_read:
                if size > SMALL_BYTES:
                    await (while_sent if stays_large else while_read).enter_async_context(
                        self._large if size > LARGE_BYTES else self._medium
                    )
                if size > LARGE_BYTES:
                    await while_read.enter_async_context(self._reading_large)
                result = await self._readers.read(self._open, mailbox, envelope, prepare)
            yield result

    def _open(self, sql: Sql, mailbox: int, envelope: Envelope, prepare: Callable[[Opened | None], T]) -> T:
        message = envelope.data.message
        raw = (
            bodies.raw(sql, envelope.data.mailbox or "", message.id)
            if message and message.content != "unavailable"
            else None
        )
        if message is None or raw is None:
            return prepare(None)
        if self._in_hand.is_unreadable(mailbox, message.id):
            return prepare(Opened(raw if message.content == "full" else None, parse.Mail()))
        with self._in_hand.holding(mailbox, message.id):
            return prepare(
                Opened(raw, parse.parse(raw))
                if message.content == "full"
                else Opened(None, parse.read(raw, "headers", "whole"))
            )
