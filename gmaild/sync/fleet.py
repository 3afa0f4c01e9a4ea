"""All the mailboxes, and the two queues that serve them: one for turns and one for watch renewals."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from gmaild import metrics
from gmaild.clock import Clock
from gmaild.config import Config
from gmaild.config.schema import MailboxSettings
from gmaild.google.client import Google
from gmaild.store import directories, mailboxes
from gmaild.store.database import Database, StorageFull
from gmaild.store.mailboxes import MailboxRow
from gmaild.sync import members, renewal, turn
from gmaild.sync.activity import Activity
from gmaild.sync.fetching import Fetcher
from gmaild.sync.mailbox import Mailbox
from gmaild.workqueue import WorkQueue

TURNS_AT_ONCE = 64
RENEWALS_AT_ONCE = 8

log = logging.getLogger(__name__)


class Fleet:
    def __init__(self, db: Database, clock: Clock, google: Google, config: Config) -> None:
        self.db = db
        self.clock = clock
        self.google = google
        self.config = config
        self.mailboxes: dict[str, Mailbox] = {}
        self.subscription_problem: str | None = None
        self.activity = Activity(clock)
        self.turns = WorkQueue(clock, self._turn, TURNS_AT_ONCE)
        self.renewals = WorkQueue(clock, renewal.tend, RENEWALS_AT_ONCE)
        self.directories = members.Directories(db, clock, google, self._reconcile)
        self._renamed: dict[str, Mailbox] = {}
        self._fetcher = Fetcher(self.activity)
        self._reconciling = asyncio.Lock()
        db.after_commit.append(self.activity.committed)

    async def configure(self, config: Config) -> None:
        """At the start and on each reload. Every mailbox takes a turn, even one that was backing off."""
        self.config = config
        await self._reconcile()
        self.directories.configure(config.directory)
        most_urgent_first = sorted(
            self.mailboxes.values(), key=lambda box: box.row.watch.expires_at if box.row.watch else 0
        )
        for box in most_urgent_first:
            self.wake(box)
        for box in most_urgent_first if not config.topic else ():
            await box.set_trouble("watch", None)
            await box.set_trouble("silence", None)
        if not config.pull:
            await self.report_subscription(None)

    def notify(self, address: str, history_id: int) -> None:
        box = self.mailboxes.get(address.lower()) or self._renamed.get(address.lower())
        if box is None:
            self.activity.poisoned(f"a notification named {address[:254]!r}, which is not in the config")
            return
        metrics.notifications.labels("accepted").inc()
        box.looks.notified(history_id, box.row.cursor or 0, self.clock.now())
        box.unnotified_finds = 0
        self.turns.wake(box)

    def wake(self, box: Mailbox) -> None:
        """A person has acted, so whatever failed may work now."""
        box.turn_retries.next_at = box.watch_retries.next_at = box.scan_retries.next_at = 0
        box.labels_due = box.scan_due = 0
        box.looks.hurry()
        self.turns.wake(box)
        self.renewals.wake(box)

    async def report_subscription(self, problem: str | None) -> None:
        self.subscription_problem = problem
        text = problem and f"notifications cannot be pulled, so mail arrives by polling. {problem}"
        changed = [box for box in self.mailboxes.values() if box.row.troubles.get("subscription") != text]
        with suppress(StorageFull):
            await asyncio.gather(
                *(box.set_trouble("subscription", text) for box in changed if box.is_active or not text)
            )
        for box in changed:  # to take up the shorter poll, or what was missed
            box.looks.hurry()
            self.turns.wake(box)

    async def _turn(self, box: Mailbox) -> float:
        before = renewal.inputs(box)
        due = await turn.take(box, self._fetcher)
        if renewal.inputs(box) != before:
            self.renewals.wake(box)
        if renamed_to := box.settings.renamed_to or box.row.renamed_to:
            self._renamed[renamed_to] = box
        return due

    async def _reconcile(self) -> None:
        async with self._reconciling:
            wanted = members.wanted(self.config, await self.db.read(directories.load))
            rows = [] if self.mailboxes else await self.db.read(mailboxes.load)
            if joining := wanted.keys() - self.mailboxes.keys() - {row.address for row in rows}:
                rows += await self.db.write(mailboxes.create, sorted(joining))
            for row in rows:
                settings = wanted.get(row.address) or _settings_to_end_watch(row)
                gmail = self.google.gmail(settings)
                self.mailboxes[row.address] = Mailbox(self.db, self.clock, self.config, row, settings, gmail)
            for address, box in self.mailboxes.items():
                self._apply(box, wanted.get(address))

    def _apply(self, box: Mailbox, settings: MailboxSettings | None) -> None:
        box.config = self.config
        if settings == (box.settings if box.is_configured else None):
            return
        if settings is None:
            log.info("%s is no longer in the config: its watch ends, and its mail stays", box.address)
        else:
            if (settings.credentials_file, settings.renamed_to) != (
                box.settings.credentials_file,
                box.settings.renamed_to,
            ):
                box.gmail = self.google.gmail(settings)
            box.settings = settings
        box.is_configured = settings is not None
        self.wake(box)


def _settings_to_end_watch(row: MailboxRow) -> MailboxSettings:
    file = row.watch and row.watch.credentials_file
    return MailboxSettings(row.address, Path(file) if file else None, (), "headers", 0)
