"""Makes the row of a stored message."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator

import msgspec

from gmaild.delivery.postgres.tables import Row
from gmaild.delivery.sender import Clients
from gmaild.mail import best_effort, content, parse
from gmaild.model import Message, without_nul
from gmaild.sandbox.scheduler import SMALL_BYTES, Source
from gmaild.store.mail import mirrored
from gmaild.store.mail.mail_loader import NotStored, stored_mail
from gmaild.store.readers import Readers

LOADED_AT_ONCE = 16
MAX_ATTACHMENT_CHARACTERS = 2_000_000  # of one message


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

    async def rows(self, messages: list[Message]) -> AsyncGenerator[Row | None, None]:
        """None for one that has been erased meanwhile. Its erasure is in the log of changes."""
        for start in range(0, len(messages), LOADED_AT_ONCE):
            batch = messages[start : start + LOADED_AT_ONCE]
            small = [message for message in batch if self._fields and message.size <= SMALL_BYTES]
            raws = await self._readers.read(mirrored.raw_of_each, small) if small else []
            loaded = {id(message): raw for message, raw in zip(small, raws, strict=True)}
            for message in batch:
                try:
                    yield await self._row(message, loaded.get(id(message)))
                except NotStored:
                    yield None
                await asyncio.sleep(0)  # small mail is read on the loop, which new mail needs too

    async def _row(self, message: Message, raw: bytes | None) -> Row:
        stored = stored_mail(self._readers.read, message.mailbox, message.id, message.content, message.size)
        source, shown, fields = Source.of(raw) if raw else stored, msgspec.to_builtins(message), b"{}"
        if self._fields and message.content != "unavailable":
            name, settings = f"{message.mailbox}, message {message.id}", (message.content, self._fields)
            fields = await best_effort.read(
                self._clients.sandbox, name, content.fields, source, *settings, background=True
            )
        if self._has_attachment_text:
            texts = await self._clients.texts.of_each(source, message.attachments, MAX_ATTACHMENT_CHARACTERS)
            for number, file in enumerate(shown["attachments"]):
                found = texts[number] if number < len(texts) else None
                file |= {"text": found.text if found else "", "text_state": found.state if found else "cut"}
        return Row(without_nul(msgspec.json.encode(shown)).decode(), without_nul(fields).decode(), self.digest(message))
