"""The one writer of a mailbox's problems, and of the events that tell of them."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import get_args

from gmaild import model
from gmaild.problems import STOPS_SYNC, MailboxCode, Problem
from gmaild.store import events, mailboxes
from gmaild.store.transaction import Transaction
from gmaild.sync.context import Context

log = logging.getLogger(__name__)


def worst(problems: Mapping[MailboxCode, Problem]) -> Problem | None:
    return next((problems[code] for code in get_args(MailboxCode) if code in problems), None) if problems else None


def has_failed(problems: Mapping[MailboxCode, Problem]) -> bool:
    return not STOPS_SYNC.isdisjoint(problems)


class Health:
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
