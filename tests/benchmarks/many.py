"""What a message costs as destinations, keys and readers multiply."""

import asyncio
import statistics
import time

import aiohttp

from tests.benchmarks.rig import gmaild, stage, trickle
from tests.support.world import TOKEN


async def tenfold():
    few, many = await _with_readers(300, 3, 20), await _with_readers(3000, 30, 200)
    return {"300, 3 and 20: CPU ms/message": few, "tenfold: CPU ms/message": many, "ratio": many / few}


async def _with_readers(mailboxes, destinations, readers):
    """Each destination wants one sender's mail, and each reader follows one mailbox."""
    async with stage(mailboxes) as world, aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        for number in range(destinations):
            world.add_receiver(f"hook{number}", query=f"from:sender{number}.example")

        async def follow(box):
            url, headers = f"{world.api_url}/v1/events/stream", {"Authorization": f"Bearer {TOKEN}"}
            async with http.get(url, params={"mailbox": box.address}, headers=headers) as stream:
                async for _ in stream.content.iter_any():
                    pass

        async with gmaild(world) as subject:
            following = [asyncio.create_task(follow(box)) for box in world.boxes[:readers]]
            await subject.until_quiet()
            cpu = await trickle(world, subject, seconds=10)
            assert not any(task.done() for task in following)
            for task in following:
                task.cancel()
            return cpu


async def adding_tenants():
    """A tenant is a mailbox, a key and a webhook, each made through the API."""
    async with stage(mailboxes=0) as world, gmaild(world):
        costs = []
        for number in range(3000):
            began, own = time.perf_counter(), {"name": f"t{number}", "mailboxes": [f"tag:t{number}"]}
            address = world.google.mailbox(f"user{number}@acme.com").address
            await world.make("mailboxes", address=address, tags=[f"t{number}"])
            await world.make("keys", **own)
            await world.make("destinations", **own, url=f"{world.google.url}/hooks/none")
            costs.append((time.perf_counter() - began) * 1000)
    first, last = statistics.median(costs[:100]), statistics.median(costs[-100:])
    return {"ms, the first 100": first, "ms, the last 100": last, "ratio": last / first}


async def tenants():
    (one, _), (each, megabytes) = await _tenants(False), await _tenants(True)
    return {
        "one destination: CPU ms/message": one,
        "one each: CPU ms/message": each,
        "ratio": each / one,
        "peak MB": megabytes,
    }


async def _tenants(has_one_each):
    async with stage(1000) as world:
        receiver = world.add_receiver()
        if has_one_each:
            world.config["webhook"].clear()
        async with gmaild(world) as subject:
            for number, box in enumerate(world.boxes * has_one_each):
                await world.make("destinations", **receiver.config | {"name": f"hook{number}"}, mailboxes=[box.address])
                await world.make("keys", name=f"key{number}", mailboxes=[box.address])
            await subject.until_quiet()
            cpu = await trickle(world, subject, seconds=10)
            assert len(receiver.accepted) == len(world.sent_at)
            return cpu, subject.megabytes()
