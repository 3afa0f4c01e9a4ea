"""A table in PostgreSQL stays equal to the store."""

import re
import shutil
from urllib.parse import quote

import pytest
import trustme

from gmaild.runtime.clock import DAY, HOUR, MINUTE
from tests.support import ROOT, mail, require
from tests.support.files import docx, with_files
from tests.support.postgres import USER
from tests.support.process import free_port, launch
from tests.support.waiting import WAITING, add_team, deliver_a_morning
from tests.test_docs import blocks


async def started(world, postgres, **more):
    world.config["database"] = [postgres.config(**more)]
    box = world.add(tags=["team"])
    await world.start()
    return box


async def test_the_table_follows_backfill_changes_retention_and_a_purge(world, postgres, monkeypatch):
    monkeypatch.setattr("gmaild.delivery.postgres.copier.MESSAGES_PER_STEP", 5)
    monkeypatch.setattr("gmaild.delivery.postgres.rows.BYTES_PER_BATCH", 1000)
    monkeypatch.setattr("gmaild.store.mail.mirrored.MAIL_BYTES_PER_PAGE", 6000)
    monkeypatch.setattr("gmaild.delivery.postgres.rows.READ_TOGETHER", 3)
    world.config["sync"]["backfill"], world.config["store"]["keep_mail"] = "all", "3d"
    stays, leaves = world.add(), world.add("leaver@acme.com")
    old = [box.deliver(mail(), age=3 * DAY - 10 * MINUTE * (n + 1)) for box in (stays, leaves) for n in range(7)]
    await world.start()
    world.config["database"] = [postgres.config(include=["text"])]
    await world.reload()
    assert await postgres.query("SELECT text FROM messages") == [("Some text.\n",)] * 14
    stays.relabel(old[1], add=["STARRED"]), stays.delete(old[2])
    new = [stays.deliver(mail()) for _ in range(8)]
    await world.advance(12 * MINUTE, step=MINUTE)
    await world.post(f"/v1/mailboxes/{leaves.address}/purge")
    await world.advance(5)
    rows = await postgres.labels()
    assert (rows, rows.keys()) == (await world.stored(stays), {old[1], *old[3:7], *new})
    assert "bi: matches the store" in await world.command("verify")


async def test_rows_follow_a_changed_query_tag_and_label_name_and_age_out(world, postgres):
    box = await started(world, postgres, mailboxes=["tag:team"], query="is:unread")
    box.labels["Label_1"] = "Old name"
    read, unread = box.deliver(mail(), ["INBOX"], age=HOUR), box.deliver(mail(), ["INBOX", "UNREAD", "Label_1"])
    await world.advance(5)
    assert (await postgres.labels()).keys() == {unread}
    for table, change, wanted in (
        ("database", {"query": "newer_than:2h"}, {read, unread}),
        ("mailbox", {"tags": ["other"]}, set()),
        ("mailbox", {"tags": ["team"]}, {read, unread}),
    ):
        world.config[table][0] |= change
        await world.reload()
        assert (await postgres.labels()).keys() == wanted
    box.labels["Label_1"] = "New name"
    await world.restart()
    await world.advance(70 * MINUTE, step=5 * MINUTE)
    assert await postgres.query("SELECT id, label_names FROM messages") == [(unread, ["New name"])]


async def test_a_row_is_pleasant_to_query_whatever_the_mail_holds(world, postgres):
    box = await started(world, postgres, include=["text", "headers", "attachment_text"])
    box.deliver(with_files({"a.docx": docx("Clause fourteen")}, "Contract"))
    noise = "".join(chr(0x4E00 + number * 7919 % 20_000) for number in range(1990))
    box.deliver(f"From: <{noise}@a.example>\nSubject: =?utf-8?q?'=00?=\n\n{noise * 200}".encode())
    await world.advance(5)
    words = "search @@ websearch_to_tsquery('simple', 'clause contract')"
    assert await postgres.query(
        f"SELECT from_address, participants, attachment_count, text FROM messages WHERE {words}"
    ) == [("buyer@example.org", ["buyer@example.org", "support@acme.com"], 1, "See the files.\n")]
    assert await postgres.query("SELECT filename, text FROM attachments") == [("a.docx", "Clause fourteen")]
    assert await postgres.query("SELECT role FROM participants WHERE address = 'support@acme.com'") == [("to",)]
    assert await postgres.query("SELECT subject FROM messages WHERE from_address IS NULL") == [("'\ufffd",)]


@pytest.mark.parametrize(
    "harm",
    ["DROP SCHEMA {} CASCADE;", "DROP TABLE messages CASCADE;", "TRUNCATE messages;", "DROP TABLE sync_mailboxes;"],
)
async def test_it_heals_with_no_new_mail(world, postgres, harm):
    box = await started(world, postgres)
    sent = box.deliver(mail())
    await world.advance(5)
    await postgres.query(harm.format(postgres.name))
    await world.advance(16 * MINUTE, step=MINUTE)
    assert ((await postgres.labels()).keys(), (await world.destination("bi"))["error"]) == ({sent}, None)


async def test_what_users_add_survives_and_verify_finds_and_mends_what_they_delete(world, postgres):
    box = await started(world, postgres)
    kept, lost = box.deliver(mail()), box.deliver(mail())
    await world.advance(5)
    await postgres.query(
        f"ALTER TABLE messages ADD owner text; UPDATE messages SET owner = 'Jo';"
        f"DELETE FROM messages WHERE id = '{lost}';"
    )
    box.relabel(kept, add=["STARRED"])
    await world.restart()
    assert f"missing (1): {lost}" in await world.command("verify", expect=1)
    await world.advance(5)
    assert await postgres.query("SELECT owner, 'STARRED' = ANY(labels) FROM messages ORDER BY id") == [
        ("Jo", True),
        (None, False),
    ]


@pytest.mark.parametrize("restored", ["postgres", "sqlite"])
async def test_a_restore_of_either_database_ends_with_the_two_equal(world, postgres, restored):
    world.config["sync"]["sweep_interval"] = "never"
    box, tables = await started(world, postgres), ("messages", "sync_positions", "sync_mailboxes")
    first = box.deliver(mail())
    await world.advance(5)
    await world.command("backup", world.folder / "backup.db")
    await postgres.query("".join(f"CREATE TABLE old_{name} AS TABLE {name};" for name in tables))
    second = box.deliver(mail())
    await world.advance(5)
    if restored == "postgres":
        box.delete(first)
        await world.advance(5)
        await postgres.query("".join(f"DELETE FROM {name}; INSERT INTO {name} TABLE old_{name};" for name in tables))
    else:
        await world.stop()
        box.delete(second), box.expire_history()  # so the restored store never hears of it
        (world.folder / "backup.db").replace(world.folder / "gmaild.db")
        await world.start()
    await world.advance(16 * MINUTE if restored == "postgres" else 2 * MINUTE, step=MINUTE)
    assert (await postgres.labels()).keys() == {second if restored == "postgres" else first}


async def test_an_outage_longer_than_the_log_delays_nothing_else_and_raises_an_alarm(world, postgres):
    world.config["sync"] |= {"sweep_interval": "never", "poll_interval": "6h"}
    receiver, box = world.add_receiver(events=["message.added", "destination.failing"]), await started(world, postgres)
    first = box.deliver(mail())
    await world.advance(5)
    postgres.server.stop()
    try:
        box.delete(first), box.deliver(mail())
        await world.advance(10 * MINUTE, step=MINUTE)
        status = await world.destination("bi")
        assert (status["error_code"], status["backlog"], len(receiver.events)) == ("no_connection", 2, 3)
        await world.advance(2 * DAY, step=6 * HOUR)
    finally:
        postgres.server.start()
    await world.advance(2 * MINUTE)
    assert await postgres.labels() == await world.stored(box) != {}


async def test_each_common_failure_has_its_cause_in_status_and_in_doctor(world, postgres):
    server, user = postgres.server, postgres.name
    await postgres.query(
        f"CREATE ROLE {user} LOGIN PASSWORD 'the-password';"
        f"CREATE SCHEMA other_{user}; CREATE TABLE other_{user}.messages ();"
    )
    await postgres.query(
        f"CREATE ROLE reader_{user} LOGIN PASSWORD 'a';ALTER ROLE reader_{user} SET default_transaction_read_only = on;"
    )
    tables = {
        "postgres_login_refused": {"url": server.url(user=f"{user}:wrong-password")},
        "postgres_missing": {"url": server.url("nowhere")},
        "postgres_not_allowed": {"url": server.url(user=f"{user}:the-password")},
        "postgres_read_only": {"url": server.url(user=f"reader_{user}:a")},
        "postgres_tls_failed": {"url": server.url() + "?sslmode=require"},
        "postgres_unsuitable": {"schema": f"other_{user}"},
    }
    world.config["database"] = [postgres.config(name=code, schema=code) | table for code, table in tables.items()]
    await world.start()
    await world.advance(70)
    listed = (await world.get("/v1/destinations"))["destinations"]
    assert [one["error_code"] for one in listed] == list(tables)
    said = await world.command("status") + await world.command("doctor", expect=1)
    assert all(said.count(one["error"]) >= 2 for one in listed) and "-password" not in said + str(listed)


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("postgresql://a@db.example/a?channel_binding=require", "sslmode=verify-full&sslrootcert=system"),
        ("postgresql://a:p@ss@db.example/a", "%40"),
        ("postgresql://a@db.example/a?options=-c", "option options"),
        ("postgresql://a:pass/word@db.example/a", "%2F"),
        ("postgresql://a@db.example/a?sslrootcert=/etc/shadow", "only the config file"),
        ("postgresql:///a", "only the config file"),
    ],
)
async def test_a_url_that_cannot_work_as_written_is_refused_by_name(world, url, said):
    await world.start()
    assert said in (await world.make("destinations", expect=400, kind="database", name="bi", url=url))["detail"]


async def test_a_certificate_is_checked_as_libpq_would(world, postgres):
    server, authority = postgres.server, trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(both := server.folder / "server.pem")
    both.chmod(0o600), server.give(both), authority.cert_pem.write_to_path(root := world.folder / "root.pem")
    server.stop(), server.start(f"-c ssl=on -c ssl_cert_file={both} -c ssl_key_file={both}")
    try:
        options = {
            "own": f"sslmode=verify-full&sslrootcert={quote(str(root))}&connect_timeout=5",
            "system": "sslrootcert=system",
        }
        world.config["database"] = [
            postgres.config(name=name, schema=f"{postgres.name}_{name}", url=f"{server.url()}?{more}")
            for name, more in options.items()
        ]
        await world.start()
        assert [(await world.destination(name))["error_code"] for name in options] == [None, "postgres_tls_failed"]
    finally:
        await world.stop()
        server.stop(), server.start()


async def test_it_works_through_pgbouncer(world, postgres):
    program, port = require(shutil.which("pgbouncer", path="/usr/sbin:/usr/bin"), "pgbouncer"), free_port()
    (settings := postgres.server.folder / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = host=127.0.0.1 port={postgres.server.port} user=admin\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
        "server_reset_query_always = 1\n"  # so that nothing outlasts a transaction
    )
    async with launch(*["-u", USER] * bool(USER), settings, command=[program]) as pooler:
        await pooler.line("process up")
        box = await started(world, postgres, url=f"postgresql://admin@127.0.0.1:{port}/postgres")
        for _ in range(3):
            box.deliver(mail())
            await world.advance(2)
        assert (len(await postgres.labels()), (await world.destination("bi"))["error"]) == (3, None)


async def test_the_recipes_queries_answer_their_questions(world, postgres):
    world.config["sync"] |= {"labels": ["INBOX", "SENT"], "backfill": "all"}
    support, sales = world.add(), world.add("sales@acme.com")

    def asks(customer, hours_ago, **headers):
        return support.deliver(mail("Help", sender=f"{customer}@example.org", **headers), age=hours_ago * HOUR)

    def answers(box, customer, hours_ago, thread=None):
        box.deliver(mail("Re", sender=box.address, To=f"{customer}@example.org"), ["SENT"], hours_ago * HOUR, thread)

    answers(support, "answered", 8, asks("answered", 9)), answers(support, "slowly", 6, asks("slowly", 9))
    (
        asks("elsewhere", 9),
        answers(sales, "elsewhere", 7),
        asks("recent", 1),
        asks("away", 9, Auto_Submitted="auto-replied"),
    )
    answers(support, "again", 20), asks("again", 6), asks("again", 2)
    world.config["database"] = [postgres.config()]
    await world.start()
    now = f"to_timestamp({world.clock.now()})"
    waiting, first_reply = (
        re.sub(r"\bgmaild\.|;", "", sql).replace("now()", now)
        for sql in blocks(ROOT / "docs/postgresql.md", "sql")[-2:]
    )
    assert [row[0] for row in await postgres.query(waiting)] == ["again@example.org"]
    [(mailbox, threads, median)] = await postgres.query(first_reply)
    assert (mailbox, threads, median.total_seconds()) == (support.address, 2, 2 * HOUR)


async def test_a_name_can_pass_from_a_webhook_to_a_database_and_back(world, postgres):
    box, receiver = world.add(), world.add_receiver("bi")
    await world.start()
    world.config["webhook"], world.config["database"] = [], [postgres.config()]
    await world.reload()
    box.deliver(mail("One"))
    await world.advance(5)
    assert len(await postgres.labels()) == 1
    world.config["webhook"], world.config["database"] = [receiver.config], []
    await world.reload()
    box.deliver(mail("Two"))
    await world.advance(5)
    assert receiver.subjects[-1] == "Two"


async def test_the_config_cannot_take_the_table_of_a_database_that_the_api_made(world, postgres):
    world.add()
    await world.start()
    await world.make("destinations", kind="database", **postgres.config(name="one"))
    world.config["database"] = [postgres.config(name="two")]
    world.write_config()
    assert "would write to one table" in (await world.post("/v1/reload", expect=422))["detail"]


async def test_the_view_names_the_same_mail_as_a_search_for_the_unanswered(world, postgres):
    team = add_team(world)
    world.config["database"] = [postgres.config(mailboxes=["*@acme.com"])]
    await world.start()
    await deliver_a_morning(world, *team)
    rows = await postgres.query("SELECT message ->> 'snippet' FROM unanswered JOIN messages USING (mailbox, id)")
    assert sorted(text for (text,) in rows) == WAITING


async def test_the_search_column_finds_what_gmailds_own_search_finds_with_nothing_included(world, postgres):
    box = await started(world, postgres, include=[])
    text = "Thanks. " * 100 + "Order PO-88213 <overdue> for Jürgen, pat@vendor.com"
    sent = box.deliver(with_files({"Q3_budget.final.docx": docx("The indemnity")}, text=text))
    box.deliver(mail(text=" ".join(f"{chr(0x20000 + n)}-{chr(0x4E00 + n % 20_000)}" for n in range(30_000))))
    await world.advance(5)
    for words in ("88213", "PO-88213", "overdue", "budget", "jurgen", "Jürgen", "indemnity", "pat@vendor.com"):
        matches = f"search @@ websearch_to_tsquery('simple', '{words}')"
        assert await postgres.query(f"SELECT id FROM messages WHERE {matches}") == [(sent,)], words
        assert await world.found(words) == [sent]
    assert len(await postgres.labels()) == 2
