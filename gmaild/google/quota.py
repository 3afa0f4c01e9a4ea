"""Keeps Gmail's quota: per mailbox and per project over any sliding minute, and per project over any day."""

import random
from collections import defaultdict, deque
from collections.abc import Iterable
from enum import IntEnum

from gmaild.clock import DAY, HOUR, Clock
from gmaild.config import schema

MINUTE_SPAN = 62  # Google counts a call when it arrives, a little after it is counted here
DAY_SLOT = 600
BACKFILL_BYTES_PER_DAY = 1_500_000_000  # Gmail bans a mailbox for hours, new mail too, at about 2,500 MB


class Priority(IntEnum):
    LIVE = 0
    REPAIR = 1
    BACKFILL = 2


SHARE = {Priority.LIVE: 1.0, Priority.REPAIR: 0.85, Priority.BACKFILL: 0.7}  # the rest is reserved for those above


class OverBudget(Exception):
    """The call was not made. There is room for it at `until`."""

    def __init__(self, until: float, priority: Priority) -> None:
        self.until = until
        self.priority = priority


class Window:
    """Units spent in the last `span` seconds, in slots that are forgotten whole, and late rather than early."""

    __slots__ = ("_slot", "_slots", "_span", "_used", "limit")

    def __init__(self, limit: int, span: float, slot: int) -> None:
        self.limit = limit
        self._span = span
        self._slot = slot
        self._slots: list[tuple[float, int]] = []  # (when it is forgotten, units)
        self._used = 0

    def used(self, now: float) -> int:
        while self._slots and self._slots[0][0] <= now:
            self._used -= self._slots.pop(0)[1]
        return self._used

    def room_at(self, units: int, share: float, now: float) -> float:
        excess = self.used(now) + units - self.limit * share
        when = now
        for forgotten_at, spent in self._slots:  # a call dearer than the limit itself waits for an empty window
            if excess <= 0:
                break
            when, excess = forgotten_at, excess - spent
        return when

    def add(self, units: int, at: float) -> None:
        forgotten_at = (at // self._slot + 1) * self._slot + self._span
        self._used += units
        if self._slots and self._slots[-1][0] >= forgotten_at:
            forgotten_at, earlier = self._slots.pop()
            units += earlier
        self._slots.append((forgotten_at, units))


class Quota:
    def __init__(self, clock: Clock, limits: schema.Quota, shards: int = 1) -> None:
        self._clock = clock
        self.limits = limits
        self.minute = Window(limits.project_per_minute // shards, MINUTE_SPAN, 1)
        self.day = Window(limits.project_per_day // shards, DAY, DAY_SLOT)
        self.mailboxes = defaultdict[str, Window](lambda: Window(limits.mailbox_per_minute, MINUTE_SPAN, 1))
        self.downloaded = defaultdict[str, Window](lambda: Window(BACKFILL_BYTES_PER_DAY, DAY, int(HOUR)))
        self.unsaved: deque[tuple[float, str, int]] = deque(maxlen=100_000)  # the store drains this

    def spend(self, address: str, units: int, priority: Priority) -> None:
        """Never waits: the caller sets a timer, and its worker serves another mailbox."""
        now, share = self._clock.now(), SHARE[priority]
        windows = (self.mailboxes[address], self.minute, self.day)
        room_at = max(window.room_at(units, share, now) for window in windows)
        if priority == Priority.BACKFILL:
            room_at = max(room_at, self.downloaded[address].room_at(1, 1.0, now))
        if room_at > now:
            raise OverBudget(room_at + random.random(), priority)  # so that no mailbox is always last in line
        for window in windows:
            window.add(units, now)
        self.unsaved.append((now, address, units))

    def count_download(self, address: str, size: int) -> None:
        window, now = self.downloaded[address], self._clock.now()
        window.used(now)  # forgets old slots, which nothing else does once the backfill has ended
        window.add(size, now)

    def restore(self, by_mailbox: Iterable[tuple[float, str, int]], by_day_slot: Iterable[tuple[float, int]]) -> None:
        for at, address, units in by_mailbox:
            self.mailboxes[address].add(units, at)
            self.minute.add(units, at)
        for at, units in by_day_slot:
            self.day.add(units, at)
