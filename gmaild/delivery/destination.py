"""Sends one destination its events: in order for each mailbox, at least once, and never dropping one unseen."""

import logging
from dataclasses import dataclass

import msgspec

from gmaild import metrics
from gmaild.clock import HOUR, MINUTE, NEVER, Clock, backoff
from gmaild.config import schema
from gmaild.delivery.sender import Outgoing, Sender, Undelivered
from gmaild.mail.parse import parse
from gmaild.store import bodies, deliveries
from gmaild.store.database import Database, StorageFull
from gmaild.store.events import Logged
from gmaild.store.transaction import Lane, Sql
from gmaild.workqueue import WorkQueue

LANES_AT_ONCE = 32
EVENTS_PER_TURN = 20
LONGEST_RETRY = 5 * MINUTE
REFUSALS_BEFORE_DEAD = 3
DEAD_AFTER_FAILING_ALONE_FOR = HOUR
STORAGE_RETRY = 2.0
MAX_TEXT_CHARACTERS = 100_000

log = logging.getLogger(__name__)


@dataclass
class _Stuck:
    """The event at the head of a lane, which will not go."""

    seq: int
    failed_at: float
    failures: int = 0
    refusals: int = 0
    alone_since: float = NEVER  # from when the destination has been taking other events
    retry_at: float = 0
    error: str = ""


class Destination:
    def __init__(self, db: Database, clock: Clock, config: schema.Webhook | schema.Publish, sender: Sender) -> None:
        self._db = db
        self._clock = clock
        self.config = config
        self.sender = sender
        self.queue = WorkQueue(clock, self._deliver, LANES_AT_ONCE)
        self.accepted_at = 0.0
        self._stuck: dict[Lane, _Stuck] = {}

    @property
    def error(self) -> str | None:
        return max(self._stuck.values(), key=lambda stuck: stuck.failed_at).error if self._stuck else None

    @property
    def retry_at(self) -> float | None:
        return min((stuck.retry_at for stuck in self._stuck.values()), default=None)

    async def wake_all(self) -> None:
        """Tries every lane now, without waiting out its backoff."""
        for stuck in self._stuck.values():
            stuck.retry_at = 0
        for lane in await self._db.read(deliveries.lanes, self.config.name):
            self.queue.wake(lane)

    async def skip(self) -> int:
        """Makes a dead letter of each event that is stuck. Only a person can tell that from an outage of one lane."""
        stuck, self._stuck = self._stuck, {}
        for lane, event in stuck.items():
            await self._db.write(deliveries.bury, lane, event.seq, event.error)
            self.queue.wake(lane)
        return len(stuck)

    async def _deliver(self, lane: Lane) -> float:
        if self._db.problem:  # what was sent could not be recorded, and would be sent again and again
            return self._clock.now() + STORAGE_RETRY
        if (stuck := self._stuck.get(lane)) and stuck.retry_at > self._clock.now():
            return stuck.retry_at
        try:
            return await self._send_some(lane)
        except StorageFull:
            return self._clock.now() + STORAGE_RETRY

    async def _send_some(self, lane: Lane) -> float:
        owed = await self._db.read(deliveries.next_in, lane, EVENTS_PER_TURN)
        if not owed:
            self._stuck.pop(lane, None)
            return NEVER
        sent: list[int] = []
        try:
            for event in owed:
                if failure := await self._send(event):
                    return await self._retry_or_bury(lane, event.seq, failure)
                sent.append(event.seq)
                self._stuck.pop(lane, None)
        finally:
            if sent:
                await self._db.write(deliveries.finish, lane, sent)
        return 0 if len(owed) == EVENTS_PER_TURN else NEVER

    async def _send(self, event: Logged) -> Undelivered | None:
        try:
            await self.sender.send(await self._outgoing(event))
        except Undelivered as failure:
            metrics.deliveries.labels(self.config.name, "failed").inc()
            return failure
        except Exception as error:
            metrics.errors.labels("unexpected").inc()
            log.exception("%s: event %d could not be sent", self.config.name, event.seq)
            return Undelivered(f"a fault in gmaild ({type(error).__name__}). The log has its trace")
        metrics.deliveries.labels(self.config.name, "accepted").inc()
        self.accepted_at = self._clock.now()
        return None

    async def _outgoing(self, logged: Logged) -> Outgoing:
        event = msgspec.json.decode(logged.body)
        if not (self.config.include_text and event["type"] in ("message.added", "message.fetched")):
            return Outgoing(logged.body, event)
        message = event["data"]["message"]
        has_text = message["content"] == "full"
        message["text"] = await self._db.read(_text, message["mailbox"], message["id"]) if has_text else None
        return Outgoing(msgspec.json.encode(event), event)

    async def _retry_or_bury(self, lane: Lane, seq: int, failure: Undelivered) -> float:
        now, stuck = self._clock.now(), self._stuck.get(lane)
        if not self._stuck:
            log.warning("%s: %s. Events are kept, and will be tried again.", self.config.name, failure)
        if stuck is None or stuck.seq != seq:
            stuck = self._stuck[lane] = _Stuck(seq, now)
        others_got_through = self.accepted_at > stuck.failed_at
        if others_got_through:
            stuck.alone_since = min(stuck.alone_since, now)
        elif now - self.accepted_at > DEAD_AFTER_FAILING_ALONE_FOR:
            stuck.alone_since = NEVER  # an outage, which discards nothing
        stuck.failures, stuck.refusals = stuck.failures + 1, stuck.refusals + failure.blames_event
        stuck.failed_at, stuck.error = now, str(failure)
        fails_alone = others_got_through and now - stuck.alone_since >= DEAD_AFTER_FAILING_ALONE_FOR
        if stuck.refusals >= REFUSALS_BEFORE_DEAD or fails_alone:
            await self._db.write(deliveries.bury, lane, seq, stuck.error)
            self._stuck.pop(lane, None)
            metrics.deliveries.labels(self.config.name, "dead").inc()
            log.error("%s: event %d is a dead letter (%s). See `gmaild dead-letters`.", self.config.name, seq, failure)
            return 0
        stuck.retry_at = now + max(failure.retry_after, backoff(stuck.failures, 1, LONGEST_RETRY))
        return stuck.retry_at


def _text(sql: Sql, mailbox: str, message_id: str) -> str | None:
    """None if the message has been erased since its event."""
    raw = bodies.raw(sql, mailbox, message_id)
    return None if raw is None else (parse(raw).text or "")[:MAX_TEXT_CHARACTERS]
