"""A database of each released format opens whole. Beside each is its config, and what that release said of it."""

import json
import shutil
from contextlib import closing
from sqlite3 import connect

import jsonschema
import pytest

from gmaild.runtime import files, systemd
from gmaild.simulator import replies
from gmaild.store import schema
from gmaild.store.migrations import progress
from tests.support.released import FIXTURES, losses

NOW_IN = {"tombstones": "tombstones WHERE why != 'erased'", "erased": "tombstones WHERE why = 'erased'"}
NOW_IN |= {
    "reminders": "deliveries WHERE state = 'pending'",
    "requests_under_way": "deliveries WHERE progress NOT NULL",
}


async def open_without_gmail(world, database, released):
    shutil.copy(database, world.folder / "gmaild.db")
    world.clock.time, world.gmail.fault = released["now"], lambda call: replies.backend_error()
    world.config |= released["config"]
    for address in released["addresses"]:
        world.google.mailbox(address)
    for name, text in released.get("files", {}).items():
        files.write_private(world.folder / name, text)
    receiver = world.add_receiver()
    await world.start(settle=False)
    await world.settle()
    return receiver


@pytest.mark.parametrize("version", [int(path.stem[-1]) for path in sorted(FIXTURES.glob("store-*.db"))])
async def test_mail_events_cursors_and_unfinished_work_are_all_there(world, version):
    released = json.loads((FIXTURES / f"store-{version}.json").read_text())
    receiver = await open_without_gmail(world, FIXTURES / f"store-{version}.db", released)
    for path, reply in released["replies"].items():
        now = await world.get(path)
        assert losses(reply, now.decode() if isinstance(now, bytes) else now, path) == []
    assert [event["id"] for event in receiver.events] == released["undelivered"]
    for token in released.get("tokens", []):
        await world.get("/v1/whoami", token=token)
    await world.stop()
    with closing(connect(world.folder / "gmaild.db")) as sql:
        counts = {
            table: sql.execute(f"SELECT count(*) FROM {NOW_IN.get(table, table)}").fetchone()[0]
            for table in released["unseen_rows"]
        }
    assert counts == released["unseen_rows"]


async def test_a_purge_and_the_claims_of_format_2_carry_over(world, tmp_path_factory):
    released, old = json.loads((FIXTURES / "store-2.json").read_text()), tmp_path_factory.mktemp("old") / "2.db"
    shutil.copy(FIXTURES / "store-2.db", old)
    with closing(connect(old)) as sql, sql:
        sql.execute("UPDATE mailboxes SET stopped = 1, purging = 1, cursor = NULL WHERE address = 'sales@acme.com'")
        sql.execute(
            """INSERT OR IGNORE INTO sent_once SELECT r.id, CAST(summary AS TEXT) ->> 'fingerprint' AS fingerprint
               FROM messages m JOIN mailboxes b ON b.key = m.mailbox, registry r
               WHERE r.name = 'helpdesk' AND b.address = 'support@acme.com' AND fingerprint IS NOT NULL"""
        )
        [(claims,)] = sql.execute("SELECT count(*) FROM sent_once")
    await open_without_gmail(world, old, released)
    await world.advance(5)
    assert (await world.get("/v1/search", mailbox="sales@acme.com"))["messages"] == []
    assert (await world.get("/v1/mailboxes/sales@acme.com"))["state"] == "stopped"
    with closing(connect(world.folder / "gmaild.db")) as sql:
        assert sql.execute("SELECT count(*) FROM claims WHERE mailbox > 0").fetchone()[0] == claims > 0


async def changed_copy_of_format_3(world, folder, *statements):
    shutil.copy(FIXTURES / "store-3.db", folder / "3.db")
    with closing(connect(folder / "3.db")) as sql, sql:
        for statement in statements:
            assert sql.execute(statement).rowcount
    return await open_without_gmail(world, folder / "3.db", json.loads((FIXTURES / "store-3.json").read_text()))


async def test_settings_that_are_gone_are_rewritten_in_what_the_api_made(world, tmp_path_factory):
    await changed_copy_of_format_3(
        world,
        tmp_path_factory.mktemp("old"),
        """UPDATE registry SET settings = json_set(
               settings, '$.table.include_text', json('true'), '$.table.include', json_array('links'))
           WHERE kind = 'destination' AND source = 'api' AND settings ->> 'kind' = 'webhook'""",
    )
    listed = (await world.get("/v1/destinations"))["destinations"]
    made = [one for one in listed if (one["source"], one["kind"]) == ("api", "webhook")]
    assert {(*one["settings"]["include"], one["error_code"] == "bad_settings") for one in made} == {
        ("links", "text", False)
    }


async def test_nul_that_an_earlier_release_stored_is_replaced(world, tmp_path_factory):
    def with_nul(table, column):
        replaced = rf"""replace({column}, '"subject":"', '"subject":"\u0000\\u0000')"""
        return f"UPDATE {table} SET {column} = CAST({replaced} AS BLOB)"

    await changed_copy_of_format_3(
        world, tmp_path_factory.mktemp("old"), with_nul("events", "body"), with_nul("messages", "summary")
    )
    subjects = [
        event["data"]["message"]["subject"] for event in await world.events() if event["type"] == "message.added"
    ]
    assert {subject[:7] for subject in subjects} == {"\ufffd\\u0000"}


@pytest.mark.parametrize("version", [1, 2, 3, 4])
async def test_old_events_are_as_todays_document_says(world, version):
    await open_without_gmail(
        world, FIXTURES / f"store-{version}.db", json.loads((FIXTURES / f"store-{version}.json").read_text())
    )
    document = await world.get("/openapi.json")
    schema = document["webhooks"]["event"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    events = await world.events()
    assert len(events) > 3
    for event in events:
        jsonschema.validate(event, schema | {"components": document["components"]})


def test_a_slow_migration_keeps_asking_systemd_for_more_time(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "REPORT_EVERY", 0)
    monkeypatch.setattr(progress, "SQL_STEPS_BETWEEN_CHECKS", 100)
    told = []
    monkeypatch.setattr(systemd, "notify", lambda *assignments: told.append(assignments))
    with closing(connect(shutil.copy(FIXTURES / "store-3.db", tmp_path), isolation_level=None)) as sql:
        schema.migrate(sql, 3)
    assert {extension.partition("=")[0] for extension, _ in told} == {"EXTEND_TIMEOUT_USEC"}
    stages = [status for _, status in told]
    assert "STATUS=migrating: changing the tables and their indexes" in stages
    assert any(stage.endswith(" events") for stage in stages)
