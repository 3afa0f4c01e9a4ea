"""A message that will not come blocks nothing and is not forgotten."""

import asyncio
import gc
from collections import Counter

import pytest

from gmaild.google import http
from gmaild.runtime.clock import DAY, HOUR
from gmaild.simulator import replies
from gmaild.store.mail import removal
from gmaild.sync import supervisor
from gmaild.sync.fetch import bursts, downloads
from tests.support import mail, until
from tests.support.world import labels_in_gmail


def failing(message_id, refusal=replies.backend_error):
    return lambda call: refusal() if call.message_id == message_id else None


async def test_a_failing_fetch_is_listed_survives_a_restart_and_needs_no_new_mail_to_be_retried(world):
    box = world.add()
    await world.start()
    sent = [box.deliver(mail()) for _ in range(10)]
    world.gmail.fault = failing(sent[3])
    await world.advance(3.5)
    [listed] = (await world.status(box))["fetch_errors"]
    assert (listed["id"], listed["attempts"], len(await world.announced())) == (sent[3], 3, 9)
    await world.stop()
    world.gmail.fault = failing(None)
    await world.start()
    assert sorted(await world.announced()) == sent
    assert (await world.status(box))["fetches_pending"] == 0


async def test_mail_that_keeps_failing_is_announced_as_unavailable(world):
    box, receiver = world.add(), world.add_receiver(events=["message.added"])
    await world.start()
    broken = box.deliver(mail("At last"))
    world.gmail.fault = failing(broken)
    await world.advance(3 * DAY, step=600)
    assert [(e["type"], e["data"]["message"]["content"]) for e in receiver.events] == [("message.added", "unavailable")]
    assert world.gmail.counts["get"] < 15
    world.gmail.fault = failing(None)
    await world.advance(DAY, step=HOUR)
    assert await world.types("message.") == ["message.added", "message.fetched"]
    assert (await world.message(box, broken))["subject"] == "At last"
    assert await world.stored(box) == labels_in_gmail(box)


async def test_mail_deleted_before_its_fetch_is_passed_over_without_a_resync(world):
    box = world.add()
    await world.start()
    first, gone, last = (box.deliver(mail()) for _ in range(3))

    async def delete_after_history(call):
        if gone in box.messages:
            box.delete(gone)

    world.gmail.before_reply = delete_after_history
    await world.advance(120)
    assert [(e["type"], e["data"]["message"]["id"]) for e in await world.events()] == [
        ("message.added", first),
        ("message.added", last),
    ]
    assert (world.gmail.counts["get"], (await world.status(box))["fetches_pending"]) == (3, 0)


@pytest.mark.parametrize(("missing_for", "is_announced"), [(20, True), (300, False)])
async def test_a_404_for_new_mail_is_retried_for_a_minute(world, missing_for, is_announced):
    box = world.add()
    await world.start()
    new = box.deliver(mail())
    world.gmail.fault = failing(new, replies.not_found)
    await world.advance(missing_for)
    world.gmail.fault = failing(None)
    await world.advance(60)
    assert (await world.announced(), (await world.status(box))["fetches_pending"]) == ([new] * is_announced, 0)


async def test_an_outage_costs_few_calls_and_marks_no_mail_unavailable(world):
    box = world.add()
    await world.start()
    sent, before = [box.deliver(mail()) for _ in range(30)], world.gmail.counts["get"]
    world.gmail.fault = lambda call: replies.backend_error() if world.gmail.counts["get"] > before else None
    await world.advance(HOUR)
    assert world.gmail.counts["get"] <= 10  # one wave
    assert "Backend Error" in (await world.status(box))["error"]
    world.gmail.fault = failing(None)
    await world.advance(70)
    assert sorted(await world.announced()) == sent
    assert await world.types("mailbox.") == ["mailbox.degraded", "mailbox.recovered"]
    assert await world.types("message.fetched") == []


async def test_a_fetch_that_hangs_does_not_keep_back_the_mail_beside_it(world):
    box = world.add()
    await world.start()
    slow, quick, release = box.deliver(mail()), box.deliver(mail()), asyncio.Event()
    world.gmail.before_reply = lambda call: release.wait() if call.message_id == slow else asyncio.sleep(0)
    assert await until(world.announced) == [quick]
    release.set()
    await world.settle()
    assert await world.announced() == [quick, slow]


@pytest.mark.parametrize("is_padded", [True, False])
async def test_raw_mail_of_every_length_comes_back_exactly(world, is_padded):
    world.gmail.pads_base64, box = is_padded, world.add()
    await world.start()
    raws = [b"Subject: x\r\n\r\n\xff\xfe\x00" + b"?" * extra for extra in (0, 1, 2, 300_000, 5_000_000)] + [b""]
    ids = [box.deliver(raw) for raw in raws]
    await world.settle()
    assert [await world.message(box, message_id, "/raw") for message_id in ids] == raws


async def test_mail_past_the_size_limit_is_announced_with_its_headers(world, monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 400_000)
    box = world.add()
    await world.start()
    box.deliver(mail("Huge", files={"a.pdf": bytes(400_000)}))
    await world.settle()
    message = (await world.events())[0]["data"]["message"]
    assert (message["subject"], message["content"], message["damage"]) == ("Huge", "headers", "too_large")


async def test_replies_that_are_cut_off_give_their_connections_back(world, monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 400_000)
    monkeypatch.setattr(http, "SHARE_OF_FILES", 0)
    box = world.add()
    await world.start()
    gc.disable()  # or the collector would, sooner or later
    try:
        ids = [box.deliver(mail(files={"a.pdf": bytes(3_000_000)})) for _ in range(6)]
        await world.settle()
    finally:
        gc.enable()
    assert sorted(await world.announced()) == sorted(ids)


async def test_a_large_attachment_to_everyone_leaves_turns_for_other_mail(world, monkeypatch):
    monkeypatch.setattr(supervisor, "TURNS_AT_ONCE", 3)
    monkeypatch.setattr(downloads, "MAILBOXES_AT_ONCE", 2)
    quiet, *everyone = [world.add(f"user{number}@acme.com") for number in range(7)]
    await world.start()
    load, release = http.Reply.load, asyncio.Event()

    async def load_large_mail_slowly(reply):
        if reply.size > http.IN_MEMORY_BYTES:
            await release.wait()
        return await load(reply)

    monkeypatch.setattr(http.Reply, "load", load_large_mail_slowly)
    try:
        slides = [box.deliver(mail(files={"slides.pdf": bytes(2_000_000)})) for box in everyone]
        await until(lambda: world.gmail.counts["get"] == 6)
        note = quiet.deliver(mail())
        assert await until(world.announced) == [note]
    finally:
        release.set()
    await world.advance(5)
    assert sorted(await world.announced()) == sorted([note, *slides])
    assert world.gmail.counts["get"] == 7 + 4  # those that found no room are asked for once more, and only once


def deliver_at_once(box, count, **content):
    box.drops_notifications = True
    ids = [box.deliver(mail(**content)) for _ in range(count)]
    box.drops_notifications = False
    box.notify()
    return ids


async def test_bursts_are_fetched_a_few_mailboxes_at_a_time_and_lone_mail_passes_them(world, monkeypatch):
    monkeypatch.setattr(supervisor, "TURNS_AT_ONCE", 3)
    monkeypatch.setattr(bursts, "MAILBOXES_AT_ONCE", 2)
    monkeypatch.setattr(bursts, "HELD_AT_MOST", HOUR)
    monkeypatch.setattr(downloads, "PATIENCE", HOUR)
    quiet, *busy = [world.add(f"user{number}@acme.com") for number in range(7)]
    await world.start()
    release, reads = asyncio.Event(), world.gmail.counts["history"]
    world.gmail.before_reply = lambda call: (
        release.wait() if call.method == "get" and call.mailbox is not quiet else asyncio.sleep(0)
    )
    try:
        sent = {box: deliver_at_once(box, 12) for box in busy}
        await until(lambda: world.gmail.counts["history"] >= reads + len(busy) and world.gmail.counts["get"] >= 20)
        note = quiet.deliver(mail())
        assert await until(world.announced) == [note]
        assert world.gmail.counts["get"] == 2 * 10 + 1
    finally:
        release.set()
    await world.settle()
    announced = await world.announced()
    assert {box: [one for one in announced if one in ids] for box, ids in sent.items()} == sent


async def test_a_burst_whose_calls_hang_keeps_no_other_burst_waiting(world, monkeypatch):
    monkeypatch.setattr(bursts, "MAILBOXES_AT_ONCE", 1)
    monkeypatch.setattr(bursts, "HELD_AT_MOST", 0.05)
    monkeypatch.setattr(downloads, "PATIENCE", HOUR)
    hanging, other, release = world.add("hanging@acme.com"), world.add("other@acme.com"), asyncio.Event()
    await world.start()
    world.gmail.before_reply = lambda call: (
        release.wait() if call.method == "get" and call.mailbox is hanging else asyncio.sleep(0)
    )
    try:
        deliver_at_once(hanging, 6)
        await until(lambda: world.gmail.counts["get"] == 6)
        sent = deliver_at_once(other, 6)
        await until(lambda: world.gmail.counts["get"] == 12)
    finally:
        release.set()
    await world.settle()
    assert [one for one in await world.announced() if one in sent] == sent


async def test_fetches_that_keep_failing_are_no_burst(world, monkeypatch):
    box = world.add()
    await world.start()
    broken = set()
    world.gmail.fault = lambda call: replies.not_found() if call.message_id in broken else None
    broken |= set(deliver_at_once(box, 6))
    await world.settle()
    monkeypatch.setattr(bursts, "MAILBOXES_AT_ONCE", 0)
    sent = deliver_at_once(box, 1)
    await world.settle()
    assert await world.announced() == sent


async def test_bursts_of_large_mail_are_cut_off_at_most_once(world, monkeypatch):
    monkeypatch.setattr(bursts, "MAILBOXES_AT_ONCE", 1)
    monkeypatch.setattr(downloads, "MAILBOXES_AT_ONCE", 1)
    monkeypatch.setattr(downloads, "PATIENCE", 0.001)
    monkeypatch.setattr(downloads, "LARGE_BYTES", 300_000)
    boxes, asked = [world.add(f"user{number}@acme.com") for number in range(5)], Counter()
    await world.start()
    world.gmail.fault = lambda call: asked.update([call.message_id] if call.method == "get" else [])
    sent = [one for box in boxes for one in deliver_at_once(box, 6, files={"a.bin": bytes(400_000)})]
    await world.advance(10)
    assert sorted(await world.announced()) == sorted(sent)
    assert max(asked.values()) <= 2


async def test_mail_that_is_erased_while_its_labels_are_fetched_does_not_come_back(world):
    box, release = world.add(), asyncio.Event()
    await world.start()
    await world.advance(5)
    world.gmail.before_reply = lambda call: release.wait() if call.method == "get" else asyncio.sleep(0)
    box.records_arrivals = "no"
    archived = box.deliver(mail())
    box.relabel(archived, remove=["INBOX"])
    try:
        await until(lambda: world.gmail.counts["get"])
        context = world.supervisor.mailboxes[box.address].context
        await context.db.write(removal.remove, context.owner, [archived], "erased")
    finally:
        release.set()
    await world.advance(5)
    assert (await world.stored(box), await world.announced()) == ({}, [])


async def test_later_mail_overtakes_fetches_that_never_end(world, monkeypatch):
    monkeypatch.setattr(downloads, "OVERTAKEN_AFTER", 0.05)
    box, release = world.add(), asyncio.Event()
    await world.start()
    dripping = [box.deliver(mail()) for _ in range(4)]
    world.gmail.before_reply = lambda call: release.wait() if call.message_id in dripping else asyncio.sleep(0)
    await until(lambda: world.gmail.counts["get"] == 4)
    later = box.deliver(mail())
    box.notify()
    assert await until(world.announced) == [later]
    release.set()


async def test_unavailable_mail_is_stored_when_it_comes_only_if_it_may_have_been_in_scope(world):
    box, receiver = world.add(), world.add_receiver(events=None)
    box.labels_in_records = "absent"
    await world.start()
    world.gmail.fault = lambda call: replies.backend_error() if call.method == "get" else None
    outside, archived = box.deliver(mail("Filtered away"), []), box.deliver(mail("Archived"))
    await world.advance(60)
    assert set(await world.announced()) == {outside, archived}
    box.relabel(archived, remove=["INBOX"])
    await world.advance(5)
    world.gmail.fault = lambda call: None
    await world.advance(600, step=30)
    assert (list(await world.stored(box)), receiver.subjects) == ([archived], ["Archived"])
