"""A destination is degraded exactly while its work is late, and its status, health and alarm agree on that."""

from gmaild.runtime.clock import HOUR, MINUTE
from tests.support import mail

ALARMS = ["destination.failing", "destination.recovered"]


async def verdicts(world, name="helpdesk"):
    health = await world.get("/v1/health")
    told = [event["type"] for event in (await world.get("/v1/events", type=ALARMS))["events"]]
    is_concern = any(one["error_code"].startswith("destination_") for one in health["concerns"])
    return {(await world.destination(name))["degraded"], is_concern, told[-1:] == ALARMS[:1]}


async def test_a_failure_raises_nothing_until_it_has_lasted_a_minute(world):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 503
    await world.start()
    await world.advance(HOUR, step=MINUTE)
    box.deliver(mail())
    await world.advance(55)
    assert await verdicts(world) == {False}
    assert (await world.get("/v1/health"))["status"] == "ok"
    await world.advance(10)
    assert await verdicts(world) == {True}
    assert "WARNING" in await world.command("status", "--check", expect=1)
    receiver.answer = lambda event: 204
    await world.advance(2 * MINUTE)
    assert await verdicts(world) == {False}


async def test_a_receiver_that_accepts_all_and_falls_behind_is_degraded(world):
    box = world.add()
    world.add_receiver(format="teams")  # a post every 12 s
    await world.start()
    for _ in range(70):
        box.deliver(mail())
    await world.advance(9 * MINUTE)
    assert await verdicts(world) == {False}
    await world.advance(2 * MINUTE)
    assert (await verdicts(world), (await world.destination())["error_code"]) == ({True}, "destination_behind")
    await world.advance(5 * MINUTE)
    assert await verdicts(world) == {False}
    await world.command("replay", "helpdesk", "--stored")
    await world.advance(12 * MINUTE)
    assert await verdicts(world) == {False}, "stored mail that moves is not late"


async def test_a_receiver_that_refuses_everything_is_down_and_its_mail_waits(world):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 400
    await world.start()
    for number in range(10):
        box.deliver(mail(f"Mail {number}"))
    await world.advance(30 * MINUTE, step=10)
    status = await world.destination()
    assert (status["dead_letters"], status["backlog"], status["error_code"]) == (3, 7, "receiver_refused")
    assert await verdicts(world) == {True}
    await world.advance(HOUR, step=MINUTE)
    assert (await world.destination())["dead_letters"] == 4, "a run of truly bad mail does not stop the rest for good"
    receiver.answer = lambda event: 204
    await world.advance(6 * MINUTE)
    assert (len(receiver.events), await verdicts(world)) == (6, {False})


async def test_a_table_that_gets_no_row_is_degraded(world, postgres):
    box, world.config["database"] = world.add(), [postgres.config()]
    await world.start()
    await postgres.query("ALTER TABLE sync_positions RENAME COLUMN seq TO other;")
    box.deliver(mail())
    await world.advance(30)
    assert await verdicts(world, "bi") == {False}
    await world.advance(MINUTE)
    assert await verdicts(world, "bi") == {True}
    await postgres.query("ALTER TABLE sync_positions RENAME COLUMN other TO seq;")
    await world.advance(2 * MINUTE)
    assert await verdicts(world, "bi") == {False}
