"""Keeps one Destination for each in the registry, and the one pool of workers that serves them all."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from gmaild.delivery.destination import DeliveryResources, Destination
from gmaild.delivery.lanes import Capacity
from gmaild.delivery.outbox import Outbox
from gmaild.delivery.postgres.mirror import Mirror
from gmaild.delivery.sender import Clients
from gmaild.registry.registry import Registry, RegistryChange
from gmaild.runtime.clock import NEVER
from gmaild.runtime.workqueue import WorkQueue
from gmaild.store.database import Database
from gmaild.store.failures import Unavailable
from gmaild.store.readers import Readers
from gmaild.store.transaction import Commit, LaneId

LANES_AT_ONCE = 64
MOST_WHILE_RECEIVERS_HANG = 2048
STORAGE_RETRY = 2.0
STOP_PATIENCE = 20.0  # within the unit's TimeoutStopSec


class Dispatcher:
    def __init__(
        self,
        db: Database,
        readers: Readers,
        registry: Registry,
        clients: Clients,
        is_catching_up: Callable[[str], bool],
    ) -> None:
        self.clients = clients
        self.destinations: dict[int, Destination] = {}
        self._outboxes: dict[int, Outbox] = {}  # each destination is also in one of these two
        self._mirrors: set[int] = set()
        self.queue = WorkQueue[LaneId | int](clients.clock, self._work, LANES_AT_ONCE, MOST_WHILE_RECEIVERS_HANG)
        connections = clients.session.connector.limit if clients.session.connector else 0
        capacity = Capacity(min(connections, MOST_WHILE_RECEIVERS_HANG))
        self._shared = DeliveryResources(db, readers, registry, clients, capacity, self.queue.wake, is_catching_up)
        db.after_commit.append(self._committed)
        registry.listeners.append(self._registry_changed)

    def _committed(self, commit: Commit) -> None:
        for event, _, lanes in commit.events:
            for lane in lanes:
                if outbox := self._outboxes.get(lane.destination):
                    outbox.enqueue(lane, event.seq)
        for number in self._mirrors if commit.has_logged_changes else ():
            self.queue.wake(number)
        for lane in commit.rewound:
            if outbox := self._outboxes.get(lane.destination):
                outbox.rewind(lane)
        for lane in commit.dead_letters:
            if outbox := self._outboxes.get(lane.destination):
                outbox.note_dead_letter(lane)
        for lane in commit.rescoped:
            if outbox := self._outboxes.get(lane.destination):
                outbox.rescope(lane.number)
        for mailbox, seqs in commit.erased_events.items():
            for outbox in self._outboxes.values() if seqs else ():
                outbox.withdraw(mailbox, seqs)
        for mailbox in commit.purged:
            for outbox in self._outboxes.values():
                outbox.purge(mailbox)

    async def _work(self, key: LaneId | int) -> float:
        db, destination = self._shared.db, self.destinations.get(key.destination if isinstance(key, LaneId) else key)
        if destination is None or db.is_damaged:
            return NEVER
        try:
            if not db.problem:  # or what was sent could not be recorded, and would be sent again after a restart
                return await (
                    self._outboxes[key.destination].deliver(key) if isinstance(key, LaneId) else destination.run()
                )
        except Unavailable:
            pass
        return self._shared.clients.clock.monotonic() + STORAGE_RETRY

    def _registry_changed(self, change: RegistryChange) -> None:
        for number, entry in change.destinations.items():
            if entry is None:
                self.destinations.pop(number).close()
                self._outboxes.pop(number, None)
                self._mirrors.discard(number)
            elif number in self.destinations:
                self.destinations[number].update(entry)
            elif entry.judges_on_arrival:
                self.destinations[number] = self._outboxes[number] = Outbox(self._shared, entry)
            else:
                self.destinations[number] = Mirror(self._shared, entry)
                self._mirrors.add(number)
        for number in self._mirrors:  # a mailbox may have come, gone or changed its tags
            self.queue.wake(number)

    async def finish_requests(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_PATIENCE):
                await asyncio.gather(*(outbox.finish_requests() for outbox in self._outboxes.values()))

    def close(self) -> None:
        for number in self._mirrors:
            self.destinations[number].close()
