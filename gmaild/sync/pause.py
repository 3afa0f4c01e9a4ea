"""When a whole mailbox must wait, and what that says of its health. Each kind of failure is counted apart."""

import logging
from functools import partial

from gmaild import metrics
from gmaild.clock import MINUTE, Backoff
from gmaild.google.errors import AccessDenied, AccountChanged, GoogleError, Rejected, Throttled
from gmaild.problems import Problem
from gmaild.store import mailboxes
from gmaild.store.transaction import Transaction
from gmaild.sync.context import Context
from gmaild.sync.health import Health

REJECTIONS_BEFORE_FAILED = 5  # "Precondition check failed" usually passes on a retry, and sometimes never does
UNREACHABLE_AFTER = 10 * MINUTE

log = logging.getLogger(__name__)


class Pause:
    def __init__(self, context: Context, health: Health, banned_until: float) -> None:
        self._context = context
        self._health = health
        self._denials, self._rejections, self._outage = Backoff(), Backoff(), Backoff()
        self._until = 0.0
        self.banned_until = banned_until
        self.problem: Problem | None = None

    @property
    def until(self) -> float:
        return max(self._until, self.banned_until)

    def wait_until(self, when: float) -> None:
        self._until = when

    def cut_short(self) -> None:
        self._until = 0

    async def succeeded(self) -> None:
        if self.problem:
            self.problem = None
            for run in (self._denials, self._rejections, self._outage):
                run.clear()
        await self._health.clear("account_changed", "access_lost", "unreachable")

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
        if self.until - self._outage.since >= UNREACHABLE_AFTER:
            await self._health.report("unreachable", problem)
        return None

    def _back_off(self, run: Backoff, problem: Problem, first: float, longest: float) -> None:
        run.fail(problem, self._context.clock.monotonic(), first, longest)
        self._until = run.until

    def _ban(self, tx: Transaction, until: float) -> None:
        mailboxes.save_ban(tx, self._context.owner.key, until)
        tx.on_commit(partial(setattr, self, "banned_until", until))
