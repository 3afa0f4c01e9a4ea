"""status, stop, start, purge and reload."""

import json

import pytest

from gmaild.errors import ConfigError
from tests.support import mail


async def test_status_puts_problems_first_and_works_while_the_daemon_is_down(world):
    world.add("able@acme.com")
    world.add("zed@acme.com").is_revoked = True
    await world.start()
    assert json.loads(await world.command("status", "--json")) == await world.get("/v1/mailboxes")
    await world.stop()
    down, problem, _, *rows = filter(None, (await world.command("status")).splitlines())
    assert ("not running" in down, "Domain-wide delegation" in problem) == (True, True)
    assert [row.split()[:2] for row in rows] == [["zed@acme.com", "failed"], ["able@acme.com", "live"]]
    assert "Start it with" in await world.command("stop", "able@acme.com", expect=1)


async def test_a_stopped_mailbox_stays_stopped_and_starts_from_its_cursor(world):
    box = world.add()
    await world.start()
    await world.command("stop", "Support@Acme.com")
    new = box.deliver(mail())
    await world.restart()
    await world.advance(600)
    assert (box.watch, (await world.status(box))["state"], await world.announced()) == (None, "stopped", [])
    await world.command("start", box.address)
    await world.advance(5)
    assert (box.watch is not None, await world.announced()) == (True, [new])


async def test_purge_leaves_no_trace_in_the_file_and_spares_other_mailboxes(world):
    leaver, other = world.add("leaver@acme.com"), world.add()
    await world.start()
    for _ in range(150):
        leaver.deliver(mail("xylophone", "zeppelin"))
    kept = other.deliver(mail())
    await world.advance(5)

    def on_disk():
        data = b"".join(path.read_bytes() for path in world.folder.glob("gmaild.db*") if path.suffix != ".lock")
        return [word in data for word in (b"xylophone", b"zeppelin")]

    assert on_disk() == [True, True]
    await world.command("purge", leaver.address, "--yes")
    assert (on_disk(), leaver.watch) == ([False, False], None)
    assert (await world.announced(), (await world.get("/v1/search", q="zeppelin"))["messages"]) == ([kept], [])


async def test_a_reload_adds_and_removes_mailboxes_and_a_removed_one_keeps_its_mail(world):
    old = world.add("old@acme.com")
    await world.start()
    kept = old.deliver(mail())
    await world.settle()
    world.config["mailbox"].clear()
    new = world.add("new@acme.com")
    await world.reload()
    old.deliver(mail())
    arrived = new.deliver(mail())
    await world.advance(600)
    assert (old.watch, list(await world.stored(old)), await world.announced()) == (None, [kept], [kept, arrived])


async def test_a_bad_file_on_reload_keeps_the_old_config_and_says_why(world):
    box = world.add()
    await world.start()
    world.config["sync"]["poll_interval"] = "soon"
    with pytest.raises(ConfigError):
        await world.reload()
    new = box.deliver(mail())
    await world.settle()
    [concern] = (await world.get("/v1/health"))["concerns"]
    assert ("sync.poll_interval: expected a duration" in concern["error"], await world.announced()) == (True, [new])
    world.config["sync"]["poll_interval"], world.config["log"] = "1m", {"level": "debug"}
    await world.reload()
    assert (await world.get("/v1/health"))["concerns"][0]["error"] == "changes to [log] wait for a restart."


async def test_a_script_deletes_nothing_without_saying_yes(world):
    box, added = world.add(), world.google.mailbox("added@acme.com")
    await world.start()
    await world.make("mailboxes", address=added.address)
    await world.make("destinations", name="crm", url="http://127.0.0.1:1")
    box.deliver(mail())
    await world.advance(5)
    for words in (["purge", box.address], ["mailbox", "delete", added.address], ["destination", "delete", "crm"]):
        assert "Add --yes" in await world.command(*words, expect=2)
    assert len(await world.stored(box)) == (await world.destination("crm"))["backlog"] == 1
    assert (await world.status(added))["state"] == "live"
