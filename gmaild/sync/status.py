"""Each mailbox as an operator sees it, from the running daemon or from the database alone."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Literal

from msgspec import Struct

from gmaild.config import Config
from gmaild.google.quota import Quota
from gmaild.mail import query, query_warnings
from gmaild.priority import Priority
from gmaild.registry.entries import MailboxEntry, MailboxSettings
from gmaild.registry.from_rows import stored_mailboxes
from gmaild.runtime.clock import NEVER, Clock, to_datetime
from gmaild.store.admin.registrations import Source
from gmaild.store.mail import tombstones
from gmaild.store.mail.tombstones import Refusals
from gmaild.store.sync import fetches, mailboxes
from gmaild.store.sync.fetches import Failures
from gmaild.store.sync.lifecycle import ERASING
from gmaild.store.sync.mailboxes import MailboxRow
from gmaild.store.transaction import Sql
from gmaild.sync import health, quota_ledger
from gmaild.sync.mailbox import MailboxSync

State = Literal["starting", "live", "failed", "stopped"]


class BackfillProgress(Struct):
    """`total` grows while `listing` is true. `seconds_left` is what the quota allows at best."""

    done: int
    total: int
    listing: bool
    seconds_left: int


class FailingFetch(Struct):
    id: str
    attempts: int
    next_try_at: datetime
    error: str


class MailboxStatus(Struct, kw_only=True):
    """`error` is set while the mailbox is failed, or live but degraded. `last_error` is one that is being retried.
    `labels` is its scope, and `never_store` its own rule, which applies as well as the one in [sync].
    `never_stored` counts the mail that a rule matches, and `refused_in_doubt` that on which it could not be judged."""

    address: str
    state: State
    cursor: str | None
    watch_expires_at: datetime | None
    synced_at: datetime | None
    error: str | None
    error_code: str | None
    configured: bool
    source: Source
    tags: list[str]
    last_mail_at: datetime | None
    warning: str | None = None
    last_error: str | None = None
    paused_until: datetime | None = None
    watch_renews_at: datetime | None = None
    watch_error: str | None = None
    resyncing: bool
    erasing: bool
    backfill: BackfillProgress | None
    fetches_pending: int
    fetches_failing: int
    fetch_errors: list[FailingFetch]
    swept_at: datetime | None
    swept_messages: int
    never_stored: int
    refused_in_doubt: int
    refused_in_doubt_ids: list[str]
    labels: list[str]
    never_store: str


class MailboxList(Struct):
    """`running` is false only in what `gmaild status` reads from the database while the daemon is down."""

    mailboxes: list[MailboxStatus]
    running: bool = True


class MailboxCounts(Struct):
    """Here `live` leaves out those that are `degraded`."""

    starting: int = 0
    live: int = 0
    degraded: int = 0
    failed: int = 0
    stopped: int = 0


def state_of(row: MailboxRow, entry: MailboxEntry, topic: str | None) -> State:
    if row.state != "syncing" or entry.presence != "present":
        return "stopped"
    if health.has_failed(row.problems):
        return "failed"
    awaits_watch = topic and not row.watch and "watch_refused" not in row.problems
    return "starting" if row.cursor is None or awaits_watch else "live"


def count(running: Iterable[MailboxSync]) -> MailboxCounts:
    present = (mailbox for mailbox in running if mailbox.entry.presence == "present")
    states = ((state_of(one.row(), one.entry, one.context.deployment.topic), one.health.problems) for one in present)
    return MailboxCounts(**Counter("degraded" if state == "live" and problems else state for state, problems in states))


def is_shown(entry: MailboxEntry, cursor: int | None) -> bool:
    return entry.presence == "present" or cursor is not None


class Describer:
    def __init__(
        self,
        topic: str | None,
        quota: Quota,
        owed: Counter[tuple[int, Priority]],
        failures: dict[int, Failures],
        refused: dict[str, Refusals],
    ) -> None:
        self._refused = refused
        self._topic = topic
        self._quota = quota
        self._owed = owed
        self._failures = failures

    @cached_property
    def _backfills(self) -> int:
        return max(sum(priority == Priority.BACKFILL and count > 0 for (_, priority), count in self._owed.items()), 1)

    def running(self, mailbox: MailboxSync) -> MailboxStatus:
        status, clock = self.stored(mailbox.row(), mailbox.entry), mailbox.context.clock
        now = clock.monotonic()
        status.watch_error = _text(mailbox.watcher.backoff.problem)
        if mailbox.is_active:
            retried = (
                part.backoff.problem for part in (mailbox.resync, mailbox.backfill, mailbox.sweep, mailbox.labels)
            )
            status.last_error = _text(mailbox.pause.problem or next(filter(None, retried), None))
            status.paused_until = _time(clock.to_wall(mailbox.pause.until)) if mailbox.pause.until > now else None
            status.watch_renews_at = _time(clock.to_wall(max(mailbox.watch_due, now)))
            warnings = (mailbox.labels.warning, _rule_warning(mailbox.entry.settings))
            status.warning = " ".join(filter(None, warnings)) or status.warning
        return status

    def stored(self, row: MailboxRow, entry: MailboxEntry) -> MailboxStatus:
        state, failures = state_of(row, entry, self._topic), self._failures.get(row.key, Failures())
        problem = None if state == "stopped" else health.worst(row.problems)
        renamed_to = entry.settings.renamed_to or row.renamed_to
        refusals = self._refused.get(row.address, Refusals())
        return MailboxStatus(
            address=row.address,
            state=state,
            cursor=None if row.cursor is None else str(row.cursor),
            watch_expires_at=_time(row.watch.expires_at if row.watch else None),
            synced_at=_time(row.synced_at),
            error=_text(problem),
            error_code=problem.code if problem else None,
            configured=entry.presence == "present",
            source=entry.settings.source,
            tags=sorted(entry.settings.tags),
            last_mail_at=_time(row.last_mail_at),
            warning=renamed_to and f"Gmail now calls this mailbox {renamed_to}. Sync goes on under the old address.",
            resyncing=row.resync is not None,
            erasing=row.state in ERASING,
            backfill=self._backfill(row, entry),
            fetches_pending=sum(self._owed[row.key, priority] for priority in Priority),
            fetches_failing=failures.total,
            fetch_errors=[
                FailingFetch(one.id, one.attempts, to_datetime(one.due_at), one.error) for one in failures.first
            ],
            swept_at=_time(row.swept_at),
            swept_messages=row.swept_messages,
            never_stored=refusals.refused,
            refused_in_doubt=refusals.doubted,
            refused_in_doubt_ids=list(refusals.doubted_ids),
            labels=list(entry.settings.labels),
            never_store=entry.settings.never_store[1],
        )

    def _backfill(self, row: MailboxRow, entry: MailboxEntry) -> BackfillProgress | None:
        if not row.backfill or entry.presence != "present":
            return None
        left, costs = self._owed[row.key, Priority.BACKFILL], self._quota.limits.costs
        units = left * (costs.get_raw if entry.settings.content == "full" else costs.get_metadata)
        seconds = self._quota.seconds_to_spend(row.address, units, Priority.BACKFILL, self._backfills)
        total = max(row.backfill.total, left)
        return BackfillProgress(total - left, total, bool(row.backfill.listings), round(seconds))


def of_database(sql: Sql, config: Config) -> MailboxList:
    entries, clock = stored_mailboxes(sql, config), Clock()
    quota_ledger.restore(
        sql, quota := Quota(clock, config.quota, config.shard.count if config.shard else 1), clock.monotonic()
    )
    describer = Describer(
        config.topic, quota, fetches.counts(sql), fetches.failures(sql), tombstones.count_refused(sql, entries)
    )
    rows = (row for row in mailboxes.load(sql) if row.address in entries and is_shown(entries[row.address], row.cursor))
    return MailboxList([describer.stored(row, entries[row.address]) for row in rows], running=False)


def _text(problem: object) -> str | None:
    return str(problem) if problem else None


def _time(seconds: float | None) -> datetime | None:
    return to_datetime(seconds) if seconds and seconds < NEVER else None


def _rule_warning(settings: MailboxSettings) -> str | None:
    is_blind = settings.content == "headers" and settings.refused and query.looks_at_body(settings.refused)
    return query_warnings.BLIND_RULE if is_blind else None
