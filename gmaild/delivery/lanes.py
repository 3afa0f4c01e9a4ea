"""The lanes of one destination: what each sends next, which are stuck, and how many may go at once.

A lane is one mailbox's events for one destination. Its events go in order, and lanes do not wait for each other.
"""

from dataclasses import dataclass
from itertools import islice

from gmaild.delivery.sender import Envelope, Outcome
from gmaild.problems import Problem
from gmaild.runtime.clock import HOUR, MINUTE, NEVER, Backoff, backoff
from gmaild.store.database import Database
from gmaild.store.delivery import deliveries
from gmaild.store.failures import Unavailable
from gmaild.store.paging import within_page_limit
from gmaild.store.transaction import LaneId, Logged

EVENTS_PER_TURN = 20
BYTES_PER_TURN = 128 << 10
LONGEST_RETRY = 5 * MINUTE
REFUSALS_BEFORE_DEAD = 3
DEAD_IN_A_ROW_BEFORE_OUTAGE = 3  # then it is likelier that the receiver refuses everything, as with a bad token
DEAD_AFTER_FAILING_ALONE_FOR = HOUR
SET_ASIDE_IN_A_ROW = 3  # then it may be an outage, and only one more conversation is set aside each minute
LANES_AT_ONCE = 32
LONGEST_PAUSE = 5 * MINUTE


class Backlog:
    """Where each lane stands. One that keeps up takes its events from the tail in memory, and any other from disk."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._next_in_tail: dict[LaneId, int] = {}  # the seq of the first event that has not been taken
        self._behind: set[LaneId] = set()
        self._taken_through: dict[LaneId, int] = {}  # a read from disk can see a commit before `enqueue` hears of it
        self.is_loaded = False  # until then, any lane may be behind

    @property
    def lanes(self) -> set[LaneId]:
        """Those that have more to send."""
        return self._behind | self._next_in_tail.keys()

    def has_more(self, lane: LaneId) -> bool:
        return lane in self._behind or lane in self._next_in_tail

    def enqueue(self, lane: LaneId, seq: int) -> None:
        self._next_in_tail.setdefault(lane, seq)

    def rewind(self, lane: LaneId) -> None:
        self._behind.add(lane)

    async def take(self, lane: LaneId) -> list[Logged]:
        """The caller must call `rewind` if it leaves any unsent."""
        first = self._next_in_tail.pop(lane, None)
        if lane not in self._behind:
            after = max((first or 0) - 1, self._taken_through.get(lane, 0))
            if (recent := self._db.tail.since(after) if first else []) is not None:
                own = [routed.event for routed in recent if lane in routed.lanes]
                batch = list(within_page_limit(own[:EVENTS_PER_TURN], lambda event: len(event.body), BYTES_PER_TURN))
                if len(batch) < len(own):
                    self._next_in_tail[lane] = own[len(batch)].seq
                return batch
        self._behind.discard(lane)
        await self._db.catch_up()  # or what was sent a moment ago would be read again
        if self._db.problem:
            raise Unavailable(self._db.problem)
        batch, has_more = await self._db.read(deliveries.next_in, lane, EVENTS_PER_TURN, BYTES_PER_TURN)
        if has_more:
            self.rewind(lane)
        elif batch and not lane.is_side_lane:
            self._taken_through[lane] = batch[-1].seq
        return batch


@dataclass
class StuckEvent:
    envelope: Envelope
    mailbox: int
    problem: Problem
    since: float
    failed_at: float
    failures: int = 0
    refusals: int = 0
    alone_since: float = NEVER  # from when the destination has been taking other events
    retry_at: float = 0


class Stuck:
    """The events that will not go, each at the head of its lane: when to try again, and when to give up."""

    def __init__(self) -> None:
        self.by_lane: dict[LaneId, StuckEvent] = {}
        self.accepted_at = 0.0
        self._set_aside_at: list[float] = []  # since an event was accepted
        self.refused_in_a_row: list[Problem] = []  # the events that died since one was accepted

    @property
    def refuses_all(self) -> bool:
        return len(self.refused_in_a_row) >= DEAD_IN_A_ROW_BEFORE_OUTAGE

    @property
    def latest(self) -> StuckEvent | None:
        return max(self.by_lane.values(), key=lambda stuck: stuck.failed_at, default=None)

    @property
    def since(self) -> float:
        return min((stuck.since for stuck in self.by_lane.values()), default=NEVER)

    def retry_at(self, lane: LaneId) -> float:
        return stuck.retry_at if (stuck := self.by_lane.get(lane)) else 0

    def retry_now(self) -> None:
        for stuck in self.by_lane.values():
            stuck.retry_at = 0

    def release(self, lane: LaneId) -> None:
        self.by_lane.pop(lane, None)

    def accepted(self, lane: LaneId, now: float) -> None:
        self.accepted_at = now
        self.refused_in_a_row.clear()
        self._set_aside_at.clear()
        self.release(lane)

    def should_set_aside(self, lane: LaneId, outcome: Outcome, now: float) -> bool:
        """Says whether the failure may concern only this event's conversation, so that others should be tried."""
        stuck = self.by_lane[lane]
        is_general = (
            outcome.slows_down or outcome.status == 401 or stuck.problem.code in ("no_connection", "oauth_failed")
        )
        if is_general or stuck.failures < 2 or lane.number <= 0:
            return False
        if len(self._set_aside_at) >= SET_ASIDE_IN_A_ROW and now < self._set_aside_at[-1] + MINUTE:
            return False
        self._set_aside_at = [*self._set_aside_at, now][-SET_ASIDE_IN_A_ROW:]
        return True

    def failed(
        self, lane: LaneId, mailbox: int, envelope: Envelope, problem: Problem, outcome: Outcome, now: float
    ) -> bool:
        """True if it should become a dead letter."""
        stuck = self.by_lane.get(lane)
        if stuck is None or stuck.envelope.seq != envelope.seq:
            stuck = self.by_lane[lane] = StuckEvent(envelope, mailbox, problem, now, now)
        others_got_through = self.accepted_at > stuck.failed_at and not outcome.slows_down
        if others_got_through:
            stuck.alone_since = min(stuck.alone_since, now)
        elif outcome.slows_down or now - self.accepted_at > DEAD_AFTER_FAILING_ALONE_FOR:
            stuck.alone_since = NEVER  # an outage, which discards nothing
        stuck.failures, stuck.refusals = stuck.failures + 1, stuck.refusals + outcome.blames_event
        stuck.failed_at, stuck.problem = now, problem
        stuck.retry_at = now + max(outcome.retry_after, backoff(stuck.failures, 1, LONGEST_RETRY))
        fails_alone = others_got_through and now - stuck.alone_since >= DEAD_AFTER_FAILING_ALONE_FOR
        is_refused = stuck.refusals >= REFUSALS_BEFORE_DEAD
        if is_refused and outcome.status:
            if self.refuses_all and now - stuck.since < DEAD_AFTER_FAILING_ALONE_FOR:
                return False
            self.refused_in_a_row = [*self.refused_in_a_row, problem][-DEAD_IN_A_ROW_BEFORE_OUTAGE:]
        return outcome.is_final or is_refused or fails_alone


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
    """How fast the destination as a whole may be sent to, and which lanes wait for that."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self.gap = 0.0
        self.pause = Backoff()
        self._next_at = 0.0
        self._inside: set[LaneId] = set()
        self._waiting: dict[LaneId, None] = {}  # in order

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

    def enter(self, lane: LaneId, now: float) -> bool:
        if self._room > 0 and self.ready_at <= now:
            self._waiting.pop(lane, None)
            self._inside.add(lane)
            self._capacity.in_use += 1
            return True
        self._waiting[lane] = None
        return False

    def leave(self, lane: LaneId) -> None:
        self._capacity.in_use -= lane in self._inside
        self._inside.discard(lane)

    def take_waiting(self, now: float) -> list[LaneId]:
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
