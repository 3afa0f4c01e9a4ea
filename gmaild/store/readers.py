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
from gmaild.store import schema
from gmaild.store.transaction import Sql

P = ParamSpec("P")
T = TypeVar("T")
_STEPS_BETWEEN_DEADLINE_CHECKS = 200_000


class TooSlow(GmaildError):
    pass


async def run_on(connection: aiosqlite.Connection, job: Callable[[Sql], T]) -> T:
    """A whole job in one trip to the connection's thread. An await for each statement is several times slower."""
    return cast(T, await connection._execute(job, connection._conn))  # type: ignore[no-untyped-call]


class Readers:
    def __init__(self, connections: list[aiosqlite.Connection], time_limit: float | None) -> None:
        self._time_limit = time_limit
        self._free = asyncio.LifoQueue[aiosqlite.Connection]()
        for connection in connections:
            self._free.put_nowait(connection)

    async def read(self, query: Callable[Concatenate[Sql, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        limit = self._time_limit

        def job(sql: Sql) -> T:
            if limit:
                deadline = time.monotonic() + limit
                sql.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_DEADLINE_CHECKS)
            try:
                return query(sql, *args, **kwargs)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
                    raise TooSlow(f"this took over {limit:g} s. Narrow it with a mailbox, a date or a word.") from None
                raise

        connection = await self._free.get()
        try:
            return await run_on(connection, job)
        finally:
            self._free.put_nowait(connection)


@asynccontextmanager
async def open_readers(path: Path, count: int = 1, time_limit: float | None = None) -> AsyncIterator[Readers]:
    if not path.exists() or schema.version_of(path) == 0:
        raise GmaildError(f"there is no database at {path} yet. Start the daemon with `gmaild run`.")
    async with AsyncExitStack() as stack:
        connections = []
        for _ in range(count):
            connect = aiosqlite.connect(schema.read_only_uri(path), uri=True, isolation_level=None)
            connections.append(await stack.enter_async_context(connect))
            stack.push_async_callback(connections[-1].interrupt)  # or closing would wait for a slow search
        yield Readers(connections, time_limit)
