"""An API key with a query sees nothing of other mail, on any route."""

import asyncio
import itertools

import pytest

from gmaild.runtime.clock import HOUR
from tests.support import mail
from tests.support.files import with_files

DEEP = "".join(f"Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n" for n in range(60))


async def every_reply(world, token, box, ids):
    """Of each route in the OpenAPI document that the key may use, with every id, and with each of its parameters."""
    values = {
        "q": ["", "salaries", "-invoice", "label:salary"],
        "include": ["text"],
        "after": [0],
        "last": [0, 9],
        "limit": [1],
    }
    values |= {"type": ["message.deleted", "message.erased"], "mailbox": [box.address]}
    replies = {}
    for path, operations in (await world.get("/openapi.json"))["paths"].items():
        for method, operation in operations.items():
            if (
                not operation["security"]
                or "main token" in operation["description"]
                or path in ("/mcp", "/v1/events/stream")
            ):
                continue
            assert method == "get", f"{path} is new: make this test walk it"
            names = [one["name"] for one in operation["parameters"] if one["name"] in values]
            queries = [{}, *({name: value} for name in names for value in values[name])]
            for key, query in itertools.product(ids, queries):
                url = path.format(address=box.address, id=key, index=0)
                async with world.request(url, token=token, **query) as response:
                    replies[url, str(query)] = response.status, await response.text()
    return replies


@pytest.mark.parametrize("limit", ["from:@vendor.example", "-salaries"])
async def test_no_reply_changes_when_hidden_mail_comes_changes_or_goes(world, limit):
    world.config["sync"] |= {"poll_interval": "1d", "sweep_interval": "never"}
    box = world.add()
    await world.start()
    token = (await world.make("keys", name="bot", mailboxes=["*"], query=limit))["token"]
    seen = box.deliver(mail("Invoice", sender="a@vendor.example", files={"a.pdf": b"%PDF-"}))
    await world.advance(5)
    box.drops_notifications, box.labels["Label_1"] = True, "Salaries"
    hidden = [box.deliver(with_files({"a.txt": b"a"}, "Salaries"), ["INBOX", "Label_1"], thread_id=seen)]
    hidden += [box.deliver(mail("Salaries")) for _ in range(3)] + [box.deliver(f"Subject: Unread\n{DEEP}".encode())]
    before = await every_reply(world, token, box, [seen, *hidden])
    box.drops_notifications = False
    box.notify()
    await world.advance(5)
    box.relabel(hidden[1], add=["STARRED"]), box.delete(hidden[2])
    await world.advance(5)
    await world.post("/v1/erasures", body={"q": "is:starred"})
    assert len(await world.stored(box)) == 4
    after = await every_reply(world, token, box, [seen, *hidden])
    assert after == before and sum("Invoice" in text for _, text in after.values()) > 15
    async with world.request("/v1/events/stream", token=token, after=0) as stream:
        assert (await stream.content.readany()).count(b"data: ") == 1


@pytest.mark.parametrize("end", ["expired", "revoked"])
async def test_a_key_that_has_ended_is_told_so_and_its_stream_ends(world, end):
    box = world.add()
    await world.start()
    token = (await world.command("key", "add", "bot", "*", "--expires-in", "1h")).strip()
    async with world.request("/v1/events/stream", token=token) as stream:
        reading = asyncio.create_task(stream.read())
        if end == "revoked":
            await world.command("key", "delete", "bot")
        else:
            await world.advance(HOUR, step=600)
            box.deliver(mail())
        assert b"data:" not in await reading
    await world.restart()
    assert end in (await world.get("/v1/whoami", token=token, expect=401))["detail"]


async def test_a_thread_and_a_search_take_include(world):
    box = world.add()
    await world.start()
    thread = box.deliver(with_files({"a.txt": b"Clause"}))
    await world.advance(5)
    for path in ("/v1/search", f"/v1/mailboxes/{box.address}/threads/{thread}"):
        [message] = (await world.get(path, include=["text", "attachment_text"]))["messages"]
        assert (message["text"], message["attachments"][0]["text"], message["omitted"]) == (
            "See the files.\n",
            "Clause",
            [],
        )
    assert len((await world.get("/v1/audit", message=thread, action="message.read"))["entries"]) == 2


@pytest.mark.parametrize(
    ("limit", "status"),
    [("-salaries", 404), ("-filename:payslip", 404), ("-has:attachment", 404), ("march -subject:april", 200)],
)
async def test_a_key_is_not_given_a_body_that_its_query_could_not_look_at(world, limit, status):
    box = world.add(content="headers")
    await world.start()
    token = (await world.make("keys", name="bot", mailboxes=["*"], query=limit))["token"]
    sent = box.deliver(with_files({"payslip.txt": b"Kim earns 90000"}, "March", "The salaries are attached."))
    await world.advance(5)
    await world.message(box, sent, "/attachments", token=token, expect=status)
