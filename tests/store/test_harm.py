"""No mail, bad page or other program stops gmaild or loses data."""

import asyncio
import json
import os
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from gmaild.errors import GmaildError
from gmaild.runtime.clock import MINUTE
from gmaild.simulator import replies
from gmaild.store.failures import Unavailable
from gmaild.store.mail import index_compaction, search_index
from gmaild.store.sync import fetches
from tests.support import mail, until
from tests.support.released import FIXTURES


def outsider(world):
    return closing(sqlite3.connect(world.folder / "gmaild.db", isolation_level=None))


async def concerns(world):
    return [concern["error_code"] for concern in (await world.get("/v1/health"))["concerns"]]


async def test_a_damaged_page_is_a_named_failure_and_spoils_no_backup(world):
    box, backup = world.add(), world.folder / "backup.db"
    await world.start()
    box.deliver(mail())
    await world.advance(5)
    await world.command("backup", backup)
    good = backup.read_bytes()
    await world.stop()
    with outsider(world) as sql:
        [(page, size)] = sql.execute(
            "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'bodies'"
        )
    with (world.folder / "gmaild.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    assert "damaged" in await world.command("backup", backup, expect=1)
    await world.start(settle=False)
    box.deliver(mail())
    assert await until(lambda: concerns(world)) == ["database_damaged"]
    assert (backup.read_bytes() == good, len(await world.announced())) == (True, 1)


async def test_a_database_that_was_emptied_is_refused(world):
    world.add()
    await world.start()
    await world.stop()
    (world.folder / "gmaild.db").write_bytes(b"")
    with pytest.raises(GmaildError, match="emptied"):
        await world.start()


async def test_another_programs_lock_is_waited_out_and_reported(world):
    box = world.add()
    await world.start()
    await world.db.write(lambda tx: tx.sql.execute("PRAGMA busy_timeout = 50").fetchall())
    with outsider(world) as sql:
        sql.execute("BEGIN IMMEDIATE")
        sent = box.deliver(mail())
        assert await until(lambda: concerns(world)) == ["database_locked"]
    await world.advance(2 * MINUTE)
    assert (await world.announced(), await concerns(world)) == ([sent], [])


async def test_erased_mail_leaves_the_disk_once_the_last_reader_has_gone(world):
    box, other = world.add(), world.add("hr@acme.com")
    await world.start()
    gone = box.deliver(mail(text="x " * 200 + "zeppelinword"))
    other.deliver(mail("quokkaword"))
    await world.advance(5)
    box.delete(gone)
    await world.advance(MINUTE)
    assert world.on_disk("zeppelinword", "quokkaword") == ["quokkaword"]
    with outsider(world) as sql:
        sql.execute("BEGIN").execute("SELECT * FROM messages").fetchall()
        assert (await world.post("/v1/mailboxes/hr@acme.com/purge"))["erasing"]
    await world.advance(MINUTE)
    assert world.on_disk("quokkaword") == []


async def test_a_rewrite_of_the_index_that_is_cut_off_is_finished_after_a_restart(world, monkeypatch):
    monkeypatch.setattr(search_index, "BATCH_MESSAGES", 1)
    box = world.add()
    await world.start()
    box.deliver(mail("quokkaword"))
    gone = box.deliver(mail(text="x " * 200 + "zeppelinword"))
    await world.advance(5)

    def cut_off(tx):
        raise Unavailable("the disk is full")

    def automerge():
        with outsider(world) as sql:
            return sql.execute("SELECT v FROM search_config WHERE k = 'automerge'").fetchone()[0]

    usual = automerge()
    with monkeypatch.context() as patch:
        patch.setattr(index_compaction, "step", cut_off)
        box.delete(gone)
        await world.advance(MINUTE)
        await world.stop()
    assert automerge() == 0
    await world.start()
    await world.advance(MINUTE)
    assert (world.on_disk("zeppelinword", "quokkaword"), automerge()) == (["quokkaword"], usual)


async def test_an_abandoned_read_is_stopped(world):
    await world.start()
    started = []

    def endless(sql):
        started.append(1)
        return sql.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
        ).fetchall()

    for number in range(8):  # more than there are connections
        reading = asyncio.create_task(world.services.readers.read(endless))
        await until(lambda number=number: len(started) > number)
        reading.cancel()
    assert await world.found("anything") == []


async def test_events_that_a_dead_receiver_pins_are_not_looked_at_every_minute(world):
    box, world.config["store"]["keep_events"] = world.add(), "1h"
    world.add_receiver().answer = lambda event: 500
    await world.start()
    for _ in range(500):
        box.deliver(mail())
    await world.advance(90 * MINUTE, step=10 * MINUTE)
    steps = []
    await world.db.write(lambda tx: tx.sql.set_progress_handler(lambda: steps.append(1), 500))
    await world.advance(2 * MINUTE)
    assert (len(steps) < 8, (await world.destination())["backlog"]) == (True, 500)


async def test_metrics_and_a_mailboxs_status_do_not_read_every_owed_fetch(world, monkeypatch):
    box, steps = world.add(), []
    await world.start()
    await world.post(f"/v1/mailboxes/{box.address}/stop")
    key = world.supervisor.mailboxes[box.address].context.owner.key
    await world.db.write(fetches.owe, key, [fetches.Owed(f"{n:x}", "", fetches.Cause.BACKFILL) for n in range(20_000)])
    read = world.services.readers.read

    def counted(sql, query, *arguments, **options):
        sql.set_progress_handler(lambda: steps.append(1), 1000)
        return query(sql, *arguments, **options)

    monkeypatch.setattr(world.services.readers, "read", partial(read, counted))
    assert b"gmaild_fetches_failing 0" in await world.get("/metrics")
    assert ((await world.status(box))["fetches_pending"], steps) == (20_000, [])


async def test_quota_that_was_spent_outlives_a_failed_commit(world, monkeypatch):
    box = world.add()
    await world.start()

    refused = []

    def refuse(jobs, sql):
        refused.append(jobs)
        raise Unavailable("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(world.db, "_transact", refuse)
        box.deliver(mail())
        await until(lambda: refused)
    await world.advance(2 * MINUTE)
    await world.restart()
    assert (await world.get("/v1/stats"))["quota"]["project_day"]["used"] == world.gmail.counts["units"]


async def test_a_large_file_is_stored_once_and_goes_with_its_last_message(world):
    boxes = [world.add(f"user{number}@acme.com") for number in range(8)]
    await world.start()
    slides = os.urandom(2 << 20)
    raws = [mail(f"Fwd {number}", files={"slides.pdf": slides}) for number in range(8)]
    sent = [box.deliver(raw) for box, raw in zip(boxes, raws, strict=True)]
    await world.advance(5)
    await world.command("backup", world.folder / "backup.db")
    assert (world.folder / "backup.db").stat().st_size < 3 << 20
    for box, one in zip(boxes[:-1], sent, strict=False):
        box.delete(one)
    await world.advance(MINUTE)
    assert await world.message(boxes[-1], sent[-1], "/raw") == raws[-1]
    await world.post(f"/v1/mailboxes/{boxes[-1].address}/purge")
    assert slides[100_000:100_040] not in (world.folder / "gmaild.db").read_bytes()


async def test_a_migration_that_is_cut_off_leaves_the_old_format_whole(world):
    old = (FIXTURES / "store-1.db").read_bytes()
    (world.folder / "gmaild.db").write_bytes(old)
    world.add()
    assert "still in format 1" in await world.command("search", "zeppelin", expect=1)
    with outsider(world) as sql:
        sql.execute("CREATE TABLE audit (in_the_way)")  # which the script comes to last
        before = sql.execute("SELECT sql FROM sqlite_schema").fetchall()
    with pytest.raises(GmaildError):
        await world.start()
    with outsider(world) as sql:
        assert sql.execute("SELECT sql FROM sqlite_schema").fetchall() == before
        sql.execute("DROP TABLE audit")
    await world.start(settle=False)
    await until(lambda: world.found("zeppelin to:support@acme.com"))


async def test_mail_of_an_older_parser_is_read_again_with_no_fetch_and_no_event(world):
    (world.folder / "gmaild.db").write_bytes((FIXTURES / "store-1.db").read_bytes())
    world.clock.time = json.loads((FIXTURES / "store-1.json").read_text())["now"]
    box, world.gmail.fault = world.add(), lambda call: replies.backend_error()
    await world.start(settle=False)
    events = await world.events("message.")

    async def is_read_again():
        return (await world.message(box, "19a0000000005ccd"))["fingerprint"]

    await until(is_read_again)
    assert (await world.events("message."), world.gmail.counts["get"]) == (events, 0)
