"""Finds the units a minute that Gmail really allows one mailbox, by spending faster and faster until it objects.

The probe spends evenly. So when Gmail does object, some of its minute is forgotten every second, and new mail has room.
"""

from gmaild.google.window import Window
from gmaild.priority import SHARE, Priority
from gmaild.runtime.clock import DAY, MINUTE

STEADY_FOR = 45.0  # at the known rate first, so that there is an even minute behind any objection
DOUBLES_EVERY = 8.0
BACKLOG_ENDS_AFTER = 10.0  # without a call that had to wait
JUST_BELOW = 0.97  # what was spent includes the calls that were refused
TRUSTED_FOR = 7 * DAY


class QuotaProbe:
    def __init__(self, window: Window, ceiling: int) -> None:
        self.known = self._floor = window.limit
        self.found_at = 0.0
        self._window = window
        self._ceiling = ceiling
        self._began: float | None = None
        self._pressed_at = 0.0
        self._next_call_at = 0.0

    def remember(self, limit: int, found_at: float) -> None:
        self.known = self._window.limit = max(limit, self._floor)
        self.found_at, self._began = found_at, None

    def room_at(self, units: int, priority: Priority, now: float) -> float:
        """In place of the window's own answer."""
        if now - self.found_at < TRUSTED_FOR:
            return self._window.room_at(units, SHARE[priority], now)
        if self._began is not None and now - self._pressed_at > BACKLOG_ENDS_AFTER:
            self._window.limit, self._began = self.known, None
        if self._began is not None:
            doublings = min(max(now - self._began - STEADY_FOR, 0) / DOUBLES_EVERY, 30)
            self._window.limit = min(int(self.known * 2**doublings), self._ceiling)
        room_at = self._window.room_at(units, SHARE[priority], now)
        if priority != Priority.LIVE:
            room_at = max(room_at, self._next_call_at - 2)  # a little ahead, so that calls can go in waves
        if room_at > now:
            self._began, self._pressed_at = self._began or now, now
            return min(room_at, now + 2)  # by when the limit may have risen
        if priority != Priority.LIVE:
            self._next_call_at = max(self._next_call_at, now) + units / (self._window.limit * SHARE[priority] / MINUTE)
        return now

    def objected(self, now: float) -> bool:
        """True if that changed what is known."""
        accepted = self._window.used(now)
        if self._began is not None:
            self.remember(int(accepted * JUST_BELOW), now)
        elif now - self.found_at > MINUTE and self.known > self._floor:  # it allows less now, or has a second user
            self.remember(int(max(accepted, self.known / 2) * 0.95), now)
        return self.found_at == now
