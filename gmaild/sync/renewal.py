"""Keeps each watch as the config wants it: armed, renewed in its own slot of the day, or ended."""

import logging
import random
from contextlib import suppress

from gmaild import metrics
from gmaild.clock import DAY, MINUTE, NEVER, backoff
from gmaild.google.errors import AccessDenied, GoogleError, Rejected, Throttled, WatchConflict, WatchRefused
from gmaild.google.quota import OverBudget
from gmaild.store.database import StorageFull
from gmaild.store.mailboxes import Watch
from gmaild.sync.mailbox import Mailbox, Retries

GOLDEN_RATIO = (1 + 5**0.5) / 2
JITTER = 0.02  # of the interval
LONGEST_RETRY = 10 * MINUTE
FAILURES_BEFORE_ALARM = 3

log = logging.getLogger(__name__)


def renewal_time(key: int, watch: Watch, interval: float) -> float:
    """Multiples of the golden ratio spread any run of keys evenly over the interval, where hashes would bunch."""
    slot = key * GOLDEN_RATIO % 1 * interval
    earliest = watch.renewed_at + 2 * JITTER * interval
    jitter = random.Random(f"{key} {watch.renewed_at}").uniform(0, JITTER * interval)  # the same after a restart
    in_slot = earliest + (slot - earliest) % interval + jitter
    lifetime = watch.expires_at - watch.renewed_at
    return min(in_slot, watch.expires_at - min(DAY, lifetime / 4)) if lifetime > 0 else in_slot


async def arm(box: Mailbox, topic: str) -> int:
    """Returns the mailbox's head. Only enrolment may make that the cursor: anyone else would skip mail."""
    labels = _watched_labels(box)
    try:
        reply = await box.gmail.watch(topic, labels)
    except WatchConflict:
        ours_on_another_topic = box.row.watch and box.row.watch.topic != topic
        if not (ours_on_another_topic or box.config.shard or box.config.sync.take_over_watch):
            raise
        await box.gmail.stop()
        reply = await box.gmail.watch(topic, labels)
    file = box.settings.credentials_file
    box.row.watch = Watch(topic, labels, box.clock.now(), reply.expiration / 1000, str(file) if file else None)
    box.watch_retries, box.wants_new_watch = Retries(), False
    return int(reply.history_id)


async def note_failure(box: Mailbox, error: GoogleError) -> None:
    now, retries, watch = box.clock.now(), box.watch_retries, box.row.watch
    metrics.errors.labels(error.kind).inc()
    retries.failed(str(error), now)
    needs_a_person = isinstance(error, WatchRefused | AccessDenied)
    retries.next_at = now + backoff(retries.count, 15 if needs_a_person else 2, LONGEST_RETRY)
    if isinstance(error, Throttled) and error.until:
        retries.next_at = max(retries.next_at, error.until)
    is_lapsing = retries.count >= FAILURES_BEFORE_ALARM and (watch is None or watch.expires_at - now < DAY)
    if box.is_active and (isinstance(error, WatchRefused) or (is_lapsing and not needs_a_person)):
        await box.set_trouble("watch", f"the watch cannot be armed, so mail arrives by polling. {error}")
    else:
        log.info("%s: a call about the watch failed, and will be tried again: %s", box.address, error)


async def tend(box: Mailbox) -> float:
    async with box.watch_lock:
        with suppress(StorageFull):  # renewal must go on; the stored expiry is only out of date
            try:
                await _act(box)
            except OverBudget as wait:
                box.watch_retries.next_at = wait.until
            except GoogleError as error:
                await note_failure(box, error)
        box.renews_at = due_time(box)
        return box.renews_at


def inputs(box: Mailbox) -> tuple[object, ...]:
    """All that a turn can change of what `due_time` reads. It is much cheaper to compare."""
    return box.row.cursor is None, box.scope, box.watch_retries.next_at, box.wants_new_watch


def due_time(box: Mailbox) -> float:
    watch, topic = box.row.watch, _wanted_topic(box)
    if topic is None:
        due = 0.0 if watch and box.config.owns(box.address) else NEVER  # `stop` would end the new owner's watch too
    elif box.row.cursor is None:
        due = NEVER  # enrolment arms the first watch
    elif not watch or box.wants_new_watch or (watch.topic, watch.labels) != (topic, _watched_labels(box)):
        due = 0.0
    else:
        due = renewal_time(box.row.key, watch, box.config.sync.renew_interval)
    return max(due, box.watch_retries.next_at, box.row.banned_until)


async def _act(box: Mailbox) -> None:
    if due_time(box) > box.clock.now():
        return
    if topic := _wanted_topic(box):
        await arm(box, topic)
    else:
        with suppress(AccessDenied, Rejected):  # a leaver's access is gone, and the watch will lapse by itself
            await box.gmail.stop()
        box.row.watch, box.watch_retries = None, Retries()
    await box.save(watch=box.row.watch)
    await box.set_trouble("watch", None)


def _wanted_topic(box: Mailbox) -> str | None:
    return box.config.topic if box.is_active else None


def _watched_labels(box: Mailbox) -> list[str]:
    if not box.config.sync.narrow_watch:
        return []
    if box.scope is None:  # not read since the start
        return box.row.watch.labels if box.row.watch else []
    return [] if box.scope.missing else sorted(box.scope.labels or ())
