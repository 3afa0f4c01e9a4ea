"""A customer's conversation is one ticket, and no ticket holds up another."""

import pytest
from aiohttp import web

from gmaild.runtime.clock import HOUR, MINUTE
from tests.support import form, letter


async def serving(world, desk, **more):
    world.config["webhook"] = [desk.config(**more)]
    box = world.add()
    await world.start()
    return box


def tickets(desk):
    return ["".join(texts) for texts in desk.tickets.values()]


async def test_an_edited_subject_joins_its_ticket_and_two_visitors_of_a_form_get_one_each(world, desk):
    box = await serving(world, desk)
    box.deliver(letter("a")), box.deliver(letter("b", "a", subject="[#1] Urgent"))
    box.deliver(form("d", "bo@example.net"), thread_id=box.deliver(form("c", "ann@example.org")))
    await world.advance(5)
    assert tickets(desk) == ["ab", "c", "d"]


async def test_a_reply_in_another_mailbox_waits_for_the_mail_that_opens_the_ticket(world, desk):
    other = world.add("billing@acme.com")
    box = await serving(world, desk, once_per_mail=True)
    desk.status = 401
    box.deliver(letter("a"))
    await world.advance(5 * MINUTE)
    desk.status = None
    other.deliver(letter("b", "a")), other.deliver(letter("x"))
    await world.advance(2)
    box.deliver(letter("b", "a"))
    await world.advance(10 * MINUTE, step=5)
    assert sorted(tickets(desk)) == ["ab", "x"]


@pytest.mark.parametrize("status", [307, 403, 405, 500])
async def test_tickets_that_refuse_comments_hold_up_no_other_and_keep_their_order(world, desk, status):
    box = await serving(world, desk)
    desk.refuse = lambda request: web.Response(status=status) if request.path in ("/tickets/1", "/tickets/2") else None
    for key, *named in ("a", "m", "ba", "nm", "ca", "x"):
        box.deliver(letter(key, *named))
    await world.advance(10)
    assert tickets(desk) == ["a", "m", "x"]
    await world.restart()
    box.deliver(letter("d", "a")), box.deliver(letter("y", "x"))
    await world.advance(10)
    assert tickets(desk) == ["a", "m", "xy"]
    desk.refuse = lambda request: None
    await world.advance(MINUTE)
    assert tickets(desk) == ["abcd", "mn", "xy"]


async def test_an_outage_is_not_tried_for_each_conversation_and_loses_none(world, desk):
    box = await serving(world, desk)
    tried = []
    desk.refuse = lambda request: tried.append(1) or web.Response(status=503)
    for number in range(40):
        box.deliver(letter(f"{number}"))
    await world.advance(3 * MINUTE)
    assert len(tried) < 60
    desk.refuse = lambda request: None
    await world.advance(HOUR, step=MINUTE)
    assert sorted(map(int, tickets(desk))) == list(range(40))


@pytest.mark.parametrize("pause", [0, 5])
async def test_a_later_reply_needs_no_label_to_be_stored_and_reach_its_ticket_but_a_key_stays_narrow(
    world, desk, pause
):
    world.config["webhook"] = [desk.config(query="label:tickets -is:auto-reply")]
    box = world.add(labels=["Tickets"])
    label = box.create_label("Tickets")
    await world.start()
    thread = box.deliver(letter("a"), ["INBOX", label])
    if pause:
        await world.advance(pause)
    box.deliver(letter("b", "a"), thread_id=thread)
    box.deliver(letter("v", "a", Auto_Submitted="auto-replied"), thread_id=thread)
    box.deliver(letter("s", "a"), ["SPAM"], thread_id=thread)
    box.deliver(letter("y", "x"), thread_id=box.deliver(letter("x")))
    await world.advance(10)
    assert (tickets(desk), len(await world.stored(box))) == (["ab"], 3)
    token = (await world.make("keys", name="bot", mailboxes=["*"], query="label:tickets"))["token"]
    assert [one["id"] for one in (await world.get("/v1/search", token=token))["messages"]] == [thread]


@pytest.mark.parametrize(("sender", "most"), [("support@acme.com", 1), ("desk@desk.example", 31)])
async def test_a_desk_that_mails_its_own_notices_stops_with_nothing_lost(world, desk, sender, most):
    box, opened = await serving(world, desk, query="-is:auto-reply"), desk.reply

    def notify(number):
        box.deliver(letter(f"n{number}", sender=sender, Auto_Submitted="auto-generated"))
        return opened(number)

    desk.reply = notify
    box.deliver(letter("a"))
    await world.advance(20 * MINUTE, step=1)
    letters = (await world.get("/v1/destinations/desk/dead-letters"))["dead_letters"]
    assert (len(desk.tickets), [one["error_code"] for one in letters]) == (most, ["possible_loop"][: most - 1])
    desk.reply = opened
    await world.command("dead-letters", "--resend")
    await world.advance(5)
    assert len(desk.tickets) == most + len(letters)


async def test_a_monitors_alerts_all_open_tickets(world, desk):
    box = await serving(world, desk, query="-is:auto-reply")
    for number in range(35):
        box.deliver(letter(f"{number}", sender="monitor@acme.com", Auto_Submitted="auto-generated"))
        await world.advance(15 * MINUTE, step=5 * MINUTE)
    assert len(desk.tickets) == 35


@pytest.mark.parametrize(("reply_to", "tickets"), [("ticket-{0}@desk.example", 30), ("{1}@example.org", 35)])
async def test_a_loop_that_looks_like_a_form_ends_and_a_busy_form_does_not(world, desk, reply_to, tickets):
    world.config["webhook"] = [desk.config()]
    box = world.add()
    await world.start()
    for number in range(35):
        box.deliver(form(f"m{number}", reply_to.format(number, "a" * (number + 1))))
        await world.advance(3)
    assert len(desk.tickets) == tickets
