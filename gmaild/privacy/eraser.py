"""Carries an erasure through the store, the disk, the databases and the archives, and says what it could not reach."""

from msgspec import Struct

from gmaild.config.schema import Copies
from gmaild.delivery.destination import Destination
from gmaild.delivery.dispatcher import Dispatcher
from gmaild.maintenance.scrubber import Scrubber
from gmaild.problems import Problem
from gmaild.registry.registry import Registry
from gmaild.store.admin.audit import pseudonym
from gmaild.store.admin.revocations import Revocation
from gmaild.store.database import Database
from gmaild.store.mail import removal, tombstones
from gmaild.store.sync import mailboxes
from gmaild.store.transaction import Owner, Transaction


class Reach(Struct):
    archive_files: int = 0
    not_reached: list[str] = []
    is_complete: bool = True  # otherwise the next start tries the archives again


class Eraser:
    def __init__(self, db: Database, registry: Registry, dispatcher: Dispatcher, scrubber: Scrubber) -> None:
        self._db = db
        self._registry = registry
        self._dispatcher = dispatcher
        self._scrubber = scrubber
        self.progress: dict[str, tuple[int, int]] = {}  # of each erasure under way

    async def erase_from_store(self, entry: Revocation) -> None:
        """It can be run again from the start, as after a kill."""
        done, total = 0, sum(map(len, entry.messages.values()))
        addresses = self._addresses(entry)
        try:
            for name, months in entry.messages.items():
                ids = sorted(months)
                while ids:
                    self.progress[entry.id] = done, total
                    count = await self._db.write(
                        _erase_some, name, addresses.get(name), ids[: removal.MESSAGES_PER_STEP]
                    )
                    done, ids = done + count, ids[count:]
        finally:
            self.progress.pop(entry.id, None)

    async def erase_elsewhere(self, entry: Revocation) -> Reach:
        reach = Reach(0, [])
        if entry.archives:
            await self._erase_from_archives(entry, reach)
        await self._scrubber.scrub(whole_index=True)
        if self._scrubber.is_held_up:
            reach.not_reached.append(
                "The write-ahead log, which another program has open. It is cleared once that closes."
            )
        for destination in self._holding("rows"):
            for name, address in self._addresses(entry).items():
                if isinstance(await destination.erase(address, entry.messages[name]), Problem):
                    reach.not_reached.append(
                        f"The database {destination.entry.name}, for now. Its rows go when it next catches up."
                    )
                    break
        return reach

    async def _erase_from_archives(self, entry: Revocation, reach: Reach) -> None:
        for destination in self._holding("files"):
            for name, address in self._addresses(entry).items():
                deleted = await destination.erase(address, entry.messages[name])
                if isinstance(deleted, Problem):
                    again = "gmaild tries again when it next starts"
                    reach.not_reached.append(f"The archive {destination.entry.name}: {deleted}. {again}.")
                    reach.is_complete = False
                    break
                reach.archive_files += deleted or 0

    def _holding(self, copies: Copies) -> list[Destination]:
        return [one for one in self._dispatcher.destinations.values() if one.entry.copies == copies]

    def _addresses(self, entry: Revocation) -> dict[str, str]:
        """By pseudonym, for those mailboxes that are here."""
        return {
            name: address
            for address in self._registry.snapshot.mailboxes
            if (name := pseudonym(address)) in entry.messages
        }


def _erase_some(tx: Transaction, name: str, address: str | None, ids: list[str]) -> int:
    if address and (key := mailboxes.key_of(tx.sql, address)):
        ids = removal.one_step_of(tx.sql, key, ids)
        removal.remove(tx, Owner(key, address), ids, "erased")
    else:
        for message_id in ids:
            tombstones.add(tx, name, message_id, "erased")
    return len(ids)
