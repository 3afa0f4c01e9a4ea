"""Tells those who ask that a destination is late, has recovered, or has dead letters."""

from functools import partial

from msgspec.structs import replace

from gmaild import model
from gmaild.problems import Problem
from gmaild.runtime.clock import MINUTE, NEVER
from gmaild.store.database import Database
from gmaild.store.delivery import deliveries, destinations, events
from gmaild.store.delivery.destinations import Alarm
from gmaild.store.transaction import Transaction

DEAD_LETTERS_TOLD_EVERY = 5 * MINUTE


class Alarms:
    def __init__(self, db: Database, destination: int, name: str) -> None:
        self._db = db
        self._destination = destination
        self._name = name
        self.state = Alarm()

    def note_dead_letter(self) -> None:
        self.state = replace(self.state, has_untold_dead_letters=True)

    async def tell(self, lateness: Problem | None) -> None:
        if bool(lateness) != self.state.is_failing:
            await self._db.write(self._tell_failing, lateness)

    async def tell_of_dead_letters(self, now: float) -> float:
        """Returns when there may next be something to tell."""
        if self.state.dead_letters_told_at > now:  # the clock was set back while gmaild was down
            self.state = replace(self.state, dead_letters_told_at=now)
        if self.state.has_untold_dead_letters and now >= self.state.dead_letters_told_at + DEAD_LETTERS_TOLD_EVERY:
            await self._db.write(self._tell_dead_letters, now)
        return (
            self.state.dead_letters_told_at + DEAD_LETTERS_TOLD_EVERY if self.state.has_untold_dead_letters else NEVER
        )

    def _tell_failing(self, tx: Transaction, problem: Problem | None) -> None:
        if problem:
            data = model.DestinationProblemData(self._name, str(problem), (problem.cause or problem).code)
            events.append_alarm(tx, self._destination, model.DestinationFailing, data)
        else:
            events.append_alarm(tx, self._destination, model.DestinationRecovered, model.DestinationData(self._name))
        self._save(tx, replace(destinations.load(tx.sql, self._destination)[0], is_failing=bool(problem)))

    def _tell_dead_letters(self, tx: Transaction, now: float) -> None:
        if count := deliveries.count_chosen(tx.sql, self._destination, deliveries.Choice()):
            problem = Problem.of("dead_letters", name=self._name, count=count)
            data = model.DeadLetterData(self._name, str(problem), problem.code, count)
            events.append_alarm(tx, self._destination, model.DestinationDeadLetter, data)
        self._save(tx, Alarm(destinations.load(tx.sql, self._destination)[0].is_failing, now))

    def _save(self, tx: Transaction, state: Alarm) -> None:
        destinations.save_alarm(tx, self._destination, state)
        tx.on_commit(partial(setattr, self, "state", state))
