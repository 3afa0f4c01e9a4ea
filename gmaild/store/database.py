"""The one writer. Jobs that arrive together share a commit; a job's future ends only when it is on disk."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import aiosqlite

from gmaild.priority import Priority
from gmaild.problems import Problem
from gmaild.runtime import metrics
from gmaild.runtime.clock import Clock
from gmaild.store.delivery.routes import Routes
from gmaild.store.event_tail import EventTail
from gmaild.store.failures import Unavailable, failure_of
from gmaild.store.readers import Readers, run_on
from gmaild.store.transaction import Commit, Sql, Transaction

MAX_JOBS_PER_COMMIT = 256
MAX_PUT_OFF = 50_000
PUT_OFF_FOR = 1.0
LOCK_PATIENCE_MS = 5000  # Litestream can hold the write lock for seconds
READER_PATIENCE_MS = 100
PROBE_BYTES = 4 << 20

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger(__name__)


class _Job(NamedTuple):
    run: Callable[[Transaction], Any]
    done: asyncio.Future[Any] | None  # None if nobody waits for it


class Database:
    """Jobs must touch nothing but the transaction: one may run twice, if another in its group fails."""

    def __init__(self, path: Path, clock: Clock, writer: aiosqlite.Connection, readers: Readers, last_seq: int) -> None:
        self.path = path
        self.read = readers.read
        self.problem: Problem | None = None
        # As of the last commit
        self.tail = EventTail(last_seq)
        self.routes = Routes()
        self.owed = Counter[tuple[int, Priority]]()  # fetches, by mailbox
        # Listeners
        self.with_every_commit: list[Callable[[Transaction], None]] = []
        self.after_commit: list[Callable[[Commit], None]] = []
        self.when_unavailable: list[Callable[[], None]] = []
        self._clock = clock
        self._writer = writer
        self._jobs: deque[_Job] = deque()
        self._follow_ups: set[Callable[[Transaction], None]] = set()
        self._put_off: deque[_Job] = deque(maxlen=MAX_PUT_OFF)
        self._timer: asyncio.TimerHandle | None = None
        self._draining: asyncio.Task[None] | None = None
        readers.when_damaged = self.report

    def write(
        self, job: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Jobs commit in the order of these calls. Cancelling the future does not withdraw the job."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._start_draining()
        self._jobs.append(_Job(lambda transaction: job(transaction, *args, **kwargs), done))
        return done

    def write_soon(self, job: Callable[Concatenate[Transaction, P], object], *args: P.args, **kwargs: P.kwargs) -> None:
        """For what is not worth a commit of its own. It joins the next, within a second, and a crash may lose it."""
        self._put_off.append(_Job(lambda transaction: job(transaction, *args, **kwargs), None))
        self._timer = self._timer or asyncio.get_running_loop().call_later(PUT_OFF_FOR, self._start_draining)

    async def catch_up(self) -> None:
        """Until all that was given to `write_soon` can be read, unless the database cannot be written."""
        if (self._put_off or self._draining) and not self.problem:
            with suppress(Unavailable):
                await self.write(lambda transaction: None)

    async def close(self) -> None:
        self._start_draining()
        if self._draining:
            await asyncio.shield(self._draining)

    async def truncate_log(self) -> bool:
        """False if a reader, or another writer, is in the way."""

        def checkpoint(sql: Sql) -> bool:
            sql.execute(f"PRAGMA busy_timeout = {READER_PATIENCE_MS}")
            try:
                return not sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                sql.execute(f"PRAGMA busy_timeout = {LOCK_PATIENCE_MS}")

        try:
            return await run_on(self._writer, checkpoint)
        except Exception as error:
            raise self._explain(error) from None

    def report(self, problem: Problem) -> Unavailable:
        """Damage lasts until a restart, since only a restore mends it."""
        if self.problem is None or (problem.code == "database_damaged" and not self.is_damaged):
            metrics.errors.labels("storage").inc()
            self.problem = problem
            log.error("%s", problem)
            for listener in self.when_unavailable:
                listener()
        return Unavailable(self.problem)

    @property
    def is_damaged(self) -> bool:
        return self.problem is not None and self.problem.code == "database_damaged"

    async def probe(self) -> None:
        """Ends the `problem` once there is room for more than the next small row."""
        with suppress(Unavailable):
            await self.write(_write_and_discard)
            if not self.is_damaged:
                self.problem = None
                log.info("the database can be written again")

    def _start_draining(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._jobs += self._put_off
        self._put_off.clear()
        self._draining = self._draining or asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        try:
            while self._jobs or self._follow_ups:
                if count := min(len(self._jobs), MAX_JOBS_PER_COMMIT):
                    await self._commit([self._jobs.popleft() for _ in range(count)])
                if self._follow_ups:  # in a commit of their own, since they are slow and nobody waits for them
                    await self._commit([_Job(self._follow_ups.pop(), None)])
        finally:
            self._draining = None

    async def _commit(self, jobs: list[_Job]) -> None:
        try:
            if self.is_damaged:  # writing on could only spread it
                raise Unavailable(self.problem)
            transaction, results = await run_on(self._writer, partial(self._transact, jobs))
        except Exception as error:
            await self._fail(jobs, self._explain(error))
            return
        commit, self.routes = transaction.commit, transaction.routes
        self.tail.extend(commit)
        self.owed.update(commit.owed_fetches)
        self._follow_ups |= commit.follow_ups
        for callback in transaction.callbacks + [partial(listener, commit) for listener in self.after_commit]:
            try:
                callback()
            except Exception:  # or every job of this commit would wait for ever
                metrics.errors.labels("unexpected").inc()
                log.exception("something that follows a commit failed")
        for job, result in zip(jobs, results, strict=True):
            if job.done and not job.done.done():
                job.done.set_result(result)

    async def _fail(self, jobs: list[_Job], error: Exception) -> None:
        if len(jobs) > 1 and not isinstance(error, Unavailable):  # each alone, so that one bad job fails no other
            for job in jobs:
                await self._commit([job])
            return
        if isinstance(error, Unavailable) and error.problem.code == "database_locked":  # the rest would wait in vain
            jobs += [self._jobs.popleft() for _ in range(len(self._jobs))]
        for job in jobs:
            if job.done is None and isinstance(error, Unavailable):
                self._put_off.append(job)
            elif job.done is None:
                metrics.errors.labels("unexpected").inc()
                log.error("a write failed", exc_info=error)
            elif not job.done.done():
                job.done.set_exception(error)

    def _explain(self, error: Exception) -> Exception:
        problem = failure_of(error, self.path)
        return self.report(problem) if problem else error

    def _transact(self, jobs: list[_Job], sql: Sql) -> tuple[Transaction, list[Any]]:
        transaction = Transaction(sql, self._clock.now(), self.routes, Commit(self.tail.last_seq))
        with sql:  # commits, or rolls back
            sql.execute("BEGIN IMMEDIATE")
            for rider in self.with_every_commit:
                rider(transaction)
            return transaction, [job.run(transaction) for job in jobs]


def _write_and_discard(transaction: Transaction) -> None:
    transaction.sql.execute("INSERT INTO bodies (key, indexed, raw) VALUES (-1, x'', zeroblob(?))", (PROBE_BYTES,))
    transaction.sql.execute("DELETE FROM bodies WHERE key = -1")
