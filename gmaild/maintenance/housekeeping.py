"""Chores on a timer: retention, saving what is not worth its own commit, and noticing that the database works again."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from gmaild.config import schema
from gmaild.google.quota import Quota
from gmaild.registry.from_rows import GRACE
from gmaild.registry.registry import Registry
from gmaild.runtime.clock import DAY, HOUR, MINUTE, NEVER, Clock
from gmaild.runtime.workqueue import WorkQueue
from gmaild.store.admin import audit
from gmaild.store.database import Database
from gmaild.store.delivery import attempts, claims, deliveries, event_retention
from gmaild.store.failures import Unavailable
from gmaild.store.mail import change_log, removal
from gmaild.store.sync import mailboxes
from gmaild.sync.quota_ledger import QuotaLedger
from gmaild.sync.supervisor import Supervisor

PROBE_INTERVAL = 2.0
ATTEMPTS_KEPT_FOR = 7 * DAY

Chore = Callable[[], Awaitable[float]]

log = logging.getLogger(__name__)


class Housekeeping:
    def __init__(self, db: Database, clock: Clock, registry: Registry, supervisor: Supervisor, quota: Quota) -> None:
        self._db = db
        self._clock = clock
        self._registry = registry
        self._supervisor = supervisor
        self._ledger = QuotaLedger(quota)
        self._saved_at = clock.now()
        self._kept_deleted = (0.0, 0.0)  # the longest keep_deleted of late, and when it was last in force
        self.queue = WorkQueue[Chore](clock, self._do, workers=2)
        for chore in (self._tidy, self._prune_logs):
            self.queue.wake(chore)
        db.when_unavailable.append(lambda: self.queue.wake(self._probe))
        db.with_every_commit.append(self._ledger.save)

    async def save_progress(self) -> None:
        """An empty poll changes only `synced_at`. Also called at shutdown."""
        since, began = self._saved_at, self._clock.now()
        synced = (
            (mailbox.history.synced_at, mailbox.context.owner.key) for mailbox in self._supervisor.mailboxes.values()
        )
        with suppress(Unavailable):
            self._db.write_soon(mailboxes.save_synced_at, [(at, key) for at, key in synced if at and at >= since])
            await self._db.write(self._ledger.save_the_rest)
            self._saved_at = began

    async def _do(self, chore: Chore) -> float:
        try:
            return NEVER if self._db.is_damaged else await chore()
        except Unavailable:
            return self._clock.monotonic() + MINUTE

    async def _probe(self) -> float:
        await self._db.probe()
        return self._clock.monotonic() + PROBE_INTERVAL if self._db.problem else NEVER

    async def _tidy(self) -> float:
        db, now, store = self._db, self._clock.now(), self._registry.config.store
        await self.save_progress()
        while store.keep_mail < NEVER and (aged := await db.read(removal.aged_mail, now - store.keep_mail)):
            await db.write(removal.prune, aged, "aged")
        while expired := await db.read(removal.expired_mail, now - self._keep_deleted(store, now)):
            await db.write(removal.prune, expired, "deleted")
        while store.keep_events < NEVER and await db.write(event_retention.prune, now - store.keep_events):
            pass
        while await db.write(claims.prune, now - store.keep_events):
            pass
        while await db.write(change_log.prune, self._has_mirror):
            pass
        while dropped := await db.write(deliveries.discard_withheld, now - max(store.keep_events, GRACE)):
            for number, count in dropped.items():
                name = entry.name if (entry := self._registry.snapshot.destinations.get(number)) else "a destination"
                log.warning("%s: %d withheld events are dropped, since their mailbox has not returned", name, count)
        await self._registry.forget_destinations(now - max(store.keep_events, GRACE))
        return self._clock.monotonic() + min(MINUTE, store.keep_mail, store.keep_events)

    @property
    def _has_mirror(self) -> bool:
        return any(not entry.judges_on_arrival for entry in self._registry.snapshot.destinations.values())

    def _keep_deleted(self, store: schema.Store, now: float) -> float:
        """A shorter time takes effect only after a while, since a half-written file may lack the key."""
        longest, at = self._kept_deleted
        if (store.keep_deleted or 0) >= longest or now - at > GRACE:
            self._kept_deleted = (store.keep_deleted or 0, now)
        return self._kept_deleted[0]

    async def _prune_logs(self) -> float:
        now = self._clock.now()
        for destination in self._registry.snapshot.destinations:
            self._db.write_soon(attempts.prune, destination, now - ATTEMPTS_KEPT_FOR)
        while await self._db.write(deliveries.prune_stored_mail, now - self._registry.config.store.keep_events):
            pass
        while await self._db.write(audit.prune, now - self._registry.config.store.keep_audit):
            pass
        return self._clock.monotonic() + min(HOUR, self._registry.config.store.keep_audit)
