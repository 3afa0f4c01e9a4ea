"""The rows that PostgreSQL will not write or delete, as when they break a user's own index or foreign key."""

from collections.abc import Awaitable, Callable

from gmaild.delivery.postgres.tables import RowKey, Tables
from gmaild.problems import Problem
from gmaild.runtime.clock import MINUTE, NEVER, Backoff, Clock

MAX_REFUSED = 1000  # past this, the table counts as down
LONGEST_RETRY = 15 * MINUTE
_ABOUT_A_ROW = ("22", "23", "54", "P0")  # classes of SQLSTATE: bad data, a constraint, a limit, a trigger


class RefusedRows:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.backoff = Backoff()
        self.reasons: dict[RowKey, str] = {}

    @property
    def due(self) -> float:
        return self.backoff.until if self.reasons else NEVER

    @property
    def problem(self) -> Problem | None:
        for (address, message_id), said in self.reasons.items():
            return Problem.of(
                "postgres_rows_refused", count=len(self.reasons), address=address, message_id=message_id, said=said
            )
        return None

    async def attempt(
        self, tables: Tables, places: list[RowKey], change: Callable[[list[RowKey]], Awaitable[None]]
    ) -> list[RowKey]:
        """Makes the change to all of these rows that allow it, and returns the others."""
        try:
            async with tables.transaction():
                await change(places)
        except Exception as error:
            state = str(getattr(error, "sqlstate", ""))
            if not state.startswith(_ABOUT_A_ROW) or len(self.reasons) > MAX_REFUSED:
                raise
            if half := len(places) // 2:
                first = await self.attempt(tables, places[:half], change)
                return first + await self.attempt(tables, places[half:], change)
            name = getattr(error, "constraint_name", None) or getattr(error, "column_name", None)
            self.reasons[places[0]] = f"error {state}, {name}" if name else f"error {state}"  # its words may quote mail
            return places
        for place in places if self.reasons else ():
            self.reasons.pop(place, None)
        return []

    def take_due(self, limit: int) -> list[RowKey]:
        if not (problem := self.problem):
            self.backoff.clear()
        elif self.backoff.until <= (now := self._clock.monotonic()):
            self.backoff.fail(problem, now, 5, LONGEST_RETRY)
            places = list(self.reasons)[:limit]
            for place in places:  # others go first next time
                self.reasons[place] = self.reasons.pop(place)
            return places
        return []
