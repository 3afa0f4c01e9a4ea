"""Erasing by query, and what a restore must not undo."""

import shutil
from functools import partial

import pytest
import zstandard
from aiohttp import web

from gmaild.runtime.clock import DAY, MINUTE
from gmaild.simulator import replies
from gmaild.store.mail import removal
from tests.support import BOUNCE, mail, until
from tests.support.files import docx, with_files, zipped
from tests.support.unusual_mail import nested

HERS = mail("Zebrafish", sender="danaquist@example.org")


async def erase(world, q, **more):
    return await world.post("/v1/erasures", body={"q": q} | more)


def traces(world, *words):
    """In any file that gmaild wrote, also where it is compressed."""
    found = []
    for path in (one for one in world.folder.rglob("*") if one.is_file() and one.name != "config.toml"):
        data = path.read_bytes()
        for frame in data.split(zstandard.FRAME_HEADER)[1:]:
            try:
                data += zstandard.ZstdDecompressor().decompressobj().decompress(zstandard.FRAME_HEADER + frame)
            except zstandard.ZstdError:
                continue
        found += [(path.name, word) for word in words if word.encode() in data.lower() or word in path.name.lower()]
    return found


async def test_planted_words_leave_every_file_and_table_and_never_come_back(world, desk, postgres, caplog):
    world.config["sync"]["backfill"], world.config["store"]["keep_deleted"] = "all", "30d"
    box, stuck, refusing = (
        world.add(),
        world.add_receiver(include=["text"]),
        world.add_receiver("refusing", once_per_mail=True),
    )

    async def quotes(event):
        return web.Response(status=422, text=str(event["data"]))

    stuck.answer, refusing.answer = lambda event: 503, lambda event: partial(quotes, event)
    world.config["webhook"].append(desk.config(remember="{{ message.from.address }}"))
    del world.config["webhook"][-1]["followup"]
    world.config["database"] = [postgres.config(include=["text", "attachment_text"])]
    world.config["archive"] = [
        {"name": save, "url": (world.folder / save).as_uri(), "save": save} for save in ("raw", "attachments")
    ]
    await world.start()
    files = {"zebrafish.docx": docx("Narwhal"), "zebrafish.txt": b"narwhal " * 9000, "b.zip": zipped({"a.txt": b"a"})}
    hers = [box.deliver(HERS), box.deliver(HERS), box.deliver(with_files(files))]
    kept = box.deliver(mail("Order"))
    await world.advance(MINUTE)
    box.delete(hers[1])
    await world.advance(5)
    assert {word for _, word in traces(world, "zebrafish", "narwhal", "danaquist")} == {
        "zebrafish",
        "narwhal",
        "danaquist",
    }
    said = await world.command("erase", "with:danaquist@example.org OR narwhal", "--archives", expect=2)
    assert "3 messages match" in said and "Zebrafish" in said and "Add --yes" in said
    said = await world.command("erase", "with:danaquist@example.org OR narwhal", "--archives", "--yes")
    assert "Erased 3 messages, and 9 files" in said and "helpdesk, refusing, desk" in said
    assert (traces(world, "zebrafish", "narwhal", "danaquist"), (await postgres.labels()).keys()) == ([], {kept})
    stuck.answer = lambda event: 204
    box.relabel(hers[0], remove=["INBOX"]), box.relabel(hers[0], add=["INBOX"])
    await world.command("resync", box.address)
    await world.advance(10 * MINUTE)
    assert [event["data"]["message"]["id"] for event in stuck.events if "message" in event["data"]] == [kept]
    await world.command("purge", box.address, "--yes"), await world.command("start", box.address)
    await world.advance(MINUTE)
    assert ((await world.stored(box)).keys(), "matches Gmail" in await world.command("verify")) == ({kept}, True)
    assert "ebrafish" not in caplog.text + await world.command("audit")


async def test_mail_that_is_left_only_in_events_is_erased_and_a_copy_can_be_told(world):
    box = world.add()
    await world.start()
    gone = box.deliver(HERS)
    await world.advance(5)
    box.delete(gone)
    await world.advance(5)
    assert (await erase(world, "from:@example.org subject:zebrafish"))["messages"] == 1
    [event] = (await world.get("/v1/events", type="message.erased"))["events"]
    assert (await world.events(), event["data"]["message"]["id"], world.on_disk("ebrafish")) == ([], gone, [])


async def test_an_erasure_does_not_cut_off_another_mails_request(world):
    box, receiver = world.add(), world.add_receiver()
    answer = receiver.hold_replies()
    await world.start()
    box.deliver(mail("Order")), box.deliver(HERS)
    await until(lambda: receiver.attempts)
    await until(lambda: world.found("zebrafish"))
    await erase(world, "zebrafish")
    answer.set()
    await world.advance(5)
    assert (receiver.subjects, receiver.attempts) == (["Order"], 1)


@pytest.mark.parametrize(
    "body", [{}, {"q": " "}, {"q": "from:"}, {"q": "a", "mailboxes": []}, {"q": "a", "dryrun": True}]
)
async def test_an_erasure_that_is_not_clear_is_refused(world, body):
    await world.start()
    await world.post("/v1/erasures", body=body, expect=400)


async def test_a_start_finishes_an_erasure_that_a_kill_cut_short(world, monkeypatch, caplog):
    box = world.add()
    world.config["archive"] = [{"name": "all", "url": (world.folder / "all").as_uri()}]
    await world.start()
    for _ in range(3):
        box.deliver(HERS)
    await world.advance(5)
    sound, calls = removal.remove, iter([True, False])
    with monkeypatch.context() as patch:
        patch.setattr(removal, "MESSAGES_PER_STEP", 1)
        patch.setattr(removal, "remove", lambda *given: sound(*given) if next(calls, False) else 1 / 0)
        assert not (await erase(world, "zebrafish", archives=True))["is_finished"]
        await world.crash()
    caplog.clear()
    await world.start()
    await until(lambda: not traces(world, "zebrafish"))
    assert await world.stored(box) == {}


async def test_a_restore_brings_back_nothing_that_was_revoked_or_erased(world):
    world.allow_links()
    box, purged, leaver = world.add(), world.add("purged@acme.com"), world.google.mailbox("leaver@acme.com")
    await world.start()
    (
        await world.make("mailboxes", address=leaver.address),
        await world.make("destinations", name="crm", url="http://127.0.0.1:1"),
    )
    key, link = await world.make("keys", name="bot", mailboxes=["*"]), await world.make("connect-links")
    await world.advance(5)
    box.deliver(HERS), purged.deliver(mail()), leaver.deliver(mail())
    await world.advance(5)
    await world.command("backup", world.folder / "copy")
    for path in ("keys/bot", "destinations/crm", f"connect-links/{link['id']}", f"mailboxes/{leaver.address}"):
        await world.get(f"/v1/{path}", method="DELETE")
    await world.command("purge", purged.address, "--yes"), await erase(world, "zebrafish")
    await world.stop()
    assert b"@" not in (world.folder / "gmaild.db.revocations").read_bytes()
    shutil.copy(world.folder / "copy", world.folder / "gmaild.db")
    await world.start()
    await world.get("/v1/whoami", token=key["token"], expect=401)
    left = [
        (await world.get(f"/v1/{name}"))[key]
        for name, key in (("destinations",) * 2, ("connect-links", "links"), ("search", "messages"))
    ]
    assert (left, len((await world.get("/v1/mailboxes"))["mailboxes"])) == ([[], [], []], 2)
    assert len((await world.get("/v1/audit", key="restore"))["entries"]) == 6
    await world.command("start", purged.address)
    await world.restart()
    assert ((await world.status(purged))["state"], (await world.get("/v1/health"))["notes"]) == ("live", [])


async def test_status_says_so_when_a_copy_runs_without_the_revocations_file(world):
    world.config["sync"] |= {"sweep_interval": "never", "poll_interval": "1d"}
    world.add()
    await world.start()
    await world.stop()
    (world.folder / "gmaild.db.revocations").unlink()
    await world.start()
    await world.restart()
    assert "running from a copy of its database from 20" in await world.command("status")
    await world.advance(8 * DAY, step=DAY)
    assert "copy" not in await world.command("status")


async def restore(world):
    await world.stop()
    shutil.copy(world.folder / "copy", world.folder / "gmaild.db")
    await world.start()


async def test_erased_mail_that_an_older_backup_had_as_refused_does_not_come_back(world):
    box = world.add(never_store="subject:zebrafish")
    await world.start()
    box.deliver(HERS)
    await world.advance(5)
    await world.command("backup", world.folder / "copy")
    del world.config["mailbox"][0]["never_store"]
    await world.reload()
    await world.command("resync", box.address)
    await world.advance(5)
    assert (await erase(world, "zebrafish"))["messages"] == 1
    await restore(world)
    await world.command("resync", box.address)
    await world.advance(5)
    assert await world.stored(box) == {}


async def test_an_erasure_is_shown_and_tried_again_until_an_archive_that_was_away_is_clear(world):
    box, archive = world.add(), world.folder / "all"
    world.config["archive"] = configured = [{"name": "all", "url": archive.as_uri()}]
    await world.start()
    box.deliver(HERS)
    await world.advance(5)
    away = archive.rename(world.folder / "unmounted")
    for _ in range(2):
        assert "clear the archive all" in await world.command("erase", "zebrafish", "--archives", "--yes", expect=1)
    for archives in (configured, [], configured):
        world.config["archive"] = archives
        await world.restart()
        await world.advance(5)
        assert "clear the archive all" in await world.command("status", "--check", expect=1)
    away.rename(archive)
    await world.advance(MINUTE)
    assert (traces(world, "zebrafish"), (await world.get("/v1/health"))["status"]) == ([], "ok")
    assert (await world.get("/v1/audit", key="restore"))["entries"] == []


async def test_a_mailbox_that_a_restore_purges_again_is_said_to_be_stopped(world):
    box = world.add()
    await world.start()
    await world.command("backup", world.folder / "copy")
    await world.command("purge", box.address, "--yes")
    await world.command("start", box.address)
    await restore(world)
    assert f"gmaild start {box.address}" in await world.command("status")
    await world.command("start", box.address)
    assert (await world.get("/v1/health"))["notes"] == []


async def test_the_receipt_names_what_could_not_be_searched_even_if_nothing_matches(world):
    world.config["sync"]["read_attachments"], world.config["shard"] = False, {"count": 2, "index": 0}
    world.use_pull()
    boxes = [world.add(f"user{number}@acme.com", content="headers") for number in range(6)]
    await world.start()
    world.gmail.fault = lambda call: replies.backend_error() if call.method == "get" else None
    for box in boxes:
        box.deliver(HERS)
    await world.advance(2 * MINUTE)
    said = await world.command("erase", "zebrafish", "--yes")
    for caveat in ("other shards", "yet to download", "Only headers are stored", "read_attachments is off"):
        assert caveat in said


async def test_the_receipt_names_destinations_that_have_since_been_narrowed(world):
    box, other, receiver = world.add(), world.add("sales@acme.com"), world.add_receiver()
    world.add_receiver("elsewhere", mailboxes=[other.address])
    world.config["archive"] = [{"name": "all", "url": (world.folder / "all").as_uri()}]
    await world.start()
    box.deliver(HERS)
    await world.advance(5)
    receiver.config["mailboxes"] = world.config["archive"][0]["mailboxes"] = [other.address]
    await world.reload()
    sent, archived, _ = (await erase(world, "zebrafish", archives=False))["not_reached"]
    assert sent.endswith("sent: helpdesk.")
    assert archived.startswith("Files in these archives: all.")


async def test_archives_can_be_asked_for_afterwards_with_the_same_search(world):
    box, archive = world.add(), world.folder / "all"
    world.config["archive"] = [{"name": "all", "url": archive.as_uri()}]
    await world.start()
    box.deliver(HERS), box.deliver(mail("Narwhal"))
    await world.advance(5)
    said = await world.command("erase", "zebrafish", expect=2)
    assert "By sender: danaquist@example.org 1" in said and "have 2 files" in said and "--keep-archives" in said
    assert "--keep-archives" in await world.command("erase", "zebrafish", "--yes", expect=2)
    assert len(await world.stored(box)) == 2
    await world.command("erase", "zebrafish", "--keep-archives", "--yes")
    await erase(world, "narwhal", archives=False)
    assert (await erase(world, "zebrafish", archives=True, dry_run=True))["erased_before"] == 1
    assert "and 2 files from archives" in await world.command("erase", "zebrafish", "--archives", "--yes")
    assert traces(world, "zebrafish") == []
    assert len(list(archive.rglob("*Narwhal*"))) == 2
    assert (await erase(world, "zebrafish", archives=True, dry_run=True))["erased_before"] == 0


async def test_a_bounce_is_found_by_the_address_that_only_its_report_names(world):
    box = world.add()
    await world.start()
    box.deliver(BOUNCE)
    await world.advance(5)
    assert (await erase(world, '"gone@example.org"'))["messages"] == 1
    assert traces(world, "gone@example.org") == []


async def test_a_used_link_stays_used_after_a_restore(world):
    world.allow_links(), world.add()
    await world.start()
    link = (await world.make("connect-links"))["url"]
    await world.command("backup", world.folder / "copy")
    assert (await world.connect(world.google.mailbox("one@gmail.com"), link))[0] == 200
    await restore(world)
    assert (await world.get("/v1/connect-links"))["links"] == []


async def test_adopt_does_not_repeat_an_old_purge_on_live_mail(world):
    box = world.add()
    await world.start()
    await world.command("purge", box.address, "--yes")
    await world.command("start", box.address)
    await world.advance(5)
    kept = box.deliver(mail())
    await world.advance(5)
    await world.stop()
    await world.command("backup", world.folder / "copy")
    (world.folder / "gmaild.db").rename(world.folder / "away")
    await world.command("adopt", world.folder / "copy")
    await world.start()
    assert ((await world.stored(box)).keys(), (await world.get("/v1/health"))["notes"]) == ({kept}, [])


async def test_the_receipt_and_a_tables_status_name_mail_that_could_not_be_judged(world, postgres):
    box = world.add()
    world.config["database"] = [postgres.config(query="zebrafish")]
    await world.start()
    unread = box.deliver(nested("Deep", "zebrafish"))
    box.deliver(mail("Order"))
    await world.advance(5)
    receipt = await erase(world, "zebrafish")
    assert (receipt["messages"], receipt["not_reached"][0].split(": ")[-1]) == (0, f"{unread} in {box.address}.")
    assert f"bi cannot be judged on 1 stored message, such as {unread}" in await world.command("status")


async def test_mail_that_a_later_label_forbids_leaves_the_archive_and_is_not_sent_after_a_restore(world):
    box, receiver = world.add(never_store="label:HR"), world.add_receiver()
    label = box.create_label("HR")
    world.config["archive"] = [{"name": "all", "url": (world.folder / "all").as_uri()}]
    receiver.answer = lambda event: 503
    await world.start()
    hers = box.deliver(HERS)
    await world.advance(5)
    await world.command("backup", copy := world.folder / "copy")
    box.relabel(hers, add=[label])
    await world.advance(MINUTE)
    assert {name for name, _ in traces(world, "zebrafish")} == {copy.name}
    await world.stop()
    receiver.answer = lambda event: 204
    world.gmail.fault = lambda call: replies.backend_error()
    shutil.copy(copy, world.folder / "gmaild.db")
    await world.start()
    await world.advance(30)
    assert (receiver.subjects, await world.stored(box)) == ([], {})


async def test_a_comment_that_is_under_way_does_not_bring_back_an_erased_ticket(world):
    box = world.add()
    receiver = world.add_receiver(body={"kind": "ticket"}, remember="{{ 'ticket' ~ 4711 }}")
    receiver.config["followup"] = {"url": receiver.config["url"], "body": {"kind": "comment"}}
    await world.start()

    async def opened():
        return web.json_response({})

    receiver.answer = lambda event: opened
    first = box.deliver(mail("Zebrafish"))
    await world.advance(5)
    assert world.on_disk("ticket4711")
    answer = receiver.hold_replies()
    box.deliver(mail("Order"), thread_id=first)
    await until(lambda: receiver.attempts == 2)
    await erase(world, "zebrafish")
    answer.set()
    await world.advance(MINUTE)
    assert world.on_disk("ticket4711") == []
