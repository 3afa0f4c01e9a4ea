"""Reads attachments into the search index, one at a time and behind new mail. A kill repeats only the one in hand."""

from contextlib import suppress

from gmaild.registry.registry import Registry
from gmaild.runtime.clock import MINUTE, NEVER, Clock
from gmaild.runtime.workqueue import WorkQueue
from gmaild.sandbox.process import ReaderDown
from gmaild.store.database import Database
from gmaild.store.failures import Unavailable
from gmaild.store.mail import documents
from gmaild.store.mail.attachment_texts import AttachmentTexts
from gmaild.store.mail.mail_loader import NotStored
from gmaild.store.transaction import Commit
from gmaild.sync.mailbox import STORAGE_RETRY

AFTER_THE_EVENT = 0.5  # so that starting the child does not compete with a new mail's delivery


class AttachmentIndexer:
    def __init__(self, db: Database, clock: Clock, registry: Registry, texts: AttachmentTexts) -> None:
        self._db = db
        self._clock = clock
        self._texts = texts
        self._due = 0.0
        self._was_kept: bool | None = None
        self.queue = WorkQueue(clock, self._step, workers=1)
        db.after_commit.append(self._committed)
        registry.listeners.append(lambda change: self._follow_config())

    async def waiting(self) -> int:
        return await self._db.read(documents.count_unread) if self._texts.is_kept() else 0

    def _committed(self, commit: Commit) -> None:
        if commit.has_unread_documents and self._texts.is_kept():
            self._due = self._clock.monotonic() + AFTER_THE_EVENT if self._due == NEVER else self._due
            self.queue.wake(None)

    def _follow_config(self) -> None:
        if self._was_kept != self._texts.is_kept():
            self._was_kept, self._due = self._texts.is_kept(), 0.0
            self.queue.wake(None)

    async def _step(self, _: None) -> float:
        if self._db.is_damaged:
            return NEVER
        if self._clock.monotonic() < self._due < NEVER:
            return self._due
        try:
            self._due = 0.0 if await (self._read_one() if self._texts.is_kept() else self._forget_all()) else NEVER
        except Unavailable:
            self._due = self._clock.monotonic() + STORAGE_RETRY
        except ReaderDown:
            self._due = self._clock.monotonic() + MINUTE
        return self._due

    async def _read_one(self) -> bool:
        if unread := await self._db.read(documents.newest_unread):
            with suppress(NotStored):  # it was deleted meanwhile
                await self._texts.read_in_background(unread)
        return unread is not None

    async def _forget_all(self) -> bool:
        after: int | None = 0 if await self._db.read(documents.some_read, 0) else None
        while after is not None and not self._texts.is_kept():
            after = await self._db.write(documents.forget_text, after)
        return False
