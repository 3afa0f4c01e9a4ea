"""The real daemon on history as Gmail was recorded giving it, and on the simulator's imitation of that."""

import json

import pytest

from gmaild.runtime.clock import DAY, MINUTE
from gmaild.simulator import replies
from tests.support import mail, shared


@pytest.mark.parametrize("name", ["uma-history-list-labels.json", "smolclaw-history-list.json"])
async def test_a_recorded_page_is_applied_record_by_record_with_no_sweep(world, monkeypatch, name):
    page = json.loads((shared("google/recorded") / name).read_text())
    first, box = page["history"][0], world.add(labels=[], backfill="all")
    box.head = box.oldest_cursor = int(first["id"]) - 500
    message = box.messages.pop(box.deliver(mail(), ["SENT"], age=DAY))
    message.id = message.thread_id = first["messages"][0]["id"]
    box.messages[message.id] = message
    await world.start()
    await world.advance(MINUTE)

    def recorded(call):
        start = int(call.query["startHistoryId"])
        return replies.without_empty(page | {"history": [one for one in page["history"] if int(one["id"]) > start]})

    monkeypatch.setattr(world.gmail, "_history", recorded)
    box.head, before = int(page["historyId"]), world.gmail.counts.copy()
    box.notify()
    await world.advance(2 * MINUTE)
    expected = [
        (item.get("labelIds") if kind == "labelsAdded" else [], item.get("labelIds") if kind == "labelsRemoved" else [])
        for record in page["history"]
        for kind in ("labelsAdded", "labelsRemoved", "messagesDeleted")
        for item in record.get(kind, ())
    ]
    told = [
        (event["data"].get("added", []), event["data"].get("removed", [])) for event in await world.events("message")
    ]
    assert told == expected != []
    assert world.gmail.counts["list"] == before["list"]
    assert (await world.status(box))["cursor"] == page["history"][-1]["id"]


async def units_for(world, act):
    await world.advance(MINUTE)
    before = world.gmail.counts["units"]
    act()
    await world.advance(2 * MINUTE)
    return world.gmail.counts["units"] - before


async def test_bare_records_and_an_id_past_the_last_record_cost_little(world):
    box, world.config["sync"]["poll_interval"] = world.add(), "1h"
    old = box.deliver(mail(), age=90 * DAY)
    await world.start()
    assert await units_for(world, lambda: box.relabel(old, add=["STARRED"])) == 6
    assert await units_for(world, lambda: box.deliver(mail())) == 66
    assert await units_for(world, box.notify) == 2  # a repeat of a notification that has been read for


async def test_a_late_record_is_found_even_when_an_earlier_one_answered_its_notification(world):
    box, world.config["sync"]["poll_interval"] = world.add(), "1h"
    await world.start()
    await world.advance(MINUTE)
    box.drops_notifications = True
    prompt = box.deliver(mail())
    box.drops_notifications, box.history_lag, box.notification_gap = False, 15, 0
    late = box.deliver(mail())
    await world.advance(25)
    assert await world.announced() == [prompt, late]


async def test_drafts_cost_no_fetch_and_one_record_changes_a_whole_thread(world):
    box = world.add(labels=["INBOX", "SENT"])
    await world.start()
    asked = box.deliver(mail())
    answer = box.deliver(mail(), thread_id=asked)
    await world.advance(5)
    sent = box.send_draft(box.save_draft(mail(), box.save_draft(mail())))
    box.relabel_thread(asked, remove=["UNREAD"])
    await world.advance(MINUTE)
    assert await world.announced() == [asked, answer, sent]
    assert world.gmail.counts["get"] == 3
    assert [event["data"]["message"]["id"] for event in await world.events("message.changed")] == [asked, answer]


async def test_a_resync_ends_when_gmail_says_that_a_label_id_is_not_found(world):
    box = world.add(labels=["INBOX", "Vendors"])
    label = box.create_label("Vendors")
    await world.start()
    world.gmail.fault = lambda call: (
        replies.invalid("labelId not found") if call.query.get("labelIds") == label else None
    )
    await world.post(f"/v1/mailboxes/{box.address}/resync")
    await world.advance(5)
    assert await world.types() == ["mailbox.resynced"]
