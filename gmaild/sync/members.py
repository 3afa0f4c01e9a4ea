"""Who should be synced: the mailboxes that the config names, and those its directories list."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from fnmatch import fnmatchcase

from msgspec.structs import replace

from gmaild import metrics
from gmaild.clock import MINUTE, NEVER, Clock
from gmaild.config import Config
from gmaild.config.schema import Directory, MailboxSettings
from gmaild.google.client import Google
from gmaild.google.errors import GoogleError
from gmaild.store import directories
from gmaild.store.database import Database, StorageFull
from gmaild.store.directories import Member, Members
from gmaild.workqueue import WorkQueue

RETRY = MINUTE

log = logging.getLogger(__name__)


def wanted(config: Config, listed: Mapping[str, Members]) -> dict[str, MailboxSettings]:
    """A [[mailbox]] overrides a directory, and an earlier directory overrides a later one."""
    named = {mailbox.address: config.settings(mailbox.address, mailbox) for mailbox in config.mailbox}
    found = {
        address: replace(config.settings(address, source), renamed_to=None if listed_as == address else listed_as)
        for source in reversed(config.directory)
        for address, listed_as in listed.get(source.name, {}).values()
        if listed_as not in named and not any(fnmatchcase(listed_as, pattern.lower()) for pattern in source.exclude)
    }
    return {address: settings for address, settings in (found | named).items() if config.owns(address)}


def identify(addresses: Mapping[str, str], before: Mapping[str, Members]) -> Members:
    """A renamed user keeps their mailbox and its cursor, unless someone else has been given the old address."""
    taken = set(addresses.values())
    earlier = {user: old for members in before.values() for user, (old, _) in members.items() if old not in taken}
    return {user: Member(earlier.get(user, address), address) for user, address in addresses.items()}


class Directories:
    """Lists each directory on a timer. A listing that fails, or is suddenly empty, removes no one."""

    def __init__(self, db: Database, clock: Clock, google: Google, changed: Callable[[], Awaitable[None]]) -> None:
        self._db = db
        self._clock = clock
        self._google = google
        self._changed = changed
        self._sources: dict[str, Directory] = {}
        self.problems: dict[str, str] = {}
        self.queue = WorkQueue(clock, self._refresh, workers=1)

    def configure(self, sources: list[Directory]) -> None:
        self._sources = {source.name: source for source in sources}
        self.problems = {name: problem for name, problem in self.problems.items() if name in self._sources}
        for name in self._sources:
            self.queue.wake(name)

    async def _refresh(self, name: str) -> float:
        if not (source := self._sources.get(name)):
            return NEVER
        try:
            addresses = await self._google.directory(source)
            if not addresses:
                return self._failed(source, "it came back empty. If it really is, take it out of the config.")
            before = await self._db.read(directories.load)
            if (members := identify(addresses, before)) != before.get(name) or name in self.problems:
                await self._db.write(directories.save, name, members)
                await self._changed()
        except (GoogleError, StorageFull) as error:
            return self._failed(source, str(error))
        self.problems.pop(name, None)
        return self._clock.now() + source.refresh_interval

    def _failed(self, source: Directory, cause: str) -> float:
        metrics.errors.labels("directory").inc()
        self.problems[source.name] = (
            f"the directory {source.name} was not listed, so its members stay as they were: {cause}"
        )
        log.warning("%s", self.problems[source.name])
        return self._clock.now() + min(RETRY, source.refresh_interval)
