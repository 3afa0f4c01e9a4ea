"""Makes the row of a stored message."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Iterator
from itertools import zip_longest
from typing import Any

import msgspec

from gmaild.delivery.postgres.row_content import MAX_INDEXED_CHARACTERS, content_of
from gmaild.delivery.postgres.tables import Row
from gmaild.delivery.sender import Clients
from gmaild.mail import best_effort, parse
from gmaild.model import Message
from gmaild.sandbox.scheduler import SMALL_BYTES
from gmaild.store.mail.mail_loader import NotStored, stored_mail
from gmaild.store.readers import Readers

READ_TOGETHER = 32
BYTES_PER_BATCH = 4 << 20
MAX_ATTACHMENT_BYTES = 2_000_000  # of one message


class RowMaker:
    def __init__(self, clients: Clients, readers: Readers, include: frozenset[str], full_text: bool) -> None:
        self._clients = clients
        self._readers = readers
        self._fields = sorted(include - {"attachment_text"})
        self._has_attachment_text = "attachment_text" in include
        self._full_text = full_text
        self.settings = f"{sorted(include)} {full_text} {parse.VERSION}"

    def digest(self, message: Message) -> str:
        """It differs whenever the row would, and needs no parsing."""
        return hashlib.blake2b(self.settings.encode() + msgspec.json.encode(message), digest_size=12).hexdigest()

    async def batches(self, messages: list[Message]) -> AsyncGenerator[list[Row], None]:
        """Leaves out a message that has been erased meanwhile, since its erasure is in the log of changes."""
        rows: list[Row] = []
        size = 0
        for group in _groups(messages):
            for row in await asyncio.gather(*map(self._row, group), return_exceptions=True):
                if isinstance(row, Row):
                    rows.append(row)
                    size += len(row.message) + len(row.content)
                elif not isinstance(row, NotStored):
                    raise row
            if size > BYTES_PER_BATCH:
                yield rows
                rows = []
                size = 0
        yield rows

    async def _original(self, message: Message) -> str:
        return (
            await self._clients.original(message.mailbox, message.in_reply_to) if "reply_text" in self._fields else ""
        )

    async def _row(self, message: Message) -> Row:
        source = stored_mail(self._readers.read, message.mailbox, message.id, message.content, message.size)
        texts = []
        if self._has_attachment_text or self._full_text:
            texts = await self._clients.texts.of_each(source, message.attachments, MAX_ATTACHMENT_BYTES)
        fields = None
        if (self._fields or self._full_text) and message.content != "unavailable":
            name = f"{message.mailbox}, message {message.id}"
            searched = [one.text[:MAX_INDEXED_CHARACTERS] for one in texts] if self._full_text else None
            settings = (message.content, self._fields, await self._original(message), searched)
            fields = await best_effort.read(self._clients.sandbox, name, content_of, source, *settings, background=True)
        shown: Any = message
        if self._has_attachment_text and message.attachments:
            shown = msgspec.to_builtins(message)
            for file, found in zip_longest(shown["attachments"], texts):
                file |= {"text": found.text if found else "", "text_state": found.state if found else "cut"}
        encoded = msgspec.json.encode(shown).decode()
        return Row(encoded, (fields or b"{}").decode(), self.digest(message), (message.mailbox, message.id))


def _groups(messages: list[Message]) -> Iterator[list[Message]]:
    """Yields small mail in groups, which a worker reads as one batch, and other mail alone."""
    small = [one for one in messages if one.size <= SMALL_BYTES and not one.attachments]
    for start in range(0, len(small), READ_TOGETHER):
        yield small[start : start + READ_TOGETHER]
    yield from ([one] for one in messages if one.size > SMALL_BYTES or one.attachments)
