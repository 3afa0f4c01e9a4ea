"""Mail that matches never_store leaves nothing but its id."""

import pytest

from gmaild.runtime.clock import DAY, HOUR
from gmaild.simulator import replies
from tests.support import mail
from tests.support.files import with_files
from tests.support.unusual_mail import ORDINARY, nested

SECRET = mail("Quixotic", sender="kim@lawyers.example")


async def test_matching_mail_leaves_no_trace_however_it_is_found(world, caplog):
    world.config["sync"] |= {"never_store": "with:@lawyers.example", "backfill": "all"}
    box, receiver = world.add(never_store="payslip"), world.add_receiver()
    box.deliver(SECRET, age=DAY)
    await world.start()
    deep = "".join(f"Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n" for n in range(60))
    (
        box.deliver(SECRET),
        box.deliver(mail("Quixotic", "Your payslip")),
        box.deliver(f"Subject: Quixotic\n{deep}".encode()),
    )
    kept, box.records_arrivals = box.deliver(mail()), "no"
    box.deliver(SECRET)
    await world.advance(2 * HOUR, step=600)
    box.deliver(SECRET), box.relabel(kept, add=["STARRED"]), box.expire_history()
    await world.advance(600, step=60)
    status = await world.status(box)
    assert ((await world.stored(box)).keys(), status["never_stored"], status["refused_in_doubt"]) == ({kept}, 5, 1)
    assert world.on_disk("uixotic", "lawyers") == [] and "uixotic" not in str(receiver.events) + caplog.text
    assert "matches Gmail" in await world.command("verify")


async def test_a_label_put_on_later_erases_the_mail_and_its_backlog_and_a_resync_undoes_a_lifted_rule(world):
    box, receiver = world.add(never_store="label:HR"), world.add_receiver(events=["message.added", "message.erased"])
    receiver.answer = lambda event: 503
    await world.start()
    assert "never_store names the label HR" in await world.command("status")
    later, kept = box.deliver(mail("Quixotic")), box.deliver(mail("Order"))
    await world.advance(5)
    box.labels["Label_1"], failures = "HR", [replies.backend_error()] * 2
    world.gmail.fault = lambda call: failures.pop() if call.method == "labels" and failures else None
    box.relabel(later, add=["Label_1"]), box.relabel(later, add=["STARRED"])
    await world.advance(60)
    receiver.answer = lambda event: 204
    await world.advance(300)
    told = [(event["type"], event["data"]["message"]["id"]) for event in receiver.events]
    assert (told, world.on_disk("uixotic")) == ([("message.added", kept), ("message.erased", later)], [])
    del world.config["mailbox"][0]["never_store"]
    await world.reload()
    await world.command("resync", box.address)
    await world.advance(5)
    assert ((await world.stored(box)).keys(), (await world.status(box))["never_stored"]) == ({later, kept}, 0)


async def test_a_new_rule_erases_nothing_and_status_gives_the_command(world):
    box = world.add()
    await world.start()
    sent = box.deliver(SECRET)
    await world.advance(5)
    world.config["sync"]["never_store"] = "from:@lawyers.example OR label:HR"
    await world.reload()
    box.relabel(sent, remove=["UNREAD"])
    await world.advance(5)
    assert (await world.stored(box)).keys() == {sent}
    said = await world.command("status")
    assert "1 stored message matches" in said and "gmaild erase 'from:@lawyers.example OR label:HR'" in said


async def test_a_bad_rule_is_refused_and_a_label_with_a_minus_points_to_the_rule(world):
    world.add(labels=["INBOX", "-HR"])
    assert "never_store = 'label:\"HR\"'" in await world.command("check")
    await world.start()
    await world.make("mailboxes", expect=400, address="a@acme.com", never_store="from:")
    world.config["sync"]["never_store"] = "form:kim"
    assert "sync.never_store" in await world.command("check", expect=2)


async def test_a_rule_or_a_filter_that_needs_the_body_is_a_warning_where_only_headers_are_stored(world):
    blind = world.add(content="headers", never_store="filename:payslip")
    sound = world.add("sales@acme.com", content="headers", never_store="subject:payslip")
    await world.start()
    assert "sees only headers" in (await world.status(blind))["warning"]
    assert (await world.status(sound))["warning"] is None
    assert "sees only headers" in await world.command("check")
    key = await world.make("keys", name="bot", mailboxes=[sound.address], query="-salaries")
    assert key["warnings"] == [
        f"Only headers are stored for {sound.address}, so text and attachments are not searched there."
    ]


async def test_a_lifted_rule_also_frees_mail_that_is_out_of_scope_during_the_resync(world):
    world.config["sync"]["backfill"] = "all"
    box = world.add(never_store="quixotic")
    sent = box.deliver(SECRET, age=DAY)
    await world.start()
    box.relabel(sent, remove=["INBOX"])
    await world.advance(60)
    del world.config["mailbox"][0]["never_store"]
    await world.reload()
    await world.command("resync", box.address)
    await world.advance(60)
    box.relabel(sent, add=["INBOX"])
    await world.advance(5)
    assert sent in await world.stored(box)


async def test_a_label_that_is_renamed_to_match_the_rule_counts_at_once(world):
    box, receiver = world.add(never_store="label:HR"), world.add_receiver()
    label = box.create_label("People")
    await world.start()
    box.labels[label] = "HR"
    box.deliver(SECRET, labels=["INBOX", label]), box.deliver(mail("Lunch"))
    await world.advance(5)
    assert receiver.subjects == ["Lunch"]


async def test_the_note_says_if_its_command_would_erase_more_than_the_rule_matches(world):
    box = world.add()
    await world.start()
    box.deliver(mail("Payslip")), box.deliver(with_files({"handbook.txt": b"Your payslip comes monthly."}, "Handbook"))
    await world.advance(60)
    world.config["sync"]["never_store"] = "payslip"
    await world.reload()
    (note,) = (await world.get("/v1/health"))["notes"]
    assert note.startswith("1 stored message matches")
    assert "so finds 2." in note


async def test_a_rule_sees_all_of_an_unusual_mail_and_refuses_no_other(world):
    strict, other = world.add(never_store="salaries"), world.add("sales@acme.com", never_store="payslip")
    await world.start()
    for raw in ORDINARY.values():
        strict.deliver(raw), other.deliver(raw)
    await world.advance(5)
    assert (await world.status(strict))["never_stored"] == len(await world.stored(other)) == len(ORDINARY)


async def test_mail_that_is_refused_from_doubt_is_named_and_can_be_let_in(world):
    box, receiver = world.add(never_store="payslip"), world.add_receiver(events=None)
    await world.start()
    doubted, refused = box.deliver(nested("Deep")), box.deliver(mail("Payslip"))
    await world.advance(5)
    box.relabel(doubted, remove=["INBOX"])
    assert doubted in await world.command("status")
    assert "could not be judged" in await world.command("explain", box.address, doubted)
    assert "rule refused it" in await world.command("explain", box.address, refused)
    assert "from doubt" in await world.command("let-in", box.address, refused, expect=1)
    await world.command("let-in", box.address, doubted)
    await world.advance(5)
    box.relabel(doubted, add=["STARRED"])
    await world.advance(5)
    assert (receiver.subjects, (await world.stored(box)).keys()) == (["Deep"], {doubted})
    assert (await world.status(box))["refused_in_doubt"] == 0


@pytest.mark.parametrize("first", ["arrives with it", "gains it", "is backfilled", "was stored", "was erased"])
async def test_a_label_keeps_out_the_later_mail_of_its_thread(world, first):
    box = world.add(backfill="all", never_store="" if first.startswith("was") else "label:HR")
    label, receiver = box.create_label("HR"), world.add_receiver(events=None)
    if first != "is backfilled":
        await world.start()
    thread = box.deliver(mail("Sick note"), ["INBOX"] if first == "gains it" else ["INBOX", label], age=2 * HOUR)
    if first.startswith("was"):
        await world.advance(5)
        world.config["mailbox"][0]["never_store"] = "label:HR"
        await world.reload()
    if first == "was erased":
        await world.command("erase", "label:HR", "--yes")
    early = box.deliver(mail("Re: Sick note"), thread_id=thread, age=HOUR)
    await (world.start() if first == "is backfilled" else world.advance(5))
    box.relabel(thread, add=[label]), box.relabel(early, add=["STARRED"])
    await world.advance(5)
    receiver.accepted.clear()
    box.deliver(mail("Re: Sick note", "Two more weeks."), thread_id=thread)
    other = box.deliver(mail("Lunch"))
    await world.advance(5)
    assert receiver.subjects == ["Lunch"]
    assert (await world.stored(box)).keys() - {thread} == {other}


async def test_a_thread_is_free_again_once_the_rule_has_gone(world):
    box = world.add(never_store="label:HR")
    await world.start()
    thread = box.deliver(mail("Sick note"), ["INBOX", box.create_label("HR")])
    await world.advance(5)
    world.config["mailbox"][0]["never_store"] = "label:legal"
    await world.reload()
    reply = box.deliver(mail("Re: Sick note"), thread_id=thread)
    await world.advance(5)
    assert (await world.stored(box)).keys() == {reply}
