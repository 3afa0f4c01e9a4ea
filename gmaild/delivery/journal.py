"""Keeps the progress of one event's requests in its delivery's row."""

from collections.abc import Awaitable, Callable

from gmaild.delivery.sender import Journal, Outcome
from gmaild.store.database import Database
from gmaild.store.delivery import deliveries, remembered
from gmaild.store.delivery.deliveries import Delivery
from gmaild.store.delivery.remembered import Slot
from gmaild.store.failures import Unavailable
from gmaild.store.transaction import Transaction


class StoredJournal(Journal):
    def __init__(
        self,
        db: Database,
        delivery: Delivery,
        slot: Slot | None,
        record: Callable[[Outcome, float], object],
        between_requests: Callable[[], Awaitable[None]],
    ) -> None:
        self._db = db
        self._delivery = delivery
        self._slot = slot
        self._record = record
        self._between_requests = between_requests
        self.last_noted: Outcome | None = None

    async def load(self) -> bytes | None:
        return await self._db.read(deliveries.progress, self._delivery)

    async def may_have_been_sent(self, started_at: float) -> bool:
        return await self._db.read(deliveries.may_have_been_sent, self._delivery, started_at)

    async def save(self, progress: bytes | None, remember: bytes | None = None) -> None:
        def write(tx: Transaction) -> None:
            if deliveries.save_progress(tx, self._delivery, progress) and self._slot and remember:
                remembered.save(tx, self._slot, remember)

        try:
            await self._db.write(write)
        except Unavailable:
            self._db.write_soon(write)  # which waits for the database, as the lane does
            raise
        await self._between_requests()

    def note(self, outcome: Outcome, began: float) -> None:
        self.last_noted = outcome
        self._record(outcome, began)
