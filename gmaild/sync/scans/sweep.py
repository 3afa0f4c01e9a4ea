"""Now and then lists recent mail in scope, to find whatever history never told of."""

import random
from collections.abc import Callable, Mapping
from functools import partial

from gmaild.google.resources import MessagePage
from gmaild.runtime import metrics
from gmaild.runtime.clock import DAY, NEVER
from gmaild.store.sync import fetches, mailboxes
from gmaild.store.sync.fetches import Cause, Owed
from gmaild.store.sync.mailboxes import Coverage, Listing, MailboxRow, Scan
from gmaild.store.transaction import Transaction
from gmaild.sync.context import Context
from gmaild.sync.scans.listing import Scanner, after_page

OVERLAP = DAY  # with the last sweep, since mail can be listed well after its date
SHORTEST_GAP = 3.0
SECOND_SWEEP = 30.0  # after one that was brought forward, as a listing can lag behind history


class Sweep(Scanner):
    def __init__(self, context: Context, row: MailboxRow, coverage: Callable[[], Mapping[str, Coverage]]) -> None:
        super().__init__(context)
        self._coverage = coverage
        self._scan: Scan | None = None
        self._began = self._began_on_wall = 0.0
        self._jitter = random.uniform(0.8, 1.0)
        self._extra_sweeps: list[float] = []
        self._owed_once: set[str] = set()  # a draft is listed, fetched and not stored: once is enough
        self._listed: set[str] = set()
        self._last_at = context.clock.to_monotonic(min(row.swept_at or row.enrolled_at or NEVER, context.clock.now()))
        self.swept_at = row.swept_at
        self.found = row.swept_messages

    @property
    def due(self) -> float:
        regular = self._last_at + self._context.settings.sweep_interval * self._jitter
        return max(0 if self._scan else min([regular, *self._extra_sweeps]), self.backoff.until)

    def bring_forward(self) -> None:
        now = self._context.clock.monotonic()
        self._extra_sweeps = [min([max(now, self._began + SHORTEST_GAP), *self._extra_sweeps]), now + SECOND_SWEEP]

    def count(self, tx: Transaction, found: int) -> None:
        if found:
            mailboxes.count_swept(tx, self._context.owner.key, found)
            tx.on_commit(partial(self._counted, found))

    def _counted(self, found: int) -> None:
        self.found += found
        metrics.swept_messages.inc(found)

    async def _step(self) -> list[Owed]:
        scan, owed = self._scan or self._begin(), []
        if scan.listings:
            self._scan = scan
            scan, page = await self._next_page(scan)
            if page.messages:
                owed = await self._context.db.write(self._take, scan, page)
            self._listed |= {stub.id for stub in page.messages} & self._owed_once
            self._listed |= {fetch.id for fetch in owed}
            self._scan = scan = after_page(scan, page)
        if not scan.listings:
            self.swept_at, self._last_at = self._began_on_wall, self._began
            self._scan, self._jitter = None, random.uniform(0.8, 1.0)
            self._owed_once, self._listed = self._listed, set()
            self._context.db.write_soon(mailboxes.save_swept_at, self._context.owner.key, self.swept_at)
        return owed

    def _begin(self) -> Scan:
        self._began, self._began_on_wall = self._context.clock.monotonic(), self._context.clock.now()
        # A listing begins a second early and counts in whole seconds, and what came before `since` is not news.
        # That is worth a needless fetch only when history has hinted at something.
        margin = 0 if self._extra_sweeps else 2
        self._extra_sweeps = [when for when in self._extra_sweeps if self._began < when < NEVER]
        recent, coverage = (self.swept_at or 0) - OVERLAP, self._coverage().items()
        return Scan(listings=[Listing("sweep", label, max(one.since + margin, recent)) for label, one in coverage])

    def _take(self, tx: Transaction, scan: Scan, page: MessagePage) -> list[Owed]:
        unknown = [fetch for fetch in self._unknown(tx, page, Cause.SWEPT) if fetch.id not in self._owed_once]
        coming = fetches.announcing(tx.sql, self._context.owner.key, (fetch.id for fetch in unknown))
        owed = [fetch for fetch in unknown if fetch.id not in coming]
        self._owe_oldest_first(tx, scan, owed)
        self.count(tx, self._announce_backfilled(tx, page, scan.listings[0].after))
        return owed
