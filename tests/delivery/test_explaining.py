"""What became of a mail is what was decided then, and lasts as long as its event."""

import sqlite3

from tests.support import mail


async def fates(world, box, message_id):
    told = (await world.message(box, message_id, "/deliveries"))["deliveries"]
    return {one["destination"]: (one["state"], one["reason"]) for one in told}


def rows(world, table):
    with sqlite3.connect(world.folder / "gmaild.db") as sql:
        return sql.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


async def test_a_reason_outlasts_a_change_of_filters_tags_and_labels(world):
    box = world.add(tags=["support"])
    picky = world.add_receiver("picky", query="invoice (is:starred OR label:vip)", events=["message.added"])
    world.add_receiver("sales", mailboxes=["tag:sales"], events=["message.added"])
    world.add_receiver("alarms", events=["mailbox.failed"])
    world.add_receiver("stars", query="is:starred")
    await world.start()
    sent = box.deliver(mail("Invoice 7"))
    await world.advance(5)
    picky.config["query"], world.config["mailbox"][0]["tags"] = "lunch", ["sales"]
    world.add_receiver("later")
    await world.reload()
    assert (await fates(world, box, sent))["later"][0] == "not_announced"
    box.relabel(sent, add=["STARRED"])
    await world.advance(5)
    await world.restart()
    told = await fates(world, box, sent)
    assert told["picky"] == ("filtered", "It did not match (is:starred OR label:vip) in the destination's query.")
    assert told["sales"] == ("filtered", f"{box.address} was not among the destination's mailboxes.")
    assert told["alarms"] == ("filtered", "message.added was not among the destination's events.")
    assert (
        told["stars"][0] == "delivered" and "message.changed" in told["stars"][1] and "is:starred" in told["stars"][1]
    )


async def test_a_refused_mail_is_followed_from_waiting_to_discarded_and_then_replayed(world):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 422
    await world.start()
    first, second = box.deliver(mail("First")), box.deliver(mail("Second"))
    await world.advance(0.5)
    assert "It is being retried" in (await fates(world, box, first))["helpdesk"][1]
    assert "The earlier event" in (await fates(world, box, second))["helpdesk"][1]
    await world.advance(300)
    state, reason = (await fates(world, box, first))["helpdesk"]
    assert state == "dead_letter" and "422" in reason
    await world.post("/v1/destinations/helpdesk/dead-letters/discard")
    assert "discarded" in await world.command("explain", box.address, first)
    receiver.answer = lambda event: 204
    for choice in (["--stored"], ["--after", "0"]):
        assert "2 " in await world.command("replay", "helpdesk", *choice, "--dry-run")
    await world.advance(5)
    assert receiver.subjects == [] and (await world.get("/v1/audit", action="destination.replay"))["entries"] == []
    await world.command("replay", "helpdesk", "--stored")
    await world.advance(5)
    assert (await fates(world, box, first))["helpdesk"] == ("delivered", "The mail, in a replay, was delivered.")


async def test_filtered_mail_costs_no_row_and_the_records_go_with_the_events(world):
    box, world.config["store"]["keep_events"] = world.add(), "1h"
    for number in range(30):
        world.add_receiver(f"d{number}", query=f"subject:case{number}")
    await world.start()
    sent = box.deliver(mail("case7"))
    await world.advance(5)
    states = [state for state, _ in (await fates(world, box, sent)).values()]
    assert (states.count("delivered"), states.count("filtered"), rows(world, "deliveries")) == (1, 29, 1)
    await world.advance(3800, step=600)
    assert (await fates(world, box, sent))["d7"][0] == "not_announced" and rows(world, "deliveries") == 0


async def test_the_last_delivery_and_a_failed_test_are_shown(world):
    box, receiver = world.add(), world.add_receiver()
    await world.start()
    box.deliver(mail())
    await world.advance(5)
    before = (await world.destination())["last_delivered_at"]
    await world.restart()
    receiver.answer = lambda event: 500
    await world.post("/v1/destinations/helpdesk/test")
    after = await world.destination()
    assert after["last_delivered_at"][:19] == before[:19]
    assert "500" in after["test_error"]


async def test_a_failed_test_is_shown_across_restarts_until_something_is_accepted(world):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 500
    await world.start()
    await world.post("/v1/destinations/helpdesk/test")
    await world.restart()
    assert "500" in (await world.destination())["test_error"]
    receiver.answer = lambda event: 204
    await world.advance(5)
    box.deliver(mail())
    await world.advance(5)
    await world.restart()
    assert (await world.destination())["test_error"] is None


async def test_the_last_hours_mail_is_counted_across_a_restart(world):
    box = world.add()
    await world.start()
    for _ in range(2):
        box.deliver(mail())
        await world.advance(120)
        await world.restart()
    box.deliver(mail())
    await world.advance(5)
    assert sum(minute["messages"] for minute in (await world.get("/v1/stats"))["minutes"]) == 3


async def test_a_copy_that_a_replay_leaves_out_is_called_a_duplicate(world):
    world.config["sync"]["backfill"] = "all"
    first, second, _ = world.add(), world.add("sales@acme.com"), world.add_receiver(once_per_mail=True)
    raw = mail("Order", Message_ID="<1@example.org>")
    sent, left_out = first.deliver(raw, age=200_000), second.deliver(raw, age=100_000)
    await world.start()
    await world.post("/v1/destinations/helpdesk/replay-stored")
    await world.advance(60)
    state, reason = (await fates(world, second, left_out))["helpdesk"]
    assert state == "duplicate"
    assert sent in reason


async def test_a_missing_tag_is_the_reason_though_the_query_would_fail_too(world):
    box, _ = world.add(), world.add_receiver(mailboxes=["tag:sales"], query="subject:order")
    await world.start()
    sent = box.deliver(mail("Lunch"))
    await world.advance(5)
    [told] = (await world.message(box, sent, "/deliveries"))["deliveries"]
    assert (told["state"], told["reason_code"]) == ("filtered", "mailbox_not_covered")


async def test_a_word_that_is_only_inside_a_file_is_named_as_the_reason(world):
    box = world.add()
    world.add_receiver("legal", query="indemnity"), world.add_receiver("lunch", query="lunch")
    await world.start()
    sent = box.deliver(mail(files={"terms.txt": b"The indemnity"}))
    await world.advance(5)
    told = await fates(world, box, sent)
    assert ["only inside an attachment" in told[name][1] for name in ("legal", "lunch")] == [True, False]
