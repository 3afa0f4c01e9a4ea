"""Makes the next few fetches that a mailbox owes. One that fails backs off alone, and is never forgotten."""

import asyncio
import logging
from functools import partial
from typing import Any, NamedTuple

from gmaild import metrics
from gmaild.clock import DAY, MINUTE, backoff
from gmaild.google.errors import GoogleError, NotFound, Rejected, Throttled, TooLarge, Transient
from gmaild.google.gmail import Format
from gmaild.google.http import IN_MEMORY_BYTES, Reply, SizeCheck
from gmaild.google.quota import OverBudget, Priority
from gmaild.model import Summary
from gmaild.store import fetches, messages
from gmaild.store.database import StorageFull
from gmaild.store.fetches import ATTEMPTS_BEFORE_UNAVAILABLE, Cause, Fetch, Owed
from gmaild.store.messages import Fetched
from gmaild.store.transaction import Transaction
from gmaild.sync import changes, effects, labels, reading
from gmaild.sync.activity import Activity
from gmaild.sync.large_mail import LargeMail, NoRoom
from gmaild.sync.mailbox import MAX_FETCHES_AT_ONCE, Mailbox
from gmaild.sync.scope import Scope

PATIENCE = 0.5  # how long fetched mail waits for an earlier message, so as to be announced in order
MISSING_FOR_GOOD_AFTER = MINUTE  # new mail has been seen to 404 for a few seconds
ROOM_RETRY = 0.5

log = logging.getLogger(__name__)


class _Download(NamedTuple):
    reply: Reply
    form: Format
    was_too_large: bool = False


class Fetcher:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._large_mail = LargeMail()

    async def fetch_some(self, box: Mailbox) -> None:
        if box.waits_for_room and not self._large_mail.enter(box):
            box.fetches_due = box.clock.now() + ROOM_RETRY
            return
        try:
            await self._fetch_wave(box)
        finally:
            self._large_mail.leave(box)

    async def _fetch_wave(self, box: Mailbox) -> None:
        due, next_due = await box.db.read(fetches.due, box.row.key, box.clock.now(), box.fetch_width + 1)
        wave = due[: box.fetch_width]
        if not wave:
            box.fetches_due = next_due
            return
        check_size = partial(self._large_mail.check_size, box)
        downloads = [asyncio.create_task(_download(box, fetch, check_size)) for fetch in wave]
        try:
            if len(wave) > 1:
                await asyncio.wait(downloads, timeout=PATIENCE)
            settling = (self._settle(box, fetch, download) for fetch, download in zip(wave, downloads, strict=True))
            outcomes = await asyncio.gather(*settling, return_exceptions=True)
        finally:
            for download in downloads:
                download.cancel()
        box.scan_due = 0
        _plan_next_wave(box, outcomes, len(due) > len(wave), next_due)

    async def _settle(self, box: Mailbox, fetch: Fetch, downloading: "asyncio.Task[_Download]") -> bool:
        """True if the fetch is owed no longer. Raises only what concerns the whole mailbox."""
        try:
            download = await downloading
            if download.reply.size <= IN_MEMORY_BYTES:
                return await self._store(box, fetch, download, reading.read(download.reply, download.form))
            async with self._large_mail.reading(download.reply.size):
                message = await asyncio.to_thread(reading.read, download.reply, download.form)
                return await self._store(box, fetch, download, message)
        except NoRoom:
            return False
        except NotFound:
            await box.db.write(_note_missing, box, fetch)
        except (Transient, Rejected) as error:
            metrics.errors.labels(error.kind).inc()
            await box.db.write(_note_failure, box, fetch, str(error))
        except (GoogleError, OverBudget, StorageFull, OSError):
            raise
        except Exception as error:
            metrics.errors.labels("unexpected").inc()
            log.exception("%s: message %s could not be stored", box.address, fetch.id)
            await box.db.write(_note_failure, box, fetch, f"a fault in gmaild ({type(error).__name__})")
        box.notified_at.pop(fetch.id, None)
        box.looks.hurry()  # history tells a deletion from a delay, and an outage from one bad message
        return False

    async def _store(self, box: Mailbox, fetch: Fetch, download: _Download, message: Fetched) -> bool:
        scope = await labels.current_scope(box, message.labels)
        if download.was_too_large:
            message.summary.damage = "too_large"
        if fetch.causes == Cause.LEFT and message.received_at >= box.row.scope_since:
            await box.db.write(fetches.owe, box.row.key, [Owed(fetch.id, fetch.thread_id, Cause.ARRIVED)])
            return False
        await box.commit(lambda tx: _apply(tx, box, scope, fetch, message))
        if notified_at := box.notified_at.pop(fetch.id, None):
            self._activity.delayed(box.clock.now() - notified_at)
        return True


def _plan_next_wave(box: Mailbox, outcomes: list[bool | BaseException], more_are_due: bool, next_due: float) -> None:
    now, waits = box.clock.now(), [outcome for outcome in outcomes if isinstance(outcome, OverBudget)]
    for outcome in outcomes:
        if isinstance(outcome, Throttled):
            box.fetch_width, box.widens_at = max(1, len(outcomes) // 2), now + MINUTE
        if isinstance(outcome, BaseException) and outcome not in waits:
            raise outcome
    if now >= box.widens_at:
        box.fetch_width = min(box.fetch_width + 1, MAX_FETCHES_AT_ONCE)
    if False in outcomes:
        return  # one was put off since `next_due` was read, so the next turn reads it again
    if waits or not more_are_due:
        box.fetches_due = min([next_due, *(wait.until for wait in waits)])
    box.quota_spent_until = max((wait.until for wait in waits if wait.priority == Priority.LIVE), default=0)


async def _download(box: Mailbox, fetch: Fetch, check_size: SizeCheck) -> _Download:
    form: Format = "raw" if box.settings.content == "full" else "metadata"
    if fetch.causes in (Cause.CHECK, Cause.LEFT):  # labels and a date are enough, at a third of the quota
        form = "minimal"
    try:
        return _Download(await box.gmail.get(fetch.id, form, fetch.causes.priority, check_size), form)
    except TooLarge:
        return _Download(await box.gmail.get(fetch.id, "metadata", fetch.causes.priority), "metadata", True)


def _apply(tx: Transaction, box: Mailbox, scope: Scope, fetch: Fetch, message: Fetched) -> dict[str, Any]:
    owner = box.row.owner
    if not fetches.settle(tx, owner.key, fetch.id):  # retention erased the message meanwhile
        return {}
    row = messages.stored(tx.sql, owner.key, [fetch.id]).get(fetch.id)
    new_from = box.row.enrolled_at if Cause.MISSED in fetch.causes else box.row.scope_since
    if row and row.content == "unavailable" and message.body:
        effects.fill_in(tx, owner, row, message)
    elif row:
        effects.relabel(tx, owner, row, changes.after_snapshot(row, message.labels, message.version))
    elif admission := changes.admission(fetch.causes, message.labels, message.received_at >= new_from, scope):
        effects.admit(tx, owner, message, None if admission == "silent" else admission)
        if admission != "silent" and box.row.last_mail_at != int(tx.now):
            return {"last_mail_at": int(tx.now)}
    return {}


def _note_missing(tx: Transaction, box: Mailbox, fetch: Fetch) -> None:
    owner, since = box.row.owner, fetch.missing_since or tx.now
    row = messages.stored(tx.sql, owner.key, [fetch.id]).get(fetch.id)
    if row:
        effects.delete(tx, owner, row)
        fetches.settle(tx, owner.key, fetch.id)
    elif tx.now - since >= MISSING_FOR_GOOD_AFTER:
        log.info("%s: Gmail no longer has message %s, which was never fetched", box.address, fetch.id)
        fetches.settle(tx, owner.key, fetch.id)
    else:
        due_at = tx.now + max(2.0, tx.now - since)
        fetches.put_off(tx, owner.key, fetch._replace(missing_since=since), due_at, "Gmail does not have it yet")


def _note_failure(tx: Transaction, box: Mailbox, fetch: Fetch, error: str) -> None:
    owner, attempts = box.row.owner, fetch.attempts + 1
    beyond = attempts - ATTEMPTS_BEFORE_UNAVAILABLE
    delay = backoff(attempts, 1, DAY) if beyond < 0 else backoff(2 * beyond + 1, MINUTE, DAY)
    if not fetches.put_off(tx, owner.key, fetch._replace(attempts=attempts), tx.now + delay, error) or beyond < 0:
        return
    reason = changes.reason_if_unavailable(fetch.causes)
    if reason and not messages.stored(tx.sql, owner.key, [fetch.id]):
        placeholder = Fetched(fetch.id, fetch.thread_id, frozenset(), 0, tx.now, 0, "unavailable", Summary(), None)
        effects.admit(tx, owner, placeholder, reason)
