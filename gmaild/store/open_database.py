"""Opens the database for writing: alone, whole, and in the current format."""

import asyncio
import fcntl
import logging
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from gmaild.errors import GmaildError
from gmaild.problems import Problem
from gmaild.runtime import files
from gmaild.runtime.clock import Clock
from gmaild.store import backup, schema
from gmaild.store.database import LOCK_PATIENCE_MS, Database
from gmaild.store.delivery import events
from gmaild.store.failures import Unavailable, failure_of
from gmaild.store.mail import search
from gmaild.store.readers import connect, open_readers, run_on
from gmaild.store.sync import fetches
from gmaild.store.transaction import Sql

PAGE_BYTES = 2048  # of a new database. A message changes a little of thirty pages, and each is written whole
CHECKPOINT_BYTES = 16 << 20
_PRAGMAS = f"""
    PRAGMA busy_timeout = {LOCK_PATIENCE_MS};
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 67108864;
    PRAGMA cache_size = -4096;
"""

T = TypeVar("T")
log = logging.getLogger(__name__)


@asynccontextmanager
async def open_database(path: Path, clock: Clock) -> AsyncIterator[Database]:
    resolved = path.resolve()
    with _sole_writer(resolved):
        backup.discard_foreign_log(path)
        version = schema.version_of(path)
        async with connect(path) as writer:
            await once_unlocked(partial(run_on, writer, partial(_prepare, path, version)))
            async with open_readers(path, count=2) as readers:
                database = Database(path, clock, writer, readers, await readers.read(events.last_seq))
                database.owed = await readers.read(fetches.counts)
                try:
                    yield database
                finally:
                    await database.close()


async def once_unlocked(write: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await write()
        except Unavailable as error:
            if error.problem.code != "database_locked":
                raise
            log.warning("waiting to start: %s", error)
            await asyncio.sleep(1)


def _prepare(path: Path, version: int, sql: Sql) -> None:
    try:
        sql.executescript(_PRAGMAS)
        (page_bytes,) = sql.execute("PRAGMA page_size").fetchone()
        sql.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_BYTES // page_bytes}")
        if 0 < version < schema.VERSION:
            log.info("migrating %s from format %d to %d", path, version, schema.VERSION)
        schema.migrate(sql, version)
    except sqlite3.Error as error:
        raise Unavailable(failure_of(error, path) or f"cannot write to {path}: {error}. Restore a backup.") from None
    search.add_functions(sql)


@contextmanager
def _sole_writer(path: Path) -> Iterator[None]:
    lock_path = Path(f"{path}.lock")
    has_run_before = lock_path.exists()
    try:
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
        if not path.exists():
            _create(path)
        elif has_run_before and not path.stat().st_size:
            raise Unavailable(Problem.of("database_damaged", path=str(path), said="it has been emptied"))
        yield


def _create(path: Path) -> None:
    """It appears whole, so an empty file is never gmaild's own doing."""
    with files.replacing(path) as draft, closing(sqlite3.connect(draft, isolation_level=None)) as sql:
        try:
            sql.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            schema.migrate(sql, 0)
        except sqlite3.Error as error:
            raise Unavailable(failure_of(error, path) or str(error)) from None
