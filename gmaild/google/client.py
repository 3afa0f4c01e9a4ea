"""Google, as one config reaches it."""

from pathlib import Path
from types import TracebackType
from typing import Self

from gmaild.clock import Clock
from gmaild.config import Config, schema
from gmaild.google import directory
from gmaild.google.auth import Auth
from gmaild.google.gmail import Gmail
from gmaild.google.http import Http
from gmaild.google.pubsub import PubSub
from gmaild.google.pubsub_admin import PubSubAdmin
from gmaild.google.quota import Quota


class Google:
    def __init__(self, config: Config, clock: Clock) -> None:
        self._config = config
        self._clock = clock
        self.endpoints = config.google.endpoints
        self.quota = Quota(clock, config.quota, config.shard.count if config.shard else 1)

    async def __aenter__(self) -> Self:
        self.http = Http(self._clock, spool_folder=self._config.store.path.parent)
        try:
            self.auth = Auth(self.http, self._config.google)
        except BaseException:
            await self.http.close()
            raise
        self.pubsub = PubSub(self.http, self.endpoints.pubsub, self.auth.project)
        return self

    async def __aexit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        await self.http.close()

    def gmail(self, settings: schema.MailboxSettings) -> Gmail:
        address = settings.renamed_to or settings.address
        return Gmail(
            self.http, self.endpoints.gmail, address, self.auth.mailbox(address, settings.credentials_file), self.quota
        )

    async def directory(self, source: schema.Directory) -> dict[str, str]:
        return await directory.list_addresses(self.http, self.auth, self.endpoints.directory, source)

    def pubsub_admin(self, credentials: Path | None) -> PubSubAdmin:
        token = self.auth.from_file(credentials) if credentials else self.auth.project
        return PubSubAdmin(self.http, self.endpoints.pubsub, token)
