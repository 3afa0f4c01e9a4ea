"""Makes the next few fetches that a mailbox owes, and stores them. One that fails backs off alone, and is not
forgotten."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Set
from functools import partial
from typing import NamedTuple

from gmaild.google.errors import GoogleError, NotFound, Rejected, Throttled, Transient
from gmaild.google.quota import OverBudget
from gmaild.mail.packing import Fetched
from gmaild.model import Summary
from gmaild.priority import Priority
from gmaild.problems import Problem
from gmaild.runtime import metrics
from gmaild.runtime.clock import MINUTE, NEVER
from gmaild.sandbox.process import ReaderDown
from gmaild.store.failures import Unavailable
from gmaild.store.mail import messages, tombstones
from gmaild.store.sync import fetches, mailboxes
from gmaild.store.sync.fetches import ATTEMPTS_BEFORE_UNAVAILABLE, Cause, Fetch, Owed
from gmaild.store.transaction import Transaction
from gmaild.sync import changes, effects
from gmaild.sync.activity import Activity
from gmaild.sync.context import Context
from gmaild.sync.fetch.bursts import Bursts
from gmaild.sync.fetch.downloads import Downloads, LargeMail, NoRoom, Started
from gmaild.sync.fetch.retries import FetchRetries
from gmaild.sync.scope import Scope

USUAL_WIDTH = 4  # downloads at once. A mailbox with more new mail than this has a burst
BURST_WIDTH = 10
MAX_TIMED_MESSAGES = 1000
MISSING_FOR_GOOD_AFTER = MINUTE  # new mail has been seen to 404 for a few seconds
ROOM_RETRY = 0.5

log = logging.getLogger(__name__)


class Admission(NamedTuple):
    """What the other parts know of which mail is wanted."""

    scope_for: Callable[[Set[str]], Awaitable[Scope]]
    enrolled_at: float
    scope_since: float


class FetchResult(NamedTuple):
    has_failures: bool = False
    swept: int = 0  # messages announced that only a sweep had found


class Fetcher:
    def __init__(
        self,
        context: Context,
        large_mail: LargeMail,
        bursts: Bursts,
        activity: Activity,
        wake: Callable[[], None],
        last_mail_at: float | None,
    ) -> None:
        self._context = context
        self._bursts = bursts
        self._activity = activity
        self._wake = wake
        self._due = 0.0
        self._retry_at = NEVER  # of the first fetch that was put off
        self._allowed_width = BURST_WIDTH
        self._widens_at = 0.0  # after Gmail has said that it was too wide
        self._notified_at: dict[str, float] = {}  # by message id, until it is fetched
        self._all_owed: list[Fetch] | None = None  # known without a read, until the next wave or any other change
        self._outcome = FetchResult()
        self.downloads = Downloads(context, large_mail, wake)
        self.retries = FetchRetries()
        self.last_mail_at = last_mail_at
        self.moved_at = 0.0
        self.quota_until = 0.0  # when the latest wait for quota ends
        self.quota_spent_until = 0.0  # for new mail, not only for backfill

    @property
    def due(self) -> float:
        if self.downloads.has_finished:
            return 0
        if not self._room(USUAL_WIDTH) or self._bursts.is_waiting(self._wake):
            return NEVER  # the mailbox will be woken
        return self._due

    def _room(self, width: int) -> int:
        return self.downloads.room(1 if self.retries.outage.count else min(width, self._allowed_width))

    def make_due(self) -> None:
        self._due, self._all_owed = 0, None

    def abandon(self, ids: Iterable[str] | None = None) -> None:
        """What was downloaded before a change that history has now told of would be stale."""
        if ids is None:
            self._bursts.leave(self._wake)
        if self.downloads.cancel(ids):
            self.make_due()

    @property
    def owed_count(self) -> int:
        return sum(self._context.db.owed[self._context.owner.key, priority] for priority in Priority)

    def owe(self, owed: list[Owed], notified_at: float | None = None, *, is_all: bool = False) -> None:
        """`is_all` says that nothing was owed before these."""
        if not owed:
            return
        self.abandon(fetch.id for fetch in owed)
        self.make_due()
        if is_all:  # the usual case, in which a trip to a reader's thread would be the longest wait of a busy turn
            self._all_owed = [Fetch(*one, 0, None) for one in sorted(owed, key=lambda one: one.cause.priority)]
        if notified_at and len(self._notified_at) < MAX_TIMED_MESSAGES:
            self._notified_at |= dict.fromkeys((fetch.id for fetch in owed[:MAX_TIMED_MESSAGES]), notified_at)

    def forget(self, message_ids: Iterable[str]) -> None:
        """They were deleted, and are owed no more."""
        for message_id in message_ids:
            self._notified_at.pop(message_id, None)
            self._all_owed = None

    async def step(self, admission: Admission) -> FetchResult:
        self._outcome = FetchResult()
        try:
            if self._due <= self._context.clock.monotonic() and self._room(USUAL_WIDTH):
                await self._start_wave()
            settling = [self._settle(started, admission) for started in self.downloads.take_finished()]
            self._plan_next_wave(await asyncio.gather(*settling, return_exceptions=True))
        finally:
            self.downloads.give_room_back()
        return self._outcome

    async def _start_wave(self) -> None:
        due, later = await self._due_fetches()
        is_burst = sum(fetch.causes.priority == Priority.LIVE for fetch in due) > USUAL_WIDTH
        if is_burst and not self._bursts.enter(self._wake):
            return
        try:
            if not self.downloads.may_start():
                self._due = self._context.clock.monotonic() + ROOM_RETRY
                return
            room = self._room(BURST_WIDTH if is_burst else USUAL_WIDTH)
            self._due, self._retry_at, self._all_owed = 0 if len(due) > room else later, later, None
            await self.downloads.start(due[:room])
        finally:
            self._bursts.leave(self._wake)

    async def _due_fetches(self) -> tuple[list[Fetch], float]:
        """More than a wave of them, if there are so many, and when the first that was put off comes due."""
        if self._all_owed:
            return self._all_owed, NEVER
        context, limit = self._context, BURST_WIDTH + len(self.downloads) + 1
        due, later = await context.db.read(fetches.due, context.owner.key, context.clock.monotonic(), limit)
        return [fetch for fetch in due if fetch.id not in self.downloads], later

    def _plan_next_wave(self, outcomes: list[bool | BaseException]) -> None:
        now, waits = (
            self._context.clock.monotonic(),
            [outcome for outcome in outcomes if isinstance(outcome, OverBudget)],
        )
        if any(outcome is not True for outcome in outcomes):
            self.make_due()  # one is still owed, so the next turn reads what is due
        for outcome in outcomes:
            if isinstance(outcome, Throttled):
                self._allowed_width, self._widens_at = max(1, len(outcomes) // 2), now + MINUTE
            if isinstance(outcome, BaseException) and outcome not in waits:
                raise outcome
        if now >= self._widens_at and self._allowed_width < USUAL_WIDTH:  # a burst's width would be refused again
            self._allowed_width += 1
        if waits and False not in outcomes:
            self._due = min(self._retry_at, *(wait.until for wait in waits))
        if self.retries.outage.count:
            self._due = max(self._due, self.retries.outage.until)
        if outcomes:
            self.quota_until = max((wait.until for wait in waits), default=0)
            self.quota_spent_until = max((wait.until for wait in waits if wait.priority == Priority.LIVE), default=0)

    async def _settle(self, started: Started, admission: Admission) -> bool:
        """True if the fetch is owed no longer. Raises only what concerns the whole mailbox."""
        fetch, db = started.fetch, self._context.db
        try:
            with started.task.result() as message:
                return await self._store(fetch, message.value, admission)
        except NoRoom:
            return False
        except ReaderDown as error:  # which is no attempt: the message may be perfectly good
            await db.write(
                fetches.put_off, self._context.owner.key, fetch, self._context.clock.monotonic() + MINUTE, str(error)
            )
        except NotFound:
            await db.write(self._note_missing, fetch)
            self.moved_at = self._context.clock.monotonic()
        except (Transient, Rejected) as error:
            metrics.errors.labels(error.kind).inc()
            await self._put_off(fetch, error, error.problem)
        except (GoogleError, OverBudget, Unavailable, OSError):
            raise
        except Exception as error:
            metrics.errors.labels("unexpected").inc()
            log.exception("%s: message %s could not be stored", self._context.owner.address, fetch.id)
            await self._put_off(fetch, error, Problem.fault(error))
        self._notified_at.pop(fetch.id, None)
        self._outcome = self._outcome._replace(has_failures=True)
        return False

    async def _store(self, fetch: Fetch, message: Fetched, admission: Admission) -> bool:
        db, key = self._context.db, self._context.owner.key
        scope = await admission.scope_for(message.labels)
        if (
            changes.may_have_arrived(fetch.causes, message.labels, scope)
            and message.received_at >= admission.scope_since
        ):
            await db.write(self._owe_as_arrival, fetch)
            return False
        new_from = admission.enrolled_at if fetch.causes & changes.FOUND_BY_LISTING else admission.scope_since
        is_swept = await db.write(self._write, scope, fetch, message, message.received_at >= new_from)
        self.moved_at = self._context.clock.monotonic()
        self._outcome = self._outcome._replace(swept=self._outcome.swept + is_swept)
        if notified_at := self._notified_at.pop(fetch.id, None):
            self._activity.delayed(self._context.clock.monotonic() - notified_at)
        if self.retries.succeeded(fetch.id):
            await db.write(fetches.retry_now, key, self._context.clock.monotonic())
            return False
        return True

    def _owe_as_arrival(self, tx: Transaction, fetch: Fetch) -> None:
        key = self._context.owner.key
        if fetches.priorities(tx.sql, key, [fetch.id]):  # unless the message was erased meanwhile
            fetches.owe(tx, key, [Owed(fetch.id, fetch.thread_id, Cause.ARRIVED)])

    def _write(self, tx: Transaction, scope: Scope, fetch: Fetch, message: Fetched, is_new: bool) -> bool:
        """True if it announces mail that only a sweep had found."""
        owner = self._context.owner
        if not fetches.settle(tx, owner.key, fetch.id):  # the message was erased meanwhile
            return False
        if fetch.causes & changes.JUDGED_AFRESH:
            tombstones.lift(tx, owner.address, fetch.id)
        row = messages.stored(tx.sql, owner.key, [fetch.id]).get(fetch.id)
        if row and row.content == "unavailable" and message.body:
            was_relabelled = row.version > 0  # in which case it may have been in scope, and have left
            if not (was_relabelled or changes.admission(fetch.causes, message.labels, True, scope)):
                effects.delete(tx, self._context, row)
            elif not effects.refuse(tx, self._context, message, row, fetch.causes):
                effects.fill_in(tx, owner, row, message)
        elif row:
            effects.relabel(tx, self._context, row, changes.after_snapshot(row, message.labels, message.version))
        elif reason := changes.admission(fetch.causes, message.labels, is_new, scope):
            if effects.refuse(tx, self._context, message, None, fetch.causes):
                return False
            effects.admit(tx, owner, message, None if reason == "silent" else reason)
            if reason != "silent" and owner.key not in tx.commit.with_new_mail:
                tx.commit.with_new_mail.add(owner.key)
                mailboxes.save_last_mail_at(tx, owner.key, int(tx.now))
                tx.on_commit(partial(setattr, self, "last_mail_at", int(tx.now)))
            return reason == "recovered" and not fetch.causes & changes.JUDGED_AFRESH
        return False

    def _note_missing(self, tx: Transaction, fetch: Fetch) -> None:
        owner, now = self._context.owner, self._context.clock.monotonic()
        since = fetch.missing_since or now
        if row := messages.stored(tx.sql, owner.key, [fetch.id]).get(fetch.id):
            effects.delete(tx, self._context, row)
            fetches.settle(tx, owner.key, fetch.id)
        elif now - since >= MISSING_FOR_GOOD_AFTER:
            log.info("%s: Gmail no longer has message %s, which was never fetched", owner.address, fetch.id)
            fetches.settle(tx, owner.key, fetch.id)
        else:
            due_at = now + max(2.0, now - since)
            fetches.put_off(tx, owner.key, fetch._replace(missing_since=since), due_at, "Gmail does not have it yet")

    async def _put_off(self, fetch: Fetch, error: Exception, problem: Problem) -> None:
        fetch, due_at = self.retries.failed(fetch, error, problem, self._context.clock.monotonic())
        await self._context.db.write(self._note_failure, fetch, due_at, str(problem))

    def _note_failure(self, tx: Transaction, fetch: Fetch, due_at: float, error: str) -> None:
        owner = self._context.owner
        if fetches.put_off(tx, owner.key, fetch, due_at, error) and fetch.attempts >= ATTEMPTS_BEFORE_UNAVAILABLE:
            reason = changes.reason_if_unavailable(fetch.causes)
            if reason and not messages.stored(tx.sql, owner.key, [fetch.id]):
                placeholder = Fetched(
                    fetch.id, fetch.thread_id, frozenset(), "0", tx.now, 0, "unavailable", Summary(), None
                )
                effects.admit(tx, owner, placeholder, reason)
