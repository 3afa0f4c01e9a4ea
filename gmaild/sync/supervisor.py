"""Keeps one MailboxSync for each mailbox in the registry, and the queues that serve them."""

import asyncio
import logging
from contextlib import suppress

from msgspec import Struct

from gmaild.errors import NotNow
from gmaild.google.client import Google
from gmaild.google.errors import GoogleError
from gmaild.mail.addresses import canonical
from gmaild.problems import Problem
from gmaild.registry.registry import Registry, RegistryChange
from gmaild.runtime import metrics
from gmaild.runtime.clock import DAY, HOUR, MINUTE, NEVER, Clock, backoff
from gmaild.runtime.workqueue import WorkQueue
from gmaild.sandbox.scheduler import Sandbox
from gmaild.store.database import Database
from gmaild.store.failures import Unavailable
from gmaild.sync.activity import Activity
from gmaild.sync.context import Deployment
from gmaild.sync.fetch.downloads import LargeMail
from gmaild.sync.mailbox import STORAGE_RETRY, MailboxSync, SyncResources

TURNS_AT_ONCE = 64
RENEWALS_AT_ONCE = 8
MOST_WHILE_CALLS_HANG = 1024

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(
        self, db: Database, clock: Clock, sandbox: Sandbox, google: Google, registry: Registry, deployment: Deployment
    ) -> None:
        self.mailboxes: dict[str, MailboxSync] = {}
        self.subscription_problem: Problem | None = None
        self.activity = Activity(clock)
        self.turns = WorkQueue(clock, self._turn, TURNS_AT_ONCE, MOST_WHILE_CALLS_HANG)
        self.renewals = WorkQueue(clock, MailboxSync.maintain_watch, RENEWALS_AT_ONCE, TURNS_AT_ONCE)
        self.removals = WorkQueue(clock, self._finish_removal, workers=2)
        self._shared = SyncResources(
            db, clock, sandbox, google, deployment, self.activity, LargeMail(), self.turns.wake, self.renewals.wake
        )
        self._registry = registry
        self._by_name: dict[str, MailboxSync] = {}  # every spelling under which Gmail may notify
        self._strangers: set[str] = set()
        self._inquiries, self._inquired_at, self._next_inquiry_at = 0, 0.0, 0.0
        self._removing = asyncio.Lock()
        db.after_commit.append(self.activity.committed)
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
        if (name := mailbox.renames.renamed_to) and mailbox.is_active:
            self._by_name[canonical(name)] = mailbox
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

    def _registry_changed(self, change: RegistryChange) -> None:
        entries = change.after.mailboxes
        for address in self.mailboxes.keys() - entries.keys():
            del self.mailboxes[address]
        most_urgent_first = sorted(change.joined.values(), key=lambda row: row.watch.expires_at if row.watch else 0)
        changed = [mailbox for address, mailbox in self.mailboxes.items() if mailbox.entry != entries[address]]
        for mailbox in changed:
            if mailbox.entry.state == "present" and entries[mailbox.address].state == "removed":
                log.info("%s is no longer in the config: its watch ends, and its mail stays", mailbox.address)
            mailbox.update(entries[mailbox.address])
        for row in most_urgent_first:
            self.mailboxes[row.address] = mailbox = MailboxSync(self._shared, entries[row.address], row)
            mailbox.try_again()
            changed.append(mailbox)
        for mailbox in changed:
            if mailbox.entry.state != "present" or mailbox.is_purging:
                self.removals.wake(mailbox)
        self._by_name = {
            canonical(name): mailbox
            for mailbox in sorted(self.mailboxes.values(), key=lambda mailbox: mailbox.is_active)
            for name in (mailbox.address, mailbox.entry.settings.renamed_to, mailbox.renames.renamed_to)
            if name
        }

    async def purge(self, mailbox: MailboxSync) -> None:
        try:
            await mailbox.purge()
        finally:
            self.removals.wake(mailbox)

    async def remove_now(self, mailbox: MailboxSync) -> None:
        """As far as Google allows. The rest is tried again in the background."""
        await self._finish_removal(mailbox)

    async def _finish_removal(self, mailbox: MailboxSync) -> float:
        """Ends a purge that was cut short, and forgets a mailbox that is no longer wanted once nothing is left
        of it."""
        now = self._shared.clock.monotonic
        try:
            async with self._removing:
                if self.mailboxes.get(mailbox.address) is not mailbox:
                    return NEVER
                if mailbox.is_purging or (
                    mailbox.entry.state == "deleted" and (mailbox.is_enrolled or not mailbox.is_stopped)
                ):
                    await mailbox.purge()
                if mailbox.entry.state == "present" or mailbox.is_enrolled:
                    return NEVER
                if not await mailbox.is_empty():
                    return NEVER if mailbox.is_enrolled else now() + STORAGE_RETRY
                credentials = mailbox.entry.settings.credentials
                if credentials.is_from_link and credentials.grant:
                    await self._shared.google.auth.revoke(credentials.grant)
                await self._registry.forget_mailbox(mailbox.address)
        except Unavailable:
            return now() + STORAGE_RETRY
        except GoogleError as error:
            log.warning("%s: its grant could not be revoked, which will be tried again: %s", mailbox.address, error)
            return now() + MINUTE
        return NEVER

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
