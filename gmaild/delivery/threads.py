"""What one destination remembers of each thread, such as its ticket, and whose turn it is to use that."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary

from gmaild.store.database import Database
from gmaild.store.delivery import remembered
from gmaild.store.delivery.remembered import Thread
from gmaild.store.transaction import Transaction


class ThreadState(NamedTuple):
    """What was known of a thread when one of its events was about to be sent."""

    thread: Thread
    target: str
    is_shared: bool  # with once_per_mail, colleagues' copies of a thread have one ticket
    value: bytes | None
    must_wait: bool  # for a colleague's copy of an earlier mail, which will open the ticket

    def save(self, tx: Transaction, new: bytes | None) -> None:
        """A value that came from a colleague's thread is saved too, since that thread may be deleted."""
        if not new and remembered.load(tx.sql, self.thread, self.target) != self.value:  # it was erased meanwhile
            return
        if value := new or self.value:
            remembered.save(tx, self.thread, self.target, value)
        if self.is_shared and self.value and new:
            remembered.replace(tx, self.thread.destination, self.target, self.value, new)


class Threads:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._locks = WeakValueDictionary[Thread, asyncio.Lock]()

    @asynccontextmanager
    async def recall(self, thread: Thread, target: str, seq: int, *, is_shared: bool) -> AsyncIterator[ThreadState]:
        """One event of a thread at a time, since the replay lane may have the same thread."""
        async with self._locks.setdefault(thread, asyncio.Lock()):
            # This is asked first, since the copy may be accepted between the two reads.
            is_early = is_shared and await self._db.read(remembered.awaits_a_copy, thread, seq)
            value = await self._db.read(remembered.load, thread, target)
            yield ThreadState(thread, target, is_shared, value, must_wait=is_early and not value)
