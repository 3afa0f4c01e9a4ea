"""Carries each erasure through the store, the archives, the disk and the databases, until all are clear.

Every step can be run again from the start, as after a kill.
"""

import asyncio
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

from gmaild.config.schema import Copies
from gmaild.delivery.destination import Destination
from gmaild.delivery.dispatcher import Dispatcher
from gmaild.delivery.kinds import KINDS
from gmaild.maintenance.scrubber import Scrubber
from gmaild.privacy.revocation_file import RevocationFile
from gmaild.problems import Problem
from gmaild.registry.registry import Registry
from gmaild.runtime.clock import MINUTE, NEVER, Backoff, Clock
from gmaild.runtime.workqueue import WorkQueue
from gmaild.store.admin import erasures, revocations
from gmaild.store.admin.audit import pseudonym
from gmaild.store.admin.erasures import Erasure
from gmaild.store.admin.registrations import DestinationRegistration
from gmaild.store.admin.revocations import Revocation
from gmaild.store.database import Database
from gmaild.store.failures import Unavailable
from gmaild.store.mail import messages, removal, tombstones
from gmaild.store.mail.erasable import Months
from gmaild.store.sync import mailboxes
from gmaild.store.transaction import Commit, MailboxRef, Sql, Transaction

LONGEST_RETRY = 5 * MINUTE
_COPIES_BY_KIND = {kind.kind: kind.copies for kind in KINDS}

log = logging.getLogger(__name__)


@dataclass
class Progress:
    """How far one erasure has come since gmaild started."""

    done: int = 0
    total: int = 0
    archive_files: int = 0
    has_left_store: bool = False
    obstacles: list[Problem] = field(default_factory=list)  # the places that its last try did not clear
    backoff: Backoff = field(default_factory=Backoff)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Eraser:
    def __init__(
        self, db: Database, clock: Clock, registry: Registry, dispatcher: Dispatcher, scrubber: Scrubber
    ) -> None:
        self._db = db
        self._clock = clock
        self._registry = registry
        self._dispatcher = dispatcher
        self._scrubber = scrubber
        self.file = RevocationFile(db)
        self.under_way: dict[str, Progress] = {}
        self.queue = WorkQueue(clock, self._try_if_due, workers=2)
        db.after_commit.append(self._committed)

    def _committed(self, commit: Commit) -> None:
        for erasure_id in commit.erasures:
            self.under_way.setdefault(erasure_id, Progress())
            self.queue.wake(erasure_id)

    @property
    def obstacles(self) -> list[Problem]:
        found = (obstacle for progress in self.under_way.values() for obstacle in progress.obstacles)
        return list({str(obstacle): obstacle for obstacle in found}.values())

    async def begin(self, entry: Revocation) -> Progress:
        """Stores the task. From then on it is carried out, whatever happens."""
        addresses = [address for address in self._registry.snapshot.mailboxes if pseudonym(address) in entry.messages]
        progress = Progress()

        def add(tx: Transaction) -> None:
            erasures.add(tx, Erasure(entry, addresses))
            tx.on_commit(lambda: self.under_way.update({entry.id: progress}))

        await self._db.write(add)
        return progress

    async def resume(self) -> None:
        """Clears the store at a start, before anything is served or sent. The other places follow."""
        for erasure_id in await self._db.read(erasures.ids):
            if erasure := await self._db.read(erasures.load, erasure_id):
                await self._clear_store(erasure, self.under_way.setdefault(erasure_id, Progress()))
                self.queue.wake(erasure_id)

    async def try_all(self) -> None:
        for erasure_id, progress in list(self.under_way.items()):
            progress.backoff.cut_short()
            await self._try_if_due(erasure_id)

    async def count_files(self, months: Months) -> int | None:
        """Counts this mail's files in all archives. Returns None if one cannot be asked."""
        total = 0
        for archive in self.holding("files"):
            for address, ids in months.items():
                found = await archive.erase(address, ids, dry_run=True)
                if isinstance(found, Problem):
                    return None
                total += found
        return total

    def holding(self, copies: Copies) -> list[Destination]:
        return [one for one in self._dispatcher.destinations.values() if one.entry.copies == copies]

    async def _try_if_due(self, erasure_id: str) -> float:
        if not (progress := self.under_way.get(erasure_id)):
            return NEVER
        async with progress.lock:
            if progress.backoff.until > self._clock.monotonic():
                return progress.backoff.until
            try:
                erasure = await self._db.read(erasures.load, erasure_id)
                progress.obstacles = await self._clear_all(erasure, progress) if erasure else []
                if not progress.obstacles:
                    await self._db.write(erasures.finish, erasure_id)
                    self.under_way.pop(erasure_id, None)
                    return NEVER
            except Unavailable as error:
                progress.obstacles = [_obstacle("gmaild's own files", error.problem)]
            except Exception as error:
                log.exception("an erasure failed, and will be tried again")
                progress.obstacles = [_obstacle("every place", Problem.fault(error))]
            if not progress.backoff.count:
                log.warning("%s", progress.obstacles[0])
            progress.backoff.fail(progress.obstacles[0], self._clock.monotonic(), 2, LONGEST_RETRY)
            return progress.backoff.until

    async def _clear_all(self, erasure: Erasure, progress: Progress) -> list[Problem]:
        entry = erasure.entry
        if not await self._db.read(revocations.is_applied, entry):
            await self.file.append(entry)
        if not progress.has_left_store:
            await self._clear_store(erasure, progress)
        months = {address: entry.messages[pseudonym(address)] for address in erasure.addresses}
        if entry.action == "refuse":  # a resync lets such mail back in once its label is gone
            months = await self._db.read(_not_stored, months)
        obstacles = await self._clear_destinations("files", months, progress) if entry.archives else []
        if entry.action == "erase":  # refusals can be many, and wait for the scrubber's own round
            await self._scrubber.scrub(whole_index=not progress.backoff.count)
            if self._scrubber.is_held_up:
                obstacles.append(_obstacle("the write-ahead log", Problem("reader_open")))
        obstacles += await self._clear_destinations("rows", months, progress)
        return obstacles + list(self._absent_destinations(entry))

    async def _clear_store(self, erasure: Erasure, progress: Progress) -> None:
        addresses = {pseudonym(address): address for address in erasure.addresses}
        progress.done = 0
        progress.total = sum(map(len, erasure.entry.messages.values()))
        if erasure.entry.action == "refuse":  # that mail left the store as the task was added
            progress.done = progress.total
            return
        for name, months in erasure.entry.messages.items():
            ids = sorted(months)
            while ids:
                count = await self._db.write(_erase_some, name, addresses.get(name), ids[: removal.MESSAGES_PER_STEP])
                progress.done += count
                del ids[:count]
        progress.has_left_store = True

    async def _clear_destinations(self, copies: Copies, months: Months, progress: Progress) -> list[Problem]:
        obstacles = []
        for destination in self.holding(copies):
            for address, ids in months.items():
                deleted = await destination.erase(address, ids)
                if isinstance(deleted, Problem):
                    obstacles.append(_obstacle(f"the {destination.entry.kind} {destination.entry.name}", deleted))
                    break
                progress.archive_files += deleted
        return obstacles

    def _absent_destinations(self, entry: Revocation) -> Iterator[Problem]:
        """One that left the config during the erasure may be put back, for as long as the registry remembers it."""
        for row in self._registry.snapshot.all_rows(DestinationRegistration):
            copies = _COPIES_BY_KIND.get(row.kind)
            is_wanted = copies == "rows" or (copies == "files" and entry.archives)
            if is_wanted and row.source == "config" and row.removed_at and row.removed_at >= entry.at:
                yield _obstacle(f"the {row.kind} {row.name}", Problem("left_the_config"))


def _obstacle(place: str, cause: Problem) -> Problem:
    return Problem.of("erasure_unfinished", cause, place=place)


def _not_stored(sql: Sql, months: Months) -> Months:
    absent = {}
    for address, ids in months.items():
        stored = messages.stored(sql, mailboxes.key_of(sql, address) or 0, ids)
        absent[address] = {message_id: month for message_id, month in ids.items() if message_id not in stored}
    return absent


def _erase_some(tx: Transaction, name: str, address: str | None, ids: list[str]) -> int:
    if address and (key := mailboxes.key_of(tx.sql, address)):
        ids = removal.one_step_of(tx.sql, key, ids)
        removal.remove(tx, MailboxRef(key, address), ids, "erased")
    else:
        for message_id in ids:
            tombstones.add(tx, name, message_id, "erased")
    return len(ids)
