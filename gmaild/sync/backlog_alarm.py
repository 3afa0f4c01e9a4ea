"""Tells a mailbox's health when its mail is late for want of quota, or because no fetch works."""

from gmaild.priority import Priority
from gmaild.runtime.clock import MINUTE
from gmaild.sync.context import Context
from gmaild.sync.fetch.fetcher import Fetcher
from gmaild.sync.health import MailboxHealth

LATE_FROM = 10 * MINUTE
CAUGHT_UP_BELOW = MINUTE
RECOUNT_EVERY = MINUTE


class BacklogAlarm:
    def __init__(self, context: Context, health: MailboxHealth) -> None:
        self._context = context
        self._health = health
        self._counted_at = 0.0

    async def check(self, fetcher: Fetcher, quota_spent_until: float, is_resyncing: bool) -> None:
        health, now, retries = self._health, self._context.clock.monotonic(), fetcher.retries
        if quota_spent_until - now >= LATE_FROM:
            await health.report("quota_spent")
        elif quota_spent_until <= now:
            await health.clear("quota_spent")
        owed = [self._context.db.owed[self._context.owner.key, priority] for priority in Priority]
        if retries.outage.problem and any(owed):
            await health.report("fetches_refused" if retries.is_refused else "fetches_failing", retries.outage.problem)
        elif retries.has_succeeded or not any(owed):
            await health.clear("fetches_refused", "fetches_failing")
        # A resync shows its own progress.
        waiting = owed[Priority.LIVE] + (0 if is_resyncing else owed[Priority.REPAIR])
        form = "raw" if self._context.settings.content == "full" else "metadata"
        seconds = self._context.gmail.seconds_to_fetch(waiting, form, Priority.LIVE) if waiting else 0  # type: ignore[arg-type]
        if seconds < CAUGHT_UP_BELOW:
            await health.clear("behind")
        elif (seconds >= LATE_FROM or "behind" in health.problems) and now >= self._counted_at + RECOUNT_EVERY:
            self._counted_at = now
            await health.report("behind", count=waiting, minutes=round(seconds / MINUTE))
