"""A queue of keys, never of work. Mailbox turns, watch renewals and deliveries all run on one of these.

- A key is handled by one worker at a time.
- Wakes that come before it starts are one wake; a wake that comes while it runs makes it run again.
- Keys take turns in order, so a busy one delays no other.
- A handler that raises backs its key off, and harms no other.
- Workers that only wait on the network are joined by more, so that calls which hang delay no other key.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Generic, TypeVar

from gmaild.runtime import metrics
from gmaild.runtime.clock import MINUTE, NEVER, Clock, Timer, backoff

Key = TypeVar("Key", bound=Hashable)
STALL_CHECK = 0.05
BUSY_SHARE = 0.5  # of a core. Above it, more workers would only make each other slower

log = logging.getLogger(__name__)


class WorkQueue(Generic[Key]):
    def __init__(self, clock: Clock, handle: Callable[[Key], Awaitable[float]], workers: int, most: int = 0) -> None:
        """`handle` does a bounded piece of work, and returns when the key is next due (monotonic), or NEVER."""
        self._clock = clock
        self._handle = handle
        self._workers = workers
        self._most = max(most, workers)
        self._queue: asyncio.Queue[Key] = asyncio.Queue()  # exactly the keys that are dirty and not running
        self._dirty: set[Key] = set()
        self._running: set[Key] = set()
        self._timers: dict[Key, Timer] = {}
        self._failures: dict[Key, tuple[int, float]] = {}  # how many in a row, and until when the key must wait
        self._is_full = asyncio.Event()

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
                while self._most > self._workers:
                    for _ in range(await self._wanted_after_a_stall()):
                        workers.create_task(self._help())
        finally:
            for timer in self._timers.values():
                timer.cancel()

    async def _wanted_after_a_stall(self) -> int:
        await self._is_full.wait()
        began, spent = time.monotonic(), time.process_time()
        await asyncio.sleep(STALL_CHECK)
        if len(self._running) < self._workers:
            self._is_full.clear()
        is_busy = time.process_time() - spent > BUSY_SHARE * (time.monotonic() - began)
        return 0 if is_busy else min(self._queue.qsize(), self._workers, self._most - len(self._running))

    async def _work(self) -> None:
        while True:
            await self._run(await self._queue.get())

    async def _help(self) -> None:
        if not self._queue.empty():
            await self._run(self._queue.get_nowait())

    async def _run(self, key: Key) -> None:
        self._dirty.remove(key)
        self._running.add(key)
        if len(self._running) >= self._workers:
            self._is_full.set()
        if timer := self._timers.pop(key, None):
            timer.cancel()
        due = await self._handle_or_back_off(key)
        self._running.remove(key)
        if key in self._dirty or due <= self._clock.monotonic():
            self._dirty.add(key)
            self._queue.put_nowait(key)
            await asyncio.sleep(0)  # neither `get` nor `handle` is sure to yield to the loop
        elif due < NEVER:
            self._timers[key] = self._clock.call_at(due, partial(self.wake, key))

    async def _handle_or_back_off(self, key: Key) -> float:
        failures, until = self._failures.get(key, (0, 0.0))
        if until > self._clock.monotonic():
            return until
        try:
            due = await self._handle(key)
        except Exception:
            metrics.errors.labels("unexpected").inc()
            log.exception("a piece of work failed, and will be tried again")
            due = self._clock.monotonic() + backoff(failures + 1, 1, MINUTE)
            self._failures[key] = failures + 1, due
        else:
            self._failures.pop(key, None)
        return due
