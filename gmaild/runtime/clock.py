"""Time as the schedules see it. Tests pass their own clock, so that a month takes seconds."""

import asyncio
import random
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Protocol

from gmaild.problems import Problem

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
NEVER = float("inf")
_LAST_DATETIME = 253402300799  # the end of the year 9999
_TIMER_RESOLUTION = 0.002  # uvloop rounds to milliseconds, and a timer that fires early finds nothing due


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """`now` says when something happened, and can step. `monotonic` is for every wait and deadline, and cannot."""

    def __init__(self) -> None:
        self._epoch = time.time() - time.monotonic()

    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        """It equals `now` at the start, so that a deadline which is stored still means something after a restart."""
        return self._epoch + time.monotonic()

    def to_monotonic(self, when: float) -> float:
        return when + self._step_since_start()

    def to_wall(self, deadline: float) -> float:
        return deadline - self._step_since_start()

    def _step_since_start(self) -> float:
        return round(self.monotonic() - self.now(), 2)

    def call_at(self, deadline: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(deadline - self.monotonic() + _TIMER_RESOLUTION, callback)


def backoff(failures: int, first: float, longest: float) -> float:
    """Doubles with each failure. The jitter keeps those who failed together from retrying together."""
    return min(first * 2.0 ** min(failures - 1, 32), longest) * random.uniform(0.8, 1.0)


class Backoff:
    """A run of failures of one kind, and when to try again."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.count = 0
        self.since = NEVER
        self.until = 0.0
        self.problem: Problem | None = None

    def fail(self, problem: Problem, now: float, first: float, longest: float) -> None:
        self.count, self.since, self.problem = self.count + 1, min(self.since, now), problem
        self.until = now + backoff(self.count, first, longest)

    def wait_until(self, when: float) -> None:
        self.until = max(self.until, when)

    def cut_short(self) -> None:
        self.until = 0.0


def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(int(seconds), 0), _LAST_DATETIME), UTC)
