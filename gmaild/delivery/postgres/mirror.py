"""The destination for a [[database]]: it keeps a Copier connected and running, and says how that is going."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from gmaild.delivery.destination import DeliveryResources, Destination, Standing
from gmaild.delivery.kinds.database import Postgres
from gmaild.delivery.postgres import connecting
from gmaild.delivery.postgres.copier import Copier, OutOfStep
from gmaild.delivery.postgres.refused_rows import RefusedRows
from gmaild.delivery.postgres.tables import Tables
from gmaild.delivery.sender import Outcome, OutgoingEvent
from gmaild.errors import GmaildError
from gmaild.mail import query
from gmaild.model import Message
from gmaild.notes import Note
from gmaild.problems import Problem
from gmaild.registry.entries import DestinationEntry
from gmaild.runtime import metrics
from gmaild.runtime.clock import MINUTE, NEVER, Backoff
from gmaild.store.delivery import destinations
from gmaild.store.delivery.attempts import Attempt
from gmaild.store.delivery.deliveries import Counts
from gmaild.store.delivery.fates import Fate
from gmaild.store.failures import Unavailable
from gmaild.store.mail import change_log, mirrored
from gmaild.sync.scans.verify import CopyDifferences

CHECKED_EVERY = 15 * MINUTE  # while no mail changes. Seldom enough for a serverless database to sleep
LONGEST_RETRY = MINUTE
LOOKUP_PATIENCE = 5.0
ERASURE_PATIENCE = 30.0
_MADE_AGAIN = ("42P01", "3F000")  # a table or the schema was dropped

log = logging.getLogger(__name__)


class MirrorDown(GmaildError):
    pass


class Mirror(Destination):
    def __init__(self, shared: DeliveryResources, entry: DestinationEntry) -> None:
        self._copier: Copier | None = None
        self._in_use = asyncio.Lock()
        self._backoff = Backoff()
        self._position: int | None = None  # as last known, for the backlog
        self._check_at = 0.0
        self._is_loaded = False
        super().__init__(shared, entry)

    def update(self, entry: DestinationEntry) -> None:
        self.close()
        self._refused = RefusedRows(self._clock)
        super().update(entry)
        self.retry_now()

    def close(self) -> None:
        if self._copier:
            self._copier.tables.connection.terminate()
            self._copier = None

    def retry_now(self) -> None:
        self._backoff.cut_short()
        self._refused.backoff.cut_short()
        self._shared.wake(self.entry.id)

    @property
    def standing(self) -> Standing:
        copier = self._copier
        return Standing(
            failure=self._backoff.problem,
            next_try_at=self._backoff.until if self._backoff.problem else None,
            failing_since=self._backoff.since,
            progress=(copier.done, copier.total) if copier and copier.total else None,
        )

    async def counts(self, of_deliveries: Counts) -> Counts:
        if self._position is None:
            return Counts()
        count, first = await self._db.read(change_log.backlog, self._position)
        return Counts(count, first, first and first / 1e6)  # a position is a time

    async def run(self) -> float:
        if not self._is_loaded:
            self._alarms.state, self._is_loaded = (await self._db.read(destinations.load, self.entry.id))[0], True
        due = self._backoff.until
        entry = self.entry
        if due <= self._clock.monotonic():
            self._expect_progress()
            try:
                due = await self._step()
                if self._backoff.problem:
                    self._backoff.clear()
                    self._note_progress()
            except MirrorDown as error:
                due = self._note_failure(error.problem) if entry is self.entry else 0
        return min(due, await self._sound_alarms())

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
                self.warning = self._refused.problem
                if has_more or copier.position != before:
                    self.last_delivered_at, self.failed_test = self._clock.now(), None
                    self._note_progress()
                    metrics.deliveries.labels(self.entry.name, "accepted").inc()
                return (
                    0 if has_more else min(self._check_at, self._refused.due, now + MINUTE if copier.awaited else NEVER)
                )
        return self._clock.monotonic() + 1

    def _note_failure(self, problem: Problem) -> float:
        if not self._backoff.problem:
            log.warning("%s: %s. It will catch up by itself.", self.entry.name, problem)
        metrics.deliveries.labels(self.entry.name, "failed").inc()
        now = self._clock.monotonic()
        self._backoff.fail(problem, now, 1, LONGEST_RETRY)
        return self._backoff.until

    @asynccontextmanager
    async def _connected(self, *, takes_over: bool = False) -> AsyncIterator[Copier]:
        """Raises MirrorDown, or OutOfStep if connecting again will mend it."""
        async with self._in_use:
            entry, table, copier = self.entry, self.entry.table, self._copier
            if not isinstance(table, Postgres):
                raise MirrorDown(self.problem)
            try:
                if copier is None or copier.tables.connection.is_closed():
                    shard = self._shared.registry.config.shard
                    tables = Tables(await connecting.connect(table.url), table.schema, shard.index if shard else 0)
                    copier = self._copier = Copier(self._shared, table, entry.route, tables, self._refused)
                    if entry is not self.entry:
                        raise OutOfStep
                    await copier.resume(takes_over=takes_over)
                yield copier
            except BaseException as error:
                self.close()
                if not isinstance(error, Exception) or isinstance(error, Unavailable | OutOfStep):
                    raise
                if getattr(error, "sqlstate", None) in _MADE_AGAIN and copier and copier.position:
                    raise OutOfStep from None
                raise MirrorDown(problem_of(error, table)) from None

    async def take_over(self) -> None:
        """Makes the table this destination's, whoever wrote its rows."""
        self.close()
        with suppress(OutOfStep):
            async with self._connected(takes_over=True):
                self._backoff.clear()
        self._note_progress()
        self.retry_now()

    async def verify(self, address: str) -> CopyDifferences:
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

    async def explain(self, message: Message, recorded: Fate) -> Fate:
        """Judges by the present filters, since the table is kept equal to the stored mail."""
        route = self.entry.route
        if not self._shared.registry.snapshot.routes.covers(route, message.mailbox):
            return Fate("filtered", [Note.of("mailbox_not_covered", address=message.mailbox)])
        if message.deleted_at and not query.asks_for_deleted(route.query or query.EVERYTHING):
            return Fate("filtered", [Note("deleted_not_asked")])
        if why := await self._shared.readers.read(mirrored.why_left_out, route, message, self._clock.now()):
            note = (
                why if isinstance(why, Note) else Note.of("in_doubt", clause=why.facts["clause"], cause=str(why.cause))
            )
            return Fate("filtered", [note])
        if said := self._refused.reasons.get((message.mailbox, message.id)):
            return Fate("waiting", [Note.of("row_refused", said=said)])
        if await self._has_row(message):
            return Fate("delivered", [Note("has_row")])
        problem = self.problem or self._backoff.problem
        failing = [Note.of("destination_failing", problem=str(problem).rstrip("."))] if problem else []
        return Fate("waiting", [Note("row_to_come"), *failing])

    async def _has_row(self, message: Message) -> bool:
        """Returns False also if PostgreSQL cannot be asked now."""
        if self._copier:
            with suppress(MirrorDown, OutOfStep, TimeoutError):
                async with asyncio.timeout(LOOKUP_PATIENCE), self._connected() as copier:
                    return await copier.tables.has((message.mailbox, message.id))
        return False

    async def erase(self, address: str, months: Mapping[str, str], *, dry_run: bool = False) -> int | Problem:
        try:
            if not dry_run:
                async with asyncio.timeout(ERASURE_PATIENCE), self._connected() as copier:
                    await copier.delete([(address, message_id) for message_id in months])
        except MirrorDown as error:
            return error.problem
        except (OutOfStep, TimeoutError):
            return Problem.of("said", said="it is busy, or is being filled again")
        is_refused = any((address, message_id) in self._refused.reasons for message_id in months)
        return (self._refused.problem or 0) if is_refused and not dry_run else 0

    async def test(self, outgoing: OutgoingEvent) -> Attempt:
        began, table = time.monotonic(), self.entry.table
        self.failed_test = problem = await try_out(table) if isinstance(table, Postgres) else self.problem
        return self._record(0, outgoing.envelope, Outcome(problem), began)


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
