"""A sliding sum."""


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
