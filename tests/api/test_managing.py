"""Mailboxes, destinations and keys that are made while gmaild runs."""

import json
import sqlite3
from contextlib import closing

import aiohttp
import pytest
from cryptography.fernet import Fernet

from gmaild.connect import endpoint
from gmaild.runtime.clock import DAY, MINUTE
from gmaild.simulator.oauth import CLIENT_ID
from tests.support import mail
from tests.support.receiver import SECRET
from tests.support.world import run_command


@pytest.fixture
def person(world):
    world.allow_links()
    return world.google.mailbox("someone@gmail.com")


async def test_a_link_connects_once_with_its_tags_and_deleting_revokes_the_grant(world, person):
    world.add()
    receiver = world.add_receiver(mailboxes=["tag:customer"])
    await world.start()
    link = (await world.command("connect-link", "--tag", "customer")).split()[0]
    token = (await world.make("keys", name="portal", mailboxes=["tag:customer"]))["token"]
    assert [(await world.connect(person, link))[0] for _ in range(2)] == [200, 410]
    sent = person.deliver(mail())
    await world.advance(5)
    assert [event["type"] for event in receiver.events] == ["mailbox.connected", "message.added"]
    await world.message(person, sent, token=token)
    assert world.on_disk(token, "1//refresh", link.rpartition("/")[2]) == []
    [entry] = (await world.get("/v1/audit", key="portal"))["entries"]
    assert (entry["action"], sent in entry["target"]) == ("message.read", True)
    await world.get(f"/v1/mailboxes/{person.address}", method="DELETE")
    assert person.is_revoked
    assert person.watch is None


async def test_a_link_that_connects_nothing_says_why_and_still_works(world, person):
    configured = world.add()
    await world.start()
    anyones, theirs = [(await world.make("connect-links", **body))["url"] for body in ({}, {"address": person.address})]
    assert (await world.connect(configured, anyones))[0] >= 400
    assert person.address in (await world.connect(world.google.mailbox("other@gmail.com"), theirs))[1]
    world.google.oauth.withholds_refresh_token = True
    assert (await world.connect(person, theirs))[0] >= 400
    world.google.oauth.withholds_refresh_token = False
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as another, another.post(theirs) as page:
        assert page.status == 400
    assert (await world.events(), (await world.connect(person, theirs))[0]) == ([], 200)
    await world.advance(8 * DAY, step=DAY)
    assert (await world.connect(person, anyones))[0] == 410


async def test_a_link_reconnects_from_the_cursor(world, person):
    await world.start()
    await world.connect(person)
    person.is_revoked, missed = True, person.deliver(mail())
    await world.advance(MINUTE)
    assert "connect-link" in (await world.status(person))["error"]
    await world.connect(person)
    assert await world.announced() == [missed]


async def test_without_its_key_a_database_opens_and_says_what_needs_it(world, person):
    box, key = world.add(), world.folder / "secret-key"
    await world.start()
    await world.connect(person)
    await world.stop()
    key.rename(kept := world.folder / "kept")
    await world.start()
    assert ("secret-key" in (await world.status(person))["error"], (await world.status(box))["state"]) == (True, "live")
    kept.rename(key)
    await world.reload()
    assert (await world.status(person))["state"] == "live"


async def test_a_destination_keeps_its_backlog_through_a_change_of_url(world):
    box, receiver = world.add(), world.add_receiver()
    world.config["webhook"].clear()
    await world.start()
    config = ("--config", world.write_config())
    assert "whsec_" in await run_command("destination", "add", "crm", f"url={world.google.url}/nowhere", *config)
    assert "No mailbox matches suport@acme.com" in await run_command("key", "add", "crm", "suport@acme.com", *config)
    box.deliver(mail("owed"))
    await world.advance(5)
    await world.restart()
    await run_command("destination", "change", "crm", f"url={receiver.config['url']}", "--config", world.write_config())
    await world.advance(5)
    assert (receiver.subjects, world.on_disk("hooks/helpdesk", "whsec_")) == (["owed"], [])


@pytest.mark.parametrize(
    ("what", "body", "status", "said"),
    [
        ("mailboxes", {"address": "support@acme.com"}, 409, "already"),
        ("mailboxes", {"address": "a@acme.com", "credentials_file": "/etc/passwd"}, 400, "file"),
        ("destinations", {"name": "a", "kind": "archive", "url": "file:///tmp"}, 400, "config"),
        ("destinations", {"name": "a", "url": "http://127.0.0.1:9", "querry": "a"}, 400, '"query"'),
        ("keys", {"name": "a", "mailboxes": ["x" * 70_000]}, 413, "64"),
    ],
    ids=range(5),
)
async def test_a_bad_object_is_refused_with_its_cause(world, what, body, status, said):
    world.add()
    await world.start()
    assert said in (await world.make(what, expect=status, **body))["detail"]


@pytest.mark.parametrize("are_alike", [True, False])
async def test_adopt_carries_what_the_api_made_and_refuses_destinations_that_differ(world, person, are_alike):
    del world.config["push"], world.config["google"]["topic"]
    world.config["store"], tokens = {"path": "shard{shard}.db"}, []
    for index in (0, 1):
        world.config["shard"] = {"count": 2, "index": index}
        await world.start()
        await world.make("destinations", name="crm", url=f"{world.google.url}/{are_alike or index}", secret=SECRET)
        tokens.append((await world.make("keys", name="legal", mailboxes=["*"]))["token"])
        link = (await world.make("connect-links"))["url"]
        await world.stop()
        await world.command("backup", world.folder / f"{index}.bak")
    world.config["shard"] = {"count": 1}
    said = await world.command("adopt", world.folder / "0.bak", world.folder / "1.bak", expect=int(not are_alike))
    assert ("differ on the destination crm" in said) is not are_alike
    if are_alike:
        await world.start()
        assert (await world.connect(person, link))[0] == 200
        await world.get("/v1/events", token=tokens[1])
        assert [entry["action"] for entry in (await world.get("/v1/audit", key="legal"))["entries"]] == ["feed.read"]
        await world.get("/v1/keys/legal", method="DELETE")
        for token in tokens:
            await world.get("/v1/whoami", token=token, expect=401)


async def test_nothing_is_deleted_or_changed_while_the_key_that_it_needs_is_missing(world, person):
    key, path = world.folder / "secret-key", f"/v1/mailboxes/{person.address}"
    await world.start()
    await world.connect(person)
    await world.make("destinations", name="crm", url="http://127.0.0.1:1/")
    await world.stop()
    key.rename(kept := world.folder / "kept")
    await world.start()
    assert "secret-key" in (await world.get(path, method="DELETE", expect=409))["detail"]
    refusal = await world.get("/v1/destinations/crm", method="PATCH", body={"query": "a"}, expect=409)
    assert "secret-key" in refusal["detail"]
    kept.rename(key)
    await world.reload()
    await world.get(path, method="DELETE")
    assert person.is_revoked
    assert person.watch is None


async def test_a_mailbox_can_be_deleted_without_revoking_its_grant(world, person):
    await world.start()
    await world.connect(person)
    await run_command("mailbox", "delete", person.address, "--yes", "--keep-grant", "--config", world.write_config())
    assert person.watch is None
    assert not person.is_revoked


@pytest.mark.parametrize(("project", "is_revoked"), [("999", True), (CLIENT_ID.partition("-")[0], False)])
async def test_new_credentials_revoke_the_old_grant_unless_that_would_end_them_too(world, person, project, is_revoked):
    await world.start()
    await world.connect(person)
    grant = world.google.oauth.user_grant(person.address) | {"client_id": f"{project}-other.example"}
    await world.get(f"/v1/mailboxes/{person.address}", method="PATCH", body={"credentials": grant})
    await world.advance(5)
    assert person.is_revoked == is_revoked


async def test_an_old_key_can_be_retired_after_a_reload(world, person):
    key, new = world.folder / "secret-key", Fernet.generate_key().decode()
    await world.start()
    await world.connect(person)
    await world.make("destinations", name="crm", url="http://127.0.0.1:1/", events=["mailbox.gap"])
    key.write_text(f"{new}\n{key.read_text()}")
    await world.reload()
    key.write_text(new)
    await world.restart()
    assert (await world.get("/v1/health"))["status"] == "ok"


@pytest.mark.parametrize("before", ["stop", "purge", "leave the config"])
async def test_a_link_that_says_connected_brings_mail(world, person, before):
    if before == "leave the config":
        world.add_user(person.address)
    await world.start()
    if before == "leave the config":
        world.config["mailbox"].clear()
        await world.reload()
    else:
        await world.connect(person)
        await world.post(f"/v1/mailboxes/{person.address}/{before}")
    assert (await world.connect(person))[0] == 200
    sent = person.deliver(mail())
    await world.advance(5)
    assert await world.announced() == [sent]


async def test_the_last_page_of_a_link_can_be_loaded_again(world, person):
    await world.start()
    link, world.google.oauth.consents_as = (await world.make("connect-links"))["url"], person.address
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        async with browser.post(link) as first:
            text = await first.text()
        async with browser.get(first.url) as again:
            assert await again.text() == text
    assert await world.types() == ["mailbox.connected"]


async def test_unknown_and_cut_off_links_lock_no_one_out(world, person, monkeypatch):
    monkeypatch.setattr(endpoint, "UNKNOWN_LINKS", 2)
    await world.start()
    link, statuses = (await world.make("connect-links"))["url"], []
    for url in (link[:-5], link[:-5] + "xxxxx", link[:-5], link):
        async with world.http.get(url) as page:
            statuses.append(page.status)
    assert statuses == [404, 410, 429, 200]


async def test_a_link_can_be_listed_and_withdrawn(world, person):
    await world.start()
    made = await world.make("connect-links", tags=["kim"])
    listed = await world.command("connect-link", "--list")
    assert made["id"] in listed
    assert made["url"].rpartition("/")[2] not in listed
    await world.command("connect-link", "--withdraw", made["id"])
    assert (await world.connect(person, made["url"]))[0] == 410
    assert await world.get("/v1/connect-links") == {"links": []}


async def test_a_stored_row_that_fails_its_checks_is_a_problem_of_its_own(world):
    box = world.add()
    await world.start()
    for name in ("strict", "torn"):
        await world.make("destinations", name=name, url="http://127.0.0.1:1/")
    await world.make("mailboxes", address=world.google.mailbox("odd@acme.com").address)
    await world.stop()
    with closing(sqlite3.connect(world.folder / "gmaild.db")) as sql, sql:
        sql.execute("UPDATE registry SET settings = json_set(settings, '$.table.gone', 1) WHERE source = 'api'")
        sql.execute("UPDATE registry SET settings = '[' WHERE name = 'torn'")
    await world.start()
    assert [one["error_code"] for one in (await world.get("/v1/destinations"))["destinations"]] == ["bad_settings"] * 2
    assert "gone" in (await world.get("/v1/mailboxes/odd@acme.com"))["error"]
    assert (await world.status(box))["state"] == "live"
    await world.get("/v1/destinations/torn", method="DELETE")


@pytest.mark.parametrize(("cause", "said"), [("no Gmail", "has no Gmail"), ("wrong secret", "not set up correctly")])
async def test_a_link_does_not_say_to_try_again_when_that_cannot_help(world, person, cause, said):
    if cause == "wrong secret":
        client = json.loads((world.folder / "client.json").read_text())
        world.write_json("client.json", {"web": client["web"] | {"client_secret": "wrong"}})
    person.has_gmail = cause != "no Gmail"
    await world.start()
    assert said in (await world.connect(person))[1]


async def test_the_audit_log_says_who_read_a_message_and_who_changed_a_destination(world):
    box, other, in_the_file = world.add(), world.add("other@acme.com"), world.add_receiver("filed")
    await world.start()
    read, unread = box.deliver(mail()), box.deliver(mail())
    await world.advance(5)
    token = (await world.make("keys", name="bot", mailboxes=[box.address]))["token"]
    await world.message(box, read, token=token), await world.message(box, unread)
    await world.get("/v1/search", q="hello", token=token), await world.get("/v1/events", token=token)
    await world.make("destinations", name="crm", url="http://127.0.0.1:1/one", timeout="5s")
    await world.get("/v1/destinations/crm", method="PATCH", body={"url": "http://127.0.0.1:1/secret", "timeout": "5s"})
    in_the_file.config["timeout"] = "9s"
    await world.reload()

    async def log(**wanted):
        return [
            (one["key"], one["action"], *one["changed"]) for one in (await world.get("/v1/audit", **wanted))["entries"]
        ]

    assert await log(message=read) == [("bot", "message.read")]
    assert await log(destination="crm") == [("main", "destination.change", "url"), ("main", "destination.add")]
    assert await log(destination="filed", action="destination") == [("config", "destination.change", "timeout")]
    assert await log(mailbox=box.address, key="bot") == [
        ("bot", "feed.read"),
        ("bot", "search"),
        ("bot", "message.read"),
    ]
    assert await log(mailbox=other.address) == []
    assert "crm (url)" in await world.command("audit", "--destination", "crm")
    await world.make("keys", expect=409, name="link", mailboxes=["*"])
