"""Serves every simulated service on one loopback port."""

import ssl
import time
from collections.abc import Callable
from typing import Self

import aiohttp
from aiohttp import web

from gmaild.simulator.directory import Directory
from gmaild.simulator.gmail import Gmail
from gmaild.simulator.mailbox import Mailbox
from gmaild.simulator.oauth import OAuth
from gmaild.simulator.project import GMAIL_PUBLISHER, SERVICE_ACCOUNT, Project
from gmaild.simulator.pubsub import PUBLISHER, SUBSCRIBER, PubSub
from gmaild.simulator.replies import Json, refusals
from gmaild.simulator.writing import GmailWriting


class Simulator:
    url: str

    def __init__(self, now: Callable[[], float] = time.time, port: int = 0, tls: ssl.SSLContext | None = None) -> None:
        self.project = Project(now)
        self.oauth = OAuth(self.project)
        self.pubsub = PubSub(self.project, self.oauth)
        self.gmail = Gmail(self.project, self.pubsub)
        self.writing = GmailWriting(self.project)
        self.directory = Directory(self.project)
        self.app = web.Application(middlewares=[refusals], client_max_size=16 << 20)
        for service in (self.oauth, self.writing, self.gmail, self.pubsub, self.directory):
            self.app.add_routes(service.routes())
        self._port = port
        self._tls = tls

    async def __aenter__(self) -> Self:
        self._runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=self._tls, backlog=2048).start()
        self.url = f"http{'s' * bool(self._tls)}://127.0.0.1:{self._runner.addresses[0][1]}"
        self.pubsub.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=64))
        return self

    async def __aexit__(self, *exception: object) -> None:
        for subscription in self.pubsub.subscriptions.values():
            for task in subscription.pushing:
                task.cancel()
        await self.pubsub.session.close()
        await self._runner.cleanup()

    @property
    def endpoints(self) -> dict[str, str]:
        """All of [google.endpoints], so that nothing can reach a real host."""
        paths = {"token": "/token", "jwks": "/certs", "consent": "/consent", "revoke": "/revoke"}
        return {
            name: self.url + paths.get(name, "") for name in ("gmail", "pubsub", "directory", "iam", "metadata", *paths)
        }

    def mailbox(self, address: str) -> Mailbox:
        if address not in self.project.mailboxes:
            self.project.mailboxes[address] = Mailbox(address, self.project.now, self.pubsub.notify)
        return self.project.mailboxes[address]

    def rename(self, box: Mailbox, address: str) -> None:
        """The old address stays as an alias."""
        box.address = address
        self.project.mailboxes[address] = box

    def give_to_new_account(self, box: Mailbox) -> Mailbox:
        """As when a leaver's address is used again."""
        del self.project.mailboxes[box.address]
        new = self.mailbox(box.address)
        new.head = new.oldest_cursor = box.head + 100_000
        return new

    def provision(self, topic: str, subscription: str, push_config: Json | None = None) -> None:
        """The least that lets notifications flow."""
        self.pubsub.topics.add(topic)
        self.pubsub.grant(topic, PUBLISHER, GMAIL_PUBLISHER)
        self.pubsub.subscribe(subscription, {"topic": topic, "pushConfig": push_config or {}})
        self.pubsub.grant(subscription, SUBSCRIBER, SERVICE_ACCOUNT)
