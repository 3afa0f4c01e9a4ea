"""Reads one page of history. Its label changes, the fetches it owes and the cursor commit together."""

import logging
from typing import Any

from gmaild import metrics, model
from gmaild.clock import MINUTE
from gmaild.google.errors import AccessDenied, NotFound, Rejected
from gmaild.google.gmail import HistoryPage
from gmaild.store import events, fetches, messages
from gmaild.store.fetches import Cause, Owed
from gmaild.store.transaction import Owner, Transaction
from gmaild.sync import changes, effects, labels, scan
from gmaild.sync.changes import Change
from gmaild.sync.looks import Look
from gmaild.sync.mailbox import Head, Mailbox, Paging
from gmaild.sync.scope import Scope

HEAD_SETTLES_AFTER = 15 * MINUTE  # far above any reported lag, and far below the hours that a cursor lasts
DEGRADED_POLL_INTERVAL = MINUTE
MAX_TIMED_MESSAGES = 1000

log = logging.getLogger(__name__)


async def look(box: Mailbox, cursor: int) -> None:
    began = box.clock.now()
    this_look = box.looks.begin(began, cursor)
    page = await _next_page(box, cursor)
    if page is None:
        return
    found = [change for record in page.history if int(record.id) > cursor for change in changes.changes_in(record)]
    reached = max([cursor, *(int(record.id) for record in page.history)])
    # A reply's own id can run ahead of records that are not readable yet, so it is trusted only once it has aged.
    settled = box.head if box.head and began - box.head.seen_at >= HEAD_SETTLES_AFTER and not box.paging else None
    if settled and not page.next_page_token:
        reached = max(reached, settled.history_id)
    if reached > cursor:
        await _commit(box, found, reached, this_look)
    if page.next_page_token:
        box.paging = Paging(box.paging.start if box.paging else cursor, page.next_page_token)
        return
    now = box.clock.now()
    if settled or not box.head:
        box.head = Head(int(page.history_id), now)
    box.paging, box.row.synced_at = None, now
    interval = box.config.sync.poll_interval
    box.looks.end(
        this_look, now, reached, bool(found), min(interval, DEGRADED_POLL_INTERVAL) if box.row.troubles else interval
    )


async def _next_page(box: Mailbox, cursor: int) -> HistoryPage | None:
    start, token = box.paging or (cursor, None)
    try:
        page = await box.gmail.history(start, token)
        if int(page.history_id) < cursor:  # what Gmail answers to an id from the future is not documented
            await _head(box, cursor)
        return page
    except Rejected as error:
        box.paging = None  # the token may have expired; the cursor is a safe place to begin again
        if token or not isinstance(error, NotFound):
            raise
    head = await _head(box, cursor)
    if head == cursor:
        return HistoryPage(history_id=str(head))  # too old to ask about, but nothing has happened since
    await _jump_gap(box, head)
    return None


async def _head(box: Mailbox, cursor: int) -> int:
    head = int((await box.gmail.profile()).history_id)
    if head < cursor:
        raise AccessDenied(
            "Gmail's history is behind the stored cursor, so this is not the account that was enrolled. "
            f"Run `gmaild purge {box.address}`, then `gmaild start {box.address}`."
        )
    return head


async def _jump_gap(box: Mailbox, head: int) -> None:
    """Live sync resumes from the head at once, and a resync finds what was in the gap."""

    def commit(tx: Transaction) -> dict[str, Any]:
        events.append(tx, box.row.owner, model.MailboxGap, model.MailboxData(box.address))
        return {"cursor": head} | scan.begin_resync(tx, box)

    box.labels_due = 0
    await labels.current_scope(box)
    await box.commit(commit)
    box.head, box.scan_due = None, 0
    log.warning("%s: Gmail no longer has the cursor, so a resync has begun", box.address)


async def _commit(box: Mailbox, found: list[Change], reached: int, this_look: Look) -> None:
    seen = {label for change in found for label in (*(change.message.label_ids or ()), *change.added, *change.removed)}
    if found and box.scope and box.scope.missing:
        box.labels_due = 0  # a label that gmaild knows may have been given the missing name
    scope = await labels.current_scope(box, seen)
    owed: list[Owed] = []

    def commit(tx: Transaction) -> dict[str, Any]:
        owed[:] = _apply(tx, box.row.owner, scope, found)
        return {"cursor": reached, "synced_at": tx.now}

    await box.commit(commit)
    box.scan_due = 0  # a deletion may have settled the last fetch that a scan was waiting for
    if owed:
        box.fetches_due = 0
    new_mail = [fetch.id for fetch in owed if fetch.cause != Cause.LEFT]
    if this_look.notified_at and len(box.notified_at) < MAX_TIMED_MESSAGES:
        box.notified_at.update(dict.fromkeys(new_mail[:MAX_TIMED_MESSAGES], this_look.notified_at))
    if new_mail and this_look.is_unprompted and box.config.topic:
        metrics.unnotified_messages.inc(len(new_mail))
        box.unnotified_finds += not box.paging
    for change in found:
        if change.deleted:
            box.notified_at.pop(change.message.id, None)


def _apply(tx: Transaction, owner: Owner, scope: Scope, found: list[Change]) -> list[Owed]:
    ids = {change.message.id for change in found}
    rows = messages.stored(tx.sql, owner.key, ids)
    pruned = messages.tombstoned(tx.sql, owner.key, ids - rows.keys())
    owed: dict[str, Owed] = {}
    arrivals = {change.message.id for change in found if change.is_arrival}
    for change in found:
        message_id, row = change.message.id, rows.get(change.message.id)
        if change.deleted:
            owed.pop(message_id, None)
            fetches.settle(tx, owner.key, message_id)
            if row:
                effects.delete(tx, owner, rows.pop(message_id))
        elif row:
            if reason := changes.late_announcement(row, change, scope):
                row = effects.announce(tx, owner, row, reason)
            rows[message_id] = changes.after_record(row, change)
            effects.relabel(tx, owner, row, rows[message_id])
        elif message_id not in pruned and (cause := changes.cause_to_fetch(change, scope)):
            if message_id in owed:
                cause |= owed[message_id].cause
            elif cause == Cause.LEFT and message_id in arrivals:  # its arrival showed today's labels
                cause = Cause.ARRIVED
            owed[message_id] = Owed(message_id, change.message.thread_id, cause)
    fetches.owe(tx, owner.key, owed.values())
    return list(owed.values())
