"""gmaild deletes in PostgreSQL only what this store wrote, and one row holds up no other."""

import shutil

from gmaild.runtime.clock import HOUR, MINUTE
from gmaild.simulator import replies
from tests.delivery.test_postgres import started
from tests.support import mail


async def with_a_note(world, postgres, box):
    message_id = box.deliver(mail())
    await world.advance(5)
    await postgres.query("ALTER TABLE messages ADD note text; UPDATE messages SET note = 'ours';")
    return message_id


async def test_a_new_store_changes_nothing_until_it_is_told_to_take_over(world, postgres):
    box = await started(world, postgres)
    await with_a_note(world, postgres, box)
    await world.stop()
    world.config["store"]["path"] = "mistyped.db"
    await world.start()
    new = box.deliver(mail())
    await world.advance(2 * HOUR, step=10 * MINUTE)
    assert await postgres.query("SELECT note FROM messages") == [("ours",)]
    assert "gmaild destination take-over bi" in await world.command("status", "--check", expect=1)
    await world.command("destination", "take-over", "bi", expect=2)
    await world.command("destination", "take-over", "bi", "--yes")
    await world.advance(5)
    assert ((await postgres.labels()).keys(), (await world.get("/v1/health"))["status"]) == ({new}, "ok")


async def test_a_second_destination_that_spells_the_host_differently_is_stopped(world, postgres):
    box = await started(world, postgres)
    await with_a_note(world, postgres, box)
    first = world.config["database"][0]
    second = first | {"name": "other", "url": first["url"].replace("127.0.0.1", "localhost"), "query": "nothing"}
    world.config["database"].append(second)
    await world.restart()
    await world.advance(2 * MINUTE)
    assert await postgres.query("SELECT note FROM messages") == [("ours",)]
    assert "bi writes to the same table" in (await world.destination("other"))["error"]
    assert (await world.destination("bi"))["error"] is None


async def test_a_table_with_no_record_of_its_writer_is_kept_by_the_store_that_wrote_it_only(world, postgres):
    box = await started(world, postgres)
    await with_a_note(world, postgres, box)
    for path, error_code in (("mistyped.db", "postgres_not_ours"), ("gmaild.db", None)):
        await world.stop()
        await postgres.query("DROP TABLE sync_owners;")
        world.config["store"]["path"] = path
        await world.start()
        assert (await world.destination("bi"))["error_code"] == error_code
    assert await postgres.query("SELECT note FROM messages") == [("ours",)]


async def test_a_restored_store_keeps_the_rows_of_mail_that_it_has_yet_to_fetch_again(world, postgres):
    box = await started(world, postgres)
    await world.command("backup", world.folder / "copy")
    await with_a_note(world, postgres, box)
    await world.stop()
    shutil.copy(world.folder / "copy", world.folder / "gmaild.db")
    world.gmail.fault = lambda call: replies.backend_error()
    await world.start()
    await world.advance(5 * MINUTE)
    world.gmail.fault = lambda call: None
    await world.advance(2 * HOUR, step=MINUTE)
    assert await postgres.query("SELECT note FROM messages") == [("ours",)]
    assert (await world.get("/v1/health"))["status"] == "ok"


async def test_a_row_that_cannot_be_written_or_deleted_holds_up_no_other_and_is_shown_until_it_can(world, postgres):
    box = await started(world, postgres)
    pinned = box.deliver(mail())
    await world.advance(5)
    await postgres.query(
        "ALTER TABLE messages ADD CONSTRAINT polite CHECK (subject != 'Zebrafish');"
        "CREATE TABLE pins AS SELECT mailbox, id FROM messages;"
        "ALTER TABLE pins ADD FOREIGN KEY (mailbox, id) REFERENCES messages;"
    )
    box.delete(pinned)
    first, refused, last = (box.deliver(mail(subject)) for subject in ("One", "Zebrafish", "Two"))
    await world.advance(5)
    await world.restart()
    await world.advance(5)
    assert (await postgres.labels()).keys() == {pinned, first, last}
    said = await world.command("status", "--check", expect=1) + await world.command("explain", box.address, refused)
    assert "some rows (2)" in said and "refuses its row (error 23514, polite)" in said and "Zebrafish" not in said
    await postgres.query("ALTER TABLE messages DROP CONSTRAINT polite; DROP TABLE pins;")
    await world.advance(MINUTE)
    assert (await postgres.labels()).keys() == {first, refused, last}
    assert (await world.get("/v1/health"))["status"] == "ok"


async def test_verify_notices_an_edit_to_gmailds_columns_only_and_has_the_row_written_again(world, postgres):
    box = await started(world, postgres, include=["text", "headers"])
    edited = await with_a_note(world, postgres, box)
    await world.command("verify")
    before = await postgres.query("SELECT * FROM messages")
    for edit in ("subject = 'False'", "text = NULL", "received_at = now()", "labels = '{}'"):
        await postgres.query(f"UPDATE messages SET {edit};")
        assert edited in await world.command("verify", expect=1)
        await world.advance(5)
        assert await postgres.query("SELECT * FROM messages") == before
