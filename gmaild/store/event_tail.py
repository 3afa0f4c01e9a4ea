"""The latest events, in memory. Readers of the feed and lanes that keep up both take from it, and so cost no read."""

import asyncio
from collections import deque
from collections.abc import Collection
from contextlib import suppress

from gmaild.store.transaction import Commit, Routed

MAX_EVENTS = 1000
MAX_BYTES = 2 << 20


class EventTail:
    def __init__(self, last_seq: int) -> None:
        self._events = deque[Routed]()
        self._bytes = 0
        self._whole_after = last_seq
        self._waiting: dict[str | None, set[asyncio.Future[None]]] = {}  # by address. None is any mailbox
        self.last_seq = last_seq
        self.is_closing = False

    def since(self, after: int) -> list[Routed] | None:
        """None if some of them are no longer here."""
        if after < self._whole_after:
            return None
        found = []
        for routed in reversed(self._events):
            if routed.event.seq <= after:
                break
            found.append(routed)
        return found[::-1]

    async def wait(self, addresses: Collection[str] | None, seconds: float) -> None:
        """Until one of these mailboxes has an event, or `wake_all` is called."""
        woken, keys = asyncio.get_running_loop().create_future(), [None] if addresses is None else [*addresses, ""]
        for key in keys:
            self._waiting.setdefault(key, set()).add(woken)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await woken
        finally:
            for key in keys:
                self._waiting[key].discard(woken)
                if not self._waiting[key]:
                    del self._waiting[key]

    def wake_all(self) -> None:
        for key in (None, ""):
            self._wake(key)

    def close(self) -> None:
        self.is_closing = True
        self.wake_all()

    def extend(self, commit: Commit) -> None:
        self._events += commit.events
        self._bytes += sum(len(routed.event.body) for routed in commit.events)
        self.last_seq = commit.last_seq
        has_lost_some = (
            commit.purged
            or commit.erased_events
            or (self._events and self._events[0].event.seq <= commit.pruned_through)
        )
        while self._events and (has_lost_some or len(self._events) > MAX_EVENTS or self._bytes > MAX_BYTES):
            event = self._events.popleft().event
            self._whole_after, self._bytes = event.seq, self._bytes - len(event.body)
        for key in {None, *(routed.address for routed in commit.events)} if commit.events else ():
            self._wake(key)

    def _wake(self, key: str | None) -> None:
        for woken in self._waiting.get(key, ()):
            if not woken.done():
                woken.set_result(None)
