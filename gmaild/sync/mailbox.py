"""One mailbox while the daemon runs: its stored row, and what is cheap to lose in a crash."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from gmaild import model
from gmaild.clock import NEVER, Clock
from gmaild.config import Config
from gmaild.config.schema import MailboxSettings
from gmaild.google.gmail import Gmail
from gmaild.store import events, mailboxes
from gmaild.store.database import Database
from gmaild.store.mailboxes import MailboxRow, Trouble
from gmaild.store.transaction import Owner, Transaction
from gmaild.sync.looks import Looks
from gmaild.sync.scope import Scope

MAX_FETCHES_AT_ONCE = 4

log = logging.getLogger(__name__)


class Paging(NamedTuple):
    start: int  # Gmail wants the same start with every token
    token: str


class Head(NamedTuple):
    history_id: int
    seen_at: float


class Retries:
    """A run of failures, and when to try again."""

    def __init__(self) -> None:
        self.count = 0
        self.since = NEVER
        self.next_at = 0.0
        self.error: str | None = None

    def failed(self, error: str, now: float) -> None:
        self.count, self.since, self.error = self.count + 1, min(self.since, now), error


class Mailbox:
    def __init__(
        self, db: Database, clock: Clock, config: Config, row: MailboxRow, settings: MailboxSettings, gmail: Gmail
    ) -> None:
        self.db = db
        self.clock = clock
        self.config = config
        self.row = row  # changed only after the commit that stores the change
        self.settings = settings
        self.gmail = gmail
        self.is_configured = False
        self.turn_lock = asyncio.Lock()
        self.watch_lock = asyncio.Lock()
        self.turn_retries = Retries()
        self.watch_retries = Retries()
        self.renews_at = NEVER
        self.wants_new_watch = "watch" in row.troubles
        self.forget()

    def forget(self) -> None:
        """Everything below is learnt again from Gmail and the store."""
        self.label_names: dict[str, str] = {}
        self.unlisted_labels: set[str] = set()  # on messages, though labels.list does not know them
        self.labels_due = 0.0
        self.scope: Scope | None = None
        self.looks = Looks()
        self.paging: Paging | None = None
        self.head: Head | None = None
        self.unnotified_finds = 0
        self.notified_at: dict[str, float] = {}  # by message id, until it is fetched
        self.fetches_due = 0.0
        self.waits_for_room = False  # for large mail
        self.fetch_width = MAX_FETCHES_AT_ONCE
        self.widens_at = 0.0  # after Gmail has said that it was too wide
        self.scan_due = 0.0
        self.scan_retries = Retries()
        self.quota_spent_until = 0.0  # for new mail, not only for backfill

    @property
    def address(self) -> str:
        return self.row.address

    @property
    def is_active(self) -> bool:
        return self.is_configured and not self.row.stopped

    @property
    def paused_until(self) -> float:
        return max(self.turn_retries.next_at, self.row.banned_until)

    async def commit(self, job: Callable[[Transaction], dict[str, Any]]) -> None:
        """Runs a job that returns the columns of this row to change, and stores both in one transaction."""

        def with_progress(tx: Transaction) -> dict[str, Any]:
            columns = job(tx)
            mailboxes.update(tx, self.row.key, columns)
            return columns

        for column, value in (await self.db.write(with_progress)).items():
            setattr(self.row, column, value)

    async def save(self, **columns: Any) -> None:
        await self.commit(lambda _: columns)

    async def set_trouble(self, source: Trouble, text: str | None) -> None:
        if self.row.troubles.get(source) == text:
            return
        if text is None:
            log.info("%s: the %s trouble has ended", self.address, source)
        elif source not in self.row.troubles:
            log.log(logging.ERROR if source == "access" else logging.WARNING, "%s: %s", self.address, text)
        await self.commit(lambda tx: {"troubles": _record_trouble(tx, self.row.owner, source, text)})


def worst_trouble(troubles: dict[Trouble, str]) -> str | None:
    order: tuple[Trouble, ...] = ("access", "unreachable", "quota", "watch", "subscription", "silence")
    return next((troubles[source] for source in order if source in troubles), None)


def _record_trouble(tx: Transaction, owner: Owner, source: Trouble, text: str | None) -> dict[Trouble, str]:
    """Only a move between well, degraded and failed is an event, so a restart repeats no alarm."""
    before = mailboxes.troubles(tx.sql, owner.key)
    after = before | {source: text} if text else {other: said for other, said in before.items() if other != source}
    was_failed, is_failed = "access" in before, "access" in after
    alarm = model.TroubleData(owner.address, worst_trouble(after) or "")
    if is_failed and not was_failed:
        events.append(tx, owner, model.MailboxFailed, alarm)
    if (was_failed and not is_failed) or (before and not after):
        events.append(tx, owner, model.MailboxRecovered, model.MailboxData(owner.address))
    if after and not is_failed and (was_failed or not before):
        events.append(tx, owner, model.MailboxDegraded, alarm)
    return after
