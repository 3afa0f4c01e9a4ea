"""A query that is neither true nor false of a mail lets it through for no one, and hides it from no admin."""

import pytest

from gmaild.simulator import replies
from tests.support import mail
from tests.support.unusual_mail import BEYOND_LIMITS, ORDINARY, nested

THROUGH_OUR_GROUP = {
    "sender": "'Vendor' via Billing <billing@acme.com>",
    "Authentication_Results": "mx.google.com; dkim=pass header.i=@acme.com; dmarc=pass header.from=acme.com",
    "X_Google_Group_Id": "1",
    "X_Original_From": "pay@vendor.com",
}
# The mail is from example.org, its subject is "Hello", and its parts are too deep to read.
VERDICTS = {
    "hello": True,
    "salaries": None,
    "-salaries": None,
    "-(-salaries)": None,
    "hello OR salaries": True,
    "hello salaries": None,
    "from:@vendor.com salaries": False,
    "-(from:@vendor.com salaries)": True,
    "-hello OR has:attachment": None,
    "-has:attachment": None,
    "-subject:salaries -is:auto-reply -is:internal": True,
}


async def letters(world, name="helpdesk"):
    return (await world.get(f"/v1/destinations/{name}/dead-letters"))["dead_letters"]


async def test_a_destination_a_search_and_a_key_agree_on_every_verdict(world):
    receivers = {text: world.add_receiver(f"r{number}", query=text) for number, text in enumerate(VERDICTS)}
    box = world.add()
    await world.start()
    box.deliver(nested())
    await world.advance(5)
    for number, (text, verdict) in enumerate(VERDICTS.items()):
        token = (await world.make("keys", name=f"k{number}", mailboxes=["*"], query=text))["token"]
        passed = [
            receivers[text].events,
            await world.found(text),
            (await world.get("/v1/search", token=token))["messages"],
        ]
        assert list(map(bool, passed)) == [verdict is True] * 3, text
        assert bool(await letters(world, f"r{number}")) == (verdict is None), text


async def test_mail_in_doubt_is_a_dead_letter_that_says_why_and_a_resend_sends_it(world):
    box, receiver = world.add(), world.add_receiver(query="from:@example.org outage")
    alarms = world.add_receiver("alarms", events=["destination.dead_letter"])
    await world.start()
    sent = box.deliver(nested())
    box.deliver(mail("Outage"))
    await world.advance(5)
    [letter] = await letters(world)
    assert receiver.subjects == ["Outage"]
    assert letter["error_code"] == "cannot_judge"
    assert "meets outage, because not all of its parts" in letter["error"]
    assert "not all of its parts" in await world.command("explain", box.address, sent)
    assert len(alarms.events) == 1
    await world.command("dead-letters", "helpdesk", "--resend")
    await world.advance(5)
    assert receiver.subjects == ["Outage", "Hello"]


@pytest.mark.parametrize(("first_verdict", "dead_letters"), [("pass", 1), ("fail", 0)])
async def test_a_groups_word_for_its_writer_is_no_proof_and_no_silence(world, first_verdict, dead_letters):
    box, receiver = world.add(), world.add_receiver(query="from:@vendor.com is:verified")
    await world.start()
    original = f"mx.google.com; dmarc={first_verdict} header.from=vendor.com"
    box.deliver(mail("Invoice", X_Original_Authentication_Results=original, **THROUGH_OUR_GROUP))
    await world.advance(5)
    assert receiver.events == []
    assert ["Google Group" in letter["error"] for letter in await letters(world)] == [True] * dead_letters


async def test_unusual_mail_reaches_no_filter_and_no_key_that_it_should_not(world):
    box, receiver = world.add(), world.add_receiver(query='"project falcon"')
    await world.start()
    token = (await world.make("keys", name="bot", mailboxes=["*"], query="-salaries"))["token"]
    for raw in (*ORDINARY.values(), *(raw for raw, _ in BEYOND_LIMITS.values())):
        box.deliver(raw)
    await world.advance(5)
    assert len(await world.found("salaries")) >= len(ORDINARY)
    assert (receiver.events, (await world.get("/v1/search", token=token))["messages"]) == ([], [])
    assert len(await letters(world)) == len(BEYOND_LIMITS)


async def test_a_filtered_destination_is_told_nothing_of_mail_that_gmail_withholds(world):
    box, receiver = world.add(), world.add_receiver(query="-salaries")
    await world.start()
    stuck = box.deliver(mail("Salaries"))
    world.gmail.fault = lambda call: replies.backend_error() if call.method == "get" else None
    await world.advance(60)
    assert await world.announced() == [stuck]
    assert [event for event in receiver.events if "message" in event["data"]] == []
    assert await letters(world) == []


@pytest.mark.parametrize(("limit", "sees_it"), [("invoice", False), ("invoice (is:deleted OR in:inbox)", True)])
async def test_a_key_sees_deleted_mail_only_if_its_own_query_asks_for_it(world, limit, sees_it):
    box, world.config["store"]["keep_deleted"] = world.add(), "30d"
    await world.start()
    token = (await world.make("keys", name="bot", mailboxes=["*"], query=limit))["token"]
    sent = box.deliver(mail("Invoice"))
    await world.advance(5)
    box.delete(sent)
    await world.advance(5)
    await world.message(box, sent, token=token, expect=200 if sees_it else 404)
    assert bool((await world.get("/v1/search", q="is:deleted", token=token))["messages"]) == sees_it
    assert bool((await world.get("/v1/events", type="message.deleted", token=token))["events"]) == sees_it
