"""Ten minutes of steady mail with faults, under Gmail's real quota."""

import asyncio
import random
import time

from gmaild.simulator import replies
from tests.benchmarks.rig import MAIL, gmaild, stage

RATE, MINUTES = 100, 10


async def soak():
    chance, received, memory, longest_log = random.Random(5), set(), [], 0

    def receive(event):
        if chance.random() < 0.01:
            return 500
        received.add(event["data"]["message"]["id"])
        return 204

    async with stage() as world:
        world.use_pull(), world.use_real_quota()
        world.add_receiver(events=["message.added"]).answer = receive
        async with gmaild(world) as subject:
            world.gmail.latency = 0.05
            world.gmail.fault = lambda call: replies.backend_error() if chance.random() < 0.01 else None
            began = time.perf_counter()
            for second in range(MINUTES * 60):
                _misbehave(world, chance, second)
                for tick in range(RATE):
                    await asyncio.sleep(began + second + tick / RATE - time.perf_counter())
                    chance.choice(world.boxes).deliver(next(MAIL))
                memory.append(subject.megabytes("VmRSS"))
                longest_log = max(longest_log, (world.folder / "gmaild.db-wal").stat().st_size)
            sent = {key for box in world.boxes for key in box.messages}
            while received != sent and time.perf_counter() < began + (MINUTES + 6) * 60:  # a poll may be needed
                await asyncio.sleep(1)
            announced = await world.announced()
        return {f"MB at minute {minute}": memory[minute * 60 - 1] for minute in (2, 6, 10)} | {
            "largest WAL MB": longest_log / 2**20,
            "messages": len(sent),
            "not delivered": len(sent - received),
            "announced twice": len(announced) - len(set(announced)),
            "quota refusals": world.gmail.counts["over quota"],
        }


def _misbehave(world, chance, second):
    world.pubsub.copies = chance.choices([1, 0, 3], [90, 5, 5])[0] if second < MINUTES * 60 - 10 else 1
    box = chance.choice(world.boxes)
    if second % 20 == 0:  # a gap with mail in it
        box.deliver(next(MAIL))
        box.expire_history()
    elif second % 60 == 30 and second < 6 * 60:  # more than a minute's quota at once
        for _ in range(150):
            box.deliver(next(MAIL))
