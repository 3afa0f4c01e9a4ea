"""What happens when Gmail no longer has the cursor."""

import asyncio
import json

import pytest
from aiohttp import web

from gmaild.mail.packing import Fetched
from gmaild.model import Summary
from gmaild.runtime.clock import DAY
from gmaild.simulator import replies
from gmaild.store.mail import messages
from gmaild.store.transaction import MailboxRef
from tests.support import mail
from tests.support.world import labels_in_gmail


async def gap_with_changes(world):
    box = world.add()
    label, old = box.create_label("Done"), box.deliver(mail(), age=400 * DAY)
    await world.start()
    kept = [box.deliver(mail()) for _ in range(20)]
    await world.advance(5)
    await world.stop()
    missed = [box.deliver(mail(), age=-DAY * (n == 0)) for n in range(40)]  # one is dated tomorrow
    box.relabel(kept[1], add=[label], remove=["INBOX"])
    box.delete(kept[2])
    box.expire_history()
    return box, old, kept, missed


async def test_a_gap_is_repaired_with_its_mail_label_changes_and_deletions(world):
    box, old, kept, missed = await gap_with_changes(world)
    await world.start()
    assert await world.reasons() == dict.fromkeys(kept, "arrived") | dict.fromkeys(missed, "recovered")
    assert await world.stored(box) == labels_in_gmail(box, box.messages.keys() - {old})
    assert [e["data"]["message"]["id"] for e in await world.events("message.changed")] == [kept[1]]
    assert [e["data"]["message"]["id"] for e in await world.events("message.deleted")] == [kept[2]]
    types = await world.types()
    assert (types[20], types[-1], types.count("mailbox.gap")) == ("mailbox.gap", "mailbox.resynced", 1)


async def test_a_resync_goes_on_after_restarts_a_second_gap_and_new_mail(world):
    box, old, _, _ = await gap_with_changes(world)
    world.gmail.page_size, reached = 7, asyncio.Event()

    async def hold(call):
        if call.method == "list" and world.gmail.counts["list"] % 4 == 0:
            reached.set()
            await asyncio.Event().wait()

    world.gmail.before_reply = hold
    for round_ in range(4):
        reached.clear()
        await world.start(settle=False)
        await reached.wait()
        await world.stop()
        box.deliver(mail())
        if round_ == 1:
            box.expire_history()
    world.gmail.before_reply = None
    await world.start()
    assert await world.stored(box) == labels_in_gmail(box, box.messages.keys() - {old})
    assert len(await world.announced()) == len(set(await world.announced())) == 64
    assert await world.types("mailbox.") == ["mailbox.gap", "mailbox.gap", "mailbox.resynced"]


async def test_a_listing_that_leaves_mail_out_deletes_nothing(world, monkeypatch):
    box = world.add()
    await world.start()
    box.deliver(mail())
    await world.settle()
    monkeypatch.setattr(world.gmail, "_list", lambda call: {"resultSizeEstimate": 0})
    assert "is resyncing" in await world.command("resync", box.address)
    await world.advance(5)
    assert await world.types() == ["message.added", "mailbox.resynced"]
    assert await world.stored(box) == labels_in_gmail(box)


async def test_only_gmails_own_404_starts_a_resync(world):
    box = world.add()
    await world.start()
    for refusal in (replies.backend_error, lambda: web.HTTPNotFound(text="<h1>A proxy's page</h1>")):
        world.gmail.fault = lambda call, refusal=refusal: refusal()
        box.deliver(mail())
        await world.advance(20)
    world.gmail.fault = lambda call: None
    await world.advance(70)
    assert await world.types() == ["message.added"] * 2


async def test_an_idle_mailbox_whose_history_expired_resyncs_once(world):
    box = world.add()
    await world.start()
    box.expire_history()
    await world.advance(DAY, step=600)
    assert await world.types() == ["mailbox.gap", "mailbox.resynced"]


async def test_repairing_20000_stored_messages_costs_under_a_hundredth_of_reading_them(world):
    box, raw = world.add(), mail()
    await world.start()
    box.drops_notifications = True
    ids = [box.deliver(raw, ["INBOX"], age=DAY + n) for n in range(20_000)]

    def store_directly(tx):
        for message in box.messages.values():
            state = (frozenset(message.labels), str(message.history_id), message.received_at)
            messages.insert(
                tx,
                MailboxRef(1, box.address),
                Fetched(message.id, message.id, *state, 1, "full", Summary(), None),
                False,
            )

    await world.db.write(store_directly)
    missed, units = [box.deliver(raw) for _ in range(10)], world.gmail.counts["units"]
    box.relabel(ids[777], add=["STARRED"])
    box.delete(ids[15_000])
    box.expire_history()
    await world.advance(300)
    assert (sorted(await world.announced()), world.gmail.counts["get"]) == (missed, 12)
    assert world.gmail.counts["units"] - units < 20_000 * 60 / 100 / 5


@pytest.mark.starts_now
async def test_verify_reports_differences_and_changes_nothing(world):
    _, _, kept, missed = await gap_with_changes(world)
    before = (world.folder / "gmaild.db").read_bytes()
    [report] = json.loads(await world.command("verify", "--json", expect=1))["mailboxes"]
    assert (report["missing"], report["deleted"]) == (missed, [kept[2]])
    assert kept[1] in report["relabelled"]
    assert (world.folder / "gmaild.db").read_bytes() == before


@pytest.mark.starts_now
async def test_verify_passes_a_store_that_matches(world):
    box = world.add(backfill="30d", labels=[])
    box.deliver(mail(), age=DAY), box.deliver(mail(), age=90 * DAY), box.deliver(mail(), ["DRAFT"], age=DAY)
    await world.start()
    assert "1 stored, matches Gmail" in await world.command("verify", box.address)
