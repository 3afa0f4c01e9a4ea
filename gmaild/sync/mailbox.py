"""One mailbox's reconciler. Each turn takes the step that its state calls for, which is usually to sync.

It is the only one that passes a result from one part of sync to another.
"""

import asyncio
import logging
from collections.abc import Callable, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from gmaild import model
from gmaild.errors import NotNow
from gmaild.google.client import Google
from gmaild.google.errors import GoogleError
from gmaild.google.gmail import Gmail
from gmaild.google.quota import OverBudget
from gmaild.priority import Priority
from gmaild.registry import edits
from gmaild.registry.entries import MailboxEntry, MailboxSettings
from gmaild.registry.registry import Registry
from gmaild.runtime.clock import DAY, HOUR, MINUTE, NEVER, Backoff, Clock
from gmaild.sandbox.scheduler import Sandbox
from gmaild.store.database import Database
from gmaild.store.delivery import events
from gmaild.store.failures import Unavailable, failure_of
from gmaild.store.mail import removal, tombstones
from gmaild.store.sync import fetches, mailboxes
from gmaild.store.sync.fetches import Cause, Owed
from gmaild.store.sync.lifecycle import ERASING, Remains, State, Step, next_step
from gmaild.store.sync.mailboxes import MailboxRow
from gmaild.store.transaction import Transaction
from gmaild.sync.activity import Activity
from gmaild.sync.context import Context, Deployment
from gmaild.sync.fetch.bursts import Bursts
from gmaild.sync.fetch.downloads import LargeMail
from gmaild.sync.fetch.fetcher import Admission, Fetcher
from gmaild.sync.health import MailboxHealth, Pause
from gmaild.sync.history import Gap, History
from gmaild.sync.labels import Labels
from gmaild.sync.lateness import Lateness, Parts
from gmaild.sync.renames import Renames
from gmaild.sync.scans.backfill import Backfiller
from gmaild.sync.scans.resync import Resyncer
from gmaild.sync.scans.sweep import Sweep
from gmaild.sync.scope import Scope
from gmaild.sync.watch import WantedWatch, Watcher

STORAGE_RETRY = 2.0
DEGRADED_POLL_INTERVAL = MINUTE

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SyncResources:
    """What all mailboxes use together."""

    db: Database
    clock: Clock
    sandbox: Sandbox
    google: Google
    registry: Registry
    deployment: Deployment
    activity: Activity
    large_mail: LargeMail
    bursts: Bursts
    wake_turn: Callable[["MailboxSync"], None]
    wake_watch: Callable[["MailboxSync"], None]
    wake_judge: Callable[["MailboxSync"], None]


class MailboxSync:
    def __init__(self, shared: SyncResources, entry: MailboxEntry, row: MailboxRow) -> None:
        self._shared = shared
        self._turn_lock = asyncio.Lock()
        self.entry = entry
        self.context = Context(
            row.owner,
            shared.db,
            shared.clock,
            shared.sandbox,
            shared.deployment,
            entry.settings,
            self._gmail(entry.settings),
        )
        self.state = row.state
        self.health = MailboxHealth(self.context, row.problems)
        self.watcher = Watcher(self.context, self.health, row)
        self._revoking = Backoff()
        self._waiters: list[asyncio.Future[None]] = []
        self._is_forgotten = False
        self._begin_from(row)

    def _begin_from(self, row: MailboxRow) -> None:
        context, shared = self.context, self._shared
        self.health.problems = row.problems
        self.pause = Pause(context, self.health, row.banned_until)
        self.labels = Labels(context)
        self.history = History(context, row)
        self.fetcher = Fetcher(
            context,
            shared.large_mail,
            shared.bursts,
            shared.activity,
            partial(shared.wake_turn, self),
            row.last_mail_at,
        )
        self.backfill = Backfiller(context, row)
        self.resync = Resyncer(context, row)
        self.sweep = Sweep(context, row, lambda: self.backfill.coverage)
        self.renames = Renames(context, row.renamed_to)
        listings = [part.backoff for part in (self.resync, self.backfill, self.sweep, self.labels)]
        parts = Parts(self.history, self.fetcher, self.pause, listings)
        self._lateness = Lateness(context, self.health, parts, partial(shared.wake_judge, self))

    def _gmail(self, settings: MailboxSettings) -> Gmail:
        return self._shared.google.gmail(settings.renamed_to or settings.address, settings.credentials)

    @property
    def address(self) -> str:
        return self.context.owner.address

    @property
    def is_active(self) -> bool:
        return self.state == "syncing"

    @property
    def is_enrolled(self) -> bool:
        return self.history.cursor is not None

    @property
    def is_catching_up(self) -> bool:
        """Whether Gmail may have mail in scope that is yet to be stored."""
        if not self.is_active:
            return False
        has_read_history = self.history.moved_at > 0 and not self.history.is_paging
        return not has_read_history or bool(self.fetcher.owed_count or self.resync.plan or self.backfill.plan)

    async def awaits_new_mail(self) -> bool:
        """Says whether mail that history or a gap has told of is still to be stored."""
        db = self._shared.db
        key = self.context.owner.key
        is_owed = db.owed[key, Priority.LIVE] or db.owed[key, Priority.REPAIR]
        return bool(
            self.resync.plan or (is_owed and await db.read(fetches.any_awaited, key, self._shared.clock.now() - DAY))
        )

    # A turn

    async def take_turn(self) -> float:
        """Returns when the next is due."""
        async with self._turn_lock:
            db, waiters, self._waiters = self._shared.db, self._waiters, []
            try:
                if db.problem:
                    raise Unavailable(db.problem)
                if (step := self._next_step()) == "sync":
                    _release(waiters)
                    return await self._sync()
                self.fetcher.abandon()
                due = await self._wind_down(step)
            except Exception as error:
                self.fetcher.abandon()
                _release(waiters, error)
                if not isinstance(error, Unavailable):
                    raise
                return NEVER if db.is_damaged else self._shared.clock.monotonic() + STORAGE_RETRY
            if due:
                _release(waiters)
            else:
                self._waiters += waiters
            return due

    def _next_step(self) -> Step:
        deployment, now = self._shared.deployment, self._shared.clock.monotonic()
        may_revoke = not self.is_active or self._revoking.until <= now  # a revocation that fails must not stop sync
        remains = Remains(
            has_mail=self.is_enrolled,
            # For a mailbox that has moved to another shard, `stop` would end the new owner's watch too.
            has_watch=not self.is_active and self.watcher.may_have_watch and deployment.owns(self.address),
            has_grant_to_revoke=bool(self.entry.grants_to_revoke) and may_revoke,
            is_locked=self.entry.is_locked,
        )
        return "rest" if self._is_forgotten else next_step(self.state, remains)

    async def _wind_down(self, step: Step) -> float:
        """Returns 0 if the next step can follow at once."""
        match step:
            case "erase":
                await self._shared.db.write(self._erase_some)
            case "end_watch":
                return await self.watcher.end(self.pause.banned_until)
            case "revoke":
                return await self._revoke()
            case "forget":
                await self._shared.registry.forget_mailbox(self.address)
            case _:
                return NEVER
        return 0

    def _erase_some(self, tx: Transaction) -> None:
        owner = self.context.owner
        if not removal.purge_some(tx, owner):
            tx.on_commit(partial(self._begin_from, mailboxes.finish_erasing(tx, owner.key)))
            events.append(tx, owner, model.MailboxPurged, model.MailboxData(owner.address))

    async def _revoke(self) -> float:
        grants, now = self.entry.grants_to_revoke, self._shared.clock.monotonic
        if self._revoking.until <= now():
            try:
                for grant in grants:
                    await self._shared.google.auth.revoke(grant)
            except GoogleError as error:
                log.warning("%s: its grant could not be revoked, which will be tried again: %s", self.address, error)
                self._revoking.fail(error.problem, now(), MINUTE, HOUR)
            else:
                self._revoking.clear()
                await edits.forget_grants(self._shared.registry, self.address, grants)
        return 0 if self.is_active else self._revoking.until

    # Syncing

    async def _sync(self) -> float:
        """A page of history, a few fetches, and a page of each listing that is due."""
        self.history.note_if_due()
        self._lateness.expect_progress()
        if self.pause.until <= self._shared.clock.monotonic():
            wanted = self._wanted_watch()
            with suppress(Unavailable):
                await self._work_or_pause()
            if self._wanted_watch() != wanted:
                self._shared.wake_watch(self)
        return min(max(self.pause.until, self._due()), self._revoking.until if self.entry.grants_to_revoke else NEVER)

    def _due(self) -> float:
        if self.resync.must_go_first:
            return self.resync.due
        parts = (self.history.schedule, self.fetcher, self.labels, self.backfill, self.resync, self.sweep)
        return 0 if self.renames.is_due else min(part.due for part in parts)

    async def _work_or_pause(self) -> None:
        try:
            await self._work()
        except OverBudget as wait:
            self.fetcher.abandon()
            self.pause.wait_for_quota(wait.until)
        except Unavailable:
            raise
        except Exception as error:
            if problem := failure_of(error, self._shared.db.path):
                raise self._shared.db.report(problem) from None
            self.fetcher.abandon()
            self.history.schedule.make_due()
            await self.pause.failed(error)
        await self._lateness.turn_ended(bool(self.resync.plan))

    async def judge_lateness(self) -> float:
        try:
            return await self._lateness.judge() if self.is_active and not self._is_forgotten else NEVER
        except Unavailable:
            return self._shared.clock.monotonic() + STORAGE_RETRY

    async def _work(self) -> None:
        now = self._shared.clock.monotonic
        if not self.is_enrolled:
            await self._enrol()
        if self.resync.must_go_first:
            if self.resync.due <= now():
                await self.resync.step()
            return
        if self.renames.is_due and await self.renames.check():
            self.history.schedule.make_due()
        await self._check_scope(await self._scope())
        is_reading = self.history.schedule.due <= now()
        if is_reading and not await self._read_history():
            return
        if self.fetcher.due <= now():
            await self._fetch()
        for lister in (self.resync, self.backfill, *([] if self.history.is_paging else [self.sweep])):
            if lister.due <= now() and (owed := await lister.step()):
                self.fetcher.owe(owed)
                if lister is not self.resync:  # history goes before the fetch, in case the listing was only quicker
                    self.history.schedule.make_due()
        if is_reading:
            await self._note_success()

    async def _enrol(self) -> None:
        began, topic = self._shared.clock.now(), self._shared.deployment.topic
        head = (topic and await self.watcher.arm_first(topic)) or int((await self.context.gmail.profile()).history_id)
        await self._shared.db.write(self.history.enrol, head, began)
        log.debug("%s: enrolled", self.address)

    async def _scope(self, seen: Set[str] = frozenset(), *, for_changes: bool = False) -> Scope:
        scope = await self.labels.current_scope(self.backfill.coverage, seen, for_changes=for_changes)
        await self.backfill.cover(scope, self._covered_through)
        return scope

    @property
    def _covered_through(self) -> float:
        """Returns the time from which a label that joins the scope now has its mail announced."""
        if empty := self.health.problems.get("scope_empty"):
            return int(empty.facts["since"])
        return self.history.synced_at or self.history.enrolled_at

    async def _check_scope(self, scope: Scope) -> None:
        if scope.labels == {}:
            await self.health.report("scope_empty", labels=", ".join(scope.missing), since=int(self._covered_through))
        elif "scope_empty" in self.health.problems:
            await self._shared.db.write(self.resync.begin, self.backfill.coverage, self.labels.names)
            await self.health.clear("scope_empty")

    async def _read_history(self) -> bool:
        """False after a gap."""
        page = await self.history.read()
        if isinstance(page, Gap):
            await self._refresh_labels()
            self.fetcher.abandon()
            await self._shared.db.write(self._jump, page)
            log.warning("%s: Gmail no longer has the cursor, so a resync has begun", self.address)
            return False
        scope = await self._scope(page.labels, for_changes=bool(page.changes))
        interval = min(self.context.settings.poll_interval, DEGRADED_POLL_INTERVAL if self.health.problems else NEVER)
        self.fetcher.abandon(change.message.id for change in page.changes)
        owed_nothing = not self.fetcher.owed_count
        applied = await self.history.apply(page, scope, interval)
        self.fetcher.forget(change.message.id for change in page.changes if change.deleted)
        self.fetcher.owe(applied.owed, page.reading.notified_at, is_all=owed_nothing)
        if self.history.bare_records.has_unexplained(
            page, applied.bare_ids
        ):  # a sweep is cheaper than a fetch for each
            self.sweep.bring_forward()
        if page.changes:  # a deletion may have settled the last fetch that one of these was waiting for
            self._fetches_settled()
        return True

    def _jump(self, tx: Transaction, gap: Gap) -> None:
        self.history.jump(tx, gap)
        self.resync.begin(tx, self.backfill.coverage, self.labels.names)
        self.backfill.list_again(tx)

    async def _fetch(self) -> None:
        scope_since = max(
            (covered.since for covered in self.backfill.coverage.values()), default=self.history.enrolled_at
        )
        outcome = await self.fetcher.step(Admission(self._scope, self.history.enrolled_at, scope_since))
        self._fetches_settled()
        if outcome.has_failures:  # history tells a deletion from a delay, and an outage from one bad message
            self.history.schedule.make_due()
        if outcome.swept:
            await self._shared.db.write(self.sweep.count, outcome.swept)

    def _fetches_settled(self) -> None:
        self.backfill.fetches_settled()
        self.resync.fetches_settled()

    async def _note_success(self) -> None:
        if "access_lost" in self.health.problems:
            self.make_watch_due()
        await self.pause.succeeded()
        if self.history.is_silent and "silence" not in self.health.problems:
            # Two causes can be mended here: the user was renamed, or another program ended the watch.
            await self.health.report("silence")
            self.renames.recheck()
            self.make_watch_due(renew=True)
        elif self.history.is_silent is False or not self._shared.deployment.topic:
            await self.health.clear("silence")
        if not self._shared.deployment.topic:
            await self.health.clear("watch_refused")

    async def _refresh_labels(self) -> None:
        self.labels.make_due()
        await self._scope()

    # The watch, which is renewed outside turns

    def _wanted_watch(self) -> WantedWatch:
        topic, scope = self._shared.deployment.topic if self.is_active else None, self.labels.scope
        labels = None if scope is None else [] if scope.missing else sorted(scope.labels or ())
        not_before = NEVER if topic and not self.is_enrolled else self.pause.banned_until
        return WantedWatch(topic, labels if self.context.settings.narrow_watch else [], not_before)

    @property
    def watch_due(self) -> float:
        return self.watcher.due(self._wanted_watch())

    async def maintain_watch(self) -> float:
        if self.is_active and not self._shared.deployment.topic:  # one may be left from before gmaild only polled
            with suppress(Unavailable):
                return await self.watcher.end(self.pause.banned_until) or NEVER
        await self.watcher.maintain(self._wanted_watch())
        return self.watch_due

    def make_watch_due(self, *, renew: bool = False) -> None:
        self.watcher.make_due(renew=renew)
        self._shared.wake_watch(self)

    # From outside

    def notify(self, history_id: int) -> None:
        self.history.notified(history_id)
        self._lateness.expect_progress()
        self._shared.wake_turn(self)

    def read_history_soon(self) -> None:
        self.history.schedule.make_due()
        self._shared.wake_turn(self)

    def recheck_name(self) -> None:
        self.renames.recheck()
        self._shared.wake_turn(self)

    def update(self, entry: MailboxEntry) -> None:
        before, settings = self.context.settings, entry.settings
        if (settings.credentials, settings.renamed_to) != (before.credentials, before.renamed_to):
            self.context.gmail = self._gmail(settings)
        self.entry, self.context.settings = entry, settings
        self.try_again()

    def try_again(self) -> None:
        """A person has acted, so whatever failed may work now."""
        self.pause.cut_short()
        self._revoking.cut_short()
        for part in (self.labels, self.fetcher, self.backfill, self.resync, self.sweep):
            part.make_due()
        self.read_history_soon()
        self.make_watch_due()

    def enter(self, state: State) -> None:
        """Called once the new state is on disk."""
        self.state = state
        self.history.owed_since = NEVER
        self._shared.wake_judge(self)
        self.try_again()

    def forgotten(self) -> None:
        self._is_forgotten = True

    async def settled(self) -> None:
        """Until its state calls for nothing more but to sync, or to wait for Google."""
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        self._shared.wake_turn(self)
        await waiter

    async def act(self, act: Literal["stop", "start", "purge"]) -> None:
        if act == "start" and self.entry.presence != "present":
            raise NotNow(f"{self.address} is not in the config. Add it, then reload.")
        if act == "start" and self.state in ERASING:
            raise NotNow(f"{self.address} is still being erased. Try again when `gmaild status` says that it is done.")
        await self._shared.db.write(mailboxes.transition, self.context.owner.key, act)
        self.try_again()
        if act != "start":
            await self.settled()

    async def begin_resync(self, *, may_erase_all: bool) -> None:
        async with self._turn_lock:
            self.require_syncing()
            with suppress(GoogleError, OverBudget):  # the labels that are known will do
                await self._refresh_labels()
            await self._shared.db.write(self._resync_on_request, may_erase_all)
            self.fetcher.make_due()
        if "account_changed" in self.health.problems:
            self.pause.cut_short()
            self.history.schedule.make_due()
        self._shared.wake_turn(self)

    def _resync_on_request(self, tx: Transaction, may_erase_all: bool) -> None:
        """It also judges again the mail that a rule refused, since the rule or the mail's labels may have changed."""
        owner = self.context.owner
        self.resync.begin(tx, self.backfill.coverage, self.labels.names, may_erase_all=may_erase_all)
        refused = tombstones.refused(tx.sql, owner.address)
        fetches.owe(tx, owner.key, [Owed(message_id, "", Cause.MISSED | Cause.BACKFILL) for message_id in refused])

    async def let_in(self, ids: list[str]) -> int:
        """Fetches mail that a rule refused only from doubt: these messages, or else all. Returns how many."""
        self.require_syncing()
        owner = self.context.owner
        doubted = await self._shared.db.read(tombstones.refused, owner.address, "doubted")
        for unknown in set(ids).difference(doubted):
            raise NotNow(f"no rule has refused message {unknown!r} from doubt. `gmaild status` names those that were.")
        owed = [Owed(message_id, "", Cause.LET_IN) for message_id in dict.fromkeys(ids or doubted)]
        async with self._turn_lock:
            await self._shared.db.write(fetches.owe, owner.key, owed)
            self.fetcher.owe(owed)
        self._shared.wake_turn(self)
        return len(owed)

    def require_syncing(self) -> None:
        if not (self.is_active and self.is_enrolled):
            raise NotNow(f"{self.address} is not syncing. See `gmaild status`.")

    def row(self) -> MailboxRow:
        """Its state as it is now, in the shape in which it is stored."""
        return MailboxRow(
            *self.context.owner,
            cursor=self.history.cursor,
            enrolled_at=self.history.enrolled_at,
            synced_at=self.history.synced_at,
            last_mail_at=self.fetcher.last_mail_at,
            state=self.state,
            banned_until=self.pause.banned_until,
            renamed_to=self.renames.renamed_to,
            watch=self.watcher.watch,
            problems=self.health.problems,
            coverage=self.backfill.coverage,
            backfill=self.backfill.plan,
            resync=self.resync.plan,
            swept_at=self.sweep.swept_at,
            swept_messages=self.sweep.found,
        )


def _release(waiters: list[asyncio.Future[None]], error: Exception | None = None) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_exception(error) if error else waiter.set_result(None)
