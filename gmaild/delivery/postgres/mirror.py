"""The destination for a [[database]]: it keeps a Copier connected and running, and says how that is going."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from gmaild.delivery.destination import DeliveryResources, Destination
from gmaild.delivery.kinds.database import Postgres
from gmaild.delivery.postgres import connecting
from gmaild.delivery.postgres.copier import Copier, OutOfStep
from gmaild.delivery.postgres.tables import Tables
from gmaild.delivery.sender import Outcome, Parcel
from gmaild.errors import GmaildError, NotNow
from gmaild.problems import Problem
from gmaild.registry.entries import DestinationEntry
from gmaild.runtime import metrics
from gmaild.runtime.clock import MINUTE, NEVER, Backoff
from gmaild.store.delivery import destinations
from gmaild.store.delivery.attempts import Attempt
from gmaild.store.delivery.deliveries import Counts
from gmaild.store.failures import Unavailable
from gmaild.store.mail import change_log
from gmaild.sync.scans.verify import CopyDifferences

CHECKED_EVERY = MINUTE  # while no mail changes
LONGEST_RETRY = MINUTE
LOOKUP_PATIENCE = 5.0
_MADE_AGAIN = ("42P01", "3F000")  # a table or the schema was dropped

log = logging.getLogger(__name__)


class MirrorDown(GmaildError):
    pass


class Mirror(Destination):
    def __init__(self, shared: DeliveryResources, entry: DestinationEntry) -> None:
        self._copier: Copier | None = None
        self._in_use = asyncio.Lock()
        self._backoff = Backoff()
        self._failing_since = NEVER
        self._position: int | None = None  # as last known, for the backlog
        self._check_at = 0.0
        self._is_loaded = False
        super().__init__(shared, entry)

    def update(self, entry: DestinationEntry) -> None:
        self.interrupt()
        super().update(entry)

    def interrupt(self) -> None:
        if self._copier:
            self._copier.tables.connection.terminate()
            self._copier = None

    def retry_now(self) -> None:
        self._backoff.cut_short()
        self._shared.wake(self.entry.id)

    @property
    def failure(self) -> Problem | None:
        return self._backoff.problem

    @property
    def next_try_at(self) -> float | None:
        return self._backoff.until if self._backoff.problem else None

    @property
    def progress(self) -> tuple[int, int] | None:
        return (self._copier.done, self._copier.total) if self._copier and self._copier.total else None

    async def counts(self) -> Counts:
        if self._position is None:
            return Counts()
        return Counts(*await self._db.read(change_log.backlog, self._position))

    async def do_chores(self) -> float:
        if not self._is_loaded:
            self._alarms.state, self._is_loaded = (await self._db.read(destinations.load, self.entry.id))[0], True
        due, entry = self._backoff.until, self.entry
        if due <= self._clock.monotonic():
            try:
                due = await self._step()
                self._backoff.clear()
                self._failing_since = NEVER
            except MirrorDown as error:
                due = self._note_failure(error.problem) if entry is self.entry else 0
        is_well = self._copier is not None and not self.failure
        return min(due, await self._alarms.tell(self.failure, self._failing_since, is_well, self._clock.monotonic()))

    async def _step(self) -> float:
        if self.entry.table is None or self.entry.id not in self._shared.registry.snapshot.destinations:
            return NEVER
        with suppress(OutOfStep):
            async with self._connected() as copier:
                before, now = copier.position, self._clock.monotonic()
                self.last_delivered_at = self.last_delivered_at or before / 1e6 or None  # a position is a time
                if now >= self._check_at:
                    await copier.check()
                    self._check_at = now + CHECKED_EVERY
                has_more = await copier.step()
                self._position = copier.position
                if has_more or copier.position != before:
                    self.last_delivered_at, self.failed_test = self._clock.now(), None
                    metrics.deliveries.labels(self.entry.name, "accepted").inc()
                return 0 if has_more else self._check_at
        return self._clock.monotonic() + 1

    def _note_failure(self, problem: Problem) -> float:
        if not self._backoff.problem:
            log.warning("%s: %s. It will catch up by itself.", self.entry.name, problem)
        metrics.deliveries.labels(self.entry.name, "failed").inc()
        now = self._clock.monotonic()
        self._failing_since = min(self._failing_since, now)
        self._backoff.fail(problem, now, 1, LONGEST_RETRY)
        return self._backoff.until

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Copier]:
        """Raises MirrorDown, or OutOfStep if connecting again will mend it."""
        async with self._in_use:
            entry, table, copier = self.entry, self.entry.table, self._copier
            if not isinstance(table, Postgres):
                raise MirrorDown(self.problem)
            try:
                if copier is None or copier.tables.connection.is_closed():
                    shard = self._shared.registry.config.shard
                    tables = Tables(await connecting.connect(table.url), table.schema, shard.index if shard else 0)
                    copier = self._copier = Copier(self._shared, table, entry.route, tables)
                    if entry is not self.entry:
                        raise OutOfStep
                    await copier.resume()
                yield copier
            except BaseException as error:
                self.interrupt()
                if not isinstance(error, Exception) or isinstance(error, Unavailable | OutOfStep):
                    raise
                if getattr(error, "sqlstate", None) in _MADE_AGAIN and copier and copier.position:
                    raise OutOfStep from None
                raise MirrorDown(problem_of(error, table)) from None

    async def compare(self, address: str) -> CopyDifferences:
        found = CopyDifferences(self.entry.name, [], [], [])
        after: str | None = ""
        try:
            while after is not None:
                async with self._connected() as copier:
                    after = await copier.differences(address, after, found)
        except MirrorDown as error:
            found.error = str(error)
        except OutOfStep:
            found.error = "its tables were dropped or restored, and are being filled again"
        self._shared.wake(self.entry.id)
        return found

    async def has_row(self, address: str, message_id: str) -> bool:
        """False also if PostgreSQL cannot be asked now."""
        if self._copier:
            with suppress(MirrorDown, OutOfStep, TimeoutError):
                async with asyncio.timeout(LOOKUP_PATIENCE), self._connected() as copier:
                    return await copier.tables.has((address, message_id))
        return False

    async def has_caught_up(self) -> bool:
        """Waits until every change so far is in PostgreSQL, unless that is down."""
        with suppress(MirrorDown, OutOfStep):
            async with self._connected() as copier:
                while await copier.follow_log():
                    pass
                return True
        return False

    async def test(self, parcel: Parcel) -> Attempt:
        began, table = time.monotonic(), self.entry.table
        self.failed_test = problem = await try_out(table) if isinstance(table, Postgres) else self.problem
        return self._record(0, parcel.envelope, Outcome(problem), began)

    async def replay(self, after: int, *, dry_run: bool) -> int:
        raise NotNow(
            f"{self.entry.name} is a database, which holds all stored mail already. `gmaild verify` checks it."
        )

    async def replay_stored(self, query: str, *, dry_run: bool) -> int:
        return await self.replay(0, dry_run=dry_run)


def problem_of(error: Exception, table: Postgres) -> Problem:
    if isinstance(error, GmaildError):
        return error.problem
    if not (problem := connecting.explain(error, table.url, table.schema)):
        metrics.errors.labels("unexpected").inc()
        log.error("%s failed", table.name, exc_info=error)
    return problem or Problem.fault(error)


async def try_out(table: Postgres) -> Problem | None:
    """Does all that a first start would, and commits none of it."""
    try:
        connection = await connecting.connect(table.url)
        try:
            await connection.execute("BEGIN")
            await Tables(connection, table.schema, 0).prepare()
            await connection.execute("ROLLBACK")
        finally:
            connection.terminate()
    except Exception as error:
        return problem_of(error, table)
    return None
