"""Rate, delay and cost, beside the baseline."""

import asyncio
import itertools
import time

from tests.benchmarks.rig import MAIL, baseline, gmaild, percentile, prepare_burst, push_stale, stage, warm_burst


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


async def _delay(mode, rate=50, seconds=20):
    sent, delays = {}, []

    def received(event):
        delays.append((time.perf_counter() - sent[event["data"]["message"]["id"]]) * 1000)
        return 204

    async with stage() as world:
        world.add_receiver().answer = received
        if mode == "pull":
            world.use_pull()
        async with gmaild(world) as subject:
            began, cpu = time.perf_counter(), subject.cpu()
            for number, box in zip(range(rate * seconds), itertools.cycle(world.boxes)):
                await asyncio.sleep(began + number / rate - time.perf_counter())
                sent[box.deliver(next(MAIL))] = time.perf_counter()
            await subject.until_quiet()
            cpu = subject.cpu() - cpu
    assert len(delays) == len(sent)
    times = {f"{mode} p{rank} ms": percentile(delays, rank) for rank in (50, 99)}
    return times | {f"{mode} CPU ms/message": cpu / len(sent) * 1000}


async def idle():
    async with stage() as world:
        world.use_pull()
        async with gmaild(world) as subject:
            cpu, seconds = subject.cpu(), 310  # a whole round of polls
            await asyncio.sleep(seconds)
            return {"% of a core": (subject.cpu() - cpu) / seconds * 100, "MB": subject.megabytes("VmRSS")}
