"""What an operator can do to one mailbox. Each waits for its current turn to end."""

import asyncio
from contextlib import suppress

from msgspec import Struct

from gmaild.errors import GmaildError
from gmaild.google.errors import GoogleError
from gmaild.google.quota import OverBudget
from gmaild.store import bodies, retention
from gmaild.sync import labels, renewal, scan
from gmaild.sync.fleet import Fleet
from gmaild.sync.mailbox import Mailbox


class NotNow(GmaildError):
    """The mailbox is not in a state for this."""


class Probe(Struct):
    """`seconds` is null if no notification came. `error` is set if Gmail refused the watch."""

    seconds: float | None
    error: str | None


async def stop(fleet: Fleet, box: Mailbox) -> None:
    async with box.turn_lock:
        await box.save(stopped=True)
    box.watch_retries.next_at = 0
    await renewal.tend(box)
    fleet.renewals.wake(box)  # which goes on trying, if Google did not answer


async def start(fleet: Fleet, box: Mailbox) -> None:
    if not box.is_configured:
        raise NotNow(f"{box.address} is not in the config. Add it, then reload.")
    await box.save(stopped=False)
    fleet.wake(box)


async def resync(fleet: Fleet, box: Mailbox) -> None:
    async with box.turn_lock:
        _require_syncing(box)
        box.labels_due = 0
        with suppress(GoogleError, OverBudget):  # the labels that are known will do
            await labels.current_scope(box)
        await box.commit(lambda tx: scan.begin_resync(tx, box))
        box.scan_due = 0
    fleet.turns.wake(box)


async def purge(fleet: Fleet, box: Mailbox) -> None:
    """Erases mail, events and cursor, from the index and the log too. The mailbox stays stopped."""
    await stop(fleet, box)
    db, key = fleet.db, box.row.key
    async with box.turn_lock:
        # The cursor goes first: if this is cut short, `start` must not take the half-erased store for a whole one.
        await box.save(
            cursor=None, synced_at=None, last_mail_at=None, troubles={}, coverage={}, backfill=None, resync=None
        )
        while await db.write(retention.erase_events_of, key):
            pass
        while await db.write(retention.erase_mail_of, key):
            pass
        box.forget()
    first = True
    while await db.write(bodies.merge_index, first):
        first = False
    await db.truncate_log()


async def probe(fleet: Fleet, box: Mailbox, wait: float) -> Probe:
    """A real round trip: Gmail publishes a notification for every watch call."""
    _require_syncing(box)
    if not fleet.config.topic:
        raise NotNow("gmaild only polls, so there are no notifications to test. Add [pull] or [push].")
    time = asyncio.get_running_loop().time
    began, heard = time(), box.looks.notifications
    box.wants_new_watch, box.watch_retries.next_at = True, 0
    await renewal.tend(box)
    fleet.renewals.wake(box)
    while box.looks.notifications == heard and not box.watch_retries.error and time() < began + wait:
        await asyncio.sleep(0.02)
    return Probe(None if box.looks.notifications == heard else round(time() - began, 3), box.watch_retries.error)


def _require_syncing(box: Mailbox) -> None:
    if not box.is_active or box.row.cursor is None:
        raise NotNow(f"{box.address} is not syncing. See `gmaild status`.")
