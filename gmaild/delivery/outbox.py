"""What comes next in each lane of one destination. A lane that keeps up is handed its events, and reads nothing."""

from gmaild.store import deliveries
from gmaild.store.database import Database
from gmaild.store.failures import Unavailable
from gmaild.store.transaction import Lane, Logged

EVENTS_PER_TURN = 20
BYTES_PER_TURN = 128 << 10


class Outbox:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._handed: dict[Lane, list[Logged]] = {}
        self._backlogged: set[Lane] = set()
        self._read_through: dict[Lane, int] = {}  # a read can see a commit before its events are handed over
        self.is_loaded = False  # until then, any lane may have a backlog

    def hand(self, lane: Lane, event: Logged | None) -> None:
        if (
            event
            and len(event.body) < BYTES_PER_TURN / EVENTS_PER_TURN
            and self.is_loaded
            and lane not in self._backlogged
            and len(self._handed.get(lane, ())) < EVENTS_PER_TURN
        ):
            if event.seq > self._read_through.get(lane, 0):
                self._handed.setdefault(lane, []).append(event)
        else:
            self.must_read(lane)

    def must_read(self, lane: Lane) -> None:
        self._backlogged.add(lane)
        self._handed.pop(lane, None)

    def loaded(self) -> set[Lane]:
        self.is_loaded = True
        return self.lanes

    @property
    def lanes(self) -> set[Lane]:
        return self._backlogged | self._handed.keys()

    def has_more(self, lane: Lane) -> bool:
        return lane in self._backlogged or lane in self._handed

    async def take(self, lane: Lane) -> list[Logged]:
        """The caller must call `must_read` if it leaves any unsent."""
        if lane not in self._backlogged:
            self._read_through.pop(lane, None)
            return self._handed.pop(lane, [])
        self._backlogged.discard(lane)
        await self._db.catch_up()  # or what was sent a moment ago would be read again
        if self._db.problem:
            raise Unavailable(self._db.problem)
        owed, has_more = await self._db.read(deliveries.next_in, lane, EVENTS_PER_TURN, BYTES_PER_TURN)
        if has_more:
            self.must_read(lane)
        elif owed:
            self._read_through[lane] = owed[-1].seq
            for event in self._handed.pop(lane, []):
                self.hand(lane, event)
        return owed
