"""One Pub/Sub subscription's messages: waiting, leased to a puller, or being pushed until they are acknowledged."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp

from gmaild.simulator.replies import Json

PUSH_RETRY = 0.1
MAX_PUSH_ATTEMPTS = 600
_ack_numbers = itertools.count(1)


class Subscription:
    def __init__(self, settings: Json, push: Callable[[Json, Json], Awaitable[int]]) -> None:
        self.settings = settings
        self.waiting: deque[Json] = deque()
        self.leased: dict[str, tuple[float, Json]] = {}
        self.pushing: set[asyncio.Task[None]] = set()
        self._push = push
        self._arrived = asyncio.Event()

    @property
    def unacknowledged(self) -> int:
        return len(self.waiting) + len(self.leased) + len(self.pushing)

    def add(self, message: Json) -> None:
        if self.settings["pushConfig"].get("pushEndpoint"):
            task = asyncio.create_task(self._push_until_acknowledged(message))
            self.pushing.add(task)
            task.add_done_callback(self.pushing.discard)
        else:
            self.waiting.append(message)
            self._arrived.set()

    async def pull(self, limit: int, patience: float) -> list[Json]:
        now = time.monotonic()
        self.waiting += [self.leased.pop(key)[1] for key, (deadline, _) in list(self.leased.items()) if deadline <= now]
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while not self.waiting:
                    self._arrived.clear()
                    await self._arrived.wait()
        taken = {
            f"ack-{next(_ack_numbers)}": self.waiting.popleft() for _ in range(min(limit, 1000, len(self.waiting)))
        }
        deadline = time.monotonic() + self.settings["ackDeadlineSeconds"]
        self.leased |= {ack_id: (deadline, message) for ack_id, message in taken.items()}
        return [{"ackId": ack_id, "message": message} for ack_id, message in taken.items()]

    async def _push_until_acknowledged(self, message: Json) -> None:
        for _ in range(MAX_PUSH_ATTEMPTS):
            with suppress(aiohttp.ClientError, TimeoutError):
                if await self._push(self.settings, message) in (200, 201, 202, 204):
                    return
            await asyncio.sleep(PUSH_RETRY)
