"""Watches never lapse, and silence is an alarm."""

from collections import Counter

import pytest

from gmaild.runtime.clock import DAY, HOUR, MINUTE
from gmaild.simulator import replies
from gmaild.simulator.mailbox import Watch
from tests.support import mail
from tests.support.world import TOPIC


async def test_nine_days_of_300_mailboxes_have_no_lapse_and_no_crowded_hour(world):
    world.config["sync"] |= {"poll_interval": "10d", "sweep_interval": "never"}
    boxes, renewals, margins = [world.add_user(f"user{n}@acme.com") for n in range(300)], [], []
    for box in boxes:
        box.drops_notifications = True  # only to keep the test short
    await world.start()

    def note(call):
        if call.method == "watch":
            renewals.append(world.clock.now())
            margins.append(call.mailbox.watch.expires_at - world.clock.now())

    world.gmail.fault = note
    await world.advance(9 * DAY, step=30 * MINUTE)
    assert min(margins + [box.watch.expires_at - world.clock.now() for box in boxes]) > 5.8 * DAY
    assert 8 * 300 <= len(renewals) <= 9 * 300
    assert max(Counter(int(at // HOUR) for at in renewals).values()) <= 2 * 300 / 24
    assert (world.gmail.counts["stop"], await world.events()) == (0, [])


async def test_renewal_never_moves_the_cursor(world):
    world.config["sync"] |= {"renew_interval": "1m", "poll_interval": "1h"}
    box = world.add()
    await world.start()
    box.drops_notifications = True
    new = box.deliver(mail())
    await world.advance(10 * MINUTE)
    assert (world.gmail.counts["watch"] >= 10, await world.announced()) == (True, [])
    await world.advance(HOUR, step=MINUTE)
    assert await world.announced() == [new]


async def test_a_short_lived_watch_is_renewed_before_it_lapses(world):
    world.gmail.watch_lifetime, box = 4 * HOUR, world.add()
    await world.start()
    for _ in range(24):
        await world.advance(HOUR, step=5 * MINUTE)
        assert box.watch.expires_at > world.clock.now()


async def test_failing_renewals_are_shown_starve_no_others_and_raise_the_alarm_before_the_lapse(world):
    world.config["sync"] |= {"poll_interval": "1d", "sweep_interval": "never"}
    boxes = [world.add_user(f"user{n}@acme.com") for n in range(30)]
    await world.start()
    failing = boxes[:10]
    world.gmail.fault = lambda call: (
        replies.backend_error() if call.method == "watch" and call.mailbox in failing else None
    )
    await world.advance(2 * DAY, step=HOUR)
    status = await world.status(failing[0])
    assert "Backend Error" in status["watch_error"]
    assert status["watch_renews_at"]
    assert status["error"] is None
    assert b"gmaild_watches_failing 10.0" in await world.get("/metrics")
    await world.advance(4.5 * DAY, step=3 * HOUR)
    assert all(box.watch.expires_at - world.clock.now() > 5 * DAY for box in boxes[10:])
    assert {e["data"]["mailbox"] for e in await world.events("mailbox.degraded")} == {box.address for box in failing}


async def test_a_refused_watch_names_account_role_and_topic_while_polling_carries_the_mail(world):
    policy, box = world.pubsub.policies.pop(TOPIC), world.add()
    await world.start()
    [alarm] = await world.events()
    for part in ("gmail-api-push@system.gserviceaccount.com", "roles/pubsub.publisher", TOPIC):
        assert part in alarm["data"]["error"]
    new = box.deliver(mail())
    await world.advance(MINUTE)
    await world.restart()
    assert ((await world.status(box))["state"], await world.announced()) == ("live", [new])
    world.pubsub.policies[TOPIC] = policy
    await world.advance(10 * MINUTE)
    assert await world.types("mailbox.") == ["mailbox.degraded", "mailbox.recovered"]


async def test_a_topic_in_another_project_is_explained_and_not_hammered(world):
    world.config["google"]["topic"], box = "projects/other/topics/gmail", world.add()
    await world.start()
    await world.advance(HOUR)
    assert "in the project that the credentials belong to" in (await world.status(box))["error"]
    assert world.gmail.counts["watch"] < 15


@pytest.mark.parametrize("take_over", [False, True])
async def test_another_programs_watch_is_replaced_only_if_configured(world, take_over):
    world.config["sync"]["take_over_watch"], box = take_over, world.add()
    box.watch = Watch("projects/acme/topics/other", set(), world.clock.now() + DAY)
    await world.start()
    assert (box.watch.topic == TOPIC, world.gmail.counts["stop"]) == (take_over, int(take_over))
    assert ("take_over_watch" in ((await world.status(box))["error"] or "")) != take_over


async def test_unnotified_mail_flags_only_that_mailbox(world):
    silent, well = world.add(), world.add("sales@acme.com")
    await world.start()
    silent.drops_notifications = True
    for _ in range(3):
        for box in (silent, well):
            box.deliver(mail())
        await world.advance(5 * MINUTE + 3)
    assert len(await world.announced()) == 6
    assert [event["data"]["mailbox"] for event in await world.events("mailbox.degraded")] == [silent.address]
    await world.restart()
    assert (await world.status(silent))["error"]
    silent.drops_notifications = False
    silent.deliver(mail())
    await world.settle()
    assert await world.types("mailbox.") == ["mailbox.degraded", "mailbox.recovered"]


@pytest.mark.parametrize("cause", ["watch stopped by another program", "renamed"])
async def test_silence_that_gmaild_can_mend_ends_by_itself(world, cause):
    box = world.add()
    await world.start()
    if cause == "renamed":
        world.google.rename(box, "help@acme.com")
    else:
        box.watch = None
    for _ in range(3):
        box.deliver(mail())
        await world.advance(5 * MINUTE + 3)
    box.deliver(mail())
    await world.settle()
    alarms = [] if cause == "renamed" else ["mailbox.degraded", "mailbox.recovered"]  # a new name is matched at once
    assert (len(await world.announced()), await world.types("mailbox.")) == (4, alarms)
    [status] = (await world.get("/v1/mailboxes"))["mailboxes"]
    assert ("help@acme.com" in (status["warning"] or "")) == (cause == "renamed")


async def test_mail_is_announced_while_the_first_watch_keeps_failing(world):
    box = world.add(backfill="30d")
    world.gmail.fault = lambda call: replies.backend_error() if call.method == "watch" else None
    await world.start()
    new = box.deliver(mail())
    await world.advance(6 * MINUTE)
    assert (await world.announced(), await world.types("mailbox.")) == ([new], ["mailbox.degraded"])


async def test_a_start_after_a_stop_whose_reply_was_lost_arms_the_watch_even_after_a_restart(world):
    async def lose_the_reply(call):
        if call.method == "stop":
            raise replies.backend_error()

    box = world.add()
    await world.start()
    world.gmail.before_reply = lose_the_reply
    await world.command("stop", box.address)
    assert box.watch is None
    world.gmail.fault = lambda call: replies.backend_error() if call.method == "watch" else None
    await world.command("start", box.address)
    world.gmail.fault = lambda call: None
    await world.restart()
    await world.advance(5)
    assert box.watch
