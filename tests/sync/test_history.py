"""From a change in Gmail to a stored message and its event."""

import asyncio
import json

import pytest

from gmaild.simulator import replies
from tests.support import mail, until
from tests.support.world import TOPIC, labels_in_gmail


@pytest.mark.parametrize("transport", ["push", "pull"])
async def test_a_notification_alone_brings_new_mail(world, transport):
    if transport == "pull":
        world.use_pull()
    box = world.add()
    await world.start()
    raw = mail("Invoice 7", "Please pay.", "Billing <billing@vendor.com>")
    new = box.deliver(raw)
    await world.settle()
    [event] = await world.events()
    assert (event["type"], event["data"]["reason"]) == ("message.added", "arrived")
    assert event["data"]["message"]["from"] == {"name": "Billing", "address": "billing@vendor.com"}
    assert (await world.message(box, new))["text"] == "Please pay.\n"
    assert await world.message(box, new, "/raw") == raw
    assert (await world.status(box))["cursor"] == str(box.history[-1].id)


async def test_label_changes_and_deletions_cost_no_fetch(world):
    box = world.add()
    await world.start()
    new = box.deliver(mail())
    await world.advance(3)
    box.relabel(new, add=["STARRED"], remove=["INBOX"])
    box.touch(new)
    await world.advance(3)
    assert await world.stored(box) == {new: {"STARRED", "UNREAD"}}
    box.delete(new)
    await world.advance(3)
    changes = [(e["type"], e["data"].get("added"), e["data"].get("removed")) for e in (await world.events())[1:]]
    assert changes == [
        ("message.changed", ["STARRED"], []),
        ("message.changed", [], ["INBOX"]),
        ("message.deleted", None, None),
    ]
    assert (await world.stored(box), world.gmail.counts["get"]) == ({}, 1)


async def test_mail_whose_notifications_gmail_dropped_comes_at_the_second_look_in_order(world):
    box = world.add()
    await world.start()
    sent = [box.deliver(mail())]
    await world.settle()
    sent += [box.deliver(mail(), age=86400 * (n % 2)) for n in range(13)]  # the same second, so not notified
    await world.advance(2)
    assert sorted(await world.announced()) == sent


async def test_repeated_and_stale_notifications_change_nothing_and_cost_little(world):
    world.pubsub.copies, box = 20, world.add()
    await world.start()
    new = box.deliver(mail())
    await world.advance(5)
    calls = world.gmail.counts["history"]
    for history_id in range(300):
        world.pubsub.publish(TOPIC, json.dumps({"emailAddress": box.address.upper(), "historyId": history_id}).encode())
    await world.advance(5)
    assert await world.announced() == [new]
    assert world.gmail.counts["history"] - calls <= 2
    assert (await world.status(box))["cursor"] == str(box.history[-1].id)


async def test_a_notification_equal_to_the_cursor_is_still_looked_into(world):
    box = world.add()
    await world.start()
    cursor, box.drops_notifications = box.head, True
    new = box.deliver(mail())
    world.pubsub.publish(TOPIC, json.dumps({"emailAddress": box.address, "historyId": str(cursor)}).encode())
    await world.advance(2)
    assert await world.announced() == [new]


async def test_a_forged_history_id_is_given_up_on(world):
    box = world.add()
    await world.start()
    calls = world.gmail.counts["history"]
    world.pubsub.publish(TOPIC, json.dumps({"emailAddress": box.address, "historyId": 10**30}).encode())
    await world.advance(120)
    assert world.gmail.counts["history"] - calls == 4
    assert (await world.status(box))["cursor"] == str(box.head)


async def test_history_that_lags_its_notification_is_not_skipped(world):
    box = world.add()
    await world.start()
    box.history_lag = 12
    new = box.deliver(mail())
    await world.advance(25)
    assert await world.announced() == [new]


async def test_an_idle_cursor_follows_the_head_only_once_that_has_aged(world):
    box = world.add()
    await world.start()
    old, box.head = box.head, box.head + 500
    box.notify()
    await world.advance(25)
    assert (await world.status(box))["cursor"] == str(old)
    await world.advance(2400)
    assert (await world.status(box))["cursor"] == str(box.head)


async def test_a_restart_between_pages_skips_and_repeats_nothing(world):
    world.gmail.page_size, world.gmail.sends_empty_pages, box = 40, True, world.add()
    await world.start()
    box.head = 2**64 + 900_000  # beyond SQLite's integers
    second_page = asyncio.Event()

    async def hold(call):
        if call.method == "history" and world.gmail.counts["get"]:
            second_page.set()
            await asyncio.Event().wait()

    world.gmail.before_reply = hold
    sent = [box.deliver(mail()) for _ in range(120)]
    await second_page.wait()
    await world.stop()
    world.gmail.before_reply = None
    await world.start()
    assert sorted(await world.announced()) == sent


async def test_a_refused_page_token_starts_again_from_the_cursor_without_a_resync(world):
    world.gmail.page_size, box = 2, world.add()
    await world.start()
    refusals = [replies.not_found()]
    world.gmail.fault = lambda call: refusals.pop() if "pageToken" in call.query and refusals else None
    sent = [box.deliver(mail()) for _ in range(7)]
    await world.advance(10)
    assert (sorted(await world.announced()), await world.types("mailbox."), refusals) == (sent, [], [])


async def test_polling_alone_needs_no_topic(world):
    del world.config["push"], world.config["google"]["topic"]
    box = world.add_user()
    await world.start()
    for _ in range(4):
        box.deliver(mail())
        await world.advance(300)
    assert await world.stored(box) == labels_in_gmail(box)
    assert (world.gmail.counts["watch"], await world.types("mailbox.")) == (0, [])


async def test_a_busy_mailbox_delays_no_other(world):
    busy, quiet = world.add(), world.add("sales@acme.com")
    await world.start()
    release = asyncio.Event()
    world.gmail.before_reply = lambda call: release.wait() if call.mailbox is busy else asyncio.sleep(0)
    for _ in range(50):
        busy.deliver(mail())
    new = quiet.deliver(mail())
    assert await until(world.announced) == [new]
    release.set()


async def test_history_that_lags_for_minutes_is_not_skipped_by_a_later_look(world):
    box = world.add()
    await world.start()
    box.history_lag = 200
    first = box.deliver(mail())
    await world.advance(150)
    second = box.deliver(mail())
    await world.advance(900)
    assert await world.announced() == [first, second]


@pytest.mark.parametrize("gmail_refuses", [True, False])
async def test_a_cursor_from_another_account_fails_the_mailbox_however_gmail_answers(world, monkeypatch, gmail_refuses):
    box = world.add()
    box.head = 900_000
    await world.start()
    box.head = 1000
    if not gmail_refuses:
        monkeypatch.setattr(world.gmail, "_history", lambda call: {"historyId": str(box.head)})
    await world.advance(400)
    status = await world.status(box)
    assert (status["state"], status["cursor"]) == ("failed", "900000")
    assert "gmaild purge" in status["error"]
