"""Who may see and do what, on every route there is."""

import json
import re

import pytest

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
    for method, path in paths:
        async with world.request(path, method, KEY, **({"after": 0} if "events" in path else {})) as response:
            body = (await (response.content.readany() if "stream" in path else response.read())).decode()
        if method != "GET" or re.search("destinations|stats|keys|audit", path):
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
