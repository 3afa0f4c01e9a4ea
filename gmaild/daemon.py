"""Wires the parts together on one loop, and handles signals, reload and shutdown."""

import asyncio
import ctypes
import gc
import logging
import signal
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, Self

import msgspec

from gmaild import __version__
from gmaild.admin import shards
from gmaild.config import Config
from gmaild.connect.endpoint import ConnectEndpoint
from gmaild.delivery.dispatcher import Dispatcher
from gmaild.delivery.reminders import Reminders
from gmaild.delivery.sender import Clients
from gmaild.errors import ConfigError, GmaildError
from gmaild.google.client import Google
from gmaild.intake import pull, push
from gmaild.maintenance.attachment_indexer import AttachmentIndexer
from gmaild.maintenance.housekeeping import Housekeeping
from gmaild.maintenance.reparse import Reparser
from gmaild.maintenance.scrubber import Scrubber
from gmaild.net import outgoing
from gmaild.net.listeners import Listeners
from gmaild.privacy.eraser import Eraser
from gmaild.privacy.revocation_log import RevocationLog
from gmaild.problems import Problem
from gmaild.registry.directories import Directories
from gmaild.registry.registry import Registry
from gmaild.runtime import systemd
from gmaild.runtime.clock import Clock
from gmaild.runtime.workqueue import WorkQueue
from gmaild.sandbox.process import ReaderDown
from gmaild.sandbox.scheduler import Sandbox, Source
from gmaild.store.mail.attachment_texts import AttachmentTexts
from gmaild.store.open_database import once_unlocked, open_database
from gmaild.store.readers import Readers, open_readers
from gmaild.store.sync import fetches
from gmaild.sync import quota_ledger, status
from gmaild.sync.context import Deployment
from gmaild.sync.fetch.decode_message import decode_raw
from gmaild.sync.supervisor import Supervisor
from gmaild.web import access, app
from gmaild.web.rule_notes import RuleNotes
from gmaild.web.services import Services

SEARCH_TIME_LIMIT = 10.0
STATUS_INTERVAL = 10.0
RECEIVERS_SHARE_OF_FILES = 0.15
OBJECTS_BETWEEN_COLLECTIONS = 50_000  # at Python's default, a tenth of a burst goes on collecting
FIXED_TABLES = ("google", "push", "pull", "connect", "network", "quota", "log", "shard")
FIXED_KEYS = (
    ("api", "listen"),
    ("api", "certificate_file"),
    ("api", "key_file"),
    ("store", "path"),
    ("store", "key_file"),
)

log = logging.getLogger(__name__)


class Daemon:
    services: Services
    listeners: Listeners
    queues: list[WorkQueue[Any]]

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
        """All or nothing: whatever can fail is done before anything changes."""
        async with self._reloading:
            systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                config, waiting = _keep_what_is_fixed(self.services.config, await asyncio.to_thread(self._load_config))
                use_certificates = self.listeners.read_certificates()
                await self._configure(config)
                use_certificates()
                self.services.reload_problem = waiting
                log.log(
                    logging.WARNING if waiting else logging.INFO,
                    "reloaded the config%s",
                    f", but {waiting}" if waiting else "",
                )
            except (GmaildError, OSError) as error:
                self.services.reload_problem = Problem.of("reload_failed", said=str(error))
                log.error("%s", self.services.reload_problem)
                raise error if isinstance(error, GmaildError) else ConfigError(str(error)) from None
            finally:
                systemd.notify("READY=1")

    async def _configure(self, config: Config) -> None:
        token = access.main_token(config, create=True)
        await self.services.registry.import_config(config, self._clock.now())
        self.services.main_token = token
        self.services.directories.configure(config.directory)

    async def _start(self, stack: AsyncExitStack, config: Config, clock: Clock) -> None:
        async def readers(time_limit: float = float("inf")) -> Readers:
            pool = await stack.enter_async_context(open_readers(db.path, 2, time_limit))
            pool.when_damaged = db.report
            return pool

        db = await stack.enter_async_context(open_database(config.store.path, clock))
        await once_unlocked(partial(shards.claim, db, config))
        google = await stack.enter_async_context(Google(config, clock))
        await db.read(quota_ledger.restore, google.quota, clock.monotonic())
        receivers = await stack.enter_async_context(google.network.session(RECEIVERS_SHARE_OF_FILES))
        sandbox, registry = await stack.enter_async_context(Sandbox()), Registry(db)
        supervisor = Supervisor(
            db, clock, sandbox, google, registry, Deployment(config.topic, bool(config.shard), config.owns)
        )
        searchers = await readers(SEARCH_TIME_LIMIT)
        texts = AttachmentTexts(db, sandbox, lambda: registry.config.sync.read_attachments)
        clients = Clients(
            clock, google.network, receivers, google.pubsub, sandbox, texts, await readers(), db.path.parent
        )
        dispatcher = Dispatcher(db, clients.readers, registry, clients, supervisor.is_catching_up)
        scrubber = Scrubber(db, clock)
        eraser = Eraser(db, clock, registry, dispatcher, scrubber)
        self.services = services = Services(
            clock,
            db,
            sandbox,
            google,
            registry,
            Directories(registry, clock, google),
            supervisor,
            dispatcher,
            scrubber,
            Reparser(db, clock, sandbox, registry),
            texts,
            AttachmentIndexer(db, clock, registry, texts),
            readers=await readers(),
            searchers=searchers,
            eraser=eraser,
            revocations=RevocationLog(db, clock, registry, eraser),
            rule_notes=RuleNotes(db, searchers, registry),
            reload=self.reload,
        )
        housekeeping = Housekeeping(db, clock, registry, supervisor, google.quota)
        stack.push_async_callback(housekeeping.save_progress)
        stack.callback(supervisor.abandon_downloads)
        stack.callback(services.dispatcher.close)
        stack.push_async_callback(self._cancel_tasks)  # never `users.stop`: the watches outlast a restart
        await once_unlocked(partial(db.write, fetches.cap_waits, clock.monotonic()))
        await once_unlocked(partial(db.write, services.reparser.plan))
        await once_unlocked(partial(self._configure, config))
        await once_unlocked(services.revocations.enforce)
        db.problem = None  # a lock that was waited out
        await self._open_listeners(stack, config)
        self.queues = [supervisor.turns, supervisor.renewals, supervisor.judgements, housekeeping.queue]
        self.queues += [
            part.queue
            for part in (
                services.dispatcher,
                services.directories,
                Reminders(db, clock, supervisor),
                services.scrubber,
                services.eraser,
                services.reparser,
                services.attachment_indexer,
            )
        ]
        for queue in self.queues:
            self.spawn(queue.run())
        self.spawn(_start_a_worker(sandbox))
        if config.pull_subscription:
            self.spawn(pull.run(supervisor, google.pubsub, config.pull_subscription))
        else:
            await supervisor.report_subscription(None)

    async def _open_listeners(self, stack: AsyncExitStack, config: Config) -> None:
        self.listeners, services = Listeners(stack), self.services
        await self.listeners.open_api(app.build(services), config.api)
        stack.callback(services.db.tail.close)
        if config.push:
            await self.listeners.open_public(
                "push", push.PushEndpoint(services.supervisor, services.google, config.push).handle, config.push
            )
        if config.connect:
            await self.listeners.open_public(
                "connect", ConnectEndpoint(services, config.connect).handle, config.connect
            )

    @property
    def api_url(self) -> str:
        return f"http{'s' * bool(self._first_config.api.certificate_file)}://{self.listeners.addresses['api']}"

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
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])  # one that came during the start is taken now
        self.spawn(self._report_to_systemd())
        await self.stopping.wait()
        systemd.notify("STOPPING=1")
        await self.services.dispatcher.finish_requests()
        if self.has_crashed:
            raise GmaildError("stopped after a fault. Nothing is lost: start it again, and report the trace above.")

    async def _reload_on_signal(self) -> None:
        with suppress(GmaildError):
            await self.reload()

    async def _report_to_systemd(self) -> None:
        systemd.notify("READY=1")
        while True:
            counts = msgspec.structs.asdict(status.count(self.services.supervisor.mailboxes.values()))
            summary = ", ".join(f"{count} {state}" for state, count in counts.items() if count) or "no mailboxes"
            systemd.notify("WATCHDOG=1", f"STATUS={self.services.db.problem or summary}")
            await asyncio.sleep(min(STATUS_INTERVAL, systemd.watchdog_seconds() / 3))


async def _start_a_worker(sandbox: Sandbox) -> None:
    """Spares the first mail that wait, and finds out what the workers lack."""
    with suppress(ReaderDown):
        await sandbox.read(decode_raw, Source.of(b""))


def _keep_what_is_fixed(old: Config, new: Config) -> tuple[Config, Problem | None]:
    changed = [f"[{table}]" for table in FIXED_TABLES if getattr(new, table) != getattr(old, table)]
    for table, key in FIXED_KEYS:
        if getattr(getattr(new, table), key) != (value := getattr(getattr(old, table), key)):
            changed.append(f"{table}.{key}")
            setattr(getattr(new, table), key, value)
    try:
        kept = msgspec.structs.replace(new, **{table: getattr(old, table) for table in FIXED_TABLES})
    except ValueError:
        raise ConfigError(f"It needs the changes to {', '.join(changed)}: restart instead.") from None
    return kept, Problem.of("restart_needed", keys=", ".join(changed)) if changed else None


def _return_large_buffers_to_the_system() -> None:
    """glibc otherwise keeps freed buffers of up to 32 MB, for each thread, and a run of large mail adds them up."""
    mmap_threshold, from_bytes = -3, 1 << 20
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(mmap_threshold, from_bytes)


async def run(config: Config, load_config: Callable[[], Config]) -> None:
    _return_large_buffers_to_the_system()
    outgoing.allow_more_files()
    if outgoing.file_limit() < outgoing.ENOUGH_FILES:
        log.warning(
            "the process may open only %d files, so it makes few calls at once. Raise LimitNOFILE, or `ulimit -n`.",
            outgoing.file_limit(),
        )
    daemon = Daemon(config, load_config, Clock())
    async with daemon.running():
        daemon.stop_on_signals()  # only now, so that a start which waits for a lock can be ended
        gc.freeze()  # what start-up made lives for good, and need not be searched for cycles
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        mode = " and ".join(name for name, on in (("push", config.push), ("pull", config.pull)) if on) or "polling only"
        mode += f", {config.shard}" if config.shard else ""
        log.info("gmaild %s is running (%s), with its API on %s", __version__, mode, daemon.api_url)
        if not config.api.token:
            log.info("the API token is in %s", config.token_path)
        await daemon.serve_until_stopped()
    log.info("stopped")
