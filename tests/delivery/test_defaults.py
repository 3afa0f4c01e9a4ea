"""A destination that lists no events is sent each mail once, as message.added."""

import tomllib

import pytest

from gmaild.runtime import files
from gmaild.runtime.clock import DAY, HOUR
from gmaild.simulator import replies
from tests.support import ROOT, mail
from tests.support.receiver import SECRET
from tests.support.unusual_mail import nested
from tests.test_docs import blocks

VERIFIED = {"Authentication_Results": "mx.google.com; dmarc=pass header.from=vendor.example"}


def told(receiver):
    return [(one["type"], one["data"]["reason"], one["data"]["message"]["subject"]) for one in receiver.events]


async def change_labels(world, box, message_id, *changes):
    for change in changes:
        await world.advance(5)
        box.relabel(message_id, **{"add" if change[0] == "+" else "remove": [change[1:]]})
    await world.advance(5)


async def test_the_readmes_block_sends_an_invoice_once_however_it_is_filed(world):
    [block] = tomllib.loads(blocks(ROOT / "README.md", "toml")[1])["webhook"]
    box, books = world.add(block["mailboxes"][0]), world.add_receiver("books")
    world.config["webhook"] = [block | {"url": books.config["url"]}]
    files.write_private(world.folder / block["secret_file"], SECRET)
    await world.start()
    sent = box.deliver(mail("Invoice 7", sender="pay@vendor.example", files={"7.pdf": b"%PDF-"}, **VERIFIED))
    await change_labels(world, box, sent, "-UNREAD", "+STARRED", "-INBOX", "+TRASH")
    box.delete(sent), box.expire_history()
    await world.advance(60)
    assert told(books) == [("message.added", "arrived", "Invoice 7")]


async def test_a_label_sends_a_mail_once_however_late_and_however_often_it_is_put_on(world):
    box, crm = world.add(backfill="all"), world.add_receiver(query="label:crm", events=None, include=["text"])
    label, old = box.create_label("CRM"), box.deliver(mail("Old"), age=DAY)
    world.config["store"]["keep_events"] = "1h"
    await world.start()
    early, late = box.deliver(mail("Early"), ["INBOX", label]), box.deliver(mail("Late"))
    for sent in (early, late, old):
        await change_labels(world, box, sent, f"+{label}", "+STARRED", f"-{label}")
    announced = {event["data"]["message"]["id"]: event["id"] for event in await world.events("message.added")}
    assert (announced.keys(), announced[late]) == ({early, late}, crm.events[1]["id"])
    assert "delivered" in await world.command("explain", box.address, late)
    await world.advance(3 * HOUR, step=HOUR)
    await world.restart()
    for sent in (early, late, old):
        await change_labels(world, box, sent, f"+{label}")
    assert told(crm) == [
        ("message.added", *one) for one in (("arrived", "Early"), ("labelled", "Late"), ("labelled", "Old"))
    ]
    assert crm.events[1]["data"]["message"]["text"] == "Some text.\n"


async def test_a_star_sends_no_old_mail_that_matched_all_along(world):
    box, receiver = world.add(backfill="all"), world.add_receiver(query="in:inbox", events=None)
    old = box.deliver(mail(), age=DAY)
    await world.start()
    await change_labels(world, box, old, "+STARRED")
    assert receiver.events == []


async def test_a_replay_sends_labelled_mail_once_too(world):
    box, crm = world.add(backfill="all"), world.add_receiver(query="is:starred", events=None)
    old = box.deliver(mail("Old"), age=DAY)
    await world.start()
    for sent in (box.deliver(mail("New")), old):
        await change_labels(world, box, sent, "+STARRED", "-STARRED", "+STARRED")
    assert "2 events" in await world.command("replay", "helpdesk", "--after", 0)
    await world.advance(5)
    assert crm.subjects == ["New", "Old"] * 2


async def test_a_label_that_settles_a_doubt_takes_the_place_of_its_dead_letter(world):
    box, receiver = world.add(), world.add_receiver(query="outage OR is:starred", events=None)
    await world.start()
    sent = box.deliver(nested())
    await change_labels(world, box, sent, "-UNREAD")
    assert (await world.destination())["dead_letters"] == 1
    await change_labels(world, box, sent, "+STARRED")
    assert (receiver.subjects, (await world.destination())["dead_letters"]) == (["Hello"], 0)


@pytest.mark.parametrize(
    ("settings", "event_type"),
    [
        ({"events": None, "query": "outage"}, "message.added"),
        ({"events": ["message.added"], "query": "outage"}, "message.added"),
        ({"events": ["message.added", "message.fetched"], "query": "outage"}, "message.added"),
        ({"events": ["message.fetched"], "query": "outage"}, "message.fetched"),
    ],
)
async def test_mail_that_gmail_withholds_is_judged_when_it_comes(world, settings, event_type):
    box, receiver, plain = world.add(), world.add_receiver(**settings), world.add_receiver("plain", events=None)
    await world.start()
    box.deliver(mail("Salaries"))
    wanted = box.deliver(mail("Outage"))
    world.gmail.fault = lambda call: replies.backend_error() if call.method == "get" else None
    await world.advance(30)
    assert (len(await world.announced()), receiver.events, plain.events) == (2, [], [])
    assert (await world.message(box, wanted, "/deliveries"))["deliveries"][1]["state"] == "waiting"
    world.gmail.fault = lambda call: None
    await world.advance(300)
    assert [(event["type"], event["data"]["message"]["subject"]) for event in receiver.events] == [
        (event_type, "Outage")
    ]
    assert sorted(told(plain)) == [("message.added", "arrived", subject) for subject in ("Outage", "Salaries")]
