"""Wires the parts together on one loop, and handles signals, reload and shutdown."""

import asyncio
import gc
import logging
import signal
import ssl
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Self

import aiohttp
import msgspec
from aiohttp import web

from gmaild import __version__, systemd
from gmaild.admin import shards
from gmaild.clock import Clock
from gmaild.config import Config
from gmaild.config.values import Listen
from gmaild.delivery.dispatcher import Dispatcher
from gmaild.errors import ConfigError, GmaildError
from gmaild.google.client import Google
from gmaild.intake import pull, push
from gmaild.store import spending
from gmaild.store.database import open_database
from gmaild.store.readers import open_readers
from gmaild.sync.fleet import Fleet
from gmaild.sync.housekeeping import Housekeeping
from gmaild.web import access, app, health
from gmaild.web.services import Services

SEARCH_TIME_LIMIT = 10.0
LISTENER_SHUTDOWN = 1.0
STATUS_INTERVAL = 10.0
OBJECTS_BETWEEN_COLLECTIONS = 50_000  # at Python's default, a tenth of a burst goes on collecting
FIXED_AT_START = ("google", "push", "pull", "quota", "log", "shard")

log = logging.getLogger(__name__)


class Daemon:
    services: Services
    housekeeping: Housekeeping
    api_address: str
    push_address: str | None = None

    def __init__(self, config: Config, load_config: Callable[[], Config], clock: Clock) -> None:
        self._first_config = config
        self._load_config = load_config
        self._clock = clock
        self._tasks: set[asyncio.Task[None]] = set()
        self._reloading = asyncio.Lock()
        self.stopping = asyncio.Event()
        self.has_crashed = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        async with AsyncExitStack() as stack:
            await self._start(stack, self._first_config, self._clock)
            yield self

    def stop_on_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.stopping.set)

    async def reload(self) -> None:
        async with self._reloading:
            systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                await self._configure(self._keep_what_is_fixed(await asyncio.to_thread(self._load_config)))
                log.info("reloaded the config")
            except GmaildError as error:
                self.services.reload_problem = f"the reload failed, so the old config stays in use. {error}"
                log.error("%s", self.services.reload_problem)
                raise
            finally:
                systemd.notify("READY=1")

    def _keep_what_is_fixed(self, new: Config) -> Config:
        old = self.services.fleet.config
        changed = [f"[{table}]" for table in FIXED_AT_START if getattr(new, table) != getattr(old, table)]
        changed += ["api.listen"] * (new.api.listen != old.api.listen) + ["store.path"] * (
            new.store.path != old.store.path
        )
        self.services.reload_problem = f"changes to {', '.join(changed)} wait for a restart." if changed else None
        if changed:
            log.warning("%s", self.services.reload_problem)
        new.api.listen, new.store.path = old.api.listen, old.store.path
        try:
            return msgspec.structs.replace(new, **{table: getattr(old, table) for table in FIXED_AT_START})
        except ValueError:
            raise ConfigError(f"It needs the changes to {', '.join(changed)}: restart instead.") from None

    async def _configure(self, config: Config) -> None:
        self.services.main_token = access.main_token(config, create=True)
        await self.services.dispatcher.configure(config.destinations)  # first, so that no event misses a destination
        await self.services.fleet.configure(config)

    async def _start(self, stack: AsyncExitStack, config: Config, clock: Clock) -> None:
        db = await stack.enter_async_context(open_database(config.store.path, clock))
        await shards.claim(db, config)
        google = await stack.enter_async_context(Google(config, clock))
        await db.read(spending.restore, google.quota, clock.now())
        receivers = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar())
        fleet = Fleet(db, clock, google, config)
        self.services = Services(
            fleet,
            Dispatcher(db, clock, await stack.enter_async_context(receivers), google.pubsub, self.spawn),
            readers=await stack.enter_async_context(open_readers(db.path, 2)),
            searchers=await stack.enter_async_context(open_readers(db.path, 2, SEARCH_TIME_LIMIT)),
            reload=self.reload,
        )
        db.after_commit.append(self.services.bell.committed)
        self.housekeeping = Housekeeping(fleet)
        stack.push_async_callback(self.housekeeping.save_progress)
        stack.push_async_callback(self._cancel_tasks)  # never `users.stop`: the watches outlast a restart
        await self._configure(config)
        await self._open_listeners(stack, config)
        for queue in (fleet.turns, fleet.renewals, fleet.directories.queue, self.housekeeping.queue):
            self.spawn(queue.run())
        if config.pull_subscription:
            self.spawn(pull.run(fleet, config.pull_subscription))

    async def _open_listeners(self, stack: AsyncExitStack, config: Config) -> None:
        api = web.AppRunner(
            app.build(self.services), access_log=None, shutdown_timeout=LISTENER_SHUTDOWN, handler_cancellation=True
        )
        self.api_address = await _listen(stack, api, "api.listen", config.api.listen)
        stack.callback(self.services.bell.close)
        if config.push:
            strangers = logging.Logger("push", logging.CRITICAL)  # or each malformed request would be a log line
            server = web.Server(
                push.PushEndpoint(self.services.fleet, config.push).handle, access_log=None, logger=strangers
            )
            runner = web.ServerRunner(server, shutdown_timeout=LISTENER_SHUTDOWN)
            self.push_address = await _listen(
                stack, runner, "push.listen", config.push.listen, push.tls_context(config.push)
            )

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """If the task dies, so does the process, for systemd to start again."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.critical("a task died, so gmaild is stopping", exc_info=error)
            self.has_crashed = True
            self.stopping.set()

    async def _cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def serve_until_stopped(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, lambda: self.spawn(self._reload_on_signal()))
        self.spawn(self._report_to_systemd())
        await self.stopping.wait()
        systemd.notify("STOPPING=1")
        if self.has_crashed:
            raise GmaildError("stopped after a fault. Nothing is lost: start it again, and report the trace above.")

    async def _reload_on_signal(self) -> None:
        with suppress(GmaildError):
            await self.reload()

    async def _report_to_systemd(self) -> None:
        systemd.notify("READY=1")
        while True:
            counts = msgspec.structs.asdict(health.count(list(self.services.fleet.mailboxes.values())))
            summary = ", ".join(f"{count} {state}" for state, count in counts.items() if count) or "no mailboxes"
            systemd.notify("WATCHDOG=1", f"STATUS={self.services.fleet.db.problem or summary}")
            await asyncio.sleep(min(STATUS_INTERVAL, systemd.watchdog_seconds() / 3))


async def _listen(
    stack: AsyncExitStack, runner: web.BaseRunner, key: str, listen: Listen, tls: ssl.SSLContext | None = None
) -> str:
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    try:
        await web.TCPSite(runner, listen.host, listen.port, ssl_context=tls, backlog=1024).start()
    except OSError as error:
        raise GmaildError(f"cannot listen on {listen}: {error.strerror}. Free that port, or change {key}.") from None
    return f"{listen.rpartition(':')[0]}:{runner.addresses[0][1]}"


async def run(config: Config, load_config: Callable[[], Config]) -> None:
    daemon = Daemon(config, load_config, Clock())
    daemon.stop_on_signals()
    async with daemon.running():
        gc.freeze()  # what start-up made lives for good, and need not be searched for cycles
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        mode = " and ".join(name for name, on in (("push", config.push), ("pull", config.pull)) if on) or "polling only"
        mode += f", {config.shard}" if config.shard else ""
        log.info("gmaild %s is running (%s), with its API on http://%s", __version__, mode, daemon.api_address)
        if not config.api.token:
            log.info("the API token is in %s", config.token_path)
        await daemon.serve_until_stopped()
    log.info("stopped")
