"""The one writer. Jobs that arrive together share a commit; a job's future ends only when it is on disk."""

import asyncio
import fcntl
import logging
import sqlite3
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import aiosqlite

from gmaild import files, metrics
from gmaild.clock import Clock
from gmaild.errors import GmaildError
from gmaild.store import backup, events, schema
from gmaild.store.readers import Readers, open_readers, run_on
from gmaild.store.transaction import Filter, Sql, Transaction

MAX_JOBS_PER_COMMIT = 256
PROBE_BYTES = 4 << 20
_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 67108864;
    PRAGMA wal_autocheckpoint = 4000;
    PRAGMA cache_size = -8192;
"""
_STORAGE_ERRORS = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN}

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger(__name__)


class StorageFull(GmaildError):
    """The job was rolled back whole, and can be done again when there is room."""


class _Job(NamedTuple):
    run: Callable[[Transaction], Any]
    done: asyncio.Future[Any]


class Database:
    """Jobs must touch nothing but the transaction: one may run twice, if another in its group fails."""

    def __init__(self, path: Path, clock: Clock, writer: aiosqlite.Connection, readers: Readers, last_seq: int) -> None:
        self.path = path
        self.read = readers.read
        self.last_seq = last_seq
        self.problem: str | None = None
        self.routes: Sequence[tuple[str, Filter]] = ()
        self.with_every_commit: list[Callable[[Transaction], None]] = []  # for what is not worth a commit of its own
        self.after_commit: list[Callable[[Transaction], None]] = []
        self.when_full: list[Callable[[], None]] = []
        self._clock = clock
        self._writer = writer
        self._jobs: deque[_Job] = deque()
        self._draining: asyncio.Task[None] | None = None

    def write(
        self, job: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Jobs commit in the order of these calls. Cancelling the future does not withdraw the job."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.append(_Job(lambda transaction: job(transaction, *args, **kwargs), done))
        self._draining = self._draining or asyncio.create_task(self._drain())
        return done

    async def flush(self) -> None:
        if self._draining:
            await asyncio.shield(self._draining)

    async def truncate_log(self) -> None:
        await run_on(self._writer, lambda sql: sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())

    def report_full(self, cause: object) -> StorageFull:
        if self.problem is None:
            metrics.errors.labels("storage").inc()
            self.problem = f"cannot write to {self.path}: {cause}. Free some space; nothing is lost, and sync resumes."
            log.error("%s", self.problem)
            for listener in self.when_full:
                listener()
        return StorageFull(self.problem)

    async def probe(self) -> None:
        """Ends the `problem` once there is room for more than the next small row."""
        with suppress(StorageFull):
            await self.write(_write_and_discard)
            self.problem = None
            log.info("the database can be written again")

    async def _drain(self) -> None:
        try:
            while self._jobs:
                await self._commit([self._jobs.popleft() for _ in range(min(len(self._jobs), MAX_JOBS_PER_COMMIT))])
        finally:
            self._draining = None

    async def _commit(self, jobs: list[_Job]) -> None:
        try:
            transaction, results = await run_on(self._writer, partial(self._transact, jobs))
        except Exception as error:
            if len(jobs) > 1:  # each alone, so that one bad job fails no other
                for job in jobs:
                    await self._commit([job])
                return
            is_storage = getattr(error, "sqlite_errorcode", 0) & 0xFF in _STORAGE_ERRORS
            if not jobs[0].done.done():
                jobs[0].done.set_exception(self.report_full(error) if is_storage else error)
            return
        self.last_seq = transaction.last_seq
        for listener in self.after_commit:
            listener(transaction)
        for job, result in zip(jobs, results, strict=True):
            if not job.done.done():
                job.done.set_result(result)

    def _transact(self, jobs: list[_Job], sql: Sql) -> tuple[Transaction, list[Any]]:
        transaction = Transaction(sql, self._clock.now(), self.routes, self.last_seq)
        with sql:  # commits, or rolls back
            sql.execute("BEGIN IMMEDIATE")
            for rider in self.with_every_commit:
                rider(transaction)
            return transaction, [job.run(transaction) for job in jobs]


def _write_and_discard(transaction: Transaction) -> None:
    transaction.sql.execute("INSERT INTO bodies VALUES (-1, x'', zeroblob(?))", (PROBE_BYTES,))
    transaction.sql.execute("DELETE FROM bodies WHERE key = -1")


@contextmanager
def _sole_writer(path: Path) -> Iterator[None]:
    resolved = path.resolve()
    lock_path = resolved.with_name(f"{resolved.name}.lock")
    try:
        files.create_private(resolved)
        files.create_private(lock_path)
        lock = lock_path.open("rb")
    except OSError as error:
        raise GmaildError(
            f"cannot open {path}: {error.strerror}. Set store.path to a folder of gmaild's own."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise GmaildError(f"another gmaild is using {path}. Stop it first, or set another store.path.") from None
        yield


@asynccontextmanager
async def open_database(path: Path, clock: Clock) -> AsyncIterator[Database]:
    with _sole_writer(path):
        backup.discard_foreign_log(path)
        version = schema.version_of(path)
        async with aiosqlite.connect(path, isolation_level=None) as writer:
            try:
                await writer.executescript(_PRAGMAS)
                await run_on(writer, lambda sql: schema.migrate(sql, version))
            except sqlite3.Error as error:
                raise GmaildError(f"cannot write to {path}: {error}. Check free space and the file's owner.") from None
            async with open_readers(path, count=2) as readers:
                database = Database(path, clock, writer, readers, await readers.read(events.last_seq))
                try:
                    yield database
                finally:
                    await database.flush()
