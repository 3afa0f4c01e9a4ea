"""The parts of the daemon that routes may use."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from gmaild.delivery.dispatcher import Dispatcher
from gmaild.store.readers import Readers
from gmaild.store.transaction import Transaction
from gmaild.sync.fleet import Fleet

MAX_OPENED_MAIL = 4  # each takes a few times its size in memory


class Bell:
    """Rings when events are committed. Readers fetch them from the log, so a slow one holds nothing here."""

    def __init__(self) -> None:
        self.next_ring = asyncio.Event()
        self.is_closing = False

    def committed(self, tx: Transaction) -> None:
        if tx.event_types:
            self.next_ring.set()
            self.next_ring = asyncio.Event()

    def close(self) -> None:
        self.is_closing = True
        self.next_ring.set()

    @staticmethod
    async def wait(ring: asyncio.Event, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await ring.wait()


@dataclass
class Services:
    fleet: Fleet
    dispatcher: Dispatcher
    readers: Readers
    searchers: Readers  # apart from `readers`, so that slow searches hold up only each other
    reload: Callable[[], Awaitable[None]]
    main_token: str = ""
    reload_problem: str | None = None
    bell: Bell = field(default_factory=Bell)
    opened_mail: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_OPENED_MAIL))
