"""The destinations in the config, each with its own queue so that one that is down delays no other."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

import aiohttp

from gmaild.clock import Clock
from gmaild.config import schema
from gmaild.delivery.destination import Destination
from gmaild.delivery.publish import PublishSender
from gmaild.delivery.sender import Sender
from gmaild.delivery.webhook import WebhookSender
from gmaild.google.pubsub import PubSub
from gmaild.mail import query
from gmaild.store import deliveries, events
from gmaild.store.database import Database
from gmaild.store.transaction import Filter, Transaction

Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
REPLAYED_PER_COMMIT = 500

log = logging.getLogger(__name__)


def filter_of(destination: schema.Destination) -> Filter:
    return Filter(
        types=frozenset(destination.events) if destination.events else None,
        mailboxes=frozenset(destination.mailboxes) if destination.mailboxes else None,
        query=query.parse(destination.query) if destination.query.strip() else None,
    )


class Dispatcher:
    def __init__(
        self, db: Database, clock: Clock, session: aiohttp.ClientSession, pubsub: PubSub, spawn: Spawn
    ) -> None:
        self._db = db
        self._clock = clock
        self._session = session
        self._pubsub = pubsub
        self._spawn = spawn
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self.destinations: dict[str, Destination] = {}
        db.after_commit.append(self._committed)

    async def configure(self, configs: list[schema.Webhook | schema.Publish]) -> None:
        """A new destination starts from now. One that is removed keeps its backlog for as long as events are kept."""
        self._db.routes = [(config.name, filter_of(config)) for config in configs]
        for name in self.destinations.keys() - {config.name for config in configs}:
            del self.destinations[name]
            self._tasks.pop(name).cancel()
        for config in configs:
            if destination := self.destinations.get(config.name):
                destination.config, destination.sender = config, self._sender(config)
            else:
                destination = Destination(self._db, self._clock, config, self._sender(config))
                self.destinations[config.name] = destination
                self._tasks[config.name] = self._spawn(destination.queue.run())
        for destination in self.destinations.values():
            await destination.wake_all()
        for name in await self._db.read(deliveries.destinations) - self.destinations.keys():
            log.warning("%s is not in the config, and is still owed events. Put it back before they age out.", name)

    async def resend(self, destination: Destination, seq: int | None) -> int:
        """One dead letter, or all of them."""
        count = await self._db.write(deliveries.resend, destination.config.name, seq)
        await destination.wake_all()
        return count

    async def replay(self, destination: Destination, after: int) -> int:
        wanted, last, count = filter_of(destination.config), self._db.last_seq, 0
        while after < last:
            page = await self._db.read(events.read, after, wanted, self._clock.now(), REPLAYED_PER_COMMIT)
            seqs = [event.seq for event in page.events if event.seq <= last]
            await self._db.write(deliveries.replay, destination.config.name, seqs)
            after, count = last if page.is_last else page.next_after, count + len(seqs)
        return count

    def _sender(self, config: schema.Webhook | schema.Publish) -> Sender:
        if isinstance(config, schema.Webhook):
            return WebhookSender(self._session, self._clock, config)
        return PublishSender(self._pubsub, config.topic)

    def _committed(self, tx: Transaction) -> None:
        for lane in tx.lanes:
            if destination := self.destinations.get(lane.destination):
                destination.queue.wake(lane)
