"""Rate, delay and cost, beside the baseline."""

import asyncio
import itertools
import os
import ssl
import time
from contextlib import asynccontextmanager

import trustme

from tests.benchmarks.rig import (
    baseline,
    gmaild,
    percentile,
    prepare_burst,
    push_stale,
    stage,
    timing,
    trickle,
    warm_burst,
)

GOOGLES_LIMIT = 333  # fetches a second, for one project
SECONDS_HELD = int(os.environ.get("SECONDS_HELD", 15))


def _named(program, figures):
    return {f"{program.__name__} {name}": value for name, value in figures.items()}


async def burst():
    figures = {}
    for program in (gmaild, baseline):
        async with stage() as world, program(world) as subject:
            figures |= _named(program, await warm_burst(world, subject))
            if program is gmaild:
                figures["gmaild fetches for 300 label changes"] = await _fetches_for_label_changes(world, subject)
    ratios = {
        "rate, gmaild / baseline": figures["gmaild messages/s"] / figures["baseline messages/s"],
        "CPU, baseline / gmaild": figures["baseline CPU ms/message"] / figures["gmaild CPU ms/message"],
    }
    return figures | ratios


async def _fetches_for_label_changes(world, subject):
    before = world.gmail.counts["get"]
    for box in world.boxes:
        box.relabel(next(iter(box.messages)), add=["STARRED"])
    await subject.until_quiet()
    assert len(await world.events("message.changed")) == len(world.boxes)
    return world.gmail.counts["get"] - before


async def pushes():
    figures = {}
    for program in (gmaild, baseline):
        async with stage() as world, program(world) as subject:
            done = asyncio.create_task(asyncio.sleep(5))
            times = await asyncio.gather(*(push_stale(world, done) for _ in range(32)))
            figures[f"{program.__name__} pushes/s"] = sum(map(len, times)) / 5
            world.gmail.latency, count = 0.05, prepare_burst(world, 10)
            for box in world.boxes:
                box.notify()
            done = asyncio.create_task(subject.until_stored(count))
            times = await asyncio.gather(*(push_stale(world, done, pause=0.02) for _ in range(4)))
            figures[f"{program.__name__} p99 ms in a burst"] = percentile(list(itertools.chain(*times)), 99) * 1000
    return figures | {"rate, gmaild / baseline": figures["gmaild pushes/s"] / figures["baseline pushes/s"]}


async def delay():
    return await _delay("push") | await _delay("pull")


async def _delay(mode):
    async with stage() as world:
        delays = timing(world, world.add_receiver())
        if mode == "pull":
            world.use_pull()
        async with gmaild(world) as subject:
            before = subject.bytes_written()
            cpu = await trickle(world, subject)
            written = (subject.bytes_written() - before) / len(delays) / 1000
    assert len(delays) == len(world.sent_at)
    return {f"{mode} p{rank} ms": percentile(delays, rank) for rank in (50, 99)} | {
        f"{mode} CPU ms/message": cpu,
        f"{mode} KB written/message": written,
    }


async def behind_a_burst():
    """Lone mail to twenty mailboxes, while each of the other 300 gets ten messages."""
    async with stage() as world:
        others = [world.add(f"other{number}@other.example") for number in range(20)]
        delays = timing(world, world.add_receiver(mailboxes=["*@other.example"]))
        async with gmaild(world) as subject:
            await trickle(world, subject, seconds=1, boxes=others)
            delays.clear()
            world.gmail.latency = 0.05
            prepare_burst(world, 10)
            for box in world.boxes:
                box.notify()
            await trickle(world, subject, rate=5, seconds=4, boxes=others)
    assert len(delays) == 20
    return {"p50 ms": percentile(delays, 50), "longest ms": max(delays)}


async def lone():
    return await _delay("pull")


async def after_idle():
    """The first mail after the quick worker has ended, which must start another."""
    async with stage() as world:
        delays = timing(world, world.add_receiver())
        world.use_pull()
        async with gmaild(world) as subject:
            await trickle(world, subject, seconds=1)
            while subject.process.children():
                await asyncio.sleep(1)
            await trickle(world, subject, rate=1, seconds=1)
    assert len(delays) == 51
    return {"ms": delays[-1]}


@asynccontextmanager
async def _as_google_serves_it():
    """Over TLS, and gzipped."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with authority.cert_pem.tempfile() as certificate:
        async with stage(tls=tls, compresses=True) as world:
            yield world, {"SSL_CERT_FILE": certificate}


async def encrypted():
    async with _as_google_serves_it() as (world, environment), gmaild(world, **environment) as subject:
        return await warm_burst(world, subject)


async def project_limit():
    """Finds the highest steady rate at which 99% of mail reaches a webhook in 250 ms, up to Google's limit."""
    held, too_high, figures = 0, GOOGLES_LIMIT + 1, {}
    async with _as_google_serves_it() as (world, environment):
        delays = timing(world, world.add_receiver())
        world.use_pull()
        async with gmaild(world, **environment) as subject:
            await trickle(world, subject, seconds=6)  # every mailbox gets its token
            while too_high - held > 12:
                rate = (held + too_high) // 2
                delays.clear()
                began = time.perf_counter()
                cpu = await trickle(world, subject, rate, SECONDS_HELD)
                assert len(delays) == rate * SECONDS_HELD
                kept_pace = max(world.sent_at.values()) - began < 1.02 * SECONDS_HELD
                if kept_pace and percentile(delays, 99) < 250:
                    held = rate
                    figures = {"CPU ms/message": cpu} | {f"p{rank} ms": percentile(delays, rank) for rank in (50, 99)}
                else:
                    too_high = rate
            return {"messages/s": held, "peak MB": subject.megabytes()} | figures


async def idle():
    async with stage() as world:
        world.use_pull()
        async with gmaild(world) as subject:
            cpu, seconds = subject.cpu(), 310  # a whole round of polls
            await asyncio.sleep(seconds)
            return {"% of a core": (subject.cpu() - cpu) / seconds * 100, "MB": subject.megabytes("VmRSS")}
