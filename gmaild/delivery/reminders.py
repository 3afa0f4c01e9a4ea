"""Settles each reminder once its time has come, and gmaild is sure to have every answer from before then."""

from gmaild.runtime.clock import HOUR, NEVER, Clock
from gmaild.runtime.workqueue import WorkQueue
from gmaild.store.database import Database
from gmaild.store.delivery import reminders
from gmaild.store.failures import Unavailable
from gmaild.store.mail.answers import is_one_team
from gmaild.store.transaction import Commit
from gmaild.sync.health import has_failed
from gmaild.sync.mailbox import STORAGE_RETRY, MailboxSync
from gmaild.sync.supervisor import Supervisor

SOONEST_RETRY, LATEST_RETRY = 0.25, 30.0


class Reminders:
    def __init__(self, db: Database, clock: Clock, supervisor: Supervisor) -> None:
        self._db = db
        self._clock = clock
        self._supervisor = supervisor
        self.queue = WorkQueue(clock, self._step, workers=1)
        self.queue.wake(None)
        db.after_commit.append(self._committed)

    def _committed(self, commit: Commit) -> None:
        if commit.has_reminders:
            self.queue.wake(None)

    async def _step(self, _: None) -> float:
        now = self._clock.now()
        try:
            overdue, later = await self._db.read(reminders.due, now)
            wait = min(later - now, HOUR) if later < NEVER else NEVER  # the clock may be set meanwhile
            for address, due_at in overdue.items():
                through = await self._known_through(address, due_at)
                if through >= due_at:
                    await self._db.write(reminders.settle, address, through)
                wait = min(wait, 0 if through >= due_at else min(max(now - due_at, SOONEST_RETRY), LATEST_RETRY))
        except Unavailable:
            wait = NEVER if self._db.is_damaged else STORAGE_RETRY
        return self._clock.monotonic() + wait

    async def _known_through(self, address: str, due_at: float) -> float:
        """Returns the time up to which all of the team's mail is stored, and has history read where it is behind."""
        team = self._team_of(address)
        for mailbox in team:
            if mailbox.is_active and mailbox.history.read_through < due_at and mailbox.history.owed_since == NEVER:
                mailbox.read_history_soon()
        through = min((mailbox.history.read_through for mailbox in team), default=0)
        for mailbox in team if through >= due_at else ():
            if await mailbox.awaits_new_mail():
                return 0
        return through

    def _team_of(self, address: str) -> list[MailboxSync]:
        """Leaves out a colleague who is stopped or has lost access, since that may last for ever."""
        if not (own := self._supervisor.mailboxes.get(address)):
            return []
        domains = list(own.context.settings.own_domains)
        return [own] + [
            mailbox
            for mailbox in self._supervisor.mailboxes.values()
            if mailbox is not own and mailbox.is_active and not has_failed(mailbox.health.problems)
            if is_one_team(address, mailbox.address, domains)
        ]
