"""Judges whether a mailbox's work is late, whatever the cause, and names the cause if it is known."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gmaild.google.resources import Format
from gmaild.priority import Priority
from gmaild.problems import MailboxCode, Problem
from gmaild.runtime.clock import MINUTE, NEVER, Backoff
from gmaild.runtime.progress import OLD_AFTER, STALLED_AFTER, late_from
from gmaild.store.sync import fetches
from gmaild.sync.context import Context
from gmaild.sync.fetch.fetcher import Fetcher
from gmaild.sync.health import MailboxHealth, Pause, has_failed
from gmaild.sync.history import History

LATE_CODES: tuple[MailboxCode, ...] = ("unreachable", "fetches_failing", "late")
RECOVERY_TOLD_WITHIN = 1.0
RECOUNT_EVERY = MINUTE


class Parts(NamedTuple):
    """The parts of a mailbox's sync that can owe work."""

    history: History
    fetcher: Fetcher
    pause: Pause
    listings: Sequence[Backoff]


class _Work(NamedTuple):
    late_from: float
    problem: Problem


class Lateness:
    def __init__(self, context: Context, health: MailboxHealth, parts: Parts, wake: Callable[[], None]) -> None:
        self._context = context
        self._health = health
        self._parts = parts
        self._wake = wake
        self._idle_until = context.clock.monotonic()
        self._judge_at = NEVER
        self._counted_at = 0.0

    @property
    def _is_late(self) -> bool:
        return any(code in self._health.problems for code in LATE_CODES)

    def expect_progress(self) -> None:
        """Has `judge` run once new work could be late."""
        if self._judge_at == NEVER:
            self._idle_until = self._context.clock.monotonic()
            self._judge_at = self._idle_until + STALLED_AFTER
            self._wake()

    async def judge(self) -> float:
        """Returns when to judge again."""
        now = self._context.clock.monotonic()
        if now < self._judge_at:
            return self._judge_at
        backlog = (
            await self._context.db.read(fetches.backlog, self._context.owner.key)
            if self._parts.fetcher.owed_count
            else None
        )
        owed = list(self._owed_work(backlog, now))
        late = next((work.problem for work in owed if work.late_from <= now), None)
        if has_failed(self._health.problems):  # which says more, and its end wakes this
            await self._health.replace(LATE_CODES, None)
            self._judge_at = NEVER
            return NEVER
        await self._health.replace(LATE_CODES, late)
        self._judge_at = now + OLD_AFTER if late else min((work.late_from for work in owed), default=NEVER)
        if self._judge_at == NEVER and (self._parts.fetcher.owed_count or self._parts.history.owed_since < NEVER):
            self._judge_at = now + STALLED_AFTER
        return self._judge_at

    def _owed_work(self, backlog: fetches.Backlog | None, now: float) -> Iterator[_Work]:
        history, fetcher, pause, listings = self._parts
        quota_until = max(pause.quota_until, fetcher.quota_until)
        unexplained = Problem.of("late", Problem("waits_for_quota" if quota_until > now else "no_known_cause"))
        problem = Problem.of("unreachable", pause.problem) if pause.problem else unexplained
        if history.owed_since < NEVER:
            is_still_late = self._is_late and not history.moved_at  # a restart alone mends nothing
            yield _Work(0 if is_still_late else self._late_from(history.owed_since, history.moved_at), problem)
        if backlog and backlog.error and not pause.problem:
            problem = Problem.of("fetches_failing", Problem.of("said", said=backlog.error))
        if backlog and backlog.awaited_since is not None:
            since = self._context.clock.to_monotonic(backlog.awaited_since)
            is_paced = quota_until <= now + STALLED_AFTER
            yield _Work(self._late_from(since, max(fetcher.moved_at, quota_until if is_paced else 0)), problem)
        elif backlog and backlog.total:  # older mail is never old, but it can stall
            yield _Work(max(fetcher.moved_at, quota_until, self._idle_until) + STALLED_AFTER, problem)
        for run in listings:
            if run.problem and run.count > 1:
                yield _Work(run.since + STALLED_AFTER, Problem.of("unreachable", run.problem))

    def _late_from(self, owed_since: float, moved_at: float) -> float:
        """Work that is late stays so until it is done, or other work that moves would turn the alarm off and on."""
        if self._is_late:
            return owed_since + STALLED_AFTER
        return late_from(owed_since, max(moved_at, self._idle_until))

    async def turn_ended(self, is_resyncing: bool) -> None:
        soon = self._context.clock.monotonic() + RECOVERY_TOLD_WITHIN
        if self._is_late and self._judge_at > soon:
            self._judge_at = soon
            self._wake()
        retries = self._parts.fetcher.retries
        if retries.outage.problem and retries.is_refused and self._parts.fetcher.owed_count:
            await self._health.report("fetches_refused", retries.outage.problem)
        elif retries.has_succeeded or not self._parts.fetcher.owed_count:
            await self._health.clear("fetches_refused")
        await self._foresee(is_resyncing)

    async def _foresee(self, is_resyncing: bool) -> None:
        """Reports at once the mail that the quota is sure to make late."""
        context, health = self._context, self._health
        now = context.clock.monotonic()
        quota_spent_until = max(self._parts.pause.quota_until, self._parts.fetcher.quota_spent_until)
        if quota_spent_until - now >= OLD_AFTER:
            await health.report("quota_spent")
        elif quota_spent_until <= now:
            await health.clear("quota_spent")
        waiting = context.db.owed[context.owner.key, Priority.LIVE]
        if not is_resyncing:  # a resync shows its own progress
            waiting += context.db.owed[context.owner.key, Priority.REPAIR]
        form: Format = "raw" if context.settings.content == "full" else "metadata"
        seconds = context.gmail.seconds_to_fetch(waiting, form, Priority.LIVE) if waiting else 0
        if seconds < STALLED_AFTER:
            await health.clear("behind")
        elif (seconds >= OLD_AFTER or "behind" in health.problems) and now >= self._counted_at + RECOUNT_EVERY:
            self._counted_at = now
            await health.report("behind", count=waiting, minutes=round(seconds / MINUTE))
