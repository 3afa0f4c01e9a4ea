"""Lists each [[directory]] on a timer. A listing that fails, or is suddenly empty, removes no one."""

import logging
from collections.abc import Mapping

from gmaild.config.schema import Directory
from gmaild.google.client import Google
from gmaild.google.errors import GoogleError
from gmaild.problems import Problem
from gmaild.registry.registry import Registry
from gmaild.runtime import metrics
from gmaild.runtime.clock import MINUTE, NEVER, Clock
from gmaild.runtime.workqueue import WorkQueue
from gmaild.store.admin.directories import Member, Members
from gmaild.store.failures import Unavailable

RETRY = MINUTE

log = logging.getLogger(__name__)


def identify(addresses: Mapping[str, str], before: Mapping[str, Members]) -> Members:
    """A renamed user keeps their mailbox and its cursor, unless someone else has been given the old address."""
    taken = set(addresses.values())
    earlier = {user: old for members in before.values() for user, (old, _) in members.items() if old not in taken}
    return {user: Member(earlier.get(user, address), address) for user, address in addresses.items()}


class Directories:
    def __init__(self, registry: Registry, clock: Clock, google: Google) -> None:
        self._registry = registry
        self._clock = clock
        self._google = google
        self._sources: dict[str, Directory] = {}
        self.problems: dict[str, Problem] = {}
        self.left_out: dict[str, list[str]] = {}
        self.queue = WorkQueue(clock, self._refresh, workers=1)

    def configure(self, sources: list[Directory]) -> None:
        self._sources = {source.name: source for source in sources}
        self.problems = {name: problem for name, problem in self.problems.items() if name in self._sources}
        self.left_out = {name: members for name, members in self.left_out.items() if name in self._sources}
        for name in self._sources:
            self.queue.wake(name)

    async def _refresh(self, name: str) -> float:
        if not (source := self._sources.get(name)):
            return NEVER
        try:
            addresses, self.left_out[name] = await self._google.directory(source)
            if not addresses:
                return self._failed(source, Problem.of("directory_empty"))
            before = self._registry.maker.declared.listed
            if (members := identify(addresses, before)) != before.get(name):
                await self._registry.import_directory(name, members, self._clock.now())
        except (GoogleError, Unavailable) as error:
            return self._failed(source, error.problem)
        self.problems.pop(name, None)
        return self._clock.monotonic() + source.refresh_interval

    def _failed(self, source: Directory, cause: Problem) -> float:
        metrics.errors.labels("directory").inc()
        self.problems[source.name] = Problem.of("directory_failed", cause, name=source.name)
        log.warning("%s", self.problems[source.name])
        return self._clock.monotonic() + min(RETRY, source.refresh_interval)
