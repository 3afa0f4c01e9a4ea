"""The last hour by the minute, and the latest notifications that could not be used. Kept in memory only."""

import random
import statistics
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct

from gmaild.runtime import metrics
from gmaild.runtime.clock import Clock, to_datetime
from gmaild.store.delivery import events
from gmaild.store.readers import Readers
from gmaild.store.transaction import Commit

MINUTES = 60
DELAYS_SAMPLED_PER_MINUTE = 500
POISON_KEPT = 20


class Minute(Struct):
    """Delays run from notification to commit, and are null for a minute with no notified mail."""

    start: datetime
    messages: int
    median_delay_seconds: float | None
    longest_delay_seconds: float | None


class Poison(Struct):
    """A notification that was acknowledged, and could not be used."""

    received_at: datetime
    problem: str


@dataclass
class _Tally:
    messages: int = 0
    timed: int = 0
    longest: float = 0
    sample: list[float] = field(default_factory=list)


class Activity:
    def __init__(self, clock: Clock, last_seq: int) -> None:
        self._started_after = last_seq
        self._earlier: dict[int, int] | None = None  # messages by the minute, from before this start
        self._clock = clock
        self._tallies: dict[int, _Tally] = {}
        self.poison: deque[Poison] = deque(maxlen=POISON_KEPT)

    def committed(self, commit: Commit) -> None:
        for event in (routed.event for routed in commit.events if routed.event.type != events.LATE):
            metrics.events.labels(event.type).inc()
            self._current().messages += event.type == "message.added"

    def delayed(self, seconds: float) -> None:
        metrics.delay.observe(seconds)
        tally = self._current()
        tally.timed, tally.longest = tally.timed + 1, max(tally.longest, seconds)
        if tally.timed <= DELAYS_SAMPLED_PER_MINUTE:
            tally.sample.append(seconds)
        elif (place := random.randrange(tally.timed)) < DELAYS_SAMPLED_PER_MINUTE:
            tally.sample[place] = seconds

    def poisoned(self, problem: str) -> None:
        metrics.notifications.labels("poison").inc()
        self.poison.append(Poison(to_datetime(self._clock.now()), problem))

    async def last_hour(self, readers: Readers) -> list[Minute]:
        current = int(self._clock.now() // 60)
        if self._earlier is None:
            self._earlier = await readers.read(events.arrivals_by_minute, (current - MINUTES) * 60, self._started_after)
        tallies = {minute: self._tallies.get(minute, _Tally()) for minute in range(current - MINUTES + 1, current + 1)}
        return [
            Minute(
                to_datetime(minute * 60),
                tally.messages + self._earlier.get(minute, 0),
                round(statistics.median(tally.sample), 4) if tally.timed else None,
                round(tally.longest, 4) if tally.timed else None,
            )
            for minute, tally in tallies.items()
        ]

    def _current(self) -> _Tally:
        minute = int(self._clock.now() // 60)
        if minute not in self._tallies:
            recent = {earlier: tally for earlier, tally in self._tallies.items() if earlier > minute - MINUTES}
            self._tallies = recent | {minute: _Tally()}
        return self._tallies[minute]
