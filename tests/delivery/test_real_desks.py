"""The services for Gitea and Redmine, against real servers. The first reply to each ticket and comment is lost."""

import re
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from gmaild.runtime.clock import MINUTE
from tests.delivery.test_services import from_the_manual
from tests.support import answer, letter, mail
from tests.support.gitea import gitea
from tests.support.redmine import redmine

HOSTILE = b"From: pat@example.org\nSubject: Pump\nMessage-ID: <a@x>\nContent-Transfer-Encoding: quoted-printable\n\n"
HOSTILE += b"It leaks.=0D@acme ![x](http://127.0.0.1:1/x.png) </pre> !http://127.0.0.1:1/x.png!"


@asynccontextmanager
async def losing_replies(root, writes):
    """Passes requests on, and answers the first of each write that matches with a gateway's timeout."""
    lost = set()

    async def relay(request):
        headers = {name: value for name, value in request.headers.items() if name not in ("Host", "Transfer-Encoding")}
        async with client.request(
            request.method, request.raw_path, headers=headers, data=await request.read()
        ) as reply:
            line, body = f"{request.method} {request.path}", await reply.read()
        if re.fullmatch(writes, line) and line not in lost:
            lost.add(line)
            return web.Response(status=504)
        return web.Response(status=reply.status, body=body, content_type=reply.content_type)

    async with aiohttp.ClientSession(root) as client, RawTestServer(relay) as server:
        yield f"http://127.0.0.1:{server.port}"
    assert len(lost) == 2


async def converse(world, box, close_ticket, refused):
    await world.start()
    box.deliver(HOSTILE)
    box.deliver(answer("ours", "a"), ["SENT"])
    await world.advance(MINUTE)
    await close_ticket()
    await world.restart()
    box.deliver(letter("again", "a", files={"photo.pdf": b"%PDF-1"} | refused))
    box.deliver(mail("Another", sender="kim@example.net", files={"größe.pdf": b"%PDF-2"}))
    await world.advance(MINUTE)
    await world.command("replay", "desk", "--stored")
    await world.advance(MINUTE)
    assert (await world.get("/v1/health"))["status"] == "ok"


async def test_a_conversation_is_one_whole_issue_in_gitea(world):
    async with gitea() as (client, root, token), losing_replies(root, "POST .*/issues(/1/comments)?") as relay:
        issues = "/api/v1/repos/acme/desk/issues"
        box = from_the_manual(world, "gitea", relay, f"Authorization: Bearer {token}", "acme/desk")
        await converse(world, box, lambda: client.patch(f"{issues}/1", json={"state": "closed"}), {"a.html": b"<p>"})
        other, issue = await (await client.get(f"{issues}?state=all")).json()
        ours, again, refusal = await (await client.get(f"{issues}/1/comments")).json()
        page = await (await client.post("/api/v1/markdown", json={"Text": issue["body"], "Mode": "gfm"})).text()
        photo = await (await client.get(again["assets"][0]["browser_download_url"].partition(root[-6:])[2])).read()
    assert (issue["title"], issue["state"], "From pat@example.org" in issue["body"]) == ("Pump", "open", True)
    assert "It leaks." in page and "<img" not in page and "<a " not in page
    assert ("ours" in ours["body"], "again" in again["body"], "a.html" in refusal["body"]) == (True, True, True)
    assert (photo, [one["name"] for one in other["assets"]]) == (b"%PDF-1", ["größe.pdf"])


async def test_a_conversation_is_one_whole_issue_in_redmine(world):
    async with redmine() as (client, root, key), losing_replies(root, "POST /issues.json|PUT .*") as relay:
        box = from_the_manual(world, "redmine", relay, f"X-Redmine-API-Key: {key}", "desk")
        closed = {"issue": {"status_id": 5}}
        await converse(world, box, lambda: client.put("/issues/1.json", json=closed), {"huge.pdf": bytes(200_000)})
        count = (await (await client.get("/issues.json?status_id=*")).json())["total_count"]
        issue, other = [
            (await (await client.get(f"/issues/{number}.json?include=journals,attachments")).json())["issue"]
            for number in (1, 2)
        ]
        page = await (await client.get("/issues/1")).text()
    ours, again = (one for one in issue["journals"] if one["notes"])
    assert (count, issue["subject"], issue["status"]["is_closed"]) == (2, "Pump", False)
    assert "It leaks." in page and 'src="http://127.0.0.1:1' not in page
    assert (ours["private_notes"], again["private_notes"], "huge.pdf" in again["notes"]) == (True, False, True)
    assert [file["filename"] for one in (issue, other) for file in one["attachments"]] == ["photo.pdf", "größe.pdf"]
