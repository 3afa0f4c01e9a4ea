"""Who may see and do what, on every route there is."""

import base64
import hashlib
import json
import re
import struct

import pytest

from gmaild.web import app
from gmaild.web.app import all_routes
from tests.support import mail

KEY = "the-limited-key-0123456789"
OPEN = {"/healthz", "/readyz", "/metrics", "/openapi.json"}


@pytest.fixture
async def paths(world):
    """Each route, aimed at a message that the limited key must not learn of."""
    own, other = world.add(), world.add("hidden@acme.com")
    world.config["api"]["key"] = [{"name": "crm", "token": KEY, "mailboxes": ["Support@acme.com"]}]
    world.add_receiver("helpdesk")
    await world.start()
    own.deliver(mail("visible"))
    secret = other.deliver(mail("hidden", files={"hidden.pdf": b"hidden"}))
    world.supervisor.notify("hidden-stranger@acme.com", 1)
    await world.advance(5)
    values = {"address": other.address, "id": secret, "index": 0, "name": "helpdesk"}
    return [(route.method, route.path.format(**values)) for route in all_routes()]


@pytest.mark.parametrize("token", [None, "wrong-token-0123456789", "é"])
async def test_without_a_token_nothing_is_told(world, paths, token):
    for method, path in paths:
        reply = await world.get(path, method=method, token=token, expect=200 if path in OPEN else 401)
        assert "@acme.com" not in str(reply)


async def test_a_limited_key_sees_only_its_mailboxes_and_changes_nothing(world, paths):
    for method, path in (route for route in paths if route[1] != "/mcp"):  # which only reads, and has its own tests
        async with world.request(path, method, KEY, **({"after": 0} if "events" in path else {})) as response:
            body = (await (response.content.readany() if "stream" in path else response.read())).decode()
        if method != "GET" or re.search("destinations|stats|keys|audit|links|deliveries|services", path):
            assert response.status == 403, path
        elif "hidden" in path:
            assert response.status == 404, path
        else:
            assert (response.status, "hidden" in body) == (200, False), path
            assert "visible" in body or not re.search("search|events", path)
    for path in ("/v1/search", "/v1/events", "/v1/events/stream"):
        await world.get(path, token=KEY, mailbox="hidden@acme.com", expect=404)
    assert (await world.get("/v1/search", token=KEY, q="hidden OR -nothing"))["messages"][0]["subject"] == "visible"
    assert (await world.get("/v1/health", token=KEY))["mailboxes"]["live"] == 1


async def test_with_no_token_configured_one_is_made_private_and_kept(world):
    del world.config["api"]["token"]
    world.add()
    await world.start()
    file = world.folder / "api-token"
    token = file.read_text().strip()
    await world.restart()
    assert (len(token) >= 32, file.stat().st_mode & 0o777) == (True, 0o600)
    assert (await world.get("/v1/whoami", token=token))["read_only"] is False
    assert json.loads(await world.command("status", "--json"))["mailboxes"][0]["watch_renews_at"]


async def test_a_page_token_shows_nothing_of_other_mail_and_cannot_be_altered(world):
    box = world.add()
    await world.start()
    sent = [box.deliver(mail()) for _ in range(3)]
    await world.advance(5)
    token = (await world.get("/v1/search", limit=1))["next_page"]
    assert struct.pack("!q", 3) not in base64.urlsafe_b64decode(token + "=")
    assert [one["id"] for one in (await world.get("/v1/search", page=token))["messages"]] == sent[1::-1]
    await world.get("/v1/search", page=token[::-1], expect=400)


async def test_every_route_with_a_token_refuses_a_parameter_that_it_does_not_know(world):
    await world.start()
    for route in (route for route in app.all_routes() if route.needs != "nothing"):
        refusal = await world.get(re.sub(r"{\w+}", "x", route.path), method=route.method, expect=400, bogus=1)
        assert "query string" in refusal["detail"]


async def test_a_deleted_mailboxs_address_leaves_the_disk_and_a_similar_one_stays(world):
    world.allow_links()
    kim, similar = world.google.mailbox("kim@example.org"), world.add("kim@example.org.uk")
    await world.start()
    await world.connect(kim, (await world.make("connect-links", address=kim.address))["url"])
    kim.deliver(mail())
    await world.advance(5)
    await world.get("/v1/events", mailbox=[kim.address.upper(), similar.address])
    await world.get(f"/v1/mailboxes/{kim.address}", method="DELETE")
    await world.advance(120)
    data = b"".join(path.read_bytes() for path in world.folder.glob("gmaild.db*")).lower()
    assert data.count(b"kim@example.org") == data.count(b"kim@example.org.uk") > 0
    [purged] = (await world.get("/v1/events", type="mailbox.purged"))["events"]
    assert purged["data"]["mailbox"] == f"erased-{hashlib.sha256(kim.address.encode()).hexdigest()[:16]}"
