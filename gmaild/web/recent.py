"""The latest events, in memory, so that readers who keep up cost no read; and the waking of those who wait for more."""

import asyncio
from collections import deque
from contextlib import suppress

from gmaild.store.database import Database
from gmaild.store.transaction import Logged, Transaction

MAX_EVENTS = 1000
MAX_BYTES = 2 << 20


class RecentEvents:
    def __init__(self, db: Database) -> None:
        self._events = deque[Logged]()
        self._bytes = 0
        self._whole_after = db.last_seq
        self._waiting: dict[int | None, set[asyncio.Future[None]]] = {}  # by mailbox. None is any
        self.last_seq = db.last_seq
        self.is_closing = False
        db.after_commit.append(self._committed)

    def since(self, after: int) -> list[Logged] | None:
        """None if some of them are no longer here."""
        if after < self._whole_after:
            return None
        found = []
        for event in reversed(self._events):
            if event.seq <= after:
                break
            found.append(event)
        return found[::-1]

    async def wait(self, mailboxes: list[int] | None, seconds: float) -> None:
        """Until one of these has an event."""
        woken, keys = asyncio.get_running_loop().create_future(), [None] if mailboxes is None else [*mailboxes, -1]
        for key in keys:
            self._waiting.setdefault(key, set()).add(woken)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await woken
        finally:
            for key in keys:
                self._waiting[key].discard(woken)

    def close(self) -> None:
        self.is_closing = True
        for key in self._waiting:
            self._wake(key)

    def _committed(self, tx: Transaction) -> None:
        self._events += tx.events
        self._bytes += sum(len(event.body) for event in tx.events)
        self.last_seq = tx.last_seq
        oldest = self._events[0].seq if self._events else 0
        has_lost_some = tx.purged or oldest <= tx.pruned_through
        while self._events and (has_lost_some or len(self._events) > MAX_EVENTS or self._bytes > MAX_BYTES):
            event = self._events.popleft()
            self._whole_after, self._bytes = event.seq, self._bytes - len(event.body)
        for key in {None, *(event.mailbox for event in tx.events)} if tx.events else ():
            self._wake(key)

    def _wake(self, key: int | None) -> None:
        for woken in self._waiting.get(key, ()):
            if not woken.done():
                woken.set_result(None)
