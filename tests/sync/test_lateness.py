"""A mailbox is degraded exactly while its work is late, and its status, health and alarm agree on that."""

from gmaild.runtime.clock import HOUR, MINUTE
from gmaild.simulator import replies
from tests.support import mail


async def verdicts(world, box):
    told = [kind for kind in await world.types() if kind in ("mailbox.degraded", "mailbox.recovered")]
    is_ok = (await world.get("/v1/health"))["status"] == "ok"
    return {bool((await world.status(box))["error"]), not is_ok, told[-1:] == ["mailbox.degraded"]}


async def test_an_outage_raises_nothing_until_it_has_lasted_a_minute_and_a_restart_does_not_hide_it(world):
    box = world.add()
    await world.start()
    await world.advance(HOUR, step=MINUTE)
    world.gmail.fault = lambda call: replies.backend_error()
    box.deliver(mail())
    await world.advance(50)
    assert await verdicts(world, box) == {False}
    await world.advance(20)
    assert await verdicts(world, box) == {True}
    assert (await world.status(box))["error_code"] == "unreachable"
    await world.restart()
    await world.advance(10)
    assert await verdicts(world, box) == {True}
    world.gmail.fault = lambda call: None
    await world.advance(2 * MINUTE)
    assert await verdicts(world, box) == {False}
    assert (await world.types()).count("mailbox.degraded") == 1


async def test_one_fetch_that_keeps_failing_is_one_alarm_while_other_mail_flows(world):
    box = world.add()
    await world.start()
    broken = box.deliver(mail())
    world.gmail.fault = lambda call: replies.backend_error() if call.message_id == broken else None
    await world.advance(2 * MINUTE)
    assert (await world.status(box))["error_code"] == "fetches_failing"
    for _ in range(3):
        box.deliver(mail())
        await world.advance(2 * MINUTE)
    assert await verdicts(world, box) == {True}
    box.delete(broken)
    await world.advance(10)
    assert await verdicts(world, box) == {False}
    assert (await world.types()).count("mailbox.degraded") == 1
