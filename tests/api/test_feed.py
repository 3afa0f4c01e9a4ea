"""The event log, by the page and as a stream."""

import asyncio
import json

from gmaild.runtime.clock import DAY
from tests.support import PATIENCE, mail


async def frame(response):
    text = (await response.content.readuntil(b"\n\n")).decode()
    return dict(line.split(": ", 1) for line in text.strip().splitlines())


async def test_the_feed_is_paged_and_filtered(world):
    support, sales = world.add(), world.add("sales@acme.com")
    await world.start()
    invoice, lunch = support.deliver(mail("invoice")), support.deliver(mail("lunch"))
    await world.advance(5)
    sales.deliver(mail("invoice"))
    await world.advance(5)
    support.relabel(invoice, add=["STARRED"])
    support.delete(lunch)
    await world.advance(5)
    events = await world.events()

    async def chosen(**query):
        return [events.index(event) for event in (await world.get("/v1/events", **query))["events"]]

    assert await chosen(after=events[0]["seq"], limit=2) == [1, 2]
    assert await chosen(last=2) == [3, 4]
    assert await chosen(mailbox="SALES@acme.com") == [2]
    assert await chosen(type=["message.changed", "message.deleted"]) == [3, 4]
    assert await chosen(q="subject:invoice") == [0, 2, 3, 4]  # a deletion has nothing left to match, so it passes
    assert (await world.get("/v1/events", type="mailbox.gap"))["next_after"] == events[-1]["seq"]
    assert "typo" in (await world.get("/v1/events", typo=1, expect=400))["detail"]


async def test_a_long_poll_returns_with_the_first_event_that_it_wants(world):
    box = world.add()
    await world.start()
    waiting = asyncio.create_task(world.get("/v1/events", wait=60, q="code"))
    for subject in ("lunch", "your code"):
        box.deliver(mail(subject))
        await world.advance(5)
    assert [event["data"]["message"]["subject"] for event in (await waiting)["events"]] == ["your code"]


async def test_a_stream_that_had_no_event_yet_still_resumes_without_a_gap(world):
    box = world.add()
    await world.start()
    box.deliver(mail("before"))
    await world.advance(5)
    async with world.request("/v1/events/stream") as response:
        heartbeat = await frame(response)
    box.deliver(mail("meanwhile"))
    await world.advance(5)
    async with world.request("/v1/events/stream", after=0, headers={"Last-Event-ID": heartbeat["id"]}) as response:
        box.deliver(mail("live"))
        frames = [await frame(response), await frame(response)]
    assert "data" not in heartbeat
    assert [(int(one["id"]), json.loads(one["data"])) for one in frames] == [
        (event["seq"], event) for event in (await world.events())[1:]
    ]


async def test_an_idle_stream_has_heartbeats_and_ends_when_its_key_is_withdrawn(world, monkeypatch):
    monkeypatch.setattr("gmaild.web.feed.HEARTBEAT", 0.01)
    world.config["api"]["key"] = [{"name": "crm", "token": "k" * 20, "mailboxes": [world.add().address]}]
    await world.start()
    async with world.request("/v1/events/stream", token="k" * 20) as response:
        assert [(await frame(response))[""] for _ in range(3)] == ["heartbeat"] * 3
        world.config["api"]["key"].clear()
        await world.reload()
        assert b"data:" not in await response.read()


async def test_a_pruned_position_gets_410_and_never_a_silent_gap(world):
    world.config["store"]["keep_events"] = "1d"
    box = world.add()
    await world.start()
    box.deliver(mail()), box.deliver(mail())
    await world.advance(5)
    first, second = await world.events()
    await world.advance(2 * DAY, step=DAY / 4)
    new = box.deliver(mail())
    await world.settle()
    for path in ("/v1/events", "/v1/events/stream"):
        assert "pruned" in (await world.get(path, after=first["seq"], expect=410))["detail"]
    for after in (0, second["seq"]):
        assert [e["data"]["message"]["id"] for e in (await world.get("/v1/events", after=after))["events"]] == [new]


async def test_a_stream_follows_a_mailbox_that_is_deleted_and_added_again(world):
    box = world.google.mailbox("kim@acme.com")
    await world.start()
    await world.make("mailboxes", address=box.address)
    await world.advance(5)
    async with world.request("/v1/events/stream", mailbox=box.address) as stream:
        await world.get(f"/v1/mailboxes/{box.address}", method="DELETE")
        await world.make("mailboxes", address=box.address)
        await world.advance(5)
        box.deliver(mail("Afterwards"))
        async with asyncio.timeout(PATIENCE):
            assert await stream.content.readuntil(b"Afterwards")


async def test_a_backfill_and_a_purge_are_told_to_those_who_name_them(world):
    box, types = world.add(backfill="all"), ["mailbox.backfilled", "mailbox.purged"]
    asking, other = world.add_receiver("asking", events=types), world.add_receiver()
    box.deliver(mail(), age=1000)
    await world.start()
    await world.post(f"/v1/mailboxes/{box.address}/purge")
    await world.advance(5)
    assert [event["type"] for event in asking.events] == types
    assert (await world.get("/v1/events", type="mailbox.purged"))["events"] == asking.events[1:]
    assert other.events == await world.events() == []
