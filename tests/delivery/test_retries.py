"""Outages, dead letters and replay."""

import json

import pytest

from gmaild.runtime.clock import DAY, HOUR, MINUTE
from tests.support import mail, until
from tests.support.world import TOKEN


def refusing(subject, status):
    return lambda event: status if event["data"]["message"]["subject"] == subject else 204


async def destination(world):
    return (await world.get("/v1/destinations"))["destinations"][0]


async def test_a_receiver_that_is_down_for_three_days_gets_everything_in_order_and_delays_no_other(world):
    world.config["store"]["keep_events"] = "1d"
    boxes = [world.add_user(), world.add_user("other@gmail.com")]
    down, up = world.add_receiver("down"), world.add_receiver("up")
    down.answer = lambda event: 500
    await world.start()
    for number in range(12):
        boxes[number % 2].deliver(mail(str(number)))
        await world.settle()
        assert up.subjects[-1] == str(number)
        await world.advance(DAY / 4, step=20 * MINUTE)
        if number == 5:
            await world.restart()
    status = await destination(world)
    assert (status["backlog"], status["dead_letters"], status["error"]) == (12, 0, "the receiver answered 500")
    down.answer = lambda event: 204
    await world.advance(5 * MINUTE)

    def by_mailbox(receiver):
        return sorted(receiver.events, key=lambda event: event["data"]["mailbox"])

    assert by_mailbox(down) == by_mailbox(up)


@pytest.mark.parametrize("status", [400, 413, 422])
async def test_a_refused_event_becomes_a_dead_letter_that_can_be_listed_and_resent(world, status):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = refusing("bad", status)
    await world.start()
    box.deliver(mail("bad")), box.deliver(mail("good"))
    await world.advance(MINUTE)
    assert (receiver.subjects, (await world.get("/v1/health"))["status"]) == (["good"], "degraded")
    [letter] = json.loads(await world.command("dead-letters", "--json"))["dead_letters"]
    assert (letter["error"], letter["event"]) == (f"the receiver answered {status}", (await world.events())[0])
    receiver.answer = lambda event: 204
    assert "1 dead letter queued" in await world.command("dead-letters", "helpdesk", "--resend")
    await world.settle()
    assert (receiver.subjects, (await world.get("/v1/health"))["status"]) == (["good", "bad"], "ok")


async def test_an_event_that_fails_alone_for_an_hour_stops_blocking_its_mailbox(world):
    stuck, other, receiver = world.add(), world.add("sales@acme.com"), world.add_receiver()
    receiver.answer = refusing("bad", 500)
    await world.start()
    stuck.deliver(mail("bad")), stuck.deliver(mail("behind"))
    for minutes in range(0, 80, 5):
        assert "behind" not in receiver.subjects or minutes > 60
        other.deliver(mail("other"))
        await world.advance(5 * MINUTE)
    assert ("behind" in receiver.subjects, (await destination(world))["dead_letters"]) == (True, 1)


async def test_an_operator_can_skip_a_stuck_event_and_then_discard_it(world):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = refusing("bad", 500)
    await world.start()
    box.deliver(mail("bad")), box.deliver(mail("behind"))
    await world.advance(2 * HOUR, step=10 * MINUTE)
    assert receiver.subjects == []
    assert "1 event is now a dead letter" in await world.command("skip", "helpdesk")
    await world.settle()
    assert receiver.subjects == ["behind"]
    assert "needs the name" in await world.command("dead-letters", "--discard", expect=2)
    assert "not both" in await world.command("dead-letters", "helpdesk", "--resend", "--discard", expect=2)
    assert "no dead letter has" in await world.command("dead-letters", "helpdesk", "--discard", "--seq", 5, expect=1)
    path, token = "/v1/destinations/helpdesk/dead-letters/discard", {"Authorization": f"Bearer {TOKEN}"}
    async with world.http.post(world.api_url + path, json={"seq": 5}, headers=token) as ignored_body:
        assert ignored_body.status == 400
    assert "1 dead letter discarded" in await world.command("dead-letters", "helpdesk", "--discard")
    assert "no dead letters" in await world.command("dead-letters")


async def test_a_new_destination_starts_from_now_and_replay_sends_what_came_before(world):
    box = world.add()
    await world.start()
    for subject in ("invoice 1", "lunch", "invoice 2"):
        box.deliver(mail(subject))
        await world.advance(10)
    receiver = world.add_receiver(query="invoice")
    await world.reload()
    assert receiver.events == []
    first, lunch, second = await world.events()
    for after, expected in ((0, [first, second]), (first["seq"], [second]), (lunch["timestamp"], [second])):
        receiver.accepted.clear()
        assert f"{len(expected)} event" in await world.command("replay", "helpdesk", "--after", after)
        await world.settle()
        assert receiver.events == expected
    assert "There are: helpdesk" in await world.command("replay", "helpdsk", "--after", 0, expect=1)


async def test_a_destination_taken_out_by_mistake_is_warned_of_and_keeps_its_backlog(world, caplog):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 500
    await world.start()
    box.deliver(mail())
    await world.settle()
    world.config["webhook"].clear()
    await world.reload()
    assert "helpdesk is not in the config, and is still owed events" in caplog.text
    receiver.answer = lambda event: 204
    world.config["webhook"].append(receiver.config)
    await world.reload()
    assert receiver.subjects == ["Hello"]


async def test_discarding_all_spares_dead_letters_that_came_after_they_were_counted(world):
    box, world.add_receiver().answer = world.add(), lambda event: 422
    await world.start()
    box.deliver(mail())
    await world.advance(MINUTE)
    through, discard = (
        (await world.destination())["last_dead_letter_seq"],
        "/v1/destinations/helpdesk/dead-letters/discard",
    )
    box.deliver(mail())
    await world.advance(MINUTE)
    await world.post(discard, at_most=1, expect=409)
    assert await world.post(discard, through=through, at_most=1) == {"count": 1}
    assert (await world.destination())["dead_letters"] == 1


async def test_an_event_that_is_accepted_while_it_is_being_skipped_is_no_dead_letter(world):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 503
    await world.start()
    box.deliver(mail())
    await world.advance(3)
    reply, attempts = receiver.hold_replies(), receiver.attempts
    await world.post("/v1/destinations/helpdesk/retry")
    await until(lambda: receiver.attempts > attempts)
    await world.command("skip", "helpdesk")
    reply.set()
    await world.advance(5)
    assert len(receiver.accepted) == 1
    assert (await world.destination())["dead_letters"] == 0
