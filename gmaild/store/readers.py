"""Read-only connections, each on its own thread. None can hold up the writer."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar, cast

import aiosqlite

from gmaild.errors import GmaildError
from gmaild.problems import Problem
from gmaild.runtime.clock import NEVER
from gmaild.store import schema
from gmaild.store.failures import Unavailable, failure_of
from gmaild.store.mail import search
from gmaild.store.transaction import Sql

P = ParamSpec("P")
T = TypeVar("T")
_STEPS_BETWEEN_CHECKS = 100_000


class TooSlow(GmaildError):
    pass


class _Connection(sqlite3.Connection):
    """Takes a function in place of a script, which is how a whole job gets onto aiosqlite's thread."""

    def executescript(self, script: str | Callable[[Sql], None], /) -> sqlite3.Cursor:
        if isinstance(script, str):
            return super().executescript(script)
        script(self)
        return self.cursor()


def connect(database: Path | str, *, uri: bool = False) -> aiosqlite.Connection:
    return aiosqlite.connect(database, uri=uri, isolation_level=None, factory=_Connection)


async def run_on(connection: aiosqlite.Connection, job: Callable[[Sql], T]) -> T:
    """Runs a whole job in one trip to the connection's thread. An await for each statement is several times slower."""
    results: list[T] = []
    await connection.executescript(cast(str, lambda sql: results.append(job(sql))))
    return results.pop()


class _Reader:
    def __init__(self, connection: aiosqlite.Connection) -> None:
        self.connection = connection
        self.deadline = NEVER

    def prepare(self, sql: Sql) -> None:
        search.add_functions(sql)
        sql.set_progress_handler(lambda: time.monotonic() > self.deadline, _STEPS_BETWEEN_CHECKS)


class Readers:
    def __init__(self, path: Path, readers: list[_Reader], time_limit: float) -> None:
        self.when_damaged: Callable[[Problem], object] = lambda problem: None
        self._path = path
        self._time_limit = time_limit
        self._free = asyncio.LifoQueue[_Reader]()
        self._draining: set[asyncio.Task[None]] = set()
        for reader in readers:
            self._free.put_nowait(reader)

    async def read(self, query: Callable[Concatenate[Sql, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        reader = await self._free.get()
        reader.deadline = time.monotonic() + self._time_limit
        try:
            result = await run_on(reader.connection, lambda sql: query(sql, *args, **kwargs))
        except asyncio.CancelledError:  # its thread is still at work, so it is not free yet
            reader.deadline = 0
            self._draining.add(task := asyncio.create_task(self._free_when_idle(reader)))
            task.add_done_callback(self._draining.discard)
            raise
        except Exception as error:
            self._free.put_nowait(reader)
            raise self._explain(error) from None
        self._free.put_nowait(reader)
        return result

    async def drain(self) -> None:
        await asyncio.gather(*self._draining)

    async def _free_when_idle(self, reader: _Reader) -> None:
        await run_on(reader.connection, lambda sql: sql.rollback())
        self._free.put_nowait(reader)

    def _explain(self, error: Exception) -> Exception:
        if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_INTERRUPT:
            return TooSlow(f"this took over {self._time_limit:g} s. Narrow it with a mailbox, a date or a word.")
        if problem := failure_of(error, self._path):
            if problem.code == "database_damaged":
                self.when_damaged(problem)
            return Unavailable(problem)
        return error


@asynccontextmanager
async def open_readers(path: Path, count: int = 1, time_limit: float = NEVER) -> AsyncIterator[Readers]:
    version = schema.version_of(path) if path.exists() else 0
    if version == 0:
        raise GmaildError(f"there is no database at {path} yet. Start the daemon with `gmaild run`.")
    if version < schema.VERSION:
        raise GmaildError(
            f"{path} is still in format {version}. Start the daemon once, "
            f"which migrates it to format {schema.VERSION}. "
            "`gmaild backup` works before that."
        )
    async with AsyncExitStack() as stack:
        readers = []
        for _ in range(count):
            reader = _Reader(await stack.enter_async_context(connect(schema.read_only_uri(path), uri=True)))
            readers.append(reader)
            await run_on(reader.connection, reader.prepare)
        pool = Readers(path, readers, time_limit)
        stack.push_async_callback(pool.drain)
        for reader in readers:
            stack.push_async_callback(reader.connection.interrupt)  # or closing would wait for a slow search
        yield pool
