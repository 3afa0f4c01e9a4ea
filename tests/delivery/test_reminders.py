"""A destination with `unanswered_for` is told of each wait once, and never because gmaild was behind."""

import tomllib
from datetime import datetime

import msgspec
import pytest

from gmaild.config.business_hours import BusinessHours
from gmaild.runtime.clock import DAY, HOUR, MINUTE
from gmaild.simulator import replies
from tests.support import ROOT, answer, letter
from tests.support.waiting import SENT, WAITING, add_team, deliver_a_morning
from tests.test_docs import blocks

WEEK = {"days": ["mon", "tue", "wed", "thu", "fri"], "from": "09:00", "to": "17:00", "zone": "Europe/Berlin"}


def told(receiver):
    return sorted(event["data"]["message"]["snippet"] for event in receiver.events)


async def test_exactly_those_who_wait_are_sent_once_for_each_wait(world):
    team = add_team(world)
    box, receiver = team[0], world.add_receiver(events=None, unanswered_for="1h")
    world.config["sync"]["backfill"] = "all"
    box.deliver(letter("backfilled"), age=DAY)
    await world.start()
    await deliver_a_morning(world, *team)
    again = box.deliver(letter("hello?", "waits"))
    await world.advance(59 * MINUTE, step=MINUTE)
    assert told(receiver) == [] and "waiting" in await world.command("explain", box.address, again)
    assert (await world.get("/v1/health"))["status"] == "ok"
    await world.crash()
    await world.start()
    await world.advance(5 * MINUTE, step=10)
    assert told(receiver) == WAITING and "same wait" in await world.command("explain", box.address, again)
    box.deliver(answer("sorry", "waits"), SENT)
    await world.advance(5)
    box.deliver(letter("a new wait", "waits"))
    await world.advance(2 * HOUR, step=5 * MINUTE)
    assert told(receiver) == ["a new wait", *WAITING]


@pytest.mark.parametrize("failing", ["history", "get"])
async def test_an_answer_that_gmaild_has_yet_to_fetch_from_a_colleague_counts(world, failing):
    box, colleague, _ = add_team(world)
    receiver = world.add_receiver(events=None, unanswered_for="10m")
    await world.start()
    box.deliver(letter("a")), box.deliver(letter("waits"))
    await world.advance(5)
    world.gmail.fault = lambda call: replies.backend_error() if call.method == failing else None
    colleague.deliver(answer("b", "a", sender=colleague.address), SENT)
    await world.advance(30 * MINUTE, step=20)
    assert told(receiver) == []
    world.gmail.fault = lambda call: None
    await world.advance(3 * HOUR, step=5 * MINUTE)
    assert told(receiver) == ["waits"]


async def test_the_manuals_block_waits_for_working_hours_and_is_refused_without_sent_mail(world):
    [table] = tomllib.loads(blocks(ROOT / "docs/conversations.md", "toml")[0])["webhook"]
    receiver, box = world.add_receiver(), world.add("support@acme.example")
    del table["url_file"]
    world.config["webhook"] = [table | {"url": receiver.config["url"]}]
    assert 'Put labels = ["INBOX", "SENT"] in [sync]' in await world.command("check", expect=2)
    world.config["sync"]["labels"] = ["INBOX", "SENT"]
    await world.start()
    await world.advance(7 * HOUR, step=HOUR)  # to 16:00 on a Thursday, in Berlin
    box.deliver(letter("a"))
    await world.advance(19.9 * HOUR, step=HOUR)
    assert receiver.events == []
    await world.advance(10 * MINUTE)
    assert len(receiver.events) == 1
    assert (await world.destination("escalations"))["settings"]["business_hours"]["from"] == "09:00"


@pytest.mark.parametrize(
    ("changes", "start", "hours", "due"),
    [
        ({}, "2026-12-21T10:00+01", 4, "2026-12-21T14:00+01"),
        ({}, "2026-12-21T06:00+01", 8, "2026-12-21T17:00+01"),
        ({}, "2026-12-18T16:00+01", 4, "2026-12-21T12:00+01"),
        ({"holidays": ["2027-01-01"]}, "2026-12-31T20:00+01", 1, "2027-01-04T10:00+01"),
        ({}, "2027-03-26T16:00+01", 2, "2027-03-29T10:00+02"),
        ({"days": ["sun"], "from": "00:00", "to": "24:00"}, "2026-10-24T12:00+02", 25, "2026-10-26T00:00+01"),
        ({"from": "22:00", "to": "06:00"}, "2026-12-19T05:00+01", 2, "2026-12-21T23:00+01"),
    ],
)
def test_only_business_hours_count(changes, start, hours, due):
    table = msgspec.convert(WEEK | changes, BusinessHours)
    assert (
        table.after(datetime.fromisoformat(start).timestamp(), hours * HOUR) == datetime.fromisoformat(due).timestamp()
    )
