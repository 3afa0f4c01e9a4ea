"""Backfill is silent and yields to new mail, and no limit of Gmail's is ever hit."""

import pytest

from gmaild.runtime.clock import DAY, HOUR, MINUTE
from gmaild.simulator import replies
from gmaild.simulator.gmail import UNITS_WITH_BODY
from tests.support import mail

RAW = mail()


async def test_backfill_is_silent_and_widening_fetches_only_the_difference(world):
    box = world.add(backfill="30d")
    recent, older = box.deliver(RAW, age=DAY), box.deliver(RAW, age=45 * DAY)
    sent, ancient = box.deliver(RAW, ["SENT"], age=DAY), box.deliver(RAW, age=4000 * DAY)
    await world.start()
    assert (await world.stored(box)).keys() == {recent}
    world.config["mailbox"][0] |= {"backfill": "60d", "labels": ["INBOX", "SENT"]}
    await world.reload()
    assert (await world.stored(box)).keys() == {recent, older, sent}
    world.config["mailbox"][0]["backfill"] = "all"
    await world.restart()
    assert (await world.stored(box)).keys() == {recent, older, sent, ancient}
    lists = world.gmail.counts["list"]
    await world.restart()
    assert (await world.events(), world.gmail.counts["get"], world.gmail.counts["list"]) == ([], 4, lists)


async def test_a_backfill_goes_newest_first_shows_progress_and_is_overtaken_within_the_quota(world):
    world.use_real_quota()
    box = world.add(backfill="all")
    old = [box.deliver(RAW, age=DAY + n) for n in range(600)]
    await world.start()
    progress = (await world.status(box))["backfill"]
    assert sorted(await world.stored(box)) == old[: progress["done"]]
    assert (progress["total"], 60 < progress["done"] < 70, 7 * MINUTE < progress["seconds_left"] < 8 * MINUTE) == (
        600,
        True,
        True,
    )
    new = [box.deliver(RAW) for _ in range(25)]
    await world.settle()
    assert sorted(await world.announced()) == new
    for _ in range(10):
        await world.restart()  # which must not forget the minute's spend
        await world.advance(MINUTE)
    assert (len(await world.stored(box)), (await world.status(box))["backfill"]) == (625, None)
    assert (world.gmail.counts["over quota"], world.gmail.counts["get"]) == (0, 625)


async def test_narrowing_the_window_drops_the_rest_of_a_backfill(world):
    world.use_real_quota()
    box = world.add(backfill="all")
    for n in range(200):
        box.deliver(RAW, age=DAY + n)
    await world.start()
    world.config["mailbox"][0]["backfill"] = "none"
    await world.reload()
    await world.advance(10 * MINUTE)
    assert world.gmail.counts["get"] < 75


@pytest.mark.parametrize("in_gap", [False, True])
async def test_new_mail_that_backfill_reaches_first_is_still_announced(world, in_gap):
    box = world.add()
    await world.start()
    box.history_lag = 20
    new = box.deliver(RAW)
    world.config["mailbox"][0]["backfill"] = "30d"
    await world.reload()
    assert (list(await world.stored(box)), await world.announced()) == ([new], [])
    if in_gap:
        box.expire_history()
    await world.advance(5 * MINUTE)
    assert await world.reasons() == {new: "recovered" if in_gap else "arrived"}


async def test_the_projects_minute_and_day_hold_across_mailboxes_and_restarts(world):
    world.config["quota"] = {"project_per_minute": 3000, "project_per_day": 10_000}
    boxes, spent = [world.add(f"user{n}@acme.com", backfill="all") for n in range(3)], []
    for box in boxes:
        for n in range(60):
            box.deliver(RAW, age=DAY + n)
    world.gmail.fault = lambda call: spent.append((world.clock.now(), call.units))
    world.config["sync"]["poll_interval"] = "6h"
    await world.start()
    for _ in range(3):
        await world.advance(HOUR, step=20)
        await world.restart()
    assert max(sum(units for at, units in spent if start <= at < start + 60) for start, _ in spent) <= 3000
    assert 6500 < sum(units for _, units in spent) <= 7100
    until_last_fetch = max(n for n, (_, units) in enumerate(spent, 1) if units == UNITS_WITH_BODY)
    assert 6500 < sum(units for _, units in spent[:until_last_fetch]) <= 7000  # then only the reserve is used
    new = boxes[0].deliver(RAW)
    await world.settle()
    assert await world.announced() == [new]
    await world.advance(DAY, step=600)
    assert sum([len(await world.stored(box)) for box in boxes]) == 181


async def test_a_ban_is_honoured_across_a_restart_and_ends_unaided(world):
    box, other = world.add(), world.add("sales@acme.com")
    await world.start()
    box.banned_until = world.clock.now() + 15 * MINUTE
    held, free = box.deliver(RAW), other.deliver(RAW)
    await world.advance(5 * MINUTE)
    await world.restart()
    box.notify()
    await world.advance(9 * MINUTE)
    assert (await world.announced(), world.gmail.counts["banned"]) == ([free], 1)
    assert (await world.status(box))["paused_until"]
    await world.advance(2 * MINUTE)
    assert await world.announced() == [free, held]


async def test_a_quota_403_counts_against_neither_the_message_nor_the_credentials(world):
    box = world.add()
    await world.start()
    world.gmail.fault = lambda call: replies.over_quota() if call.method == "get" else None
    new = box.deliver(RAW)
    await world.advance(5 * MINUTE)
    status = await world.status(box)
    assert (status["state"], status["fetches_failing"], await world.types()) == ("live", 0, ["mailbox.degraded"])
    world.gmail.fault = lambda call: None
    await world.advance(MINUTE)
    assert await world.announced() == [new]


@pytest.mark.parametrize("allowed", [1, 5, 11])
async def test_gmails_limit_on_concurrent_requests_loses_nothing(world, allowed):
    box = world.add()
    await world.start()
    world.gmail.max_concurrent, world.gmail.latency = allowed, 0.002
    sent = [box.deliver(RAW) for _ in range(100)]
    await world.advance(10 * MINUTE)
    assert sorted(await world.announced()) == sent
    assert world.gmail.counts["get"] - world.gmail.counts["too concurrent"] == 100
    assert world.gmail.counts["too concurrent"] <= {1: 25, 5: 10, 11: 0}[allowed]


async def test_a_width_that_gmail_has_refused_is_not_tried_at_every_burst(world):
    box, refusals = world.add(), []
    await world.start()
    world.gmail.max_concurrent, world.gmail.latency = 6, 0.002
    for _ in range(3):
        for _ in range(60):
            box.deliver(RAW)
        await world.advance(10 * MINUTE)
        refusals.append(world.gmail.counts["too concurrent"])
    assert (len(await world.announced()), len(set(refusals))) == (180, 1)


async def test_the_retry_of_new_mail_does_not_wait_for_the_backfills_quota(world):
    world.config["quota"]["project_per_day"] = 2000
    box = world.add(backfill="30d")
    for number in range(60):
        box.deliver(RAW, age=DAY + number)
    await world.start()
    new, faults = box.deliver(RAW), [replies.backend_error()]
    world.gmail.fault = lambda call: faults.pop() if call.message_id == new and faults else None
    await world.advance(10)
    assert (await world.announced(), faults) == ([new], [])


async def test_a_spent_day_raises_the_alarm_and_ends_unaided(world):
    world.config["quota"]["project_per_day"] = 700
    world.config["sync"]["renew_interval"] = "5d"
    box = world.add()
    await world.start()
    sent = [box.deliver(RAW) for _ in range(11)]
    await world.advance(MINUTE)
    assert "quota is spent" in (await world.status(box))["error"]
    await world.advance(DAY + 30 * MINUTE, step=10 * MINUTE)
    assert sorted(await world.announced()) == sent
    assert await world.types("mailbox.") == ["mailbox.degraded", "mailbox.recovered"]


async def test_backfill_stops_short_of_gmails_daily_bandwidth_and_new_mail_does_not(world, monkeypatch):
    monkeypatch.setattr("gmaild.google.quota.BACKFILL_BYTES_PER_DAY", 10 * len(RAW))
    box = world.add(backfill="30d")
    for number in range(40):
        box.deliver(RAW, age=DAY + number)
    await world.start()
    before, new = len(await world.stored(box)), box.deliver(RAW)
    await world.advance(10 * MINUTE)
    assert (await world.announced(), len(await world.stored(box))) == ([new], before + 1)
    assert 0 < before <= 12
    await world.advance(DAY + 90 * MINUTE, step=30 * MINUTE)
    assert len(await world.stored(box)) > before + 1


async def test_a_listing_that_keeps_failing_is_shown_and_holds_up_no_new_mail(world):
    box = world.add(backfill="30d")
    old = box.deliver(RAW, age=DAY)
    world.gmail.fault = lambda call: replies.precondition_failed() if call.method == "list" else None
    await world.start()
    await world.advance(10 * MINUTE)
    new = box.deliver(RAW)
    await world.settle()
    assert await world.types() == ["mailbox.degraded", "message.added"]
    assert "listing" in (await world.status(box))["last_error"]
    world.gmail.fault = lambda call: None
    await world.advance(5 * MINUTE)
    assert ((await world.stored(box)).keys(), (await world.status(box))["last_error"]) == ({old, new}, None)


async def test_new_mail_that_the_first_listing_finds_is_still_announced_in_order(world):
    world.config["sync"]["backfill"] = "all"
    box, sent = world.add(), []

    def deliver_before_the_listing(call):
        box.drops_notifications = call.method == "list"
        if call.method == "list" and not sent:
            sent.extend(box.deliver(mail(f"Note {number}")) for number in range(12))
        elif call.method == "get":  # the notification comes only now
            world.supervisor.mailboxes[box.address].notify(box.head)

    world.gmail.fault = deliver_before_the_listing
    await world.start()
    await world.advance(5)
    assert await world.announced() == sent
