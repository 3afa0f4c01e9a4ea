"""A first load into PostgreSQL beside new mail, and how soon a new mail has its row."""

import asyncio
import time

from tests.benchmarks.rig import MAIL, burst, gmaild, percentile, send_steadily, stage, timing
from tests.support import until
from tests.support.postgres import Schema, Server

MAILBOXES, EACH = 40, 300


async def postgres():
    figures = {}
    with Server(settings="") as server:
        async with stage(MAILBOXES) as world:
            world.use_pull()
            async with gmaild(world) as subject:
                await burst(world, subject, EACH)
            delays = timing(world, world.add_receiver())
            for full_text in (False, True):
                async with gmaild(world) as subject:
                    delays.clear()
                    found = await _load(world, Schema(server), subject.stored(), full_text)
                    found |= {"webhook p99 ms": percentile(delays, 99), "peak MB": subject.megabytes()}
                figures |= {f"full_text={full_text}: {name}": value for name, value in found.items()}
    return figures


async def _load(world, schema, count, full_text):
    trickle = asyncio.create_task(send_steadily(world, rate=20, seconds=3600))
    began = time.perf_counter()
    await world.make("destinations", kind="database", **schema.config(include=["text"], full_text=full_text))

    async def has_loaded():
        status = await world.destination("bi")
        return status["last_delivered_at"] and not status["replay"]

    await until(has_loaded, pause=0.2)
    seconds, waits = time.perf_counter() - began, []
    trickle.cancel()
    await asyncio.sleep(2.5)  # Gmail sends a mailbox one notification a second at most
    assert len(await schema.labels()) >= count
    for box in world.boxes[-20:]:
        began, sent = time.perf_counter(), box.deliver(next(MAIL))
        row = f"SELECT 1 FROM messages WHERE mailbox = '{box.address}' AND id = '{sent}'"
        await until(lambda row=row: schema.query(row))
        waits.append(time.perf_counter() - began)
    await world.get("/v1/destinations/bi", method="DELETE")
    return {"messages/s": count / seconds, "longest wait for a row, ms": max(waits) * 1000}
