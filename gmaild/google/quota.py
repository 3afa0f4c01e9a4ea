"""Keeps Gmail's quota: per mailbox and per project over any sliding minute, and per project over any day."""

import random
from collections import defaultdict, deque
from collections.abc import Iterable

from gmaild.config import schema
from gmaild.google.quota_probe import QuotaProbe
from gmaild.google.window import Window
from gmaild.priority import SHARE, Priority
from gmaild.runtime.clock import DAY, HOUR, MINUTE, Clock

MINUTE_SPAN = 62  # Google counts a call when it arrives, a little after it is counted here
DAY_SLOT = 600
BACKFILL_BYTES_PER_DAY = 1_500_000_000  # Gmail bans a mailbox for hours, new mail too, at about 2,500 MB
MAX_UNSAVED = 100_000


class OverBudget(Exception):
    """The call was not made. There is room for it at `until`."""

    def __init__(self, until: float, priority: Priority) -> None:
        self.until = until
        self.priority = priority


class Quota:
    def __init__(self, clock: Clock, limits: schema.Quota, shards: int = 1) -> None:
        self._clock = clock
        self.limits = limits
        self.minute = Window(limits.project_per_minute // shards, MINUTE_SPAN, 1)
        self.day = Window(limits.project_per_day // shards, DAY, DAY_SLOT)
        self.mailboxes = defaultdict[str, Window](lambda: Window(limits.mailbox_per_minute, MINUTE_SPAN, 1))
        self._downloaded = defaultdict[str, Window](lambda: Window(BACKFILL_BYTES_PER_DAY, DAY, int(HOUR)))
        self._probes: dict[str, QuotaProbe] = {}
        # Each is (when, address, amount), and sync/quota_ledger.py drains them.
        self.unsaved_units = deque[tuple[float, str, int]](maxlen=MAX_UNSAVED)
        self.unsaved_bytes = deque[tuple[float, str, int]](maxlen=MAX_UNSAVED)
        self.unsaved_limits = deque[tuple[float, str, int]](maxlen=MAX_UNSAVED)

    def spend(self, address: str, units: int, priority: Priority) -> None:
        """Never waits: the caller sets a timer, and its worker serves another mailbox."""
        now, share, own = self._clock.monotonic(), SHARE[priority], self.mailboxes[address]
        room_at = max(self.minute.room_at(units, share, now), self.day.room_at(units, share, now))
        if priority == Priority.BACKFILL:
            room_at = max(room_at, self._downloaded[address].room_at(1, 1.0, now))
        if self.limits.discover and room_at <= now:  # the project's limits are never probed
            room_at = self._probe(address).room_at(units, priority, now)
        else:
            room_at = max(room_at, own.room_at(units, share, now))
        if room_at > now:
            raise OverBudget(room_at + random.random(), priority)  # so that no mailbox is always last in line
        for window in (own, self.minute, self.day):
            window.add(units, now)
        self.unsaved_units.append((now, address, units))

    def count_refusal(self, address: str, units: int) -> None:
        """Gmail said that this mailbox's minute is spent."""
        if self.limits.discover:
            now, probe = self._clock.monotonic(), self._probe(address)
            self.mailboxes[address].add(-units, now)
            if probe.objected(now):
                self.unsaved_limits.append((now, address, probe.known))

    def count_download(self, address: str, size: int) -> None:
        window, now = self._downloaded[address], self._clock.monotonic()
        window.used(now)  # forgets old slots, which nothing else does once the backfill has ended
        window.add(size, now)
        self.unsaved_bytes.append((now, address, size))

    def seconds_to_spend(self, address: str, units: int, priority: Priority, sharers: int) -> float:
        """At best, with this many mailboxes sharing the project's limits."""
        per_minute = SHARE[priority] * min(self.mailboxes[address].limit, self.minute.limit / sharers)
        days, rest = divmod(units, SHARE[priority] * self.day.limit / sharers)
        return max(units / per_minute * MINUTE, days * DAY + rest / per_minute * MINUTE)

    def _probe(self, address: str) -> QuotaProbe:
        if address not in self._probes:
            self._probes[address] = QuotaProbe(self.mailboxes[address], self.minute.limit)
        return self._probes[address]

    def restore(
        self,
        units: Iterable[tuple[float, str, int]],
        downloads: Iterable[tuple[float, str, int]],
        limits: Iterable[tuple[float, str, int]],
    ) -> None:
        """Among `units`, those of the address "" are the project's day."""
        for at, address, amount in units:
            for window in (self.mailboxes[address], self.minute) if address else (self.day,):
                window.add(amount, at)
        for at, address, amount in downloads:
            self._downloaded[address].add(amount, at)
        for at, address, amount in limits if self.limits.discover else ():
            self._probe(address).remember(amount, at)
