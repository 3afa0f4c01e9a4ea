"""Which mail is taken in, and why."""

import pytest

from gmaild.runtime.clock import DAY
from tests.support import mail

every_kind_of_record = pytest.mark.parametrize("labels_in_records", ["then", "today", "absent"])


@every_kind_of_record
async def test_only_mail_in_scope_is_stored(world, labels_in_records):
    box = world.add(labels=["big clients/ACME"])
    box.labels_in_records, label = labels_in_records, box.create_label("Big Clients/Acme")
    old = box.deliver(mail(), age=DAY)
    await world.start()
    box.deliver(mail())
    box.deliver(mail(), [label, "DRAFT"])
    wanted = box.deliver(mail(), [label])
    box.relabel(old, add=[label])
    await world.advance(5)
    assert await world.reasons() == {wanted: "arrived", old: "entered_scope"}
    assert (await world.message(box, old))["label_names"] == {label: "Big Clients/Acme"}


@every_kind_of_record
@pytest.mark.parametrize("page_size", [1, 500])
async def test_mail_archived_before_gmaild_looks_is_announced_and_old_mail_is_not(world, labels_in_records, page_size):
    box = world.add()
    box.labels_in_records, world.gmail.page_size = labels_in_records, page_size
    old = box.deliver(mail(), age=DAY)
    await world.start()
    new = box.deliver(mail())
    for message_id in (new, old):
        box.relabel(message_id, remove=["INBOX"])
    await world.advance(5)
    assert await world.reasons() == {new: "arrived"}
    assert await world.stored(box) == {new: {"UNREAD"}}


async def test_with_no_labels_all_mail_but_spam_trash_and_drafts_is_in_scope(world):
    box = world.add(labels=[])
    await world.start()
    sent, spam, draft, _, _ = (box.deliver(mail(), [label]) for label in ("SENT", "SPAM", "DRAFT", "TRASH", "CHAT"))
    await world.advance(5)
    assert await world.announced() == [sent]
    box.relabel(spam, add=["INBOX"], remove=["SPAM"])
    box.relabel(draft, add=["SENT"], remove=["DRAFT"])
    await world.advance(5)
    assert await world.reasons() == {sent: "arrived", spam: "entered_scope", draft: "arrived"}


async def test_a_missing_label_is_shown_and_a_recreated_one_is_followed(world):
    box = world.add(labels=["Invoices"])
    await world.start()
    assert "no label named Invoices" in (await world.status(box))["warning"]
    sent = []
    for _ in range(2):
        label = box.create_label("Invoices")
        sent.append(box.deliver(mail(), [label]))
        await world.advance(5)
        box.delete_label(label)
        await world.advance(5)
    assert await world.announced() == sent


async def test_a_label_that_gmail_does_not_list_is_asked_about_once(world):
    box = world.add()
    await world.start()
    for _ in range(5):
        box.deliver(mail(), ["INBOX", "Label_ghost"])
        await world.advance(5)
    assert (len(await world.announced()), world.gmail.counts["labels"]) == (5, 2)


async def test_narrow_watch_passes_the_scope_to_gmail_and_the_poll_finds_the_rest(world):
    world.config["sync"]["narrow_watch"] = True
    box = world.add(labels=["Invoices"])
    label = box.create_label("Invoices")
    await world.start()
    assert box.watch.labels == {label}
    new = box.deliver(mail(), [label])
    await world.advance(5)
    box.relabel(new, remove=[label])
    await world.advance(5)
    box.relabel(new, add=["STARRED"])
    await world.advance(300)
    assert await world.stored(box) == {new: {"STARRED"}}


async def test_headers_only_stores_no_body_and_fetches_it_on_request(world):
    box = world.add(content="headers")
    await world.start()
    raw = mail("Grüße", "confidential words", files={"a.pdf": b"%PDF"})
    new = box.deliver(raw)
    units = world.gmail.counts["units"]
    await world.settle()
    message = await world.message(box, new)
    assert (message["subject"], message["content"], message["text"], message["snippet"]) == (
        "Grüße",
        "headers",
        None,
        "",
    )
    assert world.gmail.counts["units"] - units == 22
    assert (await world.get("/v1/search", q="confidential"))["messages"] == []
    assert await world.message(box, new, "/raw") == raw
    assert [item["filename"] for item in (await world.message(box, new, "/attachments"))["attachments"]] == ["a.pdf"]
    assert await world.message(box, new, "/attachments/0") == b"%PDF"


async def test_a_scope_label_is_followed_when_it_is_renamed_away_or_into_place(world):
    box = world.add(labels=["Invoices", "Orders"], backfill="30d")
    invoices, orders = box.create_label("Invoices"), box.create_label("Ordres")
    await world.start()
    box.labels |= {invoices: "Bills", orders: "Orders"}
    sent = [box.deliver(mail(), [orders])]
    await world.advance(5)
    await world.restart()
    sent.append(box.deliver(mail(), [invoices]))
    await world.advance(5)
    assert await world.reasons() == dict.fromkeys(sent, "arrived")


async def test_a_category_that_gmail_does_not_have_is_warned_of(world):
    box = world.add(labels=["category_primary", "category_updates"])
    await world.start()
    assert "no label named category_primary." in (await world.status(box))["warning"]


@pytest.mark.parametrize("records", ["then", "today", "absent"])
async def test_spam_that_is_trashed_never_entered_the_scope(world, records):
    box = world.add(labels=[])
    box.labels_in_records = records
    await world.start()
    spam = box.deliver(mail(), ["SPAM"])
    await world.advance(10)
    box.relabel(spam, add=["TRASH"], remove=["SPAM"])
    await world.advance(10)
    assert await world.events() == []


async def test_archiving_mail_from_before_the_scope_was_widened_announces_nothing(world):
    box = world.add(labels=["STARRED"])
    await world.start()
    earlier = box.deliver(mail())
    await world.advance(600)
    world.config["mailbox"][0]["labels"] = ["STARRED", "INBOX"]
    await world.reload()
    box.relabel(earlier, remove=["INBOX"])
    await world.advance(10)
    assert await world.events() == []


async def test_a_key_and_a_destination_follow_a_labels_new_name_within_a_poll(world):
    box, receiver = world.add(), world.add_receiver(query="label:shared")
    label = box.create_label("Shared")
    await world.start()
    token = (await world.make("keys", name="bot", mailboxes=["*"], query="label:shared"))["token"]
    box.labels[label] = "Private"
    await world.advance(300)
    box.deliver(mail("Salaries"), ["INBOX", label])
    await world.advance(5)
    assert (await world.get("/v1/search", token=token))["messages"] == receiver.events == []


async def test_a_scope_with_no_label_is_a_problem_and_its_mail_is_announced_once_it_is_corrected(world):
    box = world.add(labels=["Suport"])
    box.labels["Label_1"] = "Support"
    await world.start()
    await world.advance(60)
    missed = box.deliver(mail(), ["INBOX", "Label_1"])
    await world.advance(3600, step=60)
    assert (await world.status(box))["error_code"] == "scope_empty"
    world.config["mailbox"][0]["labels"] = ["Support"]
    await world.restart()
    await world.advance(60)
    assert [one["data"]["message"]["id"] for one in await world.events() if one["type"] == "message.added"] == [missed]
    assert (await world.get("/v1/health"))["status"] == "ok"
