"""The daemon's ports, and their certificates."""

import logging
import ssl
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from aiohttp import web

from gmaild.config import schema
from gmaild.config.values import Listen
from gmaild.errors import ConfigError, GmaildError
from gmaild.net.outgoing import ENOUGH_FILES, file_limit

SHUTDOWN_TIMEOUT = 1.0


def tls_context(name: str, table: schema.Listener) -> ssl.SSLContext | None:
    if not table.certificate_file:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(table.certificate_file, table.key_file, password=b"")
    except OSError as error:
        raise ConfigError(
            f"{name}.certificate_file and {name}.key_file cannot be used ({error.strerror}). "
            "Give a PEM certificate chain and its unencrypted key."
        ) from None
    return context


class Listeners:
    def __init__(self, stack: AsyncExitStack) -> None:
        self._stack = stack
        self._tables: dict[str, schema.Listener] = {}
        self._certificates: dict[str, ssl.SSLContext | None] = {}
        self._keepalive = 620 if file_limit() >= ENOUGH_FILES else 2  # longer than a load balancer's, if files allow
        self.addresses: dict[str, str] = {}

    async def open_api(self, app: web.Application, table: schema.Api) -> None:
        runner = web.AppRunner(
            app,
            access_log=None,
            shutdown_timeout=SHUTDOWN_TIMEOUT,
            handler_cancellation=True,
            keepalive_timeout=self._keepalive,
        )
        await self._open("api", runner, table, table.listen)

    async def open_public(
        self,
        name: str,
        handle: Callable[[web.BaseRequest], Awaitable[web.Response]],
        table: schema.Push | schema.Connect,
    ) -> None:
        strangers = logging.Logger(name, logging.CRITICAL)  # or each malformed request would be a log line
        server = web.Server(handle, access_log=None, logger=strangers, keepalive_timeout=self._keepalive)
        await self._open(name, web.ServerRunner(server, shutdown_timeout=SHUTDOWN_TIMEOUT), table, table.listen)

    def read_certificates(self) -> Callable[[], None]:
        """Gives what puts them to use, so that a reload can first see that all else is well."""
        renewed = {name: tls_context(name, table) for name, table in self._tables.items()}
        return lambda: self._certificates.update(renewed)

    async def _open(self, name: str, runner: web.BaseRunner, table: schema.Listener, listen: Listen) -> None:
        def use_latest(connection: ssl.SSLObject, *_: object) -> None:
            connection.context = self._certificates[name] or connection.context

        self._tables[name], self._certificates[name] = table, tls_context(name, table)
        if first := self._certificates[name]:
            first.sni_callback = use_latest
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, listen.host, listen.port, ssl_context=first, backlog=1024).start()
        except OSError as error:
            raise GmaildError(
                f"cannot listen on {listen}: {error.strerror}. Free that port, or change {name}.listen."
            ) from None
        self.addresses[name] = f"{listen.rpartition(':')[0]}:{runner.addresses[0][1]}"
