"""How fast one destination as a whole may be sent to, and which lanes wait for that."""

from dataclasses import dataclass
from itertools import islice

from gmaild.clock import MINUTE, NEVER, Backoff
from gmaild.delivery.sender import Outcome
from gmaild.store.transaction import Lane

LANES_AT_ONCE = 32
LONGEST_PAUSE = 5 * MINUTE


@dataclass
class Capacity:
    """The workers and connections that all destinations share."""

    total: int
    in_use: int = 0

    @property
    def is_scarce(self) -> bool:
        """Then each destination may use only one, so that receivers which hang leave room for the others."""
        return self.in_use >= self.total // 2


class Pace:
    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self.gap = 0.0
        self.pause = Backoff()
        self._next_at = 0.0
        self._inside: set[Lane] = set()
        self._waiting: dict[Lane, None] = {}  # in order

    @property
    def ready_at(self) -> float:
        return max(self._next_at, self.pause.until)

    @property
    def due(self) -> float:
        """When a lane that waits should be woken, unless one that leaves will do so."""
        return self.ready_at if self._waiting and not self._inside else NEVER

    @property
    def _room(self) -> int:
        return (1 if self.gap or self.pause.count or self._capacity.is_scarce else LANES_AT_ONCE) - len(self._inside)

    def enter(self, lane: Lane, now: float) -> bool:
        if self._room > 0 and self.ready_at <= now:
            self._waiting.pop(lane, None)
            self._inside.add(lane)
            self._capacity.in_use += 1
            return True
        self._waiting[lane] = None
        return False

    def leave(self, lane: Lane) -> None:
        self._capacity.in_use -= lane in self._inside
        self._inside.discard(lane)

    def take_waiting(self, now: float) -> list[Lane]:
        """Those that there is room for now."""
        lanes = list(islice(self._waiting, max(self._room, 0))) if self._waiting and self.ready_at <= now else []
        for lane in lanes:
            del self._waiting[lane]
        return lanes

    def sent(self, outcome: Outcome, now: float) -> None:
        self._next_at = now + self.gap
        if outcome.problem and outcome.slows_down:
            if self.pause.until <= now:  # the lanes that were already under way are told the same thing
                self.pause.fail(outcome.problem, now, 1, LONGEST_PAUSE)
            self.pause.wait_until(now + outcome.retry_after)
        elif self.pause.until <= now:
            self.pause.clear()
