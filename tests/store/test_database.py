"""Which files open, and what a full disk or a restore does to them."""

import asyncio
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from gmaild.errors import GmaildError
from gmaild.mail.packing import pack
from gmaild.mail.parse import parse
from gmaild.runtime.clock import DAY, Clock
from gmaild.store import meta
from gmaild.store.mail import bodies, search_index
from gmaild.store.open_database import open_database
from tests.support import mail


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("PRAGMA user_version = 99", "newer gmaild"),
        ("PRAGMA application_id = 7", "another program"),
        ("", "cannot open"),
    ],
)
async def test_a_file_that_is_newer_foreign_or_no_database_is_refused_untouched(world, statement, said):
    path = world.folder / "gmaild.db"
    await world.start()
    await world.stop()
    run_sql(path, statement) if statement else path.write_text("not a database\n" * 100)
    before = path.read_bytes()
    with pytest.raises(GmaildError, match=said):
        await world.start()
    assert path.read_bytes() == before


async def test_a_job_that_fails_takes_no_other_of_its_commit_with_it(world):
    def failing(tx):
        meta.put(tx, "shard_index", 5)
        raise ZeroDivisionError

    async with open_database(world.folder / "gmaild.db", world.clock) as db:
        jobs = [db.write(meta.put, "last_seq", 1), db.write(failing), db.write(meta.put, "shard_count", 3)]
        outcomes = await asyncio.gather(*jobs, return_exceptions=True)
        assert [type(outcome) for outcome in outcomes] == [type(None), ZeroDivisionError, type(None)]
        assert [await db.read(meta.get, name) for name in ("last_seq", "shard_index", "shard_count")] == [1, 0, 3]
        assert await db.write(lambda tx: tx.sql.execute("PRAGMA synchronous").fetchone()) == (2,)


async def test_a_full_disk_shows_in_health_loses_nothing_and_ends_unaided(world):
    def allow(pages):
        return world.db.write(lambda tx: tx.sql.execute(f"PRAGMA max_page_count = {pages}").fetchall())

    world.config["sync"]["renew_interval"] = "1m"
    box, receiver = world.add(), world.add_receiver()
    await world.start()
    await allow(1)
    sent = [box.deliver(mail(files={"noise": random.randbytes(50_000)})) for _ in range(10)]
    await world.advance(10)
    health, watches = await world.get("/v1/health"), world.gmail.counts["watch"]
    assert (health["status"], "Free some space" in health["concerns"][0]["error"]) == ("failing", True)
    await world.get("/readyz", expect=503)
    await world.advance(130)
    assert (world.gmail.counts["watch"] > watches, world.pubsub.unacknowledged) == (True, 0)
    await allow(10**6)
    await world.advance(10)
    assert sorted(await world.announced()) == sent
    assert (
        sum("message" in event["data"] for event in receiver.events),
        (await world.get("/v1/health"))["status"],
    ) == (10, "ok")


async def test_a_backup_restored_after_a_crash_catches_up_with_the_same_ids_and_new_seqs(world):
    box, path = world.add(), world.folder / "gmaild.db"
    await world.start()
    box.deliver(mail())
    await world.advance(5)
    assert "database itself" in await world.command("backup", path, expect=1)
    assert "not an earlier backup" in await world.command("backup", world.folder / "key.json", expect=1)
    for _ in ("first", "over the first"):
        await world.command("backup", world.folder / "backup.db")
    for count in (60, 5):
        await world.db.truncate_log()
        for _ in range(count):
            box.deliver(mail(text="x y z " * 500))
        await world.advance(5)
    before, log = await world.events(), (world.folder / "gmaild.db-wal").read_bytes()
    await world.stop()
    (world.folder / "gmaild.db-wal").write_bytes(log)
    shutil.copy(world.folder / "backup.db", path)
    await world.start()
    after = await world.events()
    assert sorted(event["id"] for event in after) == sorted(event["id"] for event in before)
    assert after[1]["seq"] > before[-1]["seq"]
    await world.stop()
    assert run_sql(path, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("batch", [1, 100], ids=["indexed", "waiting"])
async def test_mail_that_ages_out_leaves_the_index_and_is_never_announced_again(world, monkeypatch, batch):
    monkeypatch.setattr(search_index, "BATCH_MESSAGES", batch)
    world.config["store"]["keep_mail"] = "2d"
    box = world.add()
    await world.start()
    old = box.deliver(mail("zeppelin"))
    await world.advance(3 * DAY, step=DAY / 2)
    box.relabel(old, remove=["INBOX"]), box.relabel(old, add=["INBOX"])
    await world.advance(5)
    box.expire_history()
    await world.advance(400)
    assert (await world.stored(box), await world.announced()) == ({}, [old])
    await world.stop()
    assert run_sql(world.folder / "gmaild.db", "SELECT rowid FROM search('zeppelin')") == []


async def test_other_writes_pass_between_the_long_mails_that_wait_for_the_index(tmp_path, monkeypatch):
    monkeypatch.setattr(search_index, "BATCH_CHARACTERS", 10)
    raw = mail(text="zeppelin " * 3000)
    body = pack(raw, parse(raw), "desk@acme.com")
    async with open_database(tmp_path / "gmaild.db", Clock()) as db:
        await db.write(lambda tx: [bodies.insert(tx, key, body) for key in range(1, 16)])
        seen = [await db.write(lambda tx: meta.get(tx.sql, "indexed_through")) for _ in range(3)]
    assert 5 <= seen[0] < seen[1] < seen[2] < 15  # no more than ten were left over
    assert len(run_sql(tmp_path / "gmaild.db", "SELECT rowid FROM search('zeppelin')")) == 15
