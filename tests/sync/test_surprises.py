"""Gmail and Pub/Sub do what their documentation does not say."""

import asyncio

import pytest

from gmaild.runtime.clock import DAY, HOUR, MINUTE
from tests.support import mail, until
from tests.support.process import free_port


@pytest.mark.parametrize(("record", "within"), [("bare", 5), ("no", HOUR)])
async def test_mail_that_history_does_not_tell_of_is_announced_once(world, record, within):
    box = world.add()
    await world.start()
    box.records_arrivals = record
    sent = box.deliver(mail())
    await world.advance(within, step=1)
    assert await world.reasons() == {sent: "recovered"}
    listings = world.gmail.counts["list"]
    await world.advance(4 * HOUR, step=MINUTE)
    assert (await world.announced(), (await world.status(box))["swept_messages"]) == ([sent], 1)
    assert world.gmail.counts["list"] - listings <= 6


async def test_when_every_fetch_is_refused_mail_waits_with_an_alarm(world):
    box = world.add()
    await world.start()
    box.refuses_fetches = True
    sent = [box.deliver(mail()) for _ in range(6)]
    await world.advance(HOUR, step=5)
    assert (await world.announced(), (await world.status(box))["error_code"]) == ([], "fetches_refused")
    box.refuses_fetches = False
    await world.advance(HOUR, step=MINUTE)
    assert (sorted(await world.announced()), (await world.status(box))["error_code"]) == (sent, None)


async def test_old_dated_mail_from_a_gap_is_stored(world):
    box = world.add(backfill="30d")
    await world.start()
    await world.stop()
    imported = box.deliver(mail(), age=10 * DAY)
    box.expire_history()
    await world.start()
    assert list(await world.stored(box)) == [imported]


async def test_another_spelling_of_the_address_wakes_the_mailbox(world):
    box = world.add_user("some.one@gmail.com")
    box.notifies_as = "SomeOne@googlemail.com"
    await world.start()
    sent = box.deliver(mail())
    await world.advance(3)
    assert await world.announced() == [sent]


async def test_spam_with_a_scope_label_is_admitted_only_when_it_leaves_spam(world):
    box = world.add(labels=["STARRED"], backfill="all")
    box.deliver(mail(), ["STARRED", "TRASH"], age=DAY)
    await world.start()
    spam = box.deliver(mail(), ["STARRED", "SPAM"])
    await world.advance(5)
    assert await world.stored(box) == {}
    box.relabel(spam, remove=["SPAM"])
    await world.advance(5)
    assert await world.reasons() == {spam: "entered_scope"}


async def test_an_address_that_goes_to_a_new_account_erases_nothing_unasked(world):
    box = world.add()
    await world.start()
    for _ in range(25):
        box.deliver(mail())
    await world.advance(5)
    world.google.give_to_new_account(box)
    await world.advance(HOUR, step=MINUTE)
    assert ((await world.status(box))["error_code"], len(await world.stored(box))) == ("account_changed", 25)
    await world.command("resync", box.address, "--accept")
    await world.advance(10 * MINUTE, step=10)
    assert ((await world.status(box))["state"], await world.stored(box)) == ("live", {})


async def test_a_flood_is_an_alarm_with_the_time_left(world):
    box = world.add()
    world.use_real_quota()
    await world.start()
    for _ in range(2000):
        box.deliver(mail())
    await world.advance(70, step=5)
    status = await world.status(box)
    assert (status["error_code"], "minutes" in status["error"]) == ("behind", True)
    assert b"gmaild_mailboxes_behind 1" in await world.get("/metrics")


async def test_calls_that_hang_for_many_mailboxes_keep_no_other_waiting(world):
    healthy, *stuck = [world.add_user(f"user{number}@acme.com") for number in range(71)]
    await world.start()
    hung, release = set(), asyncio.Event()

    async def hang(call):
        if call.mailbox is not healthy:
            hung.add(call.mailbox)
            await release.wait()

    world.gmail.before_reply = hang
    for box in stuck:
        box.deliver(mail())
    await until(lambda: len(hung) == 70)
    sent = healthy.deliver(mail())
    assert await until(world.announced) == [sent]
    release.set()


async def test_members_who_cannot_be_synced_are_left_out_with_a_note(world):
    member, archived = world.google.mailbox("ann@acme.com"), world.google.mailbox("gone@acme.com")
    archived.is_archived = True
    world.google.directory.admins.add(member.address)
    world.google.directory.groups["team@acme.com"] = [member.address, archived.address, "friend@example.org"]
    world.config["directory"] = [{"admin": member.address, "group": "team@acme.com"}]
    await world.start()
    health = await world.get("/v1/health")
    assert (health["status"], health["mailboxes"]["live"]) == ("ok", 1)
    assert "friend@example.org" in health["notes"][0]


async def test_a_deleted_client_is_not_answered_with_log_in_again(world):
    box, world.google.oauth.is_client_deleted = world.add_user(), True
    await world.start()
    assert "Restore it" in (await world.status(box))["error"]


async def test_discovery_reaches_most_of_what_gmail_allows_and_remembers_it(world):
    box = world.add(backfill="all")
    world.use_real_quota()
    world.config["quota"], world.gmail.units_per_minute = {"discover": True}, 18_000
    for _ in range(1500):
        box.deliver(mail(), age=DAY)
    await world.start()
    await world.advance(2 * MINUTE, step=0.5)
    await world.restart()
    limit = (await world.get("/v1/stats"))["quota"]["busiest_mailbox_minute"]["limit"]
    assert 0.8 * 18_000 <= limit <= 18_000
    assert (world.gmail.counts["over quota"] < 0.02 * world.gmail.counts["get"], await world.events()) == (True, [])


async def test_pubsub_that_cannot_be_reached_is_an_alarm_and_no_idle_pull(world, monkeypatch):
    monkeypatch.setattr("gmaild.intake.pull.LONGEST_RETRY", 0.01)
    world.use_pull(), world.add()
    world.config["google"]["endpoints"]["pubsub"] = f"http://127.0.0.1:{free_port()}"
    await world.start(settle=False)
    assert [event["data"]["error_code"] for event in await until(world.events)] == ["subscription_broken"]


async def test_a_history_id_of_over_64_bits_is_taken(world):
    box = world.add()
    box.head = box.oldest_cursor = 1 << 70  # as one emulator has them
    await world.start()
    sent = box.deliver(mail())
    await world.advance(5)
    assert (await world.message(box, sent))["subject"] == "Hello"
