"""One copy of a mail stands for the others, for as long as that is true."""

import sqlite3
from contextlib import closing

import pytest

from gmaild.runtime.clock import DAY, HOUR, MINUTE
from tests.support import mail


def claims(world):
    with closing(sqlite3.connect(world.folder / "gmaild.db")) as sql:
        return sql.execute("SELECT count(*) FROM claims").fetchone()[0]


def copies(receiver):
    return [(event["data"]["mailbox"][0], event["data"]["message"]["subject"]) for event in receiver.events]


async def test_a_label_change_on_a_backfilled_copy_does_not_stand_for_the_arrival_of_another(world):
    first, second, crm = (
        world.add("a@acme.com", backfill="all"),
        world.add("b@acme.com"),
        world.add_receiver(once_per_mail=True),
    )
    old = first.deliver(mail(), age=DAY)
    await world.start()
    first.relabel(old, remove=["UNREAD"])
    await world.advance(5)
    second.deliver(mail())
    await world.advance(5)
    assert [event["type"] for event in crm.events] == ["message.changed", "message.added"]


@pytest.mark.parametrize("flags", [["--stored"], ["--after", 0]])
async def test_a_replay_sends_each_mail_once_as_the_copy_that_was_sent_before_and_says_how_many(world, flags):
    a, b, crm = world.add("a@acme.com"), world.add("b@acme.com"), world.add_receiver(once_per_mail=True)
    await world.start()
    for box, subject, age in ((b, "One", 0), (a, "One", HOUR), (a, "Two", 0), (b, "Two", HOUR)):
        box.deliver(mail(subject), age=age)
        await world.advance(5)
    said = await world.command("replay", "helpdesk", *flags)
    await world.advance(5)
    assert "helpdesk: 2 " in said
    assert copies(crm)[:2] == [("b", "One"), ("a", "Two")]
    assert sorted(copies(crm)[2:]) == sorted(copies(crm)[:2])


async def test_a_claim_ends_with_a_purge_or_some_time_after_its_copy(world):
    a, b, world.config["store"]["keep_events"] = world.add("a@acme.com"), world.add("b@acme.com"), "1h"
    world.add_receiver(once_per_mail=True)
    await world.start()
    a.deliver(mail("Purged")), b.deliver(mail("Kept"))
    deleted = b.deliver(mail("Deleted"))
    await world.advance(5)
    await world.post("/v1/mailboxes/a@acme.com/purge")
    b.delete(deleted)
    await world.advance(30 * MINUTE, step=MINUTE)
    assert claims(world) == 2
    await world.advance(HOUR, step=MINUTE)
    assert claims(world) == 1


async def test_a_copy_that_was_discarded_stands_for_no_other(world):
    a, b, crm = world.add("a@acme.com"), world.add("b@acme.com"), world.add_receiver(once_per_mail=True)
    crm.answer = lambda event: 422
    await world.start()
    a.deliver(mail())
    await world.advance(MINUTE)
    await world.post("/v1/destinations/helpdesk/dead-letters/discard")
    crm.answer = lambda event: 204
    b.deliver(mail())
    await world.advance(5)
    assert copies(crm) == [("b", "Hello")]


async def test_a_replay_takes_the_place_of_a_dead_letter(world):
    first, second, receiver = world.add(), world.add("billing@acme.com"), world.add_receiver(once_per_mail=True)
    receiver.answer = lambda event: 400
    await world.start()
    first.deliver(raw := mail("One"))
    await world.advance(30)
    receiver.answer = lambda event: 204
    await world.command("replay", "helpdesk", "--stored")
    await world.advance(5)
    assert (await world.destination())["dead_letters"] == 0
    second.deliver(raw)
    await world.advance(5)
    assert receiver.subjects == ["One"]


async def test_a_withheld_copy_is_not_sent_after_another_has_gone_in_its_place(world):
    first, second = world.add(tags=["team"]), world.add("billing@acme.com", tags=["team"])
    receiver = world.add_receiver(mailboxes=["tag:team"], once_per_mail=True)
    receiver.answer = lambda event: 503
    await world.start()
    first.deliver(raw := mail("One"))
    await world.advance(5)
    world.config["mailbox"][0]["tags"] = ["taem"]
    await world.reload()
    receiver.answer = lambda event: 204
    second.deliver(raw)
    await world.advance(5)
    world.config["mailbox"][0]["tags"] = ["team"]
    await world.reload()
    assert copies(receiver) == [("b", "One")]


async def test_a_colleagues_copy_goes_when_the_first_is_purged_unsent(world):
    leaver, stays, crm = (
        world.add("a@acme.com"),
        world.add("b@acme.com"),
        world.add_receiver(once_per_mail=True, events=None),
    )
    crm.answer = lambda event: 503
    await world.start()
    for box in (leaver, stays):
        box.deliver(mail())
        await world.advance(5)
    await world.post("/v1/mailboxes/a@acme.com/purge")
    crm.answer = lambda event: 204
    await world.advance(MINUTE)
    stays.deliver(mail())
    await world.advance(5)
    assert copies(crm) == [("b", "Hello")]
