"""Waiting is on the monotonic clock, so setting the wall clock holds nothing up."""

from datetime import UTC, datetime

import pytest

from gmaild.runtime.clock import DAY, HOUR, MINUTE
from gmaild.simulator import replies
from tests.support import mail


@pytest.mark.parametrize("step", [-DAY, DAY])
async def test_polls_retries_and_deliveries_keep_their_pace(world, step):
    box, receiver = world.add(), world.add_receiver()
    await world.start()
    box.deliver(mail("before"))
    await world.advance(5)
    world.clock.step, box.drops_notifications = step, True
    receiver.answer = lambda event: 503
    world.gmail.fault = lambda call: replies.backend_error() if call.method == "get" else None
    box.deliver(mail("after"))
    for _ in range(5 * 60):
        await world.advance(1)
        if world.gmail.counts["get"] > 1:
            break
    assert (await world.status(box))["fetches_failing"] == 1
    world.gmail.fault = lambda call: None
    await world.advance(10)
    next_try = datetime.fromisoformat((await world.destination())["next_try_at"])
    assert abs((next_try - datetime.fromtimestamp(world.clock.now(), UTC)).total_seconds()) < MINUTE
    receiver.answer = lambda event: 204
    await world.advance(MINUTE)
    assert receiver.subjects == ["before", "after"]


async def test_a_retry_and_a_sweep_are_not_put_off_by_a_clock_that_was_set_back_during_a_stop(world):
    box = world.add()
    await world.start()
    world.gmail.fault = lambda call: replies.backend_error() if call.method == "get" else None
    sent = box.deliver(mail())
    await world.advance(1)
    await world.stop()
    world.clock.time, world.gmail.fault = world.clock.time - 3 * DAY, lambda call: None
    await world.start()
    assert await world.announced() == [sent]
    await world.advance(HOUR, step=MINUTE)
    assert (await world.status(box))["swept_at"]
