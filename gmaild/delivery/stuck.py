"""The events that will not go, each at the head of its lane: when to try again, and when to give up."""

from dataclasses import dataclass

from gmaild.clock import HOUR, MINUTE, NEVER, backoff
from gmaild.delivery.sender import Envelope, Outcome
from gmaild.problems import Problem
from gmaild.store.transaction import Lane

LONGEST_RETRY = 5 * MINUTE
REFUSALS_BEFORE_DEAD = 3
DEAD_AFTER_FAILING_ALONE_FOR = HOUR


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
    def __init__(self) -> None:
        self.by_lane: dict[Lane, StuckEvent] = {}
        self.accepted_at = 0.0

    @property
    def latest(self) -> StuckEvent | None:
        return max(self.by_lane.values(), key=lambda stuck: stuck.failed_at, default=None)

    @property
    def since(self) -> float:
        return min((stuck.since for stuck in self.by_lane.values()), default=NEVER)

    def retry_at(self, lane: Lane) -> float:
        return stuck.retry_at if (stuck := self.by_lane.get(lane)) else 0

    def retry_now(self) -> None:
        for stuck in self.by_lane.values():
            stuck.retry_at = 0

    def release(self, lane: Lane) -> None:
        self.by_lane.pop(lane, None)

    def accepted(self, lane: Lane, now: float) -> None:
        self.accepted_at = now
        self.release(lane)

    def failed(
        self, lane: Lane, mailbox: int, envelope: Envelope, problem: Problem, outcome: Outcome, now: float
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
        return stuck.refusals >= REFUSALS_BEFORE_DEAD or fails_alone
