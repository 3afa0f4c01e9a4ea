"""Who should be synced: the mailboxes that the config names, and those its directories list."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from fnmatch import fnmatchcase

from gmaild import metrics
from gmaild.clock import MINUTE, NEVER, Clock
from gmaild.config import Config
from gmaild.config.schema import Directory, MailboxSettings
from gmaild.google.client import Google
from gmaild.google.errors import GoogleError
from gmaild.store import mailboxes
from gmaild.store.database import Database, StorageFull
from gmaild.workqueue import WorkQueue

RETRY = MINUTE

log = logging.getLogger(__name__)


def wanted(config: Config, members: Mapping[str, set[str]]) -> dict[str, MailboxSettings]:
    """A [[mailbox]] overrides a directory, and an earlier directory overrides a later one."""
    settings = {
        address: config.settings(address, source)
        for source in reversed(config.directory)
        for address in members.get(source.name, ())
        if not any(fnmatchcase(address, pattern.lower()) for pattern in source.exclude)
    }
    settings |= {mailbox.address: config.settings(mailbox.address, mailbox) for mailbox in config.mailbox}
    return {address: chosen for address, chosen in settings.items() if config.owns(address)}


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
            if addresses != (await self._db.read(mailboxes.members)).get(name) or name in self.problems:
                await self._db.write(mailboxes.save_members, name, addresses)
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
