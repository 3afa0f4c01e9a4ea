"""Compares the store with Gmail's listings, and owes a fetch for whatever is missing or differs."""

import logging
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from gmaild import model
from gmaild.google.errors import AccountChanged
from gmaild.google.resources import MessagePage
from gmaild.problems import Problem
from gmaild.runtime.clock import DAY, NEVER
from gmaild.store.delivery import events
from gmaild.store.mail import messages
from gmaild.store.sync import fetches, listings, mailboxes
from gmaild.store.sync.fetches import Cause, Owed
from gmaild.store.sync.mailboxes import ALL_MAIL, Coverage, Listing, MailboxRow, Resync
from gmaild.store.transaction import Transaction
from gmaild.sync.context import Context
from gmaild.sync.scans.listing import Scanner, after_page

SIZEABLE_STORE = 20

log = logging.getLogger(__name__)


def walks(coverage: Mapping[str, Coverage], extent: listings.Extent, labels: Iterable[str]) -> list[Listing]:
    """Missed mail first, since someone is waiting for it. Then all stored mail, each label, and what backfill covers.
    `gmaild verify` walks the very same, so a resync mends whatever it reports."""
    found = [Listing("missed", label, covered.since) for label, covered in coverage.items()]
    if extent.oldest_received_at is not None:
        compared = [ALL_MAIL, *sorted(extent.labels.union(labels))]
        found += [Listing("compare", label, extent.oldest_received_at - DAY) for label in compared]
    backfilled = ((label, covered.backfilled_from) for label, covered in coverage.items())
    return found + [Listing("older", label, start) for label, start in backfilled if start is not None]


class Resyncer(Scanner):
    def __init__(self, context: Context, row: MailboxRow) -> None:
        super().__init__(context)
        self.plan = row.resync

    @property
    def must_go_first(self) -> bool:
        """Until it knows that this is still the same account, no new mail may be taken for the old one's."""
        return bool(self.plan and self.plan.listings and self.plan.listings[0].purpose == "overlap")

    def fetches_settled(self) -> None:
        if self.plan:
            self._due = 0

    def begin(
        self, tx: Transaction, coverage: Mapping[str, Coverage], labels: Iterable[str], *, may_erase_all: bool = False
    ) -> None:
        """Takes the place of one under way. The fetches which that one owed stay owed."""
        listings.clear(tx, self._context.owner.key)
        extent = listings.extent(tx.sql, self._context.owner.key)
        planned = walks(coverage, extent, labels)
        if extent.messages >= SIZEABLE_STORE and not may_erase_all:
            planned.insert(0, Listing("overlap", ALL_MAIL, (extent.oldest_received_at or 0) - DAY))
        self._save(tx, Resync(listings=planned, newest_key=extent.newest_key, stored=extent.messages))

    async def _step(self) -> list[Owed]:
        db, plan = self._context.db, self.plan
        if plan and self.must_go_first:
            await self._find_overlap(*await self._next_page(plan))
        elif plan and plan.listings:
            return await db.write(self._take, *await self._next_page(plan))
        elif plan and not await db.read(fetches.any_pending, self._context.owner.key, Cause.MISSED | Cause.CHECK):
            await db.write(self._end)
            log.info("%s: the resync has ended", self._context.owner.address)
        else:
            self._due = NEVER
        return []

    async def _find_overlap(self, plan: Resync, page: MessagePage) -> None:
        db = self._context.db
        if await db.read(messages.stored, self._context.owner.key, [stub.id for stub in page.messages]):
            await db.write(self._save, after_page(plan, MessagePage()))
        elif page.next_page_token:
            await db.write(self._save, after_page(plan, page))
        else:
            await db.write(self._save, replace(plan, page_token=None, listed=0))
            raise AccountChanged(Problem.of("nothing_in_common", count=plan.stored))

    def _take(self, tx: Transaction, plan: Resync, page: MessagePage) -> list[Owed]:
        listing = plan.listings[0]
        if listing.purpose == "compare":
            owed = [
                Owed(message_id, "", Cause.CHECK) for message_id in self._differing(tx, plan, page)
            ]  # only a 404 deletes
            fetches.owe(tx, self._context.owner.key, owed)
        elif listing.purpose == "missed":
            self._owe_oldest_first(tx, plan, owed := self._unknown(tx, page, Cause.MISSED))
            self._announce_backfilled(tx, page, listing.after)
        else:
            fetches.owe(tx, self._context.owner.key, owed := self._unknown(tx, page, Cause.MISSED | Cause.BACKFILL))
        self._save(tx, after_page(plan, page))
        return owed

    def _differing(self, tx: Transaction, plan: Resync, page: MessagePage) -> list[str]:
        key, label = self._context.owner.key, plan.listings[0].label
        rows = messages.stored(tx.sql, key, (stub.id for stub in page.messages))
        listings.mark(tx, key, rows)
        differing = [message_id for message_id, row in rows.items() if label != ALL_MAIL and label not in row.labels]
        if not page.next_page_token:
            differing += listings.unmarked(tx.sql, key, label, plan.newest_key)
            listings.clear(tx, key)
        return differing

    def _end(self, tx: Transaction) -> None:
        owner = self._context.owner
        events.append(tx, owner, model.MailboxResynced, model.MailboxData(owner.address))
        self._save(tx, None)

    def _save(self, tx: Transaction, plan: Resync | None) -> None:
        def adopt() -> None:
            self.plan, self._due = plan, 0

        mailboxes.save_resync(tx, self._context.owner.key, plan)
        tx.on_commit(adopt)
