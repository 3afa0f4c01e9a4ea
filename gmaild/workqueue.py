"""A queue of keys, never of work. Mailbox turns, watch renewals and deliveries all run on one of these.

- A key is handled by one worker at a time.
- Wakes that come before it starts are one wake; a wake that comes while it runs makes it run again.
- Keys take turns in order, so a busy one delays no other.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Generic, TypeVar

from gmaild.clock import NEVER, Clock, Timer

Key = TypeVar("Key", bound=Hashable)


class WorkQueue(Generic[Key]):
    def __init__(self, clock: Clock, handle: Callable[[Key], Awaitable[float]], workers: int) -> None:
        """`handle` does a bounded piece of work and returns when the key is next due, or NEVER."""
        self._clock = clock
        self._handle = handle
        self._workers = workers
        self._queue: asyncio.Queue[Key] = asyncio.Queue()  # exactly the keys that are dirty and not running
        self._dirty: set[Key] = set()
        self._running: set[Key] = set()
        self._timers: dict[Key, Timer] = {}

    @property
    def depth(self) -> int:
        return len(self._dirty | self._running)

    def wake(self, key: Key) -> None:
        if key not in self._dirty:
            self._dirty.add(key)
            if key not in self._running:
                self._queue.put_nowait(key)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(self._workers):
                    workers.create_task(self._work())
        finally:
            for timer in self._timers.values():
                timer.cancel()

    async def _work(self) -> None:
        while True:
            key = await self._queue.get()
            self._dirty.remove(key)
            self._running.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            due = await self._handle(key)
            self._running.remove(key)
            if key in self._dirty or due <= self._clock.now():
                self._dirty.add(key)
                self._queue.put_nowait(key)
                await asyncio.sleep(0)  # neither `get` nor `handle` is sure to yield to the loop
            elif due < NEVER:
                self._timers[key] = self._clock.call_at(due, partial(self.wake, key))
