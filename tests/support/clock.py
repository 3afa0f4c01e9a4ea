"""A clock that moves only when a test moves it."""

import heapq
import itertools

from gmaild.runtime.clock import NEVER, Clock

START = 1_795_680_000  # fixed, since renewals fall at set times of the day


class Alarm:
    def __init__(self, callback):
        self.callback = callback

    def cancel(self):
        self.callback = None


class ManualClock(Clock):
    def __init__(self, start=START):
        self.time = float(int(start))
        self.step = 0.0  # by which someone has set the wall clock
        self._alarms = []
        self._order = itertools.count()

    def now(self):
        return self.time + self.step

    def monotonic(self):
        return self.time

    def call_at(self, when, callback):
        alarm = Alarm(callback)
        heapq.heappush(self._alarms, (when, next(self._order), alarm))
        return alarm

    @property
    def next_alarm(self):
        while self._alarms and self._alarms[0][2].callback is None:
            heapq.heappop(self._alarms)
        return self._alarms[0][0] if self._alarms else NEVER

    def move_to(self, when):
        self.time = when
        while self.next_alarm <= when:
            heapq.heappop(self._alarms)[2].callback()
