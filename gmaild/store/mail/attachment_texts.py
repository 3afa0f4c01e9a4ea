"""Gives an attachment's text: from the store if it has been read, and otherwise by reading it now."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

import msgspec

from gmaild.mail.documents import attachment
from gmaild.mail.documents.attachment import FAILED, PackedText
from gmaild.mail.documents.extract import can_read
from gmaild.model import Attachment, AttachmentText
from gmaild.sandbox.process import Unreadable
from gmaild.sandbox.scheduler import Sandbox, Source
from gmaild.store.database import Database
from gmaild.store.failures import Unavailable
from gmaild.store.mail import documents
from gmaild.store.mail.documents import Unread
from gmaild.store.mail.mail_loader import stored_mail

SECONDS_PER_MESSAGE = 60.0
BYTES_PER_MESSAGE = 4 << 20  # a small mail can unpack to far more, and the sandbox limits output by the mail's size

log = logging.getLogger(__name__)


class AttachmentTexts:
    def __init__(self, db: Database, sandbox: Sandbox, is_kept: Callable[[], bool]) -> None:
        self._db = db
        self._sandbox = sandbox
        self.is_kept = is_kept
        self._being_read = WeakValueDictionary[str | None, asyncio.Lock]()  # so that many copies wait for one reading

    async def of(self, mail: Source, file: Attachment) -> AttachmentText:
        if file.detected_type and not can_read(file.detected_type):
            return AttachmentText("", "unsupported")
        async with self._being_read.setdefault(file.sha256, asyncio.Lock()):
            if not (read := await self._db.read(documents.load, file.sha256, documents.reading_type(file))):
                read = await self._read(mail, file.index, background=False)
                with suppress(Unavailable):
                    await self._save(file.sha256, documents.reading_type(file), read)
        return read.unpack()

    async def of_each(self, mail: Source, files: list[Attachment], most_bytes: float) -> list[AttachmentText]:
        """Of as many, from the first, as the room and the time allow."""
        texts, time = list[AttachmentText](), asyncio.get_running_loop().time
        deadline, room = time() + SECONDS_PER_MESSAGE, min(most_bytes, BYTES_PER_MESSAGE)
        for file in files:
            if room < 0 or time() > deadline:
                break
            texts.append(await self.of(mail, file))
            room -= len(msgspec.json.encode(texts[-1].text))
        return texts

    async def read_in_background(self, unread: Unread) -> None:
        if lock := self._being_read.get(unread.sha256):
            async with lock:  # someone asked for it first. Holding the lock here would make them wait behind all else
                return
        mail = stored_mail(self._db.read, unread.mailbox, unread.message_id, "full", unread.size)
        await self._save(unread.sha256, unread.detected_type, await self._read(mail, unread.position, background=True))

    async def _read(self, mail: Source, index: int, *, background: bool) -> PackedText:
        try:
            return await self._sandbox.read(attachment.read_text, mail, index, background=background, slow=True)
        except Unreadable as error:
            log.warning("an attachment's text: %s", error)
            return PackedText.of(FAILED)

    async def _save(self, sha256: str | None, detected_type: str | None, read: PackedText) -> None:
        if self.is_kept():
            await self._db.write(documents.save, sha256, detected_type, read)
