"""Gmail's syntax gives the same answer in search, in the feed and in the filter of a destination."""

import asyncio
import sqlite3

import pytest

from gmaild.runtime.clock import DAY, to_datetime
from gmaild.store.mail import search_index
from gmaild.store.readers import TooSlow, open_readers
from tests.support import BOUNCE, mail
from tests.support.files import with_files
from tests.test_docs import names

MAIL = {
    "invoice": mail(
        "Invoice 7", "Payment is due at the CAFÉ.", "Billing <billing@vendor.com>", files={"Q4 bill.pdf": bytes(9000)}
    ),
    "lunch": mail("Lunch", "No payment due; the invoice is mine. Straße in Tromsø", Cc="boss@acme.com"),
    "japanese": mail("注文の請求書について", "東京都の倉庫から発送します。", To="orders@acme.com"),
    "korean": mail("회의", "내일 회의는 취소되었습니다. 我们的发票已经寄出"),
    "html": b"Subject: Offer\r\nCc: a@x.org\r\nCC: b@y.org\r\nContent-Type: text/html\r\n\r\n<p class=big>Half<p>price",
}
EVERYTHING = " ".join(MAIL)
QUERIES = {
    "payment": "invoice lunch",
    "subject:invoice": "invoice",
    '"payment is due"': "invoice",
    "“payment due”": "lunch",
    "cafe": "invoice",
    "STRASSE tromso": "lunch",
    "from:billing@vendor.com": "invoice",
    "from:vendor.com": "invoice",
    "to:orders": "japanese",
    "cc:boss": "lunch",
    "cc:a@x.org cc:b@y.org": "html",
    "請求書": "japanese",
    "倉庫": "japanese",
    "倉東": "",
    "취소": "korean",
    "发票": "korean",
    "half price": "html",
    "big": "",
    "label:big-clients-acme": "invoice",
    'label:"Big Clients/Acme"': "invoice",
    "in:inbox": EVERYTHING,
    "in:trash": "",
    "is:unread": "lunch",
    "is:read payment": "invoice",
    "has:attachment": "invoice",
    "filename:pdf": "invoice",
    "larger:8K": "invoice",
    "smaller:8K payment": "lunch",
    "newer_than:2d": "lunch japanese korean html",
    "older_than:2d": "invoice",
    "payment -lunch": "invoice",
    "-payment -has:attachment -offer": "japanese korean",
    "lunch OR offer": "lunch html",
    "payment lunch OR offer": "lunch",
    "(has:attachment OR is:unread) invoice": "invoice lunch",
    "subject:(lunch OR invoice) -{from:billing offer}": "lunch",
    "Re: lunch": "",
    "payment*": "invoice lunch",
}


async def deliver_all(world, box):
    label = box.create_label("Big Clients/Acme")
    labels = {"invoice": ["INBOX", label], "lunch": ["INBOX", "UNREAD"]}
    names = {
        box.deliver(raw, labels.get(name, ["INBOX"]), age=5 * DAY * (name == "invoice")): name
        for name, raw in MAIL.items()
    }
    await world.advance(5)
    return names


async def test_search_the_feed_and_filters_agree_on_every_query(world):
    day = f"{to_datetime(world.clock.now() - 2 * DAY):%Y/%m/%d}"
    queries = dict(QUERIES)
    queries |= {f"before:{day}": "invoice", f"after:{day} payment": "lunch"}
    receivers = {text: world.add_receiver(f"r{number}", query=text) for number, text in enumerate(queries)}
    box = world.add()
    await world.start()
    names = await deliver_all(world, box)
    for text, expected in queries.items():
        answers = [
            (await world.get("/v1/search", q=text))["messages"],
            [event["data"]["message"] for event in (await world.get("/v1/events", q=text))["events"]],
            [event["data"]["message"] for event in receivers[text].events],
        ]
        assert [{names[message["id"]] for message in found} for found in answers] == [set(expected.split())] * 3, text


@pytest.mark.parametrize("few_matches", [5000, 3])
async def test_pages_are_newest_first_and_repeat_nothing_on_either_plan(world, monkeypatch, few_matches):
    monkeypatch.setattr("gmaild.store.mail.search.FEW_MATCHES", few_matches)
    box, raw = world.add(), mail("report")
    await world.start()
    sent = [box.deliver(raw, age=100 - number // 3) for number in range(20)]  # some share a time
    box.deliver(mail("other"))
    await world.advance(5)
    found, page = [], ""
    while page is not None:
        reply = await world.get("/v1/search", q="report", limit=4, page=page)
        found, page = found + [message["id"] for message in reply["messages"]], reply["next_page"]
    assert found == sent[::-1]


async def test_a_bad_query_gets_a_400_that_points_at_the_fault(world):
    world.add()
    await world.start()
    problem = await world.get("/v1/search", q="invoice form:billing", expect=400)
    assert (problem["position"], "Try from:" in problem["detail"]) == (8, True)
    assert (await world.get("/v1/search", q='"x\');DROP TABLE messages;--"'))["messages"] == []


async def test_slow_searches_are_cut_off_and_hold_up_no_mail(world):
    def endless(sql: sqlite3.Connection):
        return sql.execute("WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n").fetchone()

    box = world.add()
    await world.start()
    searches = [asyncio.create_task(world.daemon.services.searchers.read(endless)) for _ in range(2)]
    new = box.deliver(mail())
    await world.settle()
    assert await world.announced() == [new]
    for search in searches:
        search.cancel()
    async with open_readers(world.folder / "gmaild.db", time_limit=0.01) as readers:
        with pytest.raises(TooSlow, match="Narrow it"):
            await readers.read(endless)


async def test_a_filter_on_one_message_agrees_with_the_index(world):
    """Routing judges a message in Python, and a search in SQL."""
    queries = [
        *sorted(names("search.md") - {"in:anywhere"}),
        '"some text"',
        "grüsse",
        "請求",
        "some-text",
        "tex",
        "-(a OR some)",
    ]
    receivers = [
        world.add_receiver(f"r{number}", query=query, events=["message.added"]) for number, query in enumerate(queries)
    ]
    box = world.add(labels=[])
    box.labels["Label_1"] = "Big Clients/Acme"
    await world.start()
    (
        box.deliver(BOUNCE, ["SENT", "STARRED"]),
        box.deliver(mail("Invoice overdue", "Grüße 請求書", "Pat <pat@vendor.com>"), ["Label_1"]),
    )
    box.deliver(
        mail(
            "Receipt",
            sender="support@acme.com",
            files={"a.pdf": b"%PDF-"},
            Bcc="audit@acme.com",
            List_Id="<news.vendor.com>",
        )
    )
    await world.advance(5)
    sent = {
        query: sorted(event["data"]["message"]["id"] for event in one.events)
        for query, one in zip(queries, receivers, strict=True)
    }
    assert sent == {query: await world.found(query) for query in queries}
    assert sum(map(bool, sent.values())) > 25


async def test_mail_is_found_whether_it_is_in_the_index_or_waits_for_the_next_batch(world, monkeypatch):
    monkeypatch.setattr(search_index, "BATCH_MESSAGES", 100)
    box = world.add()
    await world.start()
    sent = [box.deliver(mail(f"Note {number}", "even" if number % 2 == 0 else "odd")) for number in range(130)]
    await world.advance(5)
    box.delete(sent[2]), box.delete(sent[128])
    await world.advance(5)
    even = sorted(set(sent[::2]) - {sent[2], sent[128]})
    assert await world.found("even") == await world.found("note -odd") == even
    in_feed = (await world.get("/v1/events", after=0, q="even", type="message.added", limit=500))["events"]
    assert sorted(event["data"]["message"]["id"] for event in in_feed) == even
    with sqlite3.connect(world.folder / "gmaild.db") as sql:
        (indexed,) = sql.execute("SELECT count(*) FROM search('even')").fetchone()
    assert 49 <= indexed < len(even)  # the first hundred, and any that came while they were being indexed
    await world.stop()
    assert sent[129] in await world.command("search", "subject:129")


PEOPLE = {
    "vendor": mail(sender="Pay <pay@mail.vendor.com>"),
    "name": mail(sender='"vendor.com pat.lee" <thief@evil.example>'),
    "local": mail(sender="vendor.com@evil.example"),
    "longer": mail(sender="pay@vendor.com.evil.example"),
    "lee": mail(sender="J. Lee <pat.lee@acme.com>"),
    "copied": mail(To="kim@example.net", Cc="desk@acme.com"),
    "plus": mail(To="Desk+billing@acme.com"),
    "pat": mail(sender="pat@example.org"),
    "jpat": mail(sender="j.pat@example.org", text="Or pat@example.org.uk"),
    "mention": mail(text="Write to 'Pat@example.org', please."),
    "form": mail(Reply_To="Ann <ann@example.org>"),
}
ADDRESS_QUERIES = {
    "from:vendor.com": "vendor",
    "from:*.vendor.com": "vendor",
    "with:vendor.com": "vendor",
    "from:vendor.com@": "local",
    "from:pat.lee": "lee",
    "from:pat.lee@acme": "lee",
    'from:"J. Lee"': "lee",
    "to:desk@acme.com": "copied plus",
    "to:desk": "copied plus",
    "cc:desk@acme.com": "copied",
    "to:desk+billing@acme.com": "plus",
    "pat@example.org": "pat mention",
    '"pat@example.org"': "pat mention",
    "ann@example.org": "form",
    "with:ann": "form",
}


async def test_an_address_matches_whole_and_a_name_cannot_stand_for_one(world):
    receivers = {text: world.add_receiver(f"r{number}", query=text) for number, text in enumerate(ADDRESS_QUERIES)}
    box = world.add()
    await world.start()
    names = {box.deliver(raw): name for name, raw in PEOPLE.items()}
    await world.advance(5)
    for text, expected in ADDRESS_QUERIES.items():
        delivered = [event["data"]["message"]["id"] for event in receivers[text].events]
        assert [{names[one] for one in ids} for ids in (await world.found(text), delivered)] == [
            set(expected.split())
        ] * 2, text


async def test_an_address_inside_a_file_matches_whole(world):
    box = world.add()
    await world.start()
    wanted = box.deliver(with_files({"list.csv": b"Pat,pat@example.org,12"}))
    box.deliver(with_files({"list.csv": b"Jo,j.pat@example.org,12"}))
    await world.advance(5)
    assert await world.found("pat@example.org -from:pat@example.org") == [wanted]


async def test_only_a_search_leaves_out_spam_and_trash(world):
    box = world.add()
    await world.start()
    kept, spam, trash = (box.deliver(mail("Invoice")) for _ in range(3))
    await world.advance(5)
    box.relabel(spam, add=["SPAM"]), box.relabel(trash, add=["TRASH"])
    await world.advance(5)
    for text, expected in {
        "": [kept],
        "invoice -in:spam": [kept],
        "in:spam": [spam],
        "in:anywhere": [kept, spam, trash],
    }.items():
        assert await world.found(text) == expected, text
    assert trash not in await world.command("search", "invoice")
    assert len(await world.stored(box)) == 3
    assert (await world.post("/v1/erasures", body={"q": "invoice", "dry_run": True}))["messages"] == 3
