"""Owns the cursor. Reads a page of history, whose label changes and owed fetches commit together with the cursor.

A notification is only a hint: it moves the time of the next read, and nothing else.
"""

import random
from functools import partial
from typing import NamedTuple

from gmaild import model
from gmaild.google.errors import AccountChanged, NotFound, Rejected
from gmaild.google.resources import HistoryPage
from gmaild.problems import Problem
from gmaild.runtime import metrics
from gmaild.runtime.clock import MINUTE, NEVER
from gmaild.store.delivery import events
from gmaild.store.mail import messages, tombstones
from gmaild.store.sync import fetches, mailboxes
from gmaild.store.sync.fetches import Cause, Owed
from gmaild.store.sync.mailboxes import MailboxRow
from gmaild.store.transaction import Transaction
from gmaild.sync import changes, effects
from gmaild.sync.changes import Change
from gmaild.sync.context import Context
from gmaild.sync.scope import DISCARDED, NEVER_IN_SCOPE, Scope

HEAD_SETTLES_AFTER = 15 * MINUTE  # far above any reported lag, and far below the hours that a cursor lasts
FINDS_BEFORE_SILENCE = 3
LAG_RETRIES = (2.0, 5.0, 15.0)  # history can be readable later than its notification
RETRIES_AFTER_CHANGES = (2.0, 20.0)  # a notification's id is always past the last record, so it proves no lag
EXPLAINED_FOR = MINUTE
MOST_REMEMBERED = 2000
SECOND_READ = 2.0  # Gmail drops notifications above one a second, and may send no last one
SETTLED_AFTER = 3.0


class HistoryRead(NamedTuple):
    began: float
    notifications: int
    notified_id: int
    notified_at: float | None  # of the first notification that this reading answers
    is_unprompted: bool  # whatever it finds, no notification told of


class ReadSchedule:
    def __init__(self) -> None:
        self.due = 0.0
        self.notifications = 0
        self._notified_id = 0
        self._chased_id = 0  # the highest that was notified, and read for until the retries ran out
        self._retries: tuple[float, ...] = ()
        self._unanswered_since: float | None = None
        self._last_notified_at = 0.0
        self._last_read_at = 0.0

    def make_due(self) -> None:
        self.due = 0.0

    def notified(self, history_id: int, cursor: int, now: float) -> None:
        self.notifications += 1
        self._last_notified_at = now
        self._unanswered_since = self._unanswered_since or now
        if history_id > max(cursor, self._chased_id, self._notified_id):
            self._notified_id, self._retries, self.due = history_id, LAG_RETRIES, 0.0
        else:  # probably stale, so a flood of these costs one call every two seconds
            self.due = min(self.due, self._last_read_at + SECOND_READ)

    def begin(self, now: float, cursor: int) -> HistoryRead:
        is_prompted = (
            not self._last_read_at
            or self._unanswered_since is not None
            or self._notified_id > cursor
            or now - self._last_notified_at < SETTLED_AFTER
        )
        return HistoryRead(now, self.notifications, self._notified_id, self._unanswered_since, not is_prompted)

    def end(
        self, reading: HistoryRead, now: float, cursor: int, head: int, found_changes: bool, poll_interval: float
    ) -> None:
        """Called once the last page is read."""
        self._last_read_at = now
        delay = SECOND_READ if found_changes else poll_interval * random.uniform(0.8, 1.0)
        if self.notifications != reading.notifications:
            self._unanswered_since = self._last_notified_at
            delay = 0 if self._notified_id > max(cursor, reading.notified_id) else SECOND_READ
        else:
            self._unanswered_since = None
            if self._notified_id > cursor and self._retries:
                first, *later = RETRIES_AFTER_CHANGES if found_changes else self._retries
                delay, self._retries = min(delay, first), tuple(later)
            else:
                self._chased_id, self._notified_id = max(self._chased_id, min(self._notified_id, head)), 0
        self.due = now + min(delay, poll_interval)


class _Paging(NamedTuple):
    start: int  # Gmail wants the same start with every token
    token: str


class _Head(NamedTuple):
    history_id: int
    seen_at: float


class ReadPage(NamedTuple):
    """Read, and not yet applied."""

    reply: HistoryPage
    changes: list[Change]
    reading: HistoryRead

    @property
    def labels(self) -> set[str]:
        return {
            label
            for change in self.changes
            for label in (*(change.message.label_ids or ()), *change.added, *change.removed)
        }


class Gap(NamedTuple):
    """Gmail no longer has the cursor."""

    head: int


class Applied(NamedTuple):
    owed: list[Owed]
    bare_ids: set[str]  # of mail that gmaild does not know, which a record named with no word of what happened


class BareRecords:
    """Gmail writes bare records around almost every change. One that no real record explains may be omitted mail."""

    def __init__(self) -> None:
        self._explained_at: dict[str, float] = {}  # by message id, oldest first
        self._suspects: dict[str, float] = {}

    def has_unexplained(self, page: ReadPage, bare_ids: set[str]) -> bool:
        """A suspect gets until the second read, since its real record may not be readable yet."""
        now = page.reading.began
        for change in page.changes:
            if not change.is_bare:
                self._suspects.pop(change.message.id, None)
                self._explained_at.pop(change.message.id, None)
                self._explained_at[change.message.id] = now
        recent = {one: at for one, at in self._explained_at.items() if now - at < EXPLAINED_FOR}
        self._suspects = dict.fromkeys(bare_ids - recent.keys(), now) | self._suspects
        self._explained_at = dict(list(recent.items())[-MOST_REMEMBERED:])
        is_overdue = any(now - at >= SECOND_READ for at in self._suspects.values())
        if is_overdue or len(self._suspects) > MOST_REMEMBERED:
            self._suspects.clear()
            return True
        return False


class History:
    def __init__(self, context: Context, row: MailboxRow) -> None:
        self._context = context
        self._paging: _Paging | None = None
        self._head: _Head | None = None
        self._unnotified_finds = 0
        self.schedule = ReadSchedule()
        self.bare_records = BareRecords()
        self.cursor = row.cursor
        self.enrolled_at = row.enrolled_at
        self.synced_at = row.synced_at
        self.owed_since = NEVER  # when a read became due that has not yet reached the last page
        self.moved_at = 0.0
        self.read_through = 0.0  # when the latest read that reached the last page was made

    @property
    def is_paging(self) -> bool:
        return self._paging is not None

    @property
    def is_silent(self) -> bool | None:
        """Whether polling keeps finding what no notification told of. None while it is too early to say."""
        if self._unnotified_finds >= FINDS_BEFORE_SILENCE:
            return True
        return False if self.schedule.notifications and not self._unnotified_finds else None

    def notified(self, history_id: int) -> None:
        self.schedule.notified(history_id, self.cursor or 0, self._context.clock.monotonic())
        self._unnotified_finds = 0
        self.note_if_due()

    def note_if_due(self) -> None:
        if self.schedule.due <= (now := self._context.clock.monotonic()):
            self.owed_since = min(self.owed_since, now)

    def enrol(self, tx: Transaction, head: int, at: float) -> None:
        mailboxes.enrol(tx, self._context.owner.key, head, at)
        tx.on_commit(partial(setattr, self, "enrolled_at", at))
        tx.on_commit(partial(setattr, self, "cursor", head))

    async def read(self) -> ReadPage | Gap:
        cursor = self.cursor or 0
        reading = self.schedule.begin(self._context.clock.monotonic(), cursor)
        start, token = self._paging or (cursor, None)
        try:
            reply = await self._context.gmail.history(start, token)
            if int(reply.history_id) < cursor:  # what Gmail answers to an id from the future is not documented
                await self._ask_head(cursor)
        except Rejected as error:
            self._paging = None  # the token may have expired; the cursor is a safe place to begin again
            if token or not isinstance(error, NotFound):
                raise
            if (head := await self._ask_head(cursor)) != cursor:
                return Gap(head)
            reply = HistoryPage(history_id=str(head))  # too old to ask about, but nothing has happened since
        found = [change for record in reply.history if int(record.id) > cursor for change in changes.changes_in(record)]
        return ReadPage(reply, found, reading)

    async def _ask_head(self, cursor: int) -> int:
        head = int((await self._context.gmail.profile()).history_id)
        if head < cursor:
            raise AccountChanged(Problem.of("history_behind"))
        return head

    def jump(self, tx: Transaction, gap: Gap) -> None:
        """Live sync resumes from the head at once. The caller begins a resync in the same transaction."""
        owner = self._context.owner
        events.append(tx, owner, model.MailboxGap, model.MailboxData(owner.address))
        self._advance(tx, gap.head, self.synced_at)
        tx.on_commit(partial(setattr, self, "_head", None))

    async def apply(self, page: ReadPage, scope: Scope, poll_interval: float) -> Applied:
        cursor, token, applied = self.cursor or 0, page.reply.next_page_token, Applied([], set())
        reached = max([cursor, *(int(record.id) for record in page.reply.history)])
        # A reply's own id can run ahead of records that are not readable yet, so it is trusted only once it has aged.
        is_settled = self._head and page.reading.began - self._head.seen_at >= HEAD_SETTLES_AFTER and not self._paging
        if self._head and is_settled and not token:
            reached = max(reached, self._head.history_id)
        if reached > cursor:
            applied = await self._context.db.write(self._write, scope, page.changes, reached)
            self._count_unnotified(applied.owed, page.reading)
        self.moved_at = now = self._context.clock.monotonic()
        if token:
            self._paging = _Paging(self._paging.start if self._paging else cursor, token)
            return applied
        self._paging = None
        self.owed_since = NEVER
        self.read_through = self._context.clock.to_wall(page.reading.began)
        self.synced_at = self._context.clock.now()  # stored by the next commit of the cursor, or by a chore
        if is_settled or not self._head:
            self._head = _Head(int(page.reply.history_id), now)
        self.schedule.end(page.reading, now, reached, int(page.reply.history_id), bool(page.changes), poll_interval)
        return applied

    def _count_unnotified(self, owed: list[Owed], reading: HistoryRead) -> None:
        count = sum(fetch.cause not in changes.CHECKED_FIRST for fetch in owed)
        if count and reading.is_unprompted and self._context.deployment.topic:
            metrics.unnotified_messages.inc(count)
            self._unnotified_finds += not self._paging

    def _advance(self, tx: Transaction, cursor: int, synced_at: float | None) -> None:
        mailboxes.advance_cursor(tx, self._context.owner.key, cursor, synced_at)
        tx.on_commit(partial(setattr, self, "cursor", cursor))

    def _write(self, tx: Transaction, scope: Scope, found: list[Change], reached: int) -> Applied:
        owner = self._context.owner
        ids = {change.message.id for change in found}
        rows = messages.stored(tx.sql, owner.key, ids)
        pruned = set(tombstones.among(tx.sql, owner.address, ids - rows.keys()))
        known = rows.keys() | pruned
        arrivals = {change.message.id for change in found if change.is_arrival}
        owed: dict[str, Owed] = {}
        for change in (change for change in found if not change.is_bare):
            message_id, row = change.message.id, rows.get(change.message.id)
            if change.deleted:
                owed.pop(message_id, None)
                fetches.settle(tx, owner.key, message_id)
                if row:
                    effects.delete(tx, self._context, rows.pop(message_id))
            elif row:
                if reason := changes.late_announcement(row, change, scope):
                    row = effects.announce(tx, owner, row, reason)
                rows[message_id] = changes.after_record(row, change)
                if not effects.relabel(tx, self._context, row, rows[message_id]):
                    refused = tombstones.among(tx.sql, owner.address, rows)
                    pruned |= refused.keys()
                    rows = {one: kept for one, kept in rows.items() if one not in refused}
            elif message_id not in pruned and (cause := self._cause(tx, change, scope, owed)):
                if message_id in owed:
                    cause |= owed[message_id].cause
                elif cause == Cause.LEFT and message_id in arrivals:  # its arrival showed today's labels
                    cause = Cause.ARRIVED
                owed[message_id] = Owed(message_id, change.message.thread_id, cause)
        fetches.owe(tx, owner.key, list(owed.values()))
        self._advance(tx, reached, tx.now)
        return Applied(list(owed.values()), {change.message.id for change in found if change.is_bare} - known)

    def _cause(self, tx: Transaction, change: Change, scope: Scope, owed: dict[str, Owed]) -> Cause:
        """Gmail gives a later reply none of its thread's labels, so a scope of the user's own labels follows it."""
        cause = changes.cause_to_fetch(change, scope)
        stub = change.message
        is_later_mail = change.is_arrival and stub.thread_id != stub.id and cause != Cause.ARRIVED
        if not (is_later_mail and scope.user_labels) or (NEVER_IN_SCOPE | DISCARDED).intersection(stub.label_ids or ()):
            return cause
        key = self._context.owner.key
        is_followed = messages.thread_has_label(tx.sql, key, stub.thread_id, scope.user_labels)
        if not is_followed and len(scope.user_labels) == len(scope.labels or ()):  # its labelled mail may be on its way
            in_scope = Cause.ARRIVED | Cause.ENTERED
            is_followed = any(one.thread_id == stub.thread_id and one.cause & in_scope for one in owed.values())
            is_followed = is_followed or fetches.is_owed_in_thread(tx.sql, key, stub.thread_id, in_scope)
        return Cause.ARRIVED if is_followed else cause
