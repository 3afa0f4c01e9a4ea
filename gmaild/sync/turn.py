"""One turn of one mailbox: a page of history, a few fetches, a page of a scan. Then the next mailbox's turn."""

import errno
import logging
from contextlib import suppress

from gmaild import metrics
from gmaild.clock import MINUTE, NEVER, backoff
from gmaild.google.errors import AccessDenied, GoogleError, Rejected, Throttled, Transient, WatchRefused
from gmaild.google.quota import OverBudget
from gmaild.store.database import StorageFull
from gmaild.sync import history, labels, renewal, scan
from gmaild.sync.fetching import Fetcher
from gmaild.sync.mailbox import Mailbox, Retries

STORAGE_RETRY = 2.0
REJECTIONS_BEFORE_FAILED = 5  # "Precondition check failed" usually passes on a retry, and sometimes never does
UNREACHABLE_AFTER = 10 * MINUTE
FINDS_BEFORE_SILENCE = 3

log = logging.getLogger(__name__)


async def take(box: Mailbox, fetcher: Fetcher) -> float:
    """Returns when the next turn is due. A wake before then never shortens a backoff."""
    async with box.turn_lock:
        if not box.is_active:
            return NEVER
        if box.db.problem:
            return box.clock.now() + STORAGE_RETRY
        if box.paused_until <= box.clock.now():
            with suppress(StorageFull):
                try:
                    await _work(box, fetcher)
                except OverBudget as wait:
                    box.turn_retries.next_at = box.quota_spent_until = wait.until
                except StorageFull:
                    raise
                except Exception as error:
                    await _back_off(box, error)
                await _report_quota(box)
        return max(box.paused_until, min(box.looks.due, box.fetches_due, box.scan_due, box.labels_due))


async def _work(box: Mailbox, fetcher: Fetcher) -> None:
    cursor = await _enrol(box) if box.row.cursor is None else box.row.cursor
    await labels.current_scope(box)
    looking = box.looks.due <= box.clock.now()
    if looking:
        await history.look(box, cursor)
    if box.fetches_due <= box.clock.now():
        await fetcher.fetch_some(box)
    if box.scan_due <= box.clock.now():
        await scan.advance(box)
    if looking:
        await _note_success(box)


async def _enrol(box: Mailbox) -> int:
    enrolled_at, head = box.clock.now(), None
    async with box.watch_lock:
        if topic := box.config.topic:
            try:
                head = await renewal.arm(box, topic)
            except (WatchRefused, Transient, Rejected) as error:  # mail must not wait for the watch
                await renewal.note_failure(box, error)
        if head is None:
            head = int((await box.gmail.profile()).history_id)
        await box.save(cursor=head, enrolled_at=enrolled_at, watch=box.row.watch)
        if box.row.watch:
            await box.set_trouble("watch", None)
    log.debug("%s: enrolled", box.address)
    return head


async def _note_success(box: Mailbox) -> None:
    if "access" in box.row.troubles:
        box.watch_retries.next_at = 0
    if box.turn_retries.count:
        box.turn_retries = Retries()
    await box.set_trouble("access", None)
    await box.set_trouble("unreachable", None)
    if box.unnotified_finds >= FINDS_BEFORE_SILENCE and "silence" not in box.row.troubles:
        await _raise_silence(box)
    elif box.unnotified_finds == 0 and box.looks.notifications:
        await box.set_trouble("silence", None)


async def _report_quota(box: Mailbox) -> None:
    wait = box.quota_spent_until - box.clock.now()
    if wait >= UNREACHABLE_AFTER:
        remedy = "It resumes by itself. Raise quota.project_per_day if Google allows more, or store headers only."
        await box.set_trouble("quota", f"the day's Gmail quota is spent, so new mail waits. {remedy}")
    elif wait <= 0:
        await box.set_trouble("quota", None)


async def _raise_silence(box: Mailbox) -> None:
    """Two causes can be mended here: the user was renamed, or another program ended the watch."""
    remedy = "Run `gmaild doctor` to find the broken link."
    with suppress(Rejected):
        if (address := (await box.gmail.profile()).email_address.lower()) != box.address:
            await box.save(renamed_to=address)
            remedy = f"Gmail calls this mailbox {address}, and gmaild now takes notifications under that name too."
    await box.set_trouble("silence", f"polling keeps finding mail that no notification told of. {remedy}")
    box.wants_new_watch = True


async def _back_off(box: Mailbox, error: Exception) -> None:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise box.db.report_full(error.strerror)
    now, retries = box.clock.now(), box.turn_retries
    if isinstance(error, GoogleError):
        metrics.errors.labels(error.kind).inc()
        retries.failed(str(error), now)
    else:
        metrics.errors.labels("unexpected").inc()
        log.error("%s: a turn failed", box.address, exc_info=error)
        retries.failed(f"a fault in gmaild ({type(error).__name__}). The log has its trace", now)
    box.looks.hurry()
    retries.next_at = now + backoff(retries.count, 1, MINUTE)
    if isinstance(error, AccessDenied):
        retries.next_at = now + backoff(retries.count, 5, 5 * MINUTE)
        await box.set_trouble("access", str(error))
    elif isinstance(error, Rejected) and retries.count >= REJECTIONS_BEFORE_FAILED:
        retries.next_at = now + backoff(retries.count, 1, 5 * MINUTE)
        await box.set_trouble("access", f"{error}, again and again. Check that this account has Gmail and is active.")
    else:
        log.info("%s: paused, and will try again: %s", box.address, retries.error)
        if isinstance(error, Throttled) and error.until:
            await box.save(banned_until=error.until)
        if box.paused_until - retries.since >= UNREACHABLE_AFTER:
            await box.set_trouble("unreachable", f"sync is held up, and resumes by itself: {retries.error}")
