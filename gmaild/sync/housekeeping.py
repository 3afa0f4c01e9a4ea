"""Chores on a timer: retention, saving what is not worth its own commit, and noticing that a full disk has room."""

from contextlib import suppress

from gmaild.clock import MINUTE, NEVER
from gmaild.store import mailboxes, retention, spending
from gmaild.store.database import StorageFull
from gmaild.sync.fleet import Fleet
from gmaild.workqueue import WorkQueue

PROBE_INTERVAL = 2.0


class Housekeeping:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._saved_at = fleet.clock.now()
        self.queue = WorkQueue(fleet.clock, self._do, workers=2)
        self.queue.wake("tidy")
        fleet.db.when_full.append(lambda: self.queue.wake("probe"))
        fleet.db.with_every_commit.append(lambda tx: spending.save(tx, fleet.google.quota))

    async def save_progress(self) -> None:
        """An empty poll changes only `synced_at`. Also called at shutdown."""
        rows = [box.row for box in self._fleet.mailboxes.values()]
        since, self._saved_at = self._saved_at, self._fleet.clock.now()
        times = [(row.synced_at, row.key) for row in rows if row.synced_at and row.synced_at >= since]
        with suppress(StorageFull):
            await self._fleet.db.write(mailboxes.save_synced_at, times)

    async def _do(self, chore: str) -> float:
        db, clock, store = self._fleet.db, self._fleet.clock, self._fleet.config.store
        if chore == "probe":
            await db.probe()
            return clock.now() + PROBE_INTERVAL if db.problem else NEVER
        await self.save_progress()
        with suppress(StorageFull):
            await db.write(spending.prune)
            while store.keep_mail < NEVER and await db.write(retention.prune_mail, clock.now() - store.keep_mail):
                pass
            while store.keep_events < NEVER and await db.write(retention.prune_events, clock.now() - store.keep_events):
                pass
        return clock.now() + min(MINUTE, store.keep_mail, store.keep_events)
