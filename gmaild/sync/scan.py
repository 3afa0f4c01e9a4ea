"""Backfill and resync: walks `messages.list` a page a turn, and owes a fetch for what is missing or differs."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from gmaild import metrics, model
from gmaild.clock import DAY, MINUTE, NEVER, backoff
from gmaild.google.errors import Rejected, Transient
from gmaild.google.gmail import Gmail, MessagePage
from gmaild.google.quota import OverBudget, Priority
from gmaild.store import events, fetches, listings, messages
from gmaild.store.fetches import Cause, Owed
from gmaild.store.mailboxes import ALL_MAIL, Backfill, Coverage, Listing, Resync
from gmaild.store.transaction import Owner, Transaction
from gmaild.sync import effects
from gmaild.sync.mailbox import Mailbox, Retries
from gmaild.sync.scope import Scope

AnyScan = TypeVar("AnyScan", Backfill, Resync)
log = logging.getLogger(__name__)


async def plan_backfill(box: Mailbox, scope: Scope, window: float) -> None:
    """Brings the stored coverage in line with the scope, and starts a backfill of whatever it lacks."""
    row, start = box.row, max(box.clock.now() - window, 0.0)
    newly_covered = Coverage("", since=row.synced_at or row.enrolled_at)
    coverage = {
        label: replace(row.coverage.get(label, newly_covered), configured_as=name)
        for label, name in scope.listed_labels.items()
    }
    lacking = [
        label
        for label, covered in coverage.items()
        if window and (covered.backfilled_from is None or covered.backfilled_from > start)
    ]
    walks = [Listing("backfill", label, start) for label in lacking]
    plan = Backfill(listings=walks, labels=lacking, window=None if window == NEVER else window, start=start)
    under_way = row.backfill and (row.backfill.labels, row.backfill.window) == (plan.labels, plan.window)

    def commit(tx: Transaction) -> dict[str, Any]:
        if under_way:
            return {"coverage": coverage}
        fetches.drop_backfill(tx, row.key)
        return {"coverage": coverage, "backfill": plan if lacking else None}

    if coverage != row.coverage or (not under_way and (lacking or row.backfill)):
        await box.commit(commit)
        box.scan_due = 0


def resync_listings(coverage: Mapping[str, Coverage], extent: listings.Extent, labels: Iterable[str]) -> list[Listing]:
    """Missed mail first, since someone is waiting for it. Then all stored mail, and then each label."""
    walks = [Listing("missed", label, covered.since) for label, covered in coverage.items()]
    if extent.oldest_received_at is not None:
        compared = [ALL_MAIL, *sorted(extent.labels.union(labels))]
        walks += [Listing("compare", label, extent.oldest_received_at - DAY) for label in compared]
    return walks


def begin_resync(tx: Transaction, box: Mailbox) -> dict[str, Any]:
    """Takes the place of one under way. The fetches which that one owed stay owed."""
    listings.clear(tx, box.row.key)
    extent = listings.extent(tx.sql, box.row.key)
    walks = resync_listings(box.row.coverage, extent, box.label_names)
    return {"resync": Resync(listings=walks, newest_key=extent.newest_key)}


async def list_page(gmail: Gmail, listing: Listing, page_token: str | None) -> MessagePage:
    label = None if listing.label == ALL_MAIL else listing.label
    with_discarded = label is not None or listing.purpose == "compare"
    priority = Priority.BACKFILL if listing.purpose == "backfill" else Priority.REPAIR
    try:
        return await gmail.list_messages(label, int(listing.after) - 1, with_discarded, page_token, priority)
    except Rejected as error:
        if label and not page_token and (error.status == 404 or "invalid label" in str(error).lower()):
            return MessagePage()  # the label was deleted, so nothing has it
        raise


async def advance(box: Mailbox) -> None:
    """A listing that fails backs off alone, so that new mail does not wait for it."""
    retries = box.scan_retries
    if retries.next_at > box.clock.now():
        box.scan_due = retries.next_at
        return
    try:
        await _step(box)
        if retries.count:
            box.scan_retries = Retries()
    except OverBudget as wait:
        box.scan_due = wait.until
    except (Transient, Rejected) as error:
        metrics.errors.labels(error.kind).inc()
        retries.failed(f"a listing for backfill or resync failed, and will be tried again: {error}", box.clock.now())
        box.scan_due = retries.next_at = box.clock.now() + backoff(retries.count, 1, 5 * MINUTE)


async def _step(box: Mailbox) -> None:
    row = box.row
    if row.resync and row.resync.listings:
        await _walk(box, "resync", row.resync)
    elif row.resync and not await box.db.read(fetches.any_pending, row.key, Cause.MISSED | Cause.CHECK):
        await box.commit(lambda tx: _end_resync(tx, row.owner))
        log.info("%s: the resync has ended", box.address)
    elif row.backfill and row.backfill.listings:
        await _walk(box, "backfill", row.backfill)
    elif row.backfill and not await box.db.read(fetches.any_pending, row.key, Cause.BACKFILL):
        done = {
            label: replace(row.coverage[label], backfilled_from=row.backfill.start) for label in row.backfill.labels
        }
        await box.save(backfill=None, coverage=row.coverage | done)
        log.debug("%s: the backfill has ended", box.address)
    else:
        box.scan_due = NEVER


async def _walk(box: Mailbox, column: str, scan: AnyScan) -> None:
    try:
        page = await list_page(box.gmail, scan.listings[0], scan.page_token)
    except Rejected as error:
        if scan.page_token and "precondition" not in str(error).lower():  # the token has probably expired
            await box.save(**{column: replace(scan, page_token=None, listed=0)})
        raise

    def commit(tx: Transaction) -> dict[str, Any]:
        taken = (
            _take_backfill(tx, box.row.key, scan, page)
            if isinstance(scan, Backfill)
            else _take_resync(tx, box, scan, page)
        )
        if page.next_page_token:
            return {column: replace(taken, page_token=page.next_page_token, listed=scan.listed + len(page.messages))}
        return {column: replace(taken, listings=scan.listings[1:], page_token=None, listed=0)}

    await box.commit(commit)
    box.fetches_due = 0


def _unknown(tx: Transaction, mailbox: int, page: MessagePage, cause: Cause) -> list[Owed]:
    ids = [stub.id for stub in page.messages]
    known = messages.stored(tx.sql, mailbox, ids).keys() | messages.tombstoned(tx.sql, mailbox, ids)
    return [Owed(stub.id, stub.thread_id, cause) for stub in page.messages if stub.id not in known]


def _take_backfill(tx: Transaction, mailbox: int, scan: Backfill, page: MessagePage) -> Backfill:
    owed = _unknown(tx, mailbox, page, Cause.BACKFILL)
    fetches.owe(tx, mailbox, owed, first_position=scan.listed)  # Gmail lists newest first
    return replace(scan, total=scan.total + len(owed))


def _take_resync(tx: Transaction, box: Mailbox, scan: Resync, page: MessagePage) -> Resync:
    owner, listing = box.row.owner, scan.listings[0]
    rows = messages.stored(tx.sql, owner.key, (stub.id for stub in page.messages))
    if listing.purpose == "missed":
        owed = _unknown(tx, owner.key, page, Cause.MISSED)[::-1]
        fetches.owe(tx, owner.key, owed, first_position=-scan.listed - len(owed))  # oldest first, as it arrived
        for row in rows.values():
            if not row.announced and row.received_at >= listing.after:  # backfill reached it inside the gap
                effects.announce(tx, owner, row, "recovered")
        return scan
    listings.mark(tx, owner.key, rows)
    differing = [key for key, row in rows.items() if listing.label != ALL_MAIL and listing.label not in row.labels]
    if not page.next_page_token:
        differing += listings.unmarked(tx.sql, owner.key, listing.label, scan.newest_key)
        listings.clear(tx, owner.key)
    fetches.owe(tx, owner.key, [Owed(message_id, "", Cause.CHECK) for message_id in differing])  # only a 404 deletes
    return scan


def _end_resync(tx: Transaction, owner: Owner) -> dict[str, Any]:
    events.append(tx, owner, model.MailboxResynced, model.MailboxData(owner.address))
    return {"resync": None}
