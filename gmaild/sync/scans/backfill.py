"""Owns how much of each scope label is covered, and stores the older mail that it lacks, without announcing it."""

import logging

from msgspec.structs import replace

from gmaild import model
from gmaild.google.resources import MessagePage
from gmaild.runtime.clock import NEVER
from gmaild.store.delivery import events
from gmaild.store.sync import fetches, mailboxes
from gmaild.store.sync.fetches import Cause, Owed
from gmaild.store.sync.mailboxes import Backfill, Coverage, Listing, MailboxRow
from gmaild.store.transaction import Transaction
from gmaild.sync.context import Context
from gmaild.sync.scans.listing import Scanner, after_page
from gmaild.sync.scope import Scope

log = logging.getLogger(__name__)


class Backfiller(Scanner):
    def __init__(self, context: Context, row: MailboxRow) -> None:
        super().__init__(context)
        self._planned_for: tuple[Scope, float] | None = None
        self.coverage = row.coverage
        self.plan = row.backfill

    def fetches_settled(self) -> None:
        if self.plan:
            self._due = 0

    async def cover(self, scope: Scope, synced_at: float) -> None:
        """Brings the coverage in line with the scope, and starts a backfill of whatever it lacks."""
        window = self._context.settings.backfill
        if (scope, window) == self._planned_for:
            return
        start = max(self._context.clock.now() - window, 0.0)
        coverage = {
            label: replace(self.coverage.get(label, Coverage("", since=synced_at)), configured_as=name)
            for label, name in scope.listed_labels.items()
        }
        lacking = [
            label
            for label, covered in coverage.items()
            if window and (covered.backfilled_from is None or covered.backfilled_from > start)
        ]
        walks = [Listing("backfill", label, start) for label in lacking]
        plan = Backfill(listings=walks, labels=lacking, window=None if window == NEVER else window, start=start)
        if self.plan and (self.plan.labels, self.plan.window) == (plan.labels, plan.window):
            if coverage != self.coverage:
                await self._context.db.write(self._save, coverage, self.plan)
        elif coverage != self.coverage or lacking or self.plan:
            await self._context.db.write(self._replace, coverage, plan if lacking else None)
        self._planned_for, self._due = (scope, window), 0

    def list_again(self, tx: Transaction) -> None:
        """Older mail may have come during a gap, behind where the listing has got to."""
        if self.plan:
            walks = [Listing("backfill", label, self.plan.start) for label in self.plan.labels]
            self._save(tx, self.coverage, replace(self.plan, listings=walks, page_token=None, listed=0))

    async def _step(self) -> list[Owed]:
        db, plan = self._context.db, self.plan
        if plan and plan.listings:
            return await db.write(self._take, *await self._next_page(plan))
        if plan and not await db.read(fetches.any_pending, self._context.owner.key, Cause.BACKFILL):
            done = {label: replace(self.coverage[label], backfilled_from=plan.start) for label in plan.labels}
            await db.write(self._end, self.coverage | done)
            log.debug("%s: the backfill has ended", self._context.owner.address)
        self._due = NEVER
        return []

    def _take(self, tx: Transaction, plan: Backfill, page: MessagePage) -> list[Owed]:
        key, unknown = self._context.owner.key, self._unknown(tx, page, Cause.BACKFILL)
        new = len(unknown) - len(fetches.priorities(tx.sql, key, (fetch.id for fetch in unknown)))
        fetches.owe(tx, key, unknown, first_position=plan.listed)  # Gmail lists newest first
        self._save(tx, self.coverage, after_page(replace(plan, total=plan.total + new), page))
        return unknown

    def _end(self, tx: Transaction, coverage: dict[str, Coverage]) -> None:
        owner = self._context.owner
        events.append(tx, owner, model.MailboxBackfilled, model.MailboxData(owner.address))
        self._save(tx, coverage, None)

    def _replace(self, tx: Transaction, coverage: dict[str, Coverage], plan: Backfill | None) -> None:
        fetches.drop_backfill(tx, self._context.owner.key)
        self._save(tx, coverage, plan)

    def _save(self, tx: Transaction, coverage: dict[str, Coverage], plan: Backfill | None) -> None:
        def adopt() -> None:
            self.coverage, self.plan, self._due = coverage, plan, 0

        mailboxes.save_backfill(tx, self._context.owner.key, coverage, plan)
        tx.on_commit(adopt)
