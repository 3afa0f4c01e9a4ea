"""Mail that is past a limit is announced with what its headers give, and nothing about it is lost in silence."""

import base64
import json
import sqlite3
from contextlib import closing

import pytest
from aiohttp import web

from gmaild.mail import summary_limit
from gmaild.runtime.clock import MINUTE
from gmaild.sandbox import process, scheduler
from gmaild.store.paging import MAX_PAGE_BYTES
from gmaild.sync.fetch import downloads
from tests.support import mail, until

PADDING = {"padding.bin": bytes(300_000)}  # so that the child reads it


@pytest.fixture
def sabotage(monkeypatch):
    """In the child, the parser spins on mail that holds the word SPIN, and crashes on the word CRASH."""
    monkeypatch.setattr(scheduler, "CPU_SECONDS", 2)
    boot = process._BOOT.replace(
        "; worker.main", "; from tests.sandbox import parsers; parsers.sabotage(); worker.main"
    )
    monkeypatch.setattr(process, "_BOOT", boot)


def with_many_files(count, name):
    files = "".join(f'--b\nContent-Type: a/b; name="{name}"\nContent-ID: <{name}>\n\nx\n' for _ in range(count))
    return f"From: a@vendor.example\nContent-Type: multipart/mixed; boundary=b\n\n{files}--b--\n".encode()


async def test_mail_that_spins_its_parser_is_stored_raw_and_holds_up_no_later_mail(world, sabotage, monkeypatch):
    monkeypatch.setattr(downloads, "PATIENCE", 0.01)
    box = world.add()
    await world.start()
    slow = box.deliver(raw := mail("Slow", "SPIN", files=PADDING))
    await until(lambda: world.gmail.counts["get"])
    world.clock.move_to(world.clock.time + 2)  # Gmail notifies once a second at most
    later = box.deliver(mail())
    await world.advance(5)
    assert await world.announced() == [later, slow]
    message = (await world.events("message.added"))[1]["data"]["message"]
    assert message["damage"] == "too_complex"
    assert message["subject"] == "Slow"
    assert await world.message(box, slow, "/raw") == raw


async def test_filters_judge_unread_mail_by_its_headers(world, sabotage):
    passing = ["from:@vendor.example", "from:@vendor.example OR anything", "-is:auto-reply"]
    refusing = ["from:@other.example anything", "is:verified", "subject:other", "-subject:invoice", "list:x"]
    refusing += ["from:@vendor.example anything", "has:attachment", "-is:bounce", "-anything"]  # in doubt
    box = world.add()
    receivers = {query: world.add_receiver(f"r{n}", query=query) for n, query in enumerate(passing + refusing)}
    await world.start()
    box.deliver(mail("Invoice", "CRASH", "billing@vendor.example", files=PADDING))
    await world.advance(5)
    assert [query for query, receiver in receivers.items() if receiver.events] == passing
    assert [query for query in receivers if (await world.get("/v1/events", q=query))["events"]] == passing


async def test_content_that_cannot_be_read_is_omitted_by_name_or_makes_a_dead_letter(world, sabotage):
    box, receiver = world.add(), world.add_receiver(include=["text", "headers", "attachments", "raw"])
    world.config["archive"] = [
        {"name": "files", "url": f"file://{world.folder}/files", "save": "attachments"},
        {"name": "whole", "url": f"file://{world.folder}/whole"},
    ]
    await world.start()
    sent = box.deliver(raw := mail("Invoice", "CRASH", files=PADDING))
    await world.advance(MINUTE)
    message = receiver.events[0]["data"]["message"]
    assert message["omitted"] == ["text", "attachments"]
    assert base64.b64decode(message["raw"]) == raw
    [letter] = (await world.get("/v1/destinations/files/dead-letters"))["dead_letters"]
    assert letter["error_code"] == "unreadable"
    assert [path.read_bytes() for path in (world.folder / "whole").rglob("*.eml")] == [raw]
    assert (await world.message(box, sent))["text"] is None
    assert "crashes its parser" in (await world.message(box, sent, "/attachments", expect=422))["detail"]
    assert sent in await world.command("export", world.folder / "out", "--format", "attachments", expect=1)


async def test_mail_waits_while_the_child_cannot_start_and_is_not_marked(world, monkeypatch):
    monkeypatch.setattr(scheduler, "RETRY_PAUSES", ())
    box = world.add()
    await world.start()
    with monkeypatch.context() as patch:
        patch.setattr(process.sys, "executable", "/nonexistent")
        box.deliver(mail(files=PADDING))
        await world.advance(8 * MINUTE)
        assert await world.announced() == []
        assert [concern["error_code"] for concern in (await world.get("/v1/health"))["concerns"]] == ["reader_down"]
    await world.advance(2 * MINUTE)
    assert [event["data"]["message"]["damage"] for event in await world.events("message.")] == [None]
    assert (await world.get("/v1/health"))["status"] == "ok"


async def test_mail_that_an_earlier_release_stored_unread_is_read_again_and_sent_with_its_files(world):
    box, receiver = world.add(), world.add_receiver(include=["attachments"])
    receiver.answer = lambda event: 503
    await world.start()
    box.deliver(mail("Invoice", files={"a.pdf": b"%PDF"}))
    await world.advance(5)
    await world.stop()
    with closing(sqlite3.connect(world.folder / "gmaild.db")) as sql, sql:
        event = json.loads(sql.execute("SELECT body FROM events").fetchone()[0])
        event["data"]["message"] |= {"attachments": [], "damage": "too_complex", "fingerprint": None}
        sql.execute("UPDATE events SET body = ?", (json.dumps(event).encode(),))
        sql.execute("UPDATE messages SET attachments = 0, summary = ?", (b'{"damage": "too_complex"}',))
        sql.execute("UPDATE meta SET value = 2 WHERE name = 'parser_version'")
    receiver.answer = lambda event: 204
    await world.start()
    [message] = (await world.get("/v1/search", q="has:attachment"))["messages"]
    assert message["damage"] is None
    assert [file["content"] for file in receiver.events[0]["data"]["message"]["attachments"]] == ["JVBERg=="]


async def test_summaries_and_pages_have_a_limit_in_bytes_and_paging_skips_nothing(world):
    box, receiver = world.add(), world.add_receiver(include=["attachments"])
    await world.start()
    first = box.deliver(raw := with_many_files(200, "\x01" * 150))
    sent = [first, *(box.deliver(raw, thread_id=first) for _ in range(29))]
    await world.advance(5)
    for path in ("/v1/search", "/v1/events", f"/v1/mailboxes/{box.address}/threads/{first}"):
        async with world.request(path) as response:
            assert MAX_PAGE_BYTES / 2 < len(await response.read()) < MAX_PAGE_BYTES + 2 * summary_limit.MAX_BYTES
    assert sorted(await world.stored(box)) == sorted(sent)
    message = receiver.events[0]["data"]["message"]
    assert message["damage"] == "too_complex"
    assert message["omitted"] == ["attachments"]


async def test_receivers_that_hang_on_large_mail_hold_nothing_shared_and_delay_no_other(world):
    boxes, healthy = [world.add(f"u{n}@dead.example") for n in range(6)], world.add_receiver(include=["attachments"])
    hanging = world.add_receiver("dead", include=["attachments"], timeout="1h")
    hanging.hold_replies()
    await world.start()
    for box in boxes:
        box.deliver(mail(files={"a.pdf": bytes(5_000_000)}))
    await until(lambda: len(healthy.accepted) == 6 and hanging.attempts == 4)
    assert world.services.sandbox._held_bytes == 0


async def test_nul_that_a_receiver_said_is_never_given_out(world):
    box, receiver = world.add(), world.add_receiver()

    async def refuse():
        return web.Response(status=503, body=b"no\0")

    receiver.answer = lambda event: refuse
    await world.start()
    box.deliver(mail(r"a@b \u0000"))
    await world.advance(5)
    assert (await world.get("/v1/destinations/helpdesk/attempts"))["attempts"][-1]["response"] == "no\ufffd"
