"""The interleavings that the queue promises."""

import asyncio

import pytest

from gmaild.runtime.clock import NEVER
from gmaild.runtime.workqueue import WorkQueue
from tests.support import until
from tests.support.clock import ManualClock


@pytest.fixture
async def rig():
    """Each key that starts waits there until the test says when it is next due."""
    started, dues, clock = [], asyncio.Queue(), ManualClock()

    async def handle(key):
        started.append(key)
        return await dues.get()

    queue = WorkQueue(clock, handle, workers=2)
    running = asyncio.create_task(queue.run())
    yield queue, started, dues, clock
    running.cancel()


async def test_wakes_before_a_run_are_one_and_wakes_during_it_are_one_more(rig):
    queue, started, dues, _ = rig
    for _ in range(3):
        queue.wake("a")
    await until(lambda: started)
    for key in "aaab":
        queue.wake(key)
    await until(lambda: "b" in started)
    assert started == ["a", "b"]  # the free worker did not take the key that is running
    for _ in range(9):
        dues.put_nowait(NEVER)
    await until(lambda: not queue.depth)
    assert started == ["a", "b", "a"]


async def test_a_wake_replaces_the_timer_of_its_key(rig):
    queue, started, dues, clock = rig
    for due in (clock.now() + 10, clock.now() + 20):
        dues.put_nowait(due)
        queue.wake("a")
        await until(lambda: not queue.depth)
    assert (started, clock.next_alarm) == (["a", "a"], clock.now() + 20)


async def test_a_handler_that_raises_backs_off_its_own_key_only():
    clock, runs = ManualClock(), []

    async def handle(key):
        runs.append(key)
        return NEVER + 1 / (key == "good")

    queue = WorkQueue(clock, handle, workers=1)
    running = asyncio.create_task(queue.run())
    queue.wake("bad"), queue.wake("good")
    await until(lambda: not queue.depth)
    clock.move_to(clock.next_alarm)
    await until(lambda: runs == ["bad", "good", "bad"])
    assert not running.done()
    running.cancel()
