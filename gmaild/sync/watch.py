"""Keeps one watch as it is wanted: armed, renewed in its own slot of the day, or ended."""

import asyncio
import logging
import random
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from gmaild.google.errors import AccessDenied, GoogleError, Rejected, Throttled, Transient, WatchConflict, WatchRefused
from gmaild.google.quota import OverBudget
from gmaild.runtime import metrics
from gmaild.runtime.clock import DAY, MINUTE, NEVER, Backoff
from gmaild.store.failures import Unavailable
from gmaild.store.sync import mailboxes
from gmaild.store.sync.mailboxes import MailboxRow, Watch
from gmaild.sync.context import Context
from gmaild.sync.health import MailboxHealth

GOLDEN_RATIO = (1 + 5**0.5) / 2
JITTER = 0.02  # of the interval
LONGEST_RETRY = 10 * MINUTE
FAILURES_BEFORE_ALARM = 3

log = logging.getLogger(__name__)


class WantedWatch(NamedTuple):
    topic: str | None  # None is no watch
    labels: list[str] | None  # None until the scope is known
    not_before: float  # NEVER until enrolment, which arms the first


def renewal_time(key: int, watch: Watch, interval: float) -> float:
    """Multiples of the golden ratio spread any run of keys evenly over the interval, where hashes would bunch."""
    slot = key * GOLDEN_RATIO % 1 * interval
    earliest = watch.renewed_at + 2 * JITTER * interval
    jitter = random.Random(f"{key} {watch.renewed_at}").uniform(0, JITTER * interval)  # the same after a restart
    in_slot = earliest + (slot - earliest) % interval + jitter
    lifetime = watch.expires_at - watch.renewed_at
    return min(in_slot, watch.expires_at - min(DAY, lifetime / 4)) if lifetime > 0 else in_slot


class Watcher:
    """`watch` is Gmail's state, so it changes with the reply and is stored afterwards: renewal must not need
    the disk."""

    def __init__(self, context: Context, health: MailboxHealth, row: MailboxRow) -> None:
        self._context = context
        self._health = health
        self._lock = asyncio.Lock()
        self._is_suspect = "watch_refused" in row.problems
        self.backoff = Backoff()
        self.watch = row.watch

    @property
    def may_have_watch(self) -> bool:
        return self.watch is not None or self._lock.locked()

    def make_due(self, *, renew: bool = False) -> None:
        self._is_suspect |= renew
        self.backoff.cut_short()

    def due(self, wanted: WantedWatch) -> float:
        context, watch = self._context, self.watch
        if wanted.topic is None:
            return NEVER
        if not watch or self._is_suspect or watch.topic != wanted.topic or wanted.labels not in (None, watch.labels):
            due = 0.0
        else:
            due = renewal_time(context.owner.key, watch, context.settings.renew_interval)
        return max(due, self.backoff.until, wanted.not_before)

    async def arm_first(self, topic: str) -> int | None:
        """Gives the mailbox's head. Only enrolment may make that the cursor: anyone else would skip mail."""
        async with self._lock:
            try:
                return await self._arm(topic, [])
            except (WatchRefused, Transient, Rejected) as error:  # mail must not wait for the watch
                await self._note_failure(error, is_wanted=True)
                return None

    async def maintain(self, wanted: WantedWatch) -> None:
        async with self._lock:
            if self.due(wanted) > self._context.clock.monotonic():
                return
            with suppress(Unavailable):
                try:
                    known_labels = self.watch.labels if self.watch else []
                    await self._arm(str(wanted.topic), known_labels if wanted.labels is None else wanted.labels)
                except OverBudget as wait:
                    self.backoff.wait_until(wait.until)
                except GoogleError as error:
                    await self._note_failure(error, is_wanted=True)

    async def _arm(self, topic: str, labels: list[str]) -> int:
        context = self._context
        try:
            reply = await context.gmail.watch(topic, labels)
        except WatchConflict:
            is_ours_on_another_topic = self.watch and self.watch.topic != topic
            if not (is_ours_on_another_topic or context.deployment.is_shard or context.settings.take_over_watch):
                raise
            await context.gmail.stop()
            reply = await context.gmail.watch(topic, labels)
        await self._adopt(Watch(topic, labels, context.clock.monotonic(), reply.expiration / 1000))
        return int(reply.history_id)

    async def end(self, not_before: float) -> float:
        """Returns when to try again, or 0 once the watch has ended."""
        async with self._lock:
            if self.watch and max(self.backoff.until, not_before) <= self._context.clock.monotonic():
                # The reply may be lost, so from here on a mailbox that is started again renews at once.
                self.watch = replace(self.watch, renewed_at=0)
                await self._context.db.write(mailboxes.save_watch, self._context.owner.key, self.watch)
                try:
                    with suppress(AccessDenied, Rejected):  # a leaver's access is gone, and the watch lapses by itself
                        await self._context.gmail.stop()
                    await self._adopt(None)
                except OverBudget as wait:
                    self.backoff.wait_until(wait.until)
                except GoogleError as error:
                    await self._note_failure(error, is_wanted=False)
            return max(self.backoff.until, not_before) if self.watch else 0

    async def _adopt(self, watch: Watch | None) -> None:
        self.watch, self._is_suspect = watch, False
        self.backoff.clear()
        await self._context.db.write(mailboxes.save_watch, self._context.owner.key, watch)
        await self._health.clear("watch_refused")

    async def _note_failure(self, error: GoogleError, is_wanted: bool) -> None:
        now, watch = self._context.clock.monotonic(), self.watch
        metrics.errors.labels(error.kind).inc()
        needs_a_person = isinstance(error, WatchRefused | AccessDenied)
        self.backoff.fail(error.problem, now, 15 if needs_a_person else 2, LONGEST_RETRY)
        if isinstance(error, Throttled) and error.until:
            self.backoff.wait_until(self._context.clock.to_monotonic(error.until))
        is_lapsing = self.backoff.count >= FAILURES_BEFORE_ALARM and (watch is None or watch.expires_at - now < DAY)
        if is_wanted and (isinstance(error, WatchRefused) or (is_lapsing and not needs_a_person)):
            await self._health.report("watch_refused", error.problem)
        else:
            log.info(
                "%s: a call about the watch failed, and will be tried again: %s", self._context.owner.address, error
            )
