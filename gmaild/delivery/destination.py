"""What every destination answers, whether it is sent events (`outbox`) or is kept equal to the mail (`postgres`)."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from gmaild.delivery.alarms import Alarms
from gmaild.delivery.lanes import Capacity, StuckEvent
from gmaild.delivery.sender import Clients, Envelope, Outcome, OutgoingEvent
from gmaild.model import Message
from gmaild.problems import Problem
from gmaild.registry.entries import DestinationEntry
from gmaild.registry.registry import Registry
from gmaild.runtime.clock import NEVER, to_datetime
from gmaild.runtime.progress import OLD_AFTER, STALLED_AFTER, late_from
from gmaild.store.database import Database
from gmaild.store.delivery import attempts, deliveries
from gmaild.store.delivery.attempts import Attempt
from gmaild.store.delivery.deliveries import Counts
from gmaild.store.delivery.fates import Fate
from gmaild.store.readers import Readers
from gmaild.store.transaction import LaneId
from gmaild.sync.scans.verify import CopyDifferences

RECOVERY_TOLD_WITHIN = 1.0


@dataclass(frozen=True)
class DeliveryResources:
    """What all destinations use together."""

    db: Database
    readers: Readers
    registry: Registry
    clients: Clients
    capacity: Capacity
    wake: Callable[[LaneId | int], None]  # a lane, or a destination's own `run`
    is_catching_up: Callable[[str], bool]  # whether Gmail may have mail of this mailbox that is yet to be stored


@dataclass(frozen=True)
class Standing:
    """How a destination is doing, beside its counts."""

    failure: Problem | None = None  # what holds up the work that is being tried again
    next_try_at: float | None = None
    failing_since: float = NEVER
    refuses_all: bool = False
    stuck: StuckEvent | None = None
    progress: tuple[int, int] | None = None  # how much stored mail it has been given, and of how much


class Destination(ABC):
    def __init__(self, shared: DeliveryResources, entry: DestinationEntry) -> None:
        self._shared = shared
        self._db = shared.db
        self._clock = shared.clients.clock
        self._alarms = Alarms(shared.db, entry.id, entry.name)
        self.last_delivered_at: float | None = None
        self.last_failed_at: float | None = None
        self._idle_until = self._clock.monotonic()
        self._moved_at = 0.0
        self._judge_at = 0.0
        self.update(entry)

    def update(self, entry: DestinationEntry) -> None:
        self.entry = entry
        self.problem = entry.problem  # why nothing can be tried
        self.warning: Problem | None = None  # about work that is done
        self.failed_test: Problem | None = None  # until anything gets through

    @abstractmethod
    async def run(self) -> float:
        """Does a piece of the destination's own work, and returns when the next is due."""

    @abstractmethod
    def retry_now(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Cuts off all that is under way."""

    @property
    @abstractmethod
    def standing(self) -> Standing: ...

    @abstractmethod
    async def counts(self, of_deliveries: Counts) -> Counts: ...

    @abstractmethod
    async def test(self, outgoing: OutgoingEvent) -> Attempt: ...

    @abstractmethod
    async def explain(self, message: Message, recorded: Fate) -> Fate: ...

    @abstractmethod
    async def verify(self, address: str) -> CopyDifferences | None:
        """Compares its copy of a mailbox with the store, if it can read that copy."""

    @abstractmethod
    async def erase(self, address: str, months: Mapping[str, str], *, dry_run: bool = False) -> int | Problem:
        """Deletes its copies of the messages with these ids and months, if it can. Returns how many files that is."""

    def lateness(self, counts: Counts) -> Problem | None:
        """Says why the destination is degraded, if its work is late."""
        if self._late_from(counts) > self._clock.monotonic():
            return None
        if cause := self.problem or self.standing.failure:
            return Problem.of("destination_failing", cause, name=self.entry.name)
        return Problem.of("destination_behind", name=self.entry.name, count=counts.backlog)

    def _late_from(self, counts: Counts) -> float:
        standing = self.standing
        if standing.refuses_all:
            return 0
        since = min(self._clock.to_monotonic(counts.owed_since or NEVER), standing.failing_since)
        moved_at = max(self._moved_at, self._idle_until)
        has_work = counts.backlog > 0 or standing.progress is not None  # stored mail is never old, but it can stall
        return late_from(since, moved_at) if since < NEVER or not has_work else moved_at + STALLED_AFTER

    def _expect_progress(self) -> None:
        """Has `run` judge the destination once new work could be late."""
        if self._judge_at == NEVER:
            self._idle_until = self._clock.monotonic()
            self._judge_at = self._idle_until + STALLED_AFTER
            self._shared.wake(self.entry.id)

    def _note_progress(self) -> None:
        self._moved_at = self._clock.monotonic()
        if self._alarms.state.is_failing and self._judge_at > self._moved_at + RECOVERY_TOLD_WITHIN:
            self._judge_at = self._moved_at + RECOVERY_TOLD_WITHIN
            self._shared.wake(self.entry.id)

    async def _sound_alarms(self) -> float:
        """Returns when there may next be something to tell."""
        now = self._clock.monotonic()
        if now >= self._judge_at:
            self._judge_at = NEVER
            try:
                await self._db.catch_up()
                owed = await self._db.read(deliveries.counts, self.entry.id)
                counts = await self.counts(owed.get(self.entry.id, Counts()))
                await self._judge(counts)
            except BaseException:
                self._judge_at = 0
                raise
        return min(self._judge_at, await self._alarms.tell_of_dead_letters(now))

    async def _judge(self, counts: Counts) -> None:
        due = self._late_from(counts)
        if problem := self.lateness(counts):
            await self._alarms.tell(problem)
            due = self._clock.monotonic() + OLD_AFTER  # sooner if something moves
        elif due == NEVER or self._moved_at:  # a restart alone mends nothing
            await self._alarms.tell(None)
        self._judge_at = min(self._judge_at, due)

    def _record(self, mailbox: int, envelope: Envelope, outcome: Outcome, began: float) -> Attempt:
        now = self._clock.now()
        attempt = Attempt(
            envelope.id,
            envelope.seq,
            to_datetime(now),
            round((time.monotonic() - began) * 1000),
            outcome.status,
            outcome.response and outcome.response.replace("\0", "\ufffd"),
            outcome.problem or outcome.warning,
            envelope.data.mailbox,
            envelope.data.message.id if envelope.data.message else None,
        )
        attempt.step = outcome.step
        self._db.write_soon(attempts.record, self.entry.id, mailbox, now, attempt)
        return attempt
