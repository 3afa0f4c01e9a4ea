"""Sends one destination its events: in order for each mailbox, at least once, and never dropping one unseen."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from weakref import WeakValueDictionary

from gmaild.delivery.destination import DeliveryResources, Destination, Standing
from gmaild.delivery.journal import StoredJournal
from gmaild.delivery.lanes import Backlog, Pace, Stuck
from gmaild.delivery.replay import StoredMail, replay_events
from gmaild.delivery.sender import (
    DestinationKind,
    Outcome,
    OutgoingEvent,
    Sender,
    ShownRequest,
    decode_envelope,
    mail_of,
)
from gmaild.errors import ConfigError, NotNow
from gmaild.model import Message
from gmaild.notes import Note
from gmaild.problems import Problem
from gmaild.registry.entries import DestinationEntry, digest
from gmaild.runtime import metrics
from gmaild.runtime.clock import NEVER
from gmaild.sandbox.process import ReaderDown, Unreadable
from gmaild.sandbox.scheduler import SMALL_BYTES
from gmaild.store.delivery import attempts, deliveries, destinations, remembered
from gmaild.store.delivery.attempts import Attempt
from gmaild.store.delivery.deliveries import Counts, Delivery
from gmaild.store.delivery.fates import Fate
from gmaild.store.delivery.remembered import Slot
from gmaild.store.failures import Unavailable, failure_of
from gmaild.store.transaction import ALARM_LANE, REPLAY_LANE, LaneId, Logged, Transaction

LARGE_MAIL_AT_ONCE = 4  # of each destination, so that each has a like share of the sandbox and of the disk
EARLIER_MAIL_AWAITED_EVERY = 1.0

log = logging.getLogger(__name__)


class Outbox(Destination):
    def __init__(self, shared: DeliveryResources, entry: DestinationEntry) -> None:
        self._backlog = Backlog(shared.db)
        self._under_way: dict[LaneId, asyncio.Timeout] = {}
        self._in_hand: dict[LaneId, Logged] = {}
        self._may_go_on: set[LaneId] = set()  # a lane that is taken out stops after the event in hand
        self._waits_until: dict[LaneId, float] = {}
        self._large_mail = asyncio.Semaphore(LARGE_MAIL_AT_ONCE)
        self._conversations = WeakValueDictionary[str, asyncio.Lock]()
        self.pace = Pace(shared.capacity)
        self.stuck = Stuck()
        self.stored_mail = StoredMail(shared.db, shared.readers, entry.id)
        self._delivered_to: str | None = None
        self._is_stopping = False
        super().__init__(shared, entry)

    def update(self, entry: DestinationEntry) -> None:
        super().update(entry)
        self._sender: Sender | None = None
        try:
            self._sender = (
                entry.table.sender(self._shared.clients) if isinstance(entry.table, DestinationKind) else None
            )
        except ConfigError as error:
            self.problem = Problem.of("archive_failed", said=str(error))
        self.stuck.refused_in_a_row.clear()
        self.pace.gap = self._sender.gap if self._sender else 0
        self.retry_now()

    @property
    def standing(self) -> Standing:
        stuck = self.stuck.latest
        retry_at = min((one.retry_at for one in self.stuck.by_lane.values()), default=0)
        replay = self.stored_mail.replay
        return Standing(
            failure=stuck.problem if stuck else next(reversed(self.stuck.refused_in_a_row), None),
            failing_since=self.stuck.since,
            refuses_all=self.stuck.refuses_all,
            next_try_at=max(retry_at, self.pace.pause.until) if retry_at else None,
            stuck=stuck,
            progress=(replay.done, replay.total) if replay else None,
        )

    async def counts(self, of_deliveries: Counts) -> Counts:
        return of_deliveries

    def enqueue(self, lane: LaneId, seq: int) -> None:
        self._backlog.enqueue(lane, seq)
        self._expect_progress()
        self._shared.wake(lane)

    def rewind(self, lane: LaneId) -> None:
        """The lane's next event must be read from disk."""
        self._backlog.rewind(lane)
        self._expect_progress()
        self._shared.wake(lane)

    # One lane's turn

    async def deliver(self, lane: LaneId) -> float:
        """Returns when the lane is next due."""
        if not (self._sender and self._backlog.is_loaded) or self._is_stopping:
            return NEVER
        try:
            if (retry_at := self.stuck.retry_at(lane)) > self._clock.monotonic():
                return retry_at
            if not self.pace.enter(lane, self._clock.monotonic()):
                return NEVER
            with suppress(TimeoutError):  # see `_reload_lane`
                async with asyncio.timeout(None) as self._under_way[lane]:
                    await self._send_some(lane, self._sender)
            return (
                self._waits_until.pop(lane, 0)
                or self.stuck.retry_at(lane)
                or (0 if self._backlog.has_more(lane) else NEVER)
            )
        finally:
            self._under_way.pop(lane, None)
            self._in_hand.pop(lane, None)
            self._may_go_on.discard(lane)
            self.pace.leave(lane)
            self._wake_waiting()

    async def _send_some(self, lane: LaneId, sender: Sender) -> None:
        is_finished = False
        try:
            self._may_go_on.add(lane)
            owed = await self._backlog.take(lane)
            if not owed:
                self._release(lane)
            for event in owed:
                if (
                    self.pace.ready_at > self._clock.monotonic()
                    or sender is not self._sender
                    or lane not in self._may_go_on
                ):
                    return
                self._in_hand[lane] = event
                if not await self._send(lane, event, sender):
                    return
            if lane.number == REPLAY_LANE and not self._backlog.has_more(lane):
                await self._line_up_stored_mail(lane)
            is_finished = True
        finally:
            if not is_finished:
                self._backlog.rewind(lane)

    async def _send(self, lane: LaneId, event: Logged, sender: Sender) -> bool:
        """True if the lane may go on."""
        envelope = decode_envelope(event.body)
        outgoing = OutgoingEvent(envelope, event.body, mail_of(envelope, self._shared.readers))
        if not (sender.remembers_for and envelope.data.message):
            return await self._send_outgoing(lane, event, outgoing, sender, None)
        conversation, earlier = await self._db.read(deliveries.place_in_conversation, Delivery(lane, event.seq))
        if earlier is not None and lane.number > 0:
            await self._set_aside(lane, event.seq, earlier if earlier.is_side_lane else None)
            return False
        if earlier is not None:
            self._waits_until[lane] = self._clock.monotonic() + EARLIER_MAIL_AWAITED_EVERY
            return False
        slot = Slot(conversation or "", self.entry.id, sender.remembers_for)
        async with self._conversations.setdefault(slot.conversation, asyncio.Lock()):  # a resend can overtake
            outgoing = outgoing._replace(remembered=await self._db.read(remembered.load, slot))
            return await self._send_outgoing(lane, event, outgoing, sender, slot)

    async def _set_aside(self, lane: LaneId, seq: int, side_lane: LaneId | None = None) -> None:
        """Moves an event to its conversation's side lane, so that the rest of its mailbox goes on."""
        side_lane = side_lane or LaneId(self.entry.id, -seq)
        if stuck := self.stuck.by_lane.pop(lane, None):
            self.stuck.by_lane.setdefault(side_lane, stuck)
        await self._db.write(deliveries.move, Delivery(lane, seq), side_lane)

    async def _send_outgoing(
        self, lane: LaneId, event: Logged, outgoing: OutgoingEvent, sender: Sender, slot: Slot | None
    ) -> bool:
        envelope, name = outgoing.envelope, self.entry.name
        began, target = time.monotonic(), digest(self.entry.table.target) if self.entry.table else ""
        sender.has_delivered = self._delivered_to == target
        record = partial(self._record, event.mailbox, envelope)
        journal = StoredJournal(self._db, Delivery(lane, event.seq), slot, record, partial(self._end_if_stopping, lane))
        outcome = await self._attempt(outgoing._replace(journal=journal), sender)
        self.pace.sent(outcome, self._clock.monotonic())
        if not journal.last_noted or journal.last_noted.problem != outcome.problem:
            record(outcome, began)
        metrics.deliveries.labels(name, "failed" if outcome.problem else "accepted").inc()
        if outcome.problem is None:
            await self._finish(lane, event, outcome, sender, slot)
            if self._delivered_to != target:
                self._delivered_to = target
                self._db.write_soon(destinations.save_delivered_to, self.entry.id, target)
            self.stuck.accepted(lane, self._clock.monotonic())
            self._note_progress()
            return True
        self.last_failed_at = self._clock.now()
        if not self.stuck.by_lane:
            log.warning("%s: %s. Events are kept, and will be tried again.", name, outcome.problem)
        if self.stuck.failed(lane, event.mailbox, envelope, outcome.problem, outcome, self._clock.monotonic()):
            await self._give_up(lane)
            log.error(
                "%s: event %d is a dead letter (%s). See `gmaild dead-letters`.", name, event.seq, outcome.problem
            )
        elif slot and self.stuck.should_set_aside(lane, outcome, self._clock.monotonic()):
            await self._set_aside(lane, event.seq)
        return False

    async def _finish(self, lane: LaneId, event: Logged, outcome: Outcome, sender: Sender, slot: Slot | None) -> None:
        now = self.last_delivered_at = self._clock.now()
        self.failed_test = None

        def write(tx: Transaction) -> None:
            delivery = Delivery(lane, event.seq)
            why = Note(outcome.skipped) if outcome.skipped else None
            if slot and outcome.remember and deliveries.state_of(tx.sql, self.entry.id, event.seq):  # unless erased
                remembered.save(tx, slot, outcome.remember)
            deliveries.transition(tx, delivery, "skip" if why else "accept", why, now)

        if outcome.remember:
            if outcome.warning and not self.warning:
                log.warning("%s: %s", self.entry.name, outcome.warning)
            self.warning = outcome.warning
        if not sender.is_repeat_harmful:
            return self._db.write_soon(write)
        try:
            await self._db.write(write)
        except Unavailable:
            self._db.write_soon(write)  # which waits for the database, as the lane does
            raise

    async def _attempt(self, outgoing: OutgoingEvent, sender: Sender) -> Outcome:
        is_large = outgoing.mail.size > SMALL_BYTES and sender.needs_mail(outgoing.envelope.type)
        try:
            async with self._large_mail if is_large else nullcontext():
                return await sender.send(outgoing)
        except Unavailable:
            raise
        except (Unreadable, ReaderDown) as error:
            return Outcome(error.problem, blames_event=isinstance(error, Unreadable))
        except Exception as error:
            if problem := failure_of(error, self._shared.clients.spool_folder):
                return Outcome(problem)
            metrics.errors.labels("unexpected").inc()
            log.exception("%s: event %d could not be sent", self.entry.name, outgoing.envelope.seq)
            return Outcome(Problem.fault(error))

    async def _give_up(self, lane: LaneId) -> None:
        if stuck := self.stuck.by_lane.get(lane):
            await self._db.write(deliveries.transition, Delivery(lane, stuck.envelope.seq), "give_up", stuck.problem)
            self._release(lane)

    def note_dead_letter(self, lane: LaneId) -> None:
        metrics.deliveries.labels(self.entry.name, "dead").inc()
        if lane.number != ALARM_LANE:
            self._alarms.note_dead_letter()
            self._judge_at = 0 if self.stuck.refuses_all else self._judge_at
            self._shared.wake(self.entry.id)

    def _release(self, lane: LaneId) -> None:
        if lane in self.stuck.by_lane:
            self.stuck.release(lane)
            self._note_progress()

    async def _line_up_stored_mail(self, lane: LaneId) -> None:
        await self.stored_mail.line_up_more(self.entry.route, self._mailboxes)
        if self.stored_mail.replay:
            self._backlog.rewind(lane)

    def _wake_waiting(self) -> None:
        for lane in self.pace.take_waiting(self._clock.monotonic()):
            self._shared.wake(lane)
        if self._clock.monotonic() < self.pace.due < NEVER:
            self._shared.wake(self.entry.id)

    @property
    def _mailboxes(self) -> frozenset[str] | None:
        return self._shared.registry.snapshot.covered_by(self.entry.route.selection)

    # The destination as a whole

    async def run(self) -> float:
        if not self._backlog.is_loaded:
            self._alarms.state, self.stored_mail.replay = await self._db.read(destinations.load, self.entry.id)
            self._delivered_to = await self._db.read(destinations.delivered_to, self.entry.id)
            self.last_delivered_at = await self._db.read(attempts.last_at, self.entry.id, failed=False)
            self.last_failed_at = await self._db.read(attempts.last_at, self.entry.id, failed=True)
            self.failed_test = self.failed_test or await self._db.read(attempts.failure_of_last_test, self.entry.id)
            lanes = await self._db.read(deliveries.lanes, self.entry.id)
            for lane in [*lanes, *[LaneId(self.entry.id, REPLAY_LANE)] * bool(self.stored_mail.replay)]:
                self._backlog.rewind(lane)
            self._backlog.is_loaded = True
            for lane in self._backlog.lanes:
                self._shared.wake(lane)
        alarm_due = await self._sound_alarms()
        for lane in self.pace.take_waiting(self._clock.monotonic()):
            self._shared.wake(lane)
        return min(alarm_due, self.pace.due if self.pace.due > self._clock.monotonic() else NEVER)

    def retry_now(self) -> None:
        """Without waiting out any backoff or pause."""
        self.stuck.retry_now()
        self.pace.pause.cut_short()
        for lane in self._backlog.lanes:
            self._shared.wake(lane)
        self._shared.wake(self.entry.id)

    async def finish_requests(self) -> None:
        """Starts no more requests, and waits for those under way that would do harm if they were repeated."""
        self._is_stopping = True
        self._may_go_on.clear()
        while self._under_way and self._sender and self._sender.is_repeat_harmful:
            await asyncio.sleep(0.02)

    async def _end_if_stopping(self, lane: LaneId) -> None:
        if self._is_stopping:
            self._under_way[lane].reschedule(0)
            await asyncio.Event().wait()

    def close(self) -> None:
        for lane in {*self._under_way, *self.stuck.by_lane}:
            self._reload_lane(lane, cuts_off=lambda event: True)

    def rescope(self, mailbox: int) -> None:
        """Its events were withheld, or released."""
        for lane in self._lanes_of(mailbox):
            self._release(lane)
            self._reload_lane(lane, cuts_off=lambda event: False)

    def purge(self, mailbox: int) -> None:
        for lane in self._lanes_of(mailbox):
            if (stuck := self.stuck.by_lane.get(lane)) and stuck.mailbox == mailbox:
                self._release(lane)
            self._reload_lane(lane, cuts_off=lambda event: event.mailbox == mailbox)

    def withdraw(self, mailbox: int, seqs: set[int]) -> None:
        """These events have been erased."""
        for lane in self._lanes_of(mailbox):
            if (stuck := self.stuck.by_lane.get(lane)) and stuck.envelope.seq in seqs:
                self._release(lane)
            if lane in self._under_way or self._backlog.has_more(lane):
                self._reload_lane(lane, cuts_off=lambda event: event.seq in seqs)

    def _lanes_of(self, mailbox: int) -> set[LaneId]:
        """Lists the lanes that may have events of this mailbox."""
        busy = (*self._under_way, *self.stuck.by_lane)
        return {
            LaneId(self.entry.id, mailbox),
            LaneId(self.entry.id, REPLAY_LANE),
            *(one for one in busy if one.is_side_lane),
        }

    def _reload_lane(self, lane: LaneId, cuts_off: Callable[[Logged], bool]) -> None:
        """The lane forgets what was next. A request that is cut off may still have arrived, so one whose event is still
        owed is left to finish, or it would be sent twice."""
        self._may_go_on.discard(lane)
        in_hand = self._in_hand.get(lane)
        if in_hand and cuts_off(in_hand) and not (scope := self._under_way[lane]).expired():
            scope.reschedule(0)
        self.rewind(lane)

    async def skip(self) -> int:
        """Makes a dead letter of each event that is stuck. Only a person can tell that from an outage of one lane."""
        lanes = list(self.stuck.by_lane)
        for lane in lanes:
            await self._give_up(lane)
            self.rewind(lane)
        return len(lanes)

    async def replay(self, after: int, *, dry_run: bool) -> int:
        return await replay_events(
            self._db, self._shared.readers, self.entry, self._mailboxes, after, self._clock.now(), dry_run=dry_run
        )

    async def replay_stored(self, query: str, *, dry_run: bool) -> int:
        if "message.added" not in self.entry.route.types:
            raise NotNow(f"stored mail is sent as message.added, which is not among the events of {self.entry.name}.")
        replay = await self.stored_mail.plan(query, self.entry.route, self._mailboxes, self._clock.now())
        if not dry_run:
            await self.stored_mail.begin(replay)
            self.rewind(LaneId(self.entry.id, REPLAY_LANE))
        return replay.total

    async def show(self, outgoing: OutgoingEvent) -> ShownRequest | Problem | None:
        return await self._sender.show(outgoing) if self._sender else self.problem

    async def test(self, outgoing: OutgoingEvent) -> Attempt:
        began = time.monotonic()
        outcome = await self._attempt(outgoing, self._sender) if self._sender else Outcome(self.problem)
        self.failed_test = outcome.problem
        self.pace.sent(outcome._replace(slows_down=False), self._clock.monotonic())
        return self._record(0, outgoing.envelope, outcome, began)

    async def explain(self, message: Message, recorded: Fate) -> Fate:
        if recorded.state != "waiting" or not recorded.delivery:
            return recorded
        if stuck := self.stuck.by_lane.get(recorded.delivery.lane):
            code = "being_retried" if stuck.envelope.seq == recorded.delivery.seq else "behind_another"
            held_up = Note.of(code, event_id=stuck.envelope.id, problem=str(stuck.problem).rstrip("."))
        elif problem := self.problem or self.standing.failure:
            held_up = Note.of("destination_failing", problem=str(problem).rstrip("."))
        else:
            return recorded
        return recorded._replace(notes=[*recorded.notes, held_up])

    async def verify(self, address: str) -> None:
        return None

    async def erase(self, address: str, months: Mapping[str, str], *, dry_run: bool = False) -> int | Problem:
        if not (sender := self._sender) or not self.entry.table:
            return self.problem or 0
        delivered_to = self._delivered_to or await self._db.read(destinations.delivered_to, self.entry.id)
        sender.has_delivered = delivered_to == digest(self.entry.table.target)
        return await sender.erase(address, months, dry_run=dry_run)
