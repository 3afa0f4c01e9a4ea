"""Each mailbox as an operator sees it, from the running daemon or from the database alone."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from gmaild.clock import DAY, MINUTE, NEVER, to_datetime
from gmaild.config import Config
from gmaild.config.schema import MailboxSettings
from gmaild.google.quota import SHARE, Priority
from gmaild.store import directories, fetches, mailboxes
from gmaild.store.fetches import Backlog
from gmaild.store.mailboxes import MailboxRow
from gmaild.store.transaction import Sql
from gmaild.sync import members
from gmaild.sync.labels import missing_label_warning
from gmaild.sync.mailbox import Mailbox, worst_trouble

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
    """`error` is set while the mailbox is failed, or live but degraded. `last_error` is one that is being retried."""

    address: str
    state: State
    cursor: str | None
    watch_expires_at: datetime | None
    synced_at: datetime | None
    error: str | None
    configured: bool
    last_mail_at: datetime | None
    warning: str | None = None
    last_error: str | None = None
    paused_until: datetime | None = None
    watch_renews_at: datetime | None = None
    watch_error: str | None = None
    resyncing: bool
    backfill: BackfillProgress | None
    fetches_pending: int
    fetches_failing: int
    fetch_errors: list[FailingFetch]


class MailboxList(Struct):
    mailboxes: list[MailboxStatus]


def state_of(row: MailboxRow, is_configured: bool, config: Config) -> State:
    if row.stopped or not is_configured:
        return "stopped"
    if "access" in row.troubles:
        return "failed"
    awaits_watch = config.topic and not row.watch and "watch" not in row.troubles
    return "starting" if row.cursor is None or awaits_watch else "live"


def is_shown(row: MailboxRow, is_configured: bool) -> bool:
    return is_configured or row.cursor is not None


def of_running(boxes: list[Mailbox], backlogs: dict[int, Backlog]) -> list[MailboxStatus]:
    backfills = sum(backlog.backfill > 0 for backlog in backlogs.values())
    statuses = []
    for box in boxes:
        backlog = backlogs.get(box.row.key, Backlog())
        status = _describe(box.row, box.settings if box.is_configured else None, box.config, backlog, backfills)
        status.watch_error = box.watch_retries.error
        if box.is_active:
            now = box.clock.now()
            status.last_error = box.turn_retries.error or box.scan_retries.error
            status.paused_until = _time(box.paused_until) if box.paused_until > now else None
            status.watch_renews_at = _time(box.renews_at and max(box.renews_at, now))
            if box.scope and box.scope.missing:
                status.warning = missing_label_warning(box.scope)
        statuses.append(status)
    return statuses


def of_database(sql: Sql, config: Config) -> MailboxList:
    wanted, backlogs = members.wanted(config, directories.load(sql)), fetches.backlogs(sql)
    backfills = sum(backlog.backfill > 0 for backlog in backlogs.values())
    rows = [row for row in mailboxes.load(sql) if is_shown(row, row.address in wanted)]
    return MailboxList(
        [_describe(row, wanted.get(row.address), config, backlogs.get(row.key, Backlog()), backfills) for row in rows]
    )


def _describe(
    row: MailboxRow, settings: MailboxSettings | None, config: Config, backlog: Backlog, backfills: int
) -> MailboxStatus:
    state, progress = state_of(row, settings is not None, config), None
    renamed_to = settings.renamed_to if settings and settings.renamed_to else row.renamed_to
    if row.backfill and settings:
        total = max(row.backfill.total, backlog.backfill)
        seconds = _seconds_to_fetch(backlog.backfill, settings, config, backfills)
        progress = BackfillProgress(total - backlog.backfill, total, bool(row.backfill.listings), seconds)
    return MailboxStatus(
        address=row.address,
        state=state,
        cursor=None if row.cursor is None else str(row.cursor),
        watch_expires_at=_time(row.watch.expires_at if row.watch else None),
        synced_at=_time(row.synced_at),
        error=None if state == "stopped" else worst_trouble(row.troubles),
        configured=settings is not None,
        last_mail_at=_time(row.last_mail_at),
        warning=renamed_to and f"Gmail now calls this mailbox {renamed_to}. Sync goes on under the old address.",
        resyncing=row.resync is not None,
        backfill=progress,
        fetches_pending=backlog.pending,
        fetches_failing=backlog.failing,
        fetch_errors=[FailingFetch(f.id, f.attempts, to_datetime(f.due_at), f.error) for f in backlog.first_failing],
    )


def _seconds_to_fetch(count: int, settings: MailboxSettings, config: Config, backfills: int) -> int:
    quota, share = config.quota, SHARE[Priority.BACKFILL]
    units = count * (quota.costs.get_raw if settings.content == "full" else quota.costs.get_metadata)
    sharers = max(backfills, 1) * (config.shard.count if config.shard else 1)
    per_minute = share * min(quota.mailbox_per_minute, quota.project_per_minute / sharers)
    days, rest = divmod(units, share * quota.project_per_day / sharers)
    return round(max(units / per_minute * MINUTE, days * DAY + rest / per_minute * MINUTE))


def _time(seconds: float | None) -> datetime | None:
    return to_datetime(seconds) if seconds and seconds < NEVER else None
