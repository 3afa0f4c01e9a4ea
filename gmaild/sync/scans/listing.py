"""What backfill, resync and the sweep share: walking `messages.list` a page a turn, and backing off alone."""

import re
from abc import ABC, abstractmethod
from typing import TypeVar

from msgspec.structs import replace

from gmaild.google.errors import Rejected, Transient
from gmaild.google.gmail import Gmail
from gmaild.google.quota import OverBudget
from gmaild.google.resources import MessagePage
from gmaild.priority import Priority
from gmaild.problems import Problem
from gmaild.runtime import metrics
from gmaild.runtime.clock import MINUTE, Backoff
from gmaild.store.mail import messages, tombstones
from gmaild.store.sync import fetches
from gmaild.store.sync.fetches import Cause, Owed
from gmaild.store.sync.mailboxes import ALL_MAIL, Listing, Scan
from gmaild.store.transaction import Transaction
from gmaild.sync import effects
from gmaild.sync.context import Context
from gmaild.sync.scope import DISCARDED

AnyScan = TypeVar("AnyScan", bound=Scan)


def means_no_such_label(error: Rejected) -> bool:
    return error.status == 404 or bool(re.search("invalid label|labelid not found", str(error), re.IGNORECASE))


async def list_page(gmail: Gmail, listing: Listing, page_token: str | None) -> MessagePage:
    label = None if listing.label == ALL_MAIL else listing.label
    with_discarded = label in DISCARDED or listing.purpose in ("compare", "overlap")
    priority = Priority.BACKFILL if listing.purpose == "backfill" else Priority.REPAIR
    try:
        return await gmail.list_messages(label, int(listing.after) - 1, with_discarded, page_token, priority)
    except Rejected as error:
        if label and not page_token and means_no_such_label(error):
            return MessagePage()  # the label was deleted, so nothing has it
        raise


def after_page(scan: AnyScan, page: MessagePage) -> AnyScan:
    if page.next_page_token:
        return replace(scan, page_token=page.next_page_token, listed=scan.listed + len(page.messages))
    return replace(scan, listings=scan.listings[1:], page_token=None, listed=0)


class Scanner(ABC):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._due = 0.0
        self._expired_token: str | None = None
        self.backoff = Backoff()

    @property
    def due(self) -> float:
        return max(self._due, self.backoff.until)

    def make_due(self) -> None:
        self._due = 0
        self.backoff.cut_short()

    async def step(self) -> list[Owed]:
        """Gives the fetches that it has made owed."""
        try:
            owed = await self._step()
        except OverBudget as wait:
            self.backoff.wait_until(wait.until)
        except (Transient, Rejected) as error:
            metrics.errors.labels(error.kind).inc()
            self.backoff.fail(
                Problem.of("listing_failed", error.problem), self._context.clock.monotonic(), 1, 5 * MINUTE
            )
        else:
            self.backoff.clear()
            return owed
        return []

    @abstractmethod
    async def _step(self) -> list[Owed]: ...

    async def _next_page(self, scan: AnyScan) -> tuple[AnyScan, MessagePage]:
        """With the scan as it was read from: at the start of its listing again, if its token has expired."""
        if scan.page_token and scan.page_token == self._expired_token:
            scan = replace(scan, page_token=None, listed=0)
        try:
            page = await list_page(self._context.gmail, scan.listings[0], scan.page_token)
        except Rejected as error:
            if scan.page_token and "precondition" not in str(error).lower():
                self._expired_token = scan.page_token
            raise
        self._expired_token = None
        return scan, page

    def _unknown(self, tx: Transaction, page: MessagePage, cause: Cause) -> list[Owed]:
        key, ids = self._context.owner.key, [stub.id for stub in page.messages]
        known = messages.stored(tx.sql, key, ids).keys() | tombstones.among(tx.sql, self._context.owner.address, ids)
        return [Owed(stub.id, stub.thread_id, cause) for stub in page.messages if stub.id not in known]

    def _owe_oldest_first(self, tx: Transaction, scan: Scan, owed: list[Owed]) -> None:
        fetches.owe(tx, self._context.owner.key, owed[::-1], first_position=-scan.listed - len(owed))

    def _announce_backfilled(self, tx: Transaction, page: MessagePage, since: float) -> int:
        """New mail that backfill reached, and that history never told of."""
        rows = messages.stored(tx.sql, self._context.owner.key, (stub.id for stub in page.messages))
        silent = [row for row in rows.values() if not row.announced and row.received_at >= since]
        for row in silent:
            effects.announce(tx, self._context.owner, row, "recovered")
        return len(silent)
