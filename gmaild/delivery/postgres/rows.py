"""Makes the row of a stored message."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import msgspec

from gmaild.delivery.postgres.tables import Row
from gmaild.delivery.sender import Clients
from gmaild.mail import best_effort, content, parse
from gmaild.model import Message
from gmaild.sandbox.process import Unreadable
from gmaild.sandbox.scheduler import Source
from gmaild.store.mail import mirrored
from gmaild.store.mail.mail_loader import NotStored, stored_mail
from gmaild.store.readers import Readers

READ_TOGETHER = 100
BYTES_PER_BATCH = 4 << 20
WORTH_THE_CHILD = 10
SMALL_MAIL = 64 << 10
MAX_ATTACHMENT_BYTES = 2_000_000  # of one message


class RowMaker:
    def __init__(self, clients: Clients, readers: Readers, include: frozenset[str], full_text: bool) -> None:
        self._clients = clients
        self._readers = readers
        self._fields = sorted(include - {"attachment_text"})
        self._has_attachment_text = "attachment_text" in include
        self.settings = f"{sorted(include)} {full_text} {parse.VERSION}"

    def digest(self, message: Message) -> str:
        """It differs whenever the row would, and needs no parsing."""
        return hashlib.blake2b(self.settings.encode() + msgspec.json.encode(message), digest_size=12).hexdigest()

    async def batches(self, messages: list[Message]) -> AsyncGenerator[list[Row], None]:
        """The next batch is read while the caller writes this one. A message that has been erased meanwhile is left
        out: its erasure is in the log of changes."""

        def start_reading(start: int) -> asyncio.Task[dict[int, bytes]]:
            small = [one for one in messages[start : start + READ_TOGETHER] if self._fields and one.size <= SMALL_MAIL]
            return asyncio.create_task(self._read_together(small))

        ahead = start_reading(0)
        try:
            for start in range(0, len(messages), READ_TOGETHER):
                read, rows, size = await ahead, [], 0
                ahead = start_reading(start + READ_TOGETHER)
                for message in messages[start : start + READ_TOGETHER]:
                    with suppress(NotStored):
                        rows.append(await self._row(message, read.get(id(message))))
                        size += len(rows[-1].message) + len(rows[-1].content)
                    if size > BYTES_PER_BATCH:
                        yield rows
                        rows, size = [], 0
                yield rows
        finally:
            ahead.cancel()

    async def _read_together(self, messages: list[Message]) -> dict[int, bytes]:
        """Much mail goes to the child in one job, since parsing it on the loop would slow new mail down."""
        if len(messages) < WORTH_THE_CHILD:
            return {}
        raws = await self._readers.read(mirrored.raw_of_each, messages)
        found = [(message, raw) for message, raw in zip(messages, raws, strict=True) if raw is not None]
        batch = Source.of(
            msgspec.msgpack.encode([(raw, message.content, await self._original(message)) for message, raw in found])
        )
        try:
            read = await self._clients.sandbox.read(content.fields_of_each, batch, self._fields, background=True)
        except Unreadable:  # then each is read alone
            return {}
        return {id(message): fields for (message, _), fields in zip(found, read, strict=True)}

    async def _original(self, message: Message) -> str:
        return (
            await self._clients.original(message.mailbox, message.in_reply_to) if "reply_text" in self._fields else ""
        )

    async def _row(self, message: Message, fields: bytes | None) -> Row:
        source = stored_mail(self._readers.read, message.mailbox, message.id, message.content, message.size)
        if fields is None and self._fields and message.content != "unavailable":
            name, settings = (
                f"{message.mailbox}, message {message.id}",
                (message.content, self._fields, await self._original(message)),
            )
            fields = await best_effort.read(
                self._clients.sandbox, name, content.fields, source, *settings, background=True
            )
        shown: Any = message
        if self._has_attachment_text and message.attachments:
            shown = msgspec.to_builtins(message)
            texts = await self._clients.texts.of_each(source, message.attachments, MAX_ATTACHMENT_BYTES)
            for file, found in zip_longest(shown["attachments"], texts):
                file |= {"text": found.text if found else "", "text_state": found.state if found else "cut"}
        encoded = msgspec.json.encode(shown).decode()
        return Row(encoded, (fields or b"{}").decode(), self.digest(message), (message.mailbox, message.id))
