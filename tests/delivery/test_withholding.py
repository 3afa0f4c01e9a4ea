"""A mistake in which mailboxes a destination covers drops nothing unseen."""

import pytest

from gmaild.runtime.clock import DAY, HOUR, MINUTE
from tests.support import mail, until
from tests.support.world import run_command


@pytest.fixture
async def owed(world):
    """A receiver that has just come back up, and is owed three events of a tagged mailbox."""
    box, receiver = world.add(tags=["customers"]), world.add_receiver(mailboxes=["tag:customers"], include=["text"])
    receiver.answer = lambda event: 503
    await world.start()
    for number in range(3):
        box.deliver(mail(f"Mail {number}", "zeppelinword"))
    await world.advance(5 * MINUTE)
    receiver.answer = lambda event: 204
    return receiver


@pytest.mark.parametrize("mistyped", ["the destination", "the tag", "the tag, during a stop"])
async def test_a_backlog_is_withheld_and_shown_and_goes_in_order_when_its_mailbox_returns(world, owed, mistyped):
    table, key = (owed.config, "mailboxes") if mistyped == "the destination" else (world.config["mailbox"][0], "tags")
    right, table[key] = table[key], [table[key][0][:-1]]
    await (world.restart() if "stop" in mistyped else world.reload())
    await world.advance(10 * MINUTE)
    status = await world.destination()
    assert {name: status[name] for name in ("withheld", "backlog", "error")} == {
        "withheld": 3,
        "backlog": 0,
        "error": None,
    }
    assert "withheld events (3)" in await world.command("status")
    assert owed.events == []
    table[key] = right
    await world.reload()
    assert owed.subjects == ["Mail 0", "Mail 1", "Mail 2"]
    assert (await world.destination())["withheld"] == 0


async def test_withheld_events_are_dropped_with_a_warning_after_keep_events(world, owed, caplog):
    owed.config["mailboxes"], world.config["store"]["keep_events"] = ["tag:other"], "1d"
    await world.reload()
    await world.advance(DAY - HOUR, step=HOUR)
    assert (await world.destination())["withheld"] == 3
    await world.advance(2 * HOUR, step=HOUR)
    assert (await world.destination())["withheld"] == 0
    assert "3 withheld events are dropped" in caplog.text


async def test_a_dead_letter_that_is_resent_after_its_mailbox_left_is_withheld(world, owed):
    owed.answer = lambda event: 422
    await world.advance(HOUR, step=MINUTE)
    assert "refused 3" in await run_command("destination", "list", "--config", world.write_config())
    owed.config["mailboxes"], owed.answer = ["tag:other"], lambda event: 204
    await world.reload()
    await world.post("/v1/destinations/helpdesk/dead-letters/resend")
    await world.advance(5)
    assert (await world.destination())["withheld"] == 3
    assert owed.events == []


@pytest.mark.parametrize("act", ["a mistyped tag", "another mailbox's purge"])
async def test_a_request_that_is_under_way_is_not_sent_twice_because_of_an_admin(world, act):
    world.config["sync"]["backfill"] = "all"
    box, leaver = world.add(tags=["team"]), world.add("leaver@acme.com")
    box.deliver(mail(), age=DAY)
    receiver = world.add_receiver(mailboxes=["tag:team"])
    reply = receiver.hold_replies()
    await world.start()
    await world.command("replay", "helpdesk", "--stored")
    await until(lambda: receiver.attempts)
    if act == "a mistyped tag":
        world.config["mailbox"][0]["tags"] = ["taem"]
        world.write_config()
        await world.post("/v1/reload")
    else:
        await world.post(f"/v1/mailboxes/{leaver.address}/purge")
    reply.set()
    world.config["mailbox"][0]["tags"] = ["team"]
    await world.reload()
    assert (receiver.attempts, len(receiver.accepted)) == (1, 1)


async def test_the_rest_of_a_replay_of_stored_mail_is_withheld_and_not_dropped(world, monkeypatch):
    monkeypatch.setattr("gmaild.delivery.replay.MESSAGES_PER_PAGE", 2)
    world.config["sync"]["backfill"] = "all"
    box, receiver = world.add(tags=["team"]), world.add_receiver(mailboxes=["tag:team"])
    for number in range(5):
        box.deliver(mail(f"Mail {number}"), age=DAY - number)
    receiver.answer = lambda event: 503
    await world.start()
    await world.command("replay", "helpdesk", "--stored")
    world.config["mailbox"][0]["tags"] = ["taem"]
    await world.restart()
    assert (await world.destination())["withheld"] == 5
    receiver.answer, world.config["mailbox"][0]["tags"] = lambda event: 204, ["team"]
    await world.reload()
    assert receiver.subjects == [f"Mail {number}" for number in range(5)]
