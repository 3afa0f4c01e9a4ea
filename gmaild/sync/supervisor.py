"""Keeps one MailboxSync for each mailbox in the registry, and the queues that serve them."""

import asyncio
import logging
from contextlib import suppress

from msgspec import Struct

from gmaild.errors import NotNow
from gmaild.google.client import Google
from gmaild.mail.addresses import canonical
from gmaild.problems import Problem
from gmaild.registry.registry import Registry, RegistryChange
from gmaild.runtime import metrics
from gmaild.runtime.clock import DAY, HOUR, Clock, backoff
from gmaild.runtime.workqueue import WorkQueue
from gmaild.sandbox.scheduler import Sandbox
from gmaild.store.database import Database
from gmaild.store.failures import Unavailable
from gmaild.store.transaction import Commit
from gmaild.sync.activity import Activity
from gmaild.sync.context import Deployment
from gmaild.sync.fetch.bursts import Bursts
from gmaild.sync.fetch.downloads import LargeMail
from gmaild.sync.mailbox import MailboxSync, SyncResources

TURNS_AT_ONCE = 64
RENEWALS_AT_ONCE = 8
JUDGEMENTS_AT_ONCE = 4
MOST_WHILE_CALLS_HANG = 1024

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(
        self, db: Database, clock: Clock, sandbox: Sandbox, google: Google, registry: Registry, deployment: Deployment
    ) -> None:
        self.mailboxes: dict[str, MailboxSync] = {}
        self.subscription_problem: Problem | None = None
        self.activity = Activity(clock, db.tail.last_seq)
        self.turns = WorkQueue(clock, self._turn, TURNS_AT_ONCE, MOST_WHILE_CALLS_HANG)
        self.renewals = WorkQueue(clock, MailboxSync.maintain_watch, RENEWALS_AT_ONCE, TURNS_AT_ONCE)
        self.judgements = WorkQueue(clock, MailboxSync.judge_lateness, JUDGEMENTS_AT_ONCE)
        self._shared = SyncResources(
            db,
            clock,
            sandbox,
            google,
            registry,
            deployment,
            self.activity,
            LargeMail(),
            Bursts(),
            self.turns.wake,
            self.renewals.wake,
            self.judgements.wake,
        )
        self._by_name: dict[str, MailboxSync] = {}  # every spelling under which Gmail may notify
        self._strangers: set[str] = set()
        self._inquiries, self._inquired_at, self._next_inquiry_at = 0, 0.0, 0.0
        db.after_commit += [self.activity.committed, self._committed]
        registry.listeners.append(self._registry_changed)

    def notify(self, address: str, history_id: int) -> None:
        if mailbox := self.mailboxes.get(address.lower()) or self._by_name.get(canonical(address)):
            metrics.notifications.labels("accepted").inc()
            mailbox.notify(history_id)
        else:
            self.activity.poisoned(f"a notification named {address[:254]!r}, which is not in the config")
            self._inquire(address.lower()[:254], history_id)

    def _inquire(self, stranger: str, history_id: int) -> None:
        """It may be a renamed user's new address. Asking costs a call for each mailbox, so it is done seldom."""
        now = self._shared.clock.monotonic()
        if now - self._inquired_at > DAY:
            self._inquiries, self._strangers = 0, set()
        if stranger in self._strangers or now < self._next_inquiry_at:
            return
        self._strangers.add(stranger)
        self._inquiries, self._inquired_at = self._inquiries + 1, now
        self._next_inquiry_at = now + backoff(self._inquiries, 2, HOUR)
        for mailbox in self.mailboxes.values():
            if mailbox.is_active and (mailbox.history.cursor or history_id + 1) <= history_id:
                mailbox.recheck_name()

    async def _turn(self, mailbox: MailboxSync) -> float:
        due = await mailbox.take_turn()
        if mailbox.renames.renamed_to and mailbox.is_active:
            self._learn_names(mailbox)
        return due

    async def report_subscription(self, cause: Problem | None) -> None:
        self.subscription_problem = problem = cause and Problem.of("subscription_broken", cause)
        changed = [one for one in self.mailboxes.values() if one.health.problems.get("subscription_broken") != problem]
        with suppress(Unavailable):
            if cause:
                await asyncio.gather(
                    *(one.health.report("subscription_broken", cause) for one in changed if one.is_active)
                )
            else:
                await asyncio.gather(*(one.health.clear("subscription_broken") for one in changed))
        for mailbox in changed:  # to take up the shorter poll, or what was missed
            mailbox.read_history_soon()

    def _committed(self, commit: Commit) -> None:
        for address, state in commit.states.items():
            if mailbox := self.mailboxes.get(address):
                mailbox.enter(state)
                self._learn_names(mailbox)

    def _registry_changed(self, change: RegistryChange) -> None:
        def urgency(address: str) -> float:
            row = change.joined.get(address)
            return row.watch.expires_at if row and row.watch else 0

        for address in sorted(change.mailboxes, key=urgency):
            entry, mailbox = change.mailboxes[address], self.mailboxes.get(address)
            if entry is None:
                self.mailboxes.pop(address).forgotten()
                self._by_name = {name: other for name, other in self._by_name.items() if other is not mailbox}
                continue
            if mailbox is None:
                self.mailboxes[address] = mailbox = MailboxSync(self._shared, entry, change.joined[address])
            elif (mailbox.entry.presence, entry.presence) == ("present", "removed"):
                log.info("%s is no longer in the config: its watch ends, and its mail stays", address)
            mailbox.update(entry)
            self._learn_names(mailbox)

    def _learn_names(self, mailbox: MailboxSync) -> None:
        """Where two mailboxes share a name, the one that syncs has it."""
        for name in filter(None, (mailbox.address, mailbox.entry.settings.renamed_to, mailbox.renames.renamed_to)):
            if mailbox.is_active or canonical(name) not in self._by_name:
                self._by_name[canonical(name)] = mailbox

    def is_catching_up(self, address: str) -> bool:
        return address not in self.mailboxes or self.mailboxes[address].is_catching_up

    def abandon_downloads(self) -> None:
        for mailbox in self.mailboxes.values():
            mailbox.fetcher.abandon()


class Probe(Struct):
    """`seconds` is null if no notification came. `error` is set if Gmail refused the watch."""

    seconds: float | None
    error: str | None


async def probe(mailbox: MailboxSync, wait: float) -> Probe:
    """A real round trip: Gmail publishes a notification for every watch call."""
    mailbox.require_syncing()
    if not mailbox.context.deployment.topic:
        raise NotNow("gmaild only polls, so there are no notifications to test. Add [pull] or [push].")
    time, timing, failures = asyncio.get_running_loop().time, mailbox.history.schedule, mailbox.watcher.backoff
    began, heard = time(), timing.notifications
    mailbox.make_watch_due(renew=True)
    await mailbox.maintain_watch()
    while timing.notifications == heard and not failures.problem and time() < began + wait:
        await asyncio.sleep(0.02)
    seconds = None if timing.notifications == heard else round(time() - began, 3)
    return Probe(seconds, str(failures.problem) if failures.problem else None)
