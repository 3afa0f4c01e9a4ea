"""When to read a mailbox's history. A notification is only a hint: it moves this time, and nothing else."""

import random
from typing import NamedTuple

LAG_RETRIES = (2.0, 5.0, 15.0)  # history can be readable later than its notification
SECOND_READ = 2.0  # Gmail drops notifications above one a second, and may send no last one
SETTLED_AFTER = 3.0


class Reading(NamedTuple):
    began: float
    notifications: int
    notified_at: float | None  # of the first notification that this reading answers
    is_unprompted: bool  # whatever it finds, no notification told of


class Timing:
    def __init__(self) -> None:
        self.due = 0.0
        self.notifications = 0
        self._notified_id = 0
        self._lag_retries = 0
        self._unanswered_since: float | None = None
        self._last_notified_at = 0.0
        self._last_read_at = 0.0

    def hurry(self) -> None:
        self.due = 0.0

    def notified(self, history_id: int, cursor: int, now: float) -> None:
        self.notifications += 1
        self._last_notified_at = now
        self._unanswered_since = self._unanswered_since or now
        if history_id > cursor:
            self._notified_id, self._lag_retries, self.due = max(self._notified_id, history_id), 0, 0.0
        else:  # probably stale, so a flood of these costs one call every two seconds
            self.due = min(self.due, self._last_read_at + SECOND_READ)

    def begin(self, now: float, cursor: int) -> Reading:
        is_prompted = (
            not self._last_read_at
            or self._unanswered_since is not None
            or self._notified_id > cursor
            or now - self._last_notified_at < SETTLED_AFTER
        )
        return Reading(now, self.notifications, self._unanswered_since, not is_prompted)

    def end(self, reading: Reading, now: float, cursor: int, found_changes: bool, poll_interval: float) -> None:
        """Called once the last page is read."""
        self._last_read_at = now
        delay = SECOND_READ if found_changes else poll_interval * random.uniform(0.8, 1.0)
        if self.notifications != reading.notifications:
            self._unanswered_since = self._last_notified_at
            delay = 0 if self._notified_id > cursor else SECOND_READ
        else:
            self._unanswered_since = None
            if self._notified_id > cursor and self._lag_retries < len(LAG_RETRIES):
                delay = min(delay, LAG_RETRIES[self._lag_retries])
                self._lag_retries += 1
            else:
                self._notified_id = 0
        self.due = now + min(delay, poll_interval)
