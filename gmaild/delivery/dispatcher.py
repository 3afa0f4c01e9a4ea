"""Keeps one Destination for each in the registry, and the one pool of workers that serves them all."""

from gmaild.delivery.destination import DeliveryResources, Destination
from gmaild.delivery.kinds.database import Postgres
from gmaild.delivery.lanes import Capacity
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


class Dispatcher:
    def __init__(self, db: Database, readers: Readers, registry: Registry, clients: Clients) -> None:
        self.clients = clients
        self.destinations: dict[int, Destination] = {}
        self.mirrors: dict[int, Mirror] = {}  # those among them
        self.queue = WorkQueue[LaneId | int](clients.clock, self._work, LANES_AT_ONCE, MOST_WHILE_RECEIVERS_HANG)
        connections = clients.session.connector.limit if clients.session.connector else 0
        capacity = Capacity(min(connections, MOST_WHILE_RECEIVERS_HANG))
        self._shared = DeliveryResources(db, readers, registry, clients, capacity, self.queue.wake)
        db.after_commit.append(self._committed)
        registry.listeners.append(self._registry_changed)

    def _committed(self, commit: Commit) -> None:
        for event, _, lanes in commit.events:
            for lane in lanes:
                if destination := self.destinations.get(lane.destination):
                    destination.enqueue(lane, event.seq)
        for number in self.mirrors if commit.has_logged_changes else ():
            self.queue.wake(number)
        for lane in commit.rewound:
            if destination := self.destinations.get(lane.destination):
                destination.rewind(lane)
        for lane in commit.dead_letters:
            if destination := self.destinations.get(lane.destination):
                destination.note_dead_letter(lane)
        for lane in commit.rescoped:
            if destination := self.destinations.get(lane.destination):
                destination.rescope(lane.number)
        for mailbox, seqs in commit.erased_events.items():
            for destination in self.destinations.values() if seqs else ():
                destination.withdraw(mailbox, seqs)
        for mailbox in commit.purged:
            for destination in self.destinations.values():
                destination.purge(mailbox)

    async def _work(self, key: LaneId | int) -> float:
        db, destination = self._shared.db, self.destinations.get(key.destination if isinstance(key, LaneId) else key)
        if destination is None or db.is_damaged:
            return NEVER
        try:
            if not db.problem:  # or what was sent could not be recorded, and would be sent again after a restart
                return await (destination.deliver(key) if isinstance(key, LaneId) else destination.do_chores())
        except Unavailable:
            pass
        return self._shared.clients.clock.monotonic() + STORAGE_RETRY

    def _registry_changed(self, change: RegistryChange) -> None:
        for number, entry in change.destinations.items():
            if entry is None:
                self.destinations.pop(number).interrupt()
                self.mirrors.pop(number, None)
            elif number in self.destinations:
                self.destinations[number].update(entry)
            elif entry.kind == Postgres.kind:
                self.destinations[number] = self.mirrors[number] = Mirror(self._shared, entry)
            else:
                self.destinations[number] = Destination(self._shared, entry)
        for number in self.mirrors:  # a mailbox may have come, gone or changed its tags
            self.queue.wake(number)

    def close(self) -> None:
        for mirror in self.mirrors.values():
            mirror.interrupt()
