"""Google, as one config reaches it."""

from contextlib import AsyncExitStack
from pathlib import Path
from types import TracebackType
from typing import Self

from gmaild.config import Config, schema
from gmaild.google import directory
from gmaild.google.auth import Auth
from gmaild.google.credentials import Credentials
from gmaild.google.gmail import Gmail
from gmaild.google.http import Http
from gmaild.google.pubsub import PubSub
from gmaild.google.pubsub_admin import PubSubAdmin
from gmaild.google.quota import Quota
from gmaild.net.outgoing import Network
from gmaild.runtime.clock import Clock

PUBSUB_SHARE_OF_FILES = 0.05


class Google:
    def __init__(self, config: Config, clock: Clock) -> None:
        self._config = config
        self._clock = clock
        self.endpoints = config.google.endpoints
        self.network = Network(config.network)
        self.quota = Quota(clock, config.quota, config.shard.count if config.shard else 1)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            self.http = Http(self._clock, self.network, spool_folder=self._config.store.path.parent)
            stack.push_async_callback(self.http.close)
            self.auth = Auth(self.http, self._config.google)
            # Apart from Gmail's, so that calls which hang there cannot keep notifications out.
            session = await stack.enter_async_context(self.network.session(PUBSUB_SHARE_OF_FILES))
            self.pubsub = PubSub(self._clock, session, self.endpoints.pubsub, self.auth.project)
            self._open = stack.pop_all()
        return self

    async def __aexit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        await self._open.aclose()

    def gmail(self, address: str, credentials: Credentials) -> Gmail:
        return Gmail(self.http, self.endpoints.gmail, address, self.auth.mailbox(address, credentials), self.quota)

    async def directory(self, source: schema.Directory) -> directory.Listed:
        return await directory.list_addresses(self.http, self.auth, self.endpoints.directory, source)

    def pubsub_admin(self, credentials: Path | None) -> PubSubAdmin:
        token = self.auth.from_file(credentials) if credentials else self.auth.project
        return PubSubAdmin(self.http, self.endpoints.pubsub, token)
