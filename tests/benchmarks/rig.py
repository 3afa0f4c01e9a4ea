"""The program under test in its own process, and this one as Google, the load and the receiver."""

import asyncio
import base64
import gzip
import itertools
import json
import re
import signal
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import psutil
from aiohttp import web

from gmaild.runtime.clock import NEVER, Clock
from gmaild.simulator.mailbox import Watch
from tests.benchmarks import corpus
from tests.support import until
from tests.support.process import daemon_process, free_port, launch
from tests.support.world import PUSH_ACCOUNT, PUSH_URL, SUBSCRIPTION, TOPIC, World

MAIL = corpus.messages()
_STORED = "SELECT coalesce(max(rowid), 0) FROM messages"


def percentile(values, rank):
    return statistics.quantiles(values, n=100, method="inclusive")[rank - 1]


@web.middleware
async def _gzip(request, handler):
    response = await handler(request)
    if request.path.startswith("/gmail/"):
        assert "gzip" in request.headers["User-Agent"]  # Google asks for that
        # Not by aiohttp, whose threads and higher level would take a tenth of the cores from the program under test.
        response.body = gzip.compress(response.body or b"", 1)
        response.headers["Content-Encoding"] = "gzip"
    return response


@asynccontextmanager
async def stage(mailboxes=300, compresses=False, **simulator):
    with tempfile.TemporaryDirectory(prefix="gmaild-bench-") as folder:
        world = World(Path(folder), Clock(), **simulator)
        world.google.app.middlewares.extend([_gzip] * compresses)
        async with world:
            world.boxes = [world.add(f"user{number}@acme.com") for number in range(mailboxes)]
            world.sent_at = {}
            world.push_port, world.pubsub.pull_patience = free_port(), 50
            world.config["push"]["listen"] = f"127.0.0.1:{world.push_port}"
            world.pubsub.proxies[PUSH_URL] = f"http://127.0.0.1:{world.push_port}/pubsub"
            del world.config["google"]["endpoints"]["revoke"]  # nothing is revoked here, and 1.0 has no such key
            yield world


class Subject:
    """Measures one process, and its database, from outside."""

    def __init__(self, pid, database):
        self.process, self.database = psutil.Process(pid), database

    def cpu(self):
        """With that of the workers, whether they are running or have ended."""
        seconds = sum(self.process.cpu_times()[:4])
        for child in self.process.children():
            with suppress(psutil.NoSuchProcess):
                seconds += sum(child.cpu_times()[:2])
        return seconds

    def megabytes(self, field="VmHWM"):
        """With that of the workers that are running. The libraries that they share count once for each."""
        kilobytes = 0
        for process in (self.process, *self.process.children()):
            with suppress(OSError):
                kilobytes += sum(
                    map(int, re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()))
                )
        return kilobytes / 1024

    def bytes_written(self):
        return self.process.io_counters().write_chars

    def stored(self):
        with closing(sqlite3.connect(self.database)) as sql:
            return sql.execute(_STORED).fetchone()[0]

    async def until_stored(self, count):
        with closing(sqlite3.connect(self.database)) as sql:  # one, since each would parse the whole schema
            while sql.execute(_STORED).fetchall()[0][0] < count:
                await asyncio.sleep(0.02)

    async def until_quiet(self):
        before = None
        while before is None or self.cpu() - before > 0.05:
            before = self.cpu()
            await asyncio.sleep(2.5)  # longer than gmaild waits before a second look


@asynccontextmanager
async def gmaild(world, **environment):
    async with daemon_process(world, **environment) as daemon:
        draining = asyncio.create_task(daemon.process.stdout.read())
        subject = Subject(daemon.process.pid, world.folder / "gmaild.db")
        await subject.until_quiet()
        await world.until_live()
        yield subject
        draining.cancel()


@asynccontextmanager
async def baseline(world):
    settings = world.google.endpoints | {
        "audience": PUSH_URL,
        "account": PUSH_ACCOUNT,
        "database": str(world.folder / "baseline.db"),
        "cursors": {box.address: box.head for box in world.boxes},
        "tokens": {
            b.address: world.google.oauth.issue(b.address, {"gmail.readonly"})["access_token"] for b in world.boxes
        },
    }
    for box in world.boxes:
        box.watch = Watch(TOPIC, set(), NEVER)
    flags = [
        "--threads",
        32,
        "--keep-alive",
        60,
        "--bind",
        f"127.0.0.1:{world.push_port}",
        "tests.benchmarks.baseline:app",
    ]
    file = world.write_json("baseline.json", settings)
    async with launch(*flags, command=[sys.executable, "-m", "gunicorn"], BASELINE_SETTINGS=file) as server:
        worker = int((await server.line("Booting worker")).split()[-1])
        await until((world.folder / "baseline.db-wal").exists)
        subject = Subject(worker, settings["database"])
        await subject.until_quiet()
        yield subject
        await server.wait(signal.SIGINT)


async def push_stale(world, until_done, pause=0.0):
    """Authenticated pushes on one connection, for mail that is already synced. Returns the time that each took."""
    box, token = world.boxes[0], world.google.oauth.id_token(PUSH_ACCOUNT, PUSH_URL)
    data = base64.b64encode(json.dumps({"emailAddress": box.address, "historyId": 1}).encode()).decode()
    body = json.dumps({"message": {"data": data, "messageId": "1"}, "subscription": SUBSCRIPTION})
    head = f"POST /pubsub HTTP/1.1\r\nHost: gmaild\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json"
    push, times = f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode(), []
    reader, writer = await asyncio.open_connection("127.0.0.1", world.push_port)
    while not until_done.done():
        began = time.perf_counter()
        writer.write(push)
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 204")
        times.append(time.perf_counter() - began)
        if pause:
            await asyncio.sleep(pause)
    writer.close()
    return times


def prepare_burst(world, each):
    for box in world.boxes:
        box.drops_notifications = True
        for _ in range(each):
            box.deliver(next(MAIL))
        box.drops_notifications = False
    return each * len(world.boxes)


async def burst(world, subject, each=10):
    """The clock runs from the first notification to the last commit. CPU and quota run on until all is quiet."""
    count = prepare_burst(world, each)
    stored, cpu, units, began = subject.stored(), subject.cpu(), world.gmail.counts["units"], time.perf_counter()
    for box in world.boxes:
        box.notify()
    await subject.until_stored(stored + count)
    seconds = time.perf_counter() - began
    await subject.until_quiet()
    return {
        "messages/s": count / seconds,
        "CPU ms/message": (subject.cpu() - cpu) / count * 1000,
        "units/message": (world.gmail.counts["units"] - units) / count,
        "peak MB": subject.megabytes(),
    }


async def send_steadily(world, rate, seconds, boxes=None):
    began = time.perf_counter()
    for number, box in zip(range(rate * seconds), itertools.cycle(boxes or world.boxes)):
        await asyncio.sleep(began + number / rate - time.perf_counter())
        world.sent_at[box.deliver(next(MAIL))] = time.perf_counter()


async def trickle(world, subject, rate=50, seconds=20, boxes=None):
    """Mail that comes alone. Gives the CPU ms that each took."""
    cpu = subject.cpu()
    await send_steadily(world, rate, seconds, boxes)
    await subject.until_quiet()
    return (subject.cpu() - cpu) / (rate * seconds) * 1000


def timing(world, receiver):
    """The delay of each message in `world.sent_at`, in ms, as it reaches the receiver."""
    delays = []

    def received(event):
        if began := world.sent_at.get(event["data"].get("message", {}).get("id")):
            delays.append((time.perf_counter() - began) * 1000)
        return 204

    receiver.answer = received
    return delays


async def warm_burst(world, subject):
    await burst(world, subject, each=1)  # opens connections, and starts threads
    world.gmail.latency = 0.05
    return await burst(world, subject)
