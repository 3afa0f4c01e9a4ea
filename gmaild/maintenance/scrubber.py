"""Gets erased content off the disk: out of the search index, and out of the write-ahead log."""

import asyncio

from gmaild.runtime.clock import DAY, NEVER, Clock
from gmaild.runtime.workqueue import WorkQueue
from gmaild.store import meta
from gmaild.store.database import Database
from gmaild.store.failures import Unavailable
from gmaild.store.mail import index_compaction
from gmaild.store.transaction import Commit

GATHER_FOR = 20.0  # so that a run of deletions is scrubbed once
RETRY = 5.0
SMALL_INDEX_PAGES = 2500  # about 10 MB. A larger index is rewritten once a day, or by a purge


class Scrubber:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db = db
        self._clock = clock
        self._lock = asyncio.Lock()
        self._erasures = 1  # the last run may have left some
        self._due = clock.monotonic() + GATHER_FOR
        self.is_held_up = False
        self.queue = WorkQueue(clock, self._scrub_if_due, workers=1)
        self.queue.wake(None)
        db.after_commit.append(self._committed)

    def _committed(self, commit: Commit) -> None:
        if commit.has_erased:
            self._erasures += 1
            if self._due > (due := self._clock.monotonic() + GATHER_FOR):
                self._due = due
                self.queue.wake(None)

    async def _scrub_if_due(self, _: None) -> float:
        if self._due <= self._clock.monotonic() and not self._db.is_damaged:
            try:
                await self.scrub(whole_index=False)
            except Unavailable:
                self._due = self._clock.monotonic() + RETRY
        return NEVER if self._db.is_damaged else self._due

    async def scrub(self, *, whole_index: bool) -> None:
        async with self._lock:
            erasures, merge_due = self._erasures, await self._merge_due(whole_index)
            if merge_due <= self._clock.monotonic():
                merge_due = NEVER
                await self._db.write(index_compaction.begin)
                while await self._db.write(index_compaction.step):
                    pass
            self.is_held_up = not await self._db.truncate_log()
            wait = RETRY if self.is_held_up else GATHER_FOR if self._erasures != erasures else NEVER
            self._due = min(merge_due, self._clock.monotonic() + wait)
        if whole_index:
            self.queue.wake(None)

    async def _merge_due(self, whole_index: bool) -> float:
        if whole_index or await self._db.read(index_compaction.is_under_way):
            return 0
        if not await self._db.read(meta.get, "erased_since_merge"):
            return NEVER
        if not await self._db.read(index_compaction.index_exceeds, SMALL_INDEX_PAGES):
            return 0
        merged_at = await self._db.read(meta.get, "merged_at")
        return 0 if merged_at > self._clock.now() else self._clock.to_monotonic(merged_at) + DAY
