"""A mailbox's problems: the events that tell of them, and how long the whole mailbox waits after a failure."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import get_args

from gmaild import model
from gmaild.google.errors import AccessDenied, AccountChanged, GoogleError, Rejected, Throttled
from gmaild.problems import STOPS_SYNC, MailboxCode, Problem
from gmaild.runtime import metrics
from gmaild.runtime.clock import MINUTE, Backoff
from gmaild.store.delivery import events
from gmaild.store.sync import mailboxes
from gmaild.store.transaction import Transaction
from gmaild.sync.context import Context

REJECTIONS_BEFORE_FAILED = 5  # "Precondition check failed" usually passes on a retry, and sometimes never does

log = logging.getLogger(__name__)


def worst(problems: Mapping[MailboxCode, Problem]) -> Problem | None:
    return next((problems[code] for code in get_args(MailboxCode) if code in problems), None) if problems else None


def has_failed(problems: Mapping[MailboxCode, Problem]) -> bool:
    return not STOPS_SYNC.isdisjoint(problems)


class MailboxHealth:
    """The one writer of a mailbox's problems."""

    def __init__(self, context: Context, problems: dict[MailboxCode, Problem]) -> None:
        self._context = context
        self.problems = problems

    async def report(self, code: MailboxCode, cause: Problem | None = None, **facts: str | int) -> None:
        problem = Problem(code, facts, cause)
        if self.problems.get(code) != problem:
            if code not in self.problems:
                log.log(
                    logging.ERROR if code in STOPS_SYNC else logging.WARNING,
                    "%s: %s",
                    self._context.owner.address,
                    problem,
                )
            await self._context.db.write(self._record, {code: problem})

    async def clear(self, *codes: MailboxCode) -> None:
        if ended := [code for code in codes if code in self.problems]:
            log.info("%s: %s has ended", self._context.owner.address, " and ".join(ended))
            await self._context.db.write(self._record, dict.fromkeys(ended))

    async def replace(self, codes: Sequence[MailboxCode], problem: Problem | None) -> None:
        """Makes this the only problem with one of these codes. The new one comes first, so that no recovery is told."""
        for code in codes:
            if problem and code == problem.code:
                await self.report(code, problem.cause, **problem.facts)
        await self.clear(*(code for code in codes if not problem or code != problem.code))

    def _record(self, tx: Transaction, changes: Mapping[MailboxCode, Problem | None]) -> None:
        """Only a move between well, degraded and failed is an event, so a restart repeats no alarm."""
        owner = self._context.owner
        before = mailboxes.problems(tx.sql, owner.key)
        after = {code: problem for code, problem in {**before, **changes}.items() if problem}
        mailboxes.save_problems(tx, owner.key, after)
        tx.on_commit(partial(setattr, self, "problems", after))
        was_failed, is_failed, problem = has_failed(before), has_failed(after), worst(after)
        if (was_failed and not is_failed) or (before and not after):
            events.append(tx, owner, model.MailboxRecovered, model.MailboxData(owner.address))
        if problem and (is_failed != was_failed or not before):
            kind = model.MailboxFailed if is_failed else model.MailboxDegraded
            events.append(tx, owner, kind, model.TroubleData(owner.address, str(problem), problem.code))


class Pause:
    """When a whole mailbox must wait. Each kind of failure is counted apart."""

    def __init__(self, context: Context, health: MailboxHealth, banned_until: float) -> None:
        self._context = context
        self._health = health
        self._denials, self._rejections, self._outage = Backoff(), Backoff(), Backoff()
        self._until = 0.0
        self.quota_until = 0.0
        self.banned_until = banned_until
        self.problem: Problem | None = None

    @property
    def until(self) -> float:
        return max(self._until, self.banned_until)

    def wait_for_quota(self, until: float) -> None:
        self._until = self.quota_until = until

    def cut_short(self) -> None:
        self._until = 0

    async def succeeded(self) -> None:
        self.quota_until = 0.0
        if self.problem:
            self.problem = None
            for run in (self._denials, self._rejections, self._outage):
                run.clear()
        await self._health.clear("account_changed", "access_lost")

    async def failed(self, error: Exception) -> None:
        address = self._context.owner.address
        if isinstance(error, GoogleError):
            metrics.errors.labels(error.kind).inc()
            self.problem = problem = error.problem
        else:
            metrics.errors.labels("unexpected").inc()
            log.error("%s: a turn failed", address, exc_info=error)
            self.problem = problem = Problem.fault(error)
        if isinstance(error, AccessDenied):
            self._back_off(self._denials, problem, 5, 5 * MINUTE)
            if isinstance(error, AccountChanged):
                return await self._health.report("account_changed", problem, address=address)
            return await self._health.report("access_lost", problem)
        log.info("%s: paused, and will try again: %s", address, problem)
        if isinstance(error, Rejected):
            self._back_off(self._rejections, problem, 1, 5 * MINUTE)
            if self._rejections.count >= REJECTIONS_BEFORE_FAILED:
                await self._health.report("access_lost", Problem.of("rejected_again", problem))
            return None
        self._back_off(self._outage, problem, 1, MINUTE)
        if isinstance(error, Throttled) and error.until:
            await self._context.db.write(self._ban, self._context.clock.to_monotonic(error.until))
        return None

    def _back_off(self, run: Backoff, problem: Problem, first: float, longest: float) -> None:
        run.fail(problem, self._context.clock.monotonic(), first, longest)
        self._until = run.until

    def _ban(self, tx: Transaction, until: float) -> None:
        mailboxes.save_ban(tx, self._context.owner.key, until)
        tx.on_commit(partial(setattr, self, "banned_until", until))
