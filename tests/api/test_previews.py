"""A preview shows what would be sent, and a filter that cannot match is warned of wherever one is written."""

import pytest

from tests.support import mail

URL = "http://127.0.0.1:9/hook"


async def preview(world, **table):
    return await world.post("/v1/previews", body=table)


async def test_a_preview_of_a_change_needs_no_secret_and_saves_nothing(world):
    box = world.add()
    await world.start()
    box.deliver(mail("Invoice 7", text="Pay by Friday")), box.deliver(mail("Lunch"))
    await world.advance(3 * 3600, step=900)
    await world.make("destinations", name="crm", url=URL, body={"note": "{{ message.text }}"}, include=["text"])
    shown = await preview(world, name="crm", query="invoice newer_than:1h")
    assert [one["subject"] for one in shown["messages"]] == ["Invoice 7"] and shown["mailboxes"] == 1
    assert (shown["request"]["url"], shown["request"]["body"]["note"].strip()) == (URL, "Pay by Friday")
    assert "query" not in (await world.destination("crm"))["settings"]
    assert (await preview(world, url=URL, query="older_than:1h"))["messages"] == []
    assert (await preview(world, url=URL, events=["mailbox.failed"]))["messages"] == []


@pytest.mark.parametrize(
    ("setting", "value", "said"),
    [
        ("mailboxes", ["tag:sale"], "sale"),
        ("mailboxes", ["*@acme.cmo"], "acme.cmo"),
        ("query", "from:@a.example or from:@b.example", "Write OR"),
        ("query", "older_than:4h", "never matches new mail"),
    ],
)
async def test_the_same_warning_comes_from_a_preview_from_adding_and_from_check(world, setting, value, said):
    world.add(tags=["sales"])
    await world.start()
    assert said in (await preview(world, url=URL, **{setting: value}))["warnings"][0]
    written = value if isinstance(value, str) else value[0]
    assert said in await world.command("destination", "add", "crm", f"url={URL}", f"{setting}={written}")
    world.add_receiver(**{setting: value})
    assert said in await world.command("check")


async def test_a_key_is_warned_of_an_unknown_label_and_not_of_age(world):
    world.add().create_label("Invoices")
    await world.start()
    key = await world.make("keys", name="k", mailboxes=["*@acme.com"], query="label:invoces older_than:1d")
    assert key["warnings"] == ['There is no label "invoces". The nearest is "invoices".']


async def test_a_search_says_what_it_could_not_cover_and_which_file_matched(world):
    box = world.add()
    world.add("hr@acme.com", content="headers")
    await world.start()
    sent = box.deliver(mail(files={"a.txt": b"nothing", "b.txt": b"pallet 77"}))
    await world.advance(30)
    found = await world.get("/v1/search", q="pallet -label:nosuch")
    assert found["found_in"] == {f"{box.address}/{sent}": [1]}
    assert "nosuch" in found["notes"][0] and "hr@acme.com" in found["notes"][1]
    assert (await world.get("/v1/search", q="is:unread"))["notes"] == []


async def test_status_names_a_configured_destination_that_covers_no_mailbox(world):
    world.add(tags=["sales"])
    world.add_receiver("crm", mailboxes=["tag:sale"]), world.add_receiver("desk", mailboxes=["tag:sales"])
    await world.start()
    assert "No mailbox is among the `mailboxes` of crm. " in await world.command("status")


@pytest.mark.parametrize(("labels", "warnings"), [(["INBOX"], 1), (["INBOX", "sent"], 0), ([], 0)])
async def test_a_filter_for_sent_mail_is_a_warning_where_none_is_stored(world, labels, warnings):
    world.add(labels=labels)
    await world.start()
    assert len((await preview(world, url=URL, query="in:sent"))["warnings"]) == warnings


async def test_an_operator_with_no_value_is_refused_in_a_search_and_in_a_filter(world):
    await world.start()
    assert "from: has no value" in (await world.get("/v1/search", q="from: is:unread", expect=400))["detail"]
    refusal = await world.make("destinations", expect=400, name="a", url=URL, query="from: is:unread")
    assert "from: has no value" in refusal["detail"]
