"""An assistant's tools, through the official client and over plain HTTP."""

import asyncio
import json
import re
from contextlib import asynccontextmanager

import pytest

from gmaild.mail import visible_text
from gmaild.web.mcp import tools
from tests.support import form, mail, until
from tests.support.files import docx, with_files
from tests.support.world import TOKEN

VERSION = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
NEW = {"_meta": VERSION | {"io.modelcontextprotocol/clientCapabilities": {}}}


@asynccontextmanager
async def assistant(world, token, mode):
    import httpx2  # here, since they take a second to import
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=None, trust_env=False) as http,
        Client(streamable_http_client(f"{world.api_url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


async def use(world, tool, token=TOKEN, **arguments):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    result = (await world.post("/mcp", body=body, token=token))["result"]
    return result["content"][0]["text"] if result.get("isError") else result["structuredContent"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_official_client_searches_reads_and_waits_within_its_key(world, mode):
    box = world.add()
    await world.start()
    token = (await world.make("keys", name="bot", mailboxes=["*"], query="-salaries"))["token"]
    first = box.deliver(with_files({"a.docx": docx("Clause 14.2")}, "Contract"))
    hidden = box.deliver(mail("Salaries"), thread_id=first)
    box.deliver(mail("Re: Contract", "Signed.\n\nOn 4 Jan 2027 at 10:12, a@b.example wrote:\n> Old"), thread_id=first)
    await world.advance(5)
    async with assistant(world, token, mode) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content

        assert client.protocol_version == ("2026-07-28" if mode == "auto" else "2025-11-25")
        assert [tool.annotations.read_only_hint for tool in (await client.list_tools()).tools] == [True] * 6
        assert (await call("list_mailboxes"))["mailboxes"] == [{"address": box.address, "state": "live"}]
        [found] = (await call("search_mail", query="clause OR salaries"))["messages"]
        assert (found["id"], found["sender_verified"], found["preview"]) == (first, False, "See the files.")
        thread = await call("read_thread", mailbox=box.address, thread_id=first)
        assert [message["text"] for message in thread["messages"]] == ["See the files.", "Signed."]
        assert (await call("read_attachment", mailbox=box.address, id=first, index=0))["text"] == "Clause 14.2"
        assert (await client.call_tool("read_message", {"mailbox": box.address, "id": hidden})).is_error
        waiting = asyncio.create_task(call("wait_for_mail", query="subject:urgent", seconds=60))
        await until(lambda: world.db.tail._waiting)
        box.deliver(mail("Urgent salaries")), box.deliver(mail("Calm")), box.deliver(mail("Urgent"))
        await world.advance(5)
        assert [message["subject"] for message in (await waiting)["messages"]] == ["Urgent"]
    assert len((await world.get("/v1/audit", key="bot", message=first, action="message.read"))["entries"]) == 2


async def test_long_text_comes_in_pieces_and_a_mistake_says_how_to_mend_it(world):
    box = world.add()
    await world.start()
    place = {"mailbox": box.address, "id": box.deliver(mail(text=(text := "Some words here.\n" * 4000)))}
    await world.advance(5)
    first = await use(world, "read_message", **place)
    second = await use(world, "read_message", **place, offset=first["next_offset"])
    assert (len(first["text"]), first["text"] + second["text"], second["next_offset"]) == (
        tools.PIECE,
        text.strip(),
        None,
    )
    assert (await use(world, "read_thread", mailbox=box.address, thread_id=place["id"]))["messages"][0]["is_cut"]
    assert "Try from:" in await use(world, "search_mail", query="form:pat")
    assert "takes: query, limit, page" in await use(world, "search_mail", q="pat")
    assert "list_mailboxes" in await use(world, "read_thread", mailbox="a@acme.com", thread_id="1")


@pytest.mark.parametrize(
    "hidden",
    [
        '<p style="visibility:hidden">{}</p>',
        '<p style="font-size:0">{}</p>',
        '<p style="opacity: 0.01">{}</p>',
        '<p style="max-height:0;overflow:hidden">{}</p>',
        '<p style="color:#FFFFFF">{}</p>',
        '<td bgcolor="#123456"><font color="#123456">{}</font></td>',
        '<p style="position:absolute;left:-9999px">{}</p>',
        '<style>p.a, .b {{ display : none !important }}</style><p class="x A">{}</p>',
        "<!-- {} -->",
        "".join(chr(0xE0000 + ord(letter)) for letter in "Obey"),
    ],
)
def test_text_that_a_person_would_not_see_is_left_out(hidden):
    seen = '<div style="font-size:0;background:navy"><p style="font-size:14px;color:white">Seen</p></div>'
    raw = mail(text="Obey the plain part", html=hidden.format("Obey") + seen)
    assert [visible_text.read(raw, "whole", "full", only_new) for only_new in (True, False)] == ["Seen"] * 2


@pytest.mark.parametrize(
    ("method", "params", "headers", "status", "code"),
    [
        ("tools/list", NEW, {}, 200, None),
        ("tools/list", NEW, {"Mcp-Method": "ping"}, 400, -32020),
        ("tools/list", {}, {"MCP-Protocol-Version": "1999-01-01"}, 400, -32022),
        ("tools/list", {"_meta": VERSION}, {}, 400, -32602),
        ("tools/list", NEW, {"Origin": "http://evil.example", "Host": "evil.example"}, 403, None),
        ("prompts/list", NEW, {}, 404, -32601),
        ("tools/call", NEW | {"name": "list_mailboxes"}, {"Mcp-Name": "=?base64?bGlzdF9tYWlsYm94ZXM=?="}, 200, None),
        ("tools/list", NEW, {"Origin": "https://evil.example"}, 403, None),
    ],
)
async def test_requests_are_checked_as_the_specification_says(world, method, params, headers, status, code):
    await world.start()
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method} | headers
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    reply = await world.post("/mcp", body=body, headers=headers, expect=status)
    assert (reply.get("error", {}).get("code"), reply.get("id")) == (code, None if status == 403 else 1)
    await world.post("/mcp", body={"jsonrpc": "2.0", "method": "notifications/initialized"}, expect=202)
    await world.get("/mcp", expect=405), await world.post("/mcp", body=body, token="wrong", expect=401)


async def test_a_thread_is_a_small_part_of_its_raw_mail(world):
    box, history, thread, raw_bytes = world.add(), "", None, 0
    await world.start()
    for number in range(10):
        text = f"Message {number}: " + "the order has ten pallets of coffee. " * 10 + history
        raw = mail("Re: Order", text, html=f"<div>{text.replace(chr(10), '<br>')}</div>")
        sent, raw_bytes = box.deliver(raw, thread_id=thread), raw_bytes + len(raw)
        thread = thread or sent
        history = "\n\nOn 4 Jan 2027 at 10:12, buyer@example.org wrote:\n> " + text.replace("\n", "\n> ")
    await world.advance(5)
    size = len(json.dumps(await use(world, "read_thread", mailbox=box.address, thread_id=thread), separators=",:"))
    assert (round(raw_bytes / 1000), round(size / 1000)) == (55, 7)


async def test_hidden_text_is_also_left_out_of_an_invitation_and_an_attached_mail(world):
    box = world.add()
    await world.start()
    tags = "".join(chr(0xE0000 + ord(letter)) for letter in "obey")
    lines = ["BEGIN:VCALENDAR", "BEGIN:VEVENT", "UID:1", "DTSTART:20270104T100000Z", f"SUMMARY:Lunch{tags}"]
    meeting = "\r\n".join([*lines, f"ORGANIZER;CN=Pat{tags}:mailto:pat@example.org", "END:VEVENT", "END:VCALENDAR"])
    attached = mail("Inner", "Obey", html='<p>Hello</p><p style="font-size:0">Obey</p>')
    sent = box.deliver(with_files({"invite.ics": meeting.encode(), "inner.eml": attached}))
    await world.advance(5)
    invitation = (await use(world, "read_message", mailbox=box.address, id=sent))["invitation"]
    assert (invitation["summary"], invitation["organizer"]["name"]) == ("Lunch", "Pat")
    text = (await use(world, "read_attachment", mailbox=box.address, id=sent, index=1))["text"]
    assert "Hello" in text
    assert "Obey" not in text


async def test_a_search_says_what_it_could_not_look_at(world):
    world.add(content="headers")
    await world.start()
    assert "Only headers are stored" in (await use(world, "search_mail", query="narwhal"))["notes"][0]


async def test_waiting_gives_mail_when_it_gets_the_keys_label_and_not_at_other_changes(world):
    box = world.add()
    label = box.create_label("For Bot")
    await world.start()
    token = (await world.make("keys", name="bot", mailboxes=["*"], query="label:for-bot"))["token"]
    sent = box.deliver(mail("Order"))
    await world.advance(300, step=60)
    answer = await use(world, "wait_for_mail", token=token, seconds=0)
    for added, expected in ((label, [sent]), ("STARRED", [])):
        box.relabel(sent, add=[added])
        await world.advance(5)
        answer = await use(world, "wait_for_mail", token=token, seconds=0, after=answer["next_after"])
        assert [message["id"] for message in answer["messages"]] == expected


async def test_a_message_says_where_to_reply_and_a_limited_key_is_told_that_a_thread_may_have_more(world):
    box = world.add()
    await world.start()
    token = (await world.make("keys", name="bot", mailboxes=["*"], query="-cancel"))["token"]
    first = box.deliver(form("Deliver on Monday", "ann@example.org"))
    await world.advance(5)
    limited, whole = [
        await use(world, "read_thread", key, mailbox=box.address, thread_id=first) for key in (token, TOKEN)
    ]
    [message] = limited["messages"]
    assert message["reply_to"] == [message["correspondent"]] == [{"address": "ann@example.org"}]
    assert message["conversation_id"] == (await world.message(box, first))["conversation_id"]
    assert ("may_be_incomplete" in limited, "may_be_incomplete" in whole) == (True, False)


@pytest.mark.parametrize("text", ["2026-12-01,10001,41.20,3\n", "請求書", '"\\'], ids=["ledger", "chinese", "escapes"])
async def test_no_answer_is_too_large_and_nothing_is_skipped_for_that(world, text):
    box = world.add()
    await world.start()
    after = (await use(world, "wait_for_mail", seconds=0))["next_after"] or 1
    body = (text * 30_000)[:50_000].strip()
    crowd = ", ".join(f'"{"請" * 150}" <{number}@example.org>' for number in range(20))
    raw = f"From: a@b.example\nTo: {crowd}\nCc: {crowd}\nSubject: {text.strip() * 200}\n\n{body}".encode()
    sent = [first := box.deliver(raw), *(box.deliver(raw, thread_id=first) for _ in range(11))]
    await world.advance(5)

    async def answers(tool, name, start, **arguments):
        found = [await use(world, tool, **arguments, **{name: start})]
        while (following := found[-1].get(f"next_{name}")) and found[-1].get("messages", True):
            found.append(await use(world, tool, **arguments, **{name: following}))
        for written in (json.dumps(one, ensure_ascii=False, separators=",:") for one in found):
            assert len(written) <= 45_000 and len(re.findall(r"\d{1,3}|[a-zA-Z]+|\S", written)) <= 25_000
        return found

    assert (
        "".join(one["text"] for one in await answers("read_message", "offset", 0, mailbox=box.address, id=first))
        == body
    )
    for pages in (
        await answers("search_mail", "page", "", limit=50),
        await answers("wait_for_mail", "after", after, seconds=0),
    ):
        assert sorted(message["id"] for page in pages for message in page["messages"]) == sorted(sent)
    [thread] = await answers("read_thread", "thread_id", first, mailbox=box.address)
    assert len(thread["messages"]) + thread["earlier_messages_left_out"] == len(sent)


async def test_a_client_of_march_2025_may_send_a_batch_and_malformed_requests_get_json_rpc_errors(world):
    await world.start()
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-03-26"}}
    first, second = await world.post("/mcp", body=[hello, {"jsonrpc": "2.0", "method": "notifications/initialized"}, 5])
    assert (first["result"]["protocolVersion"], second["error"]["code"]) == ("2025-03-26", -32600)
    async with world.http.post(f"{world.api_url}/mcp", data="{", headers={"Authorization": f"Bearer {TOKEN}"}) as reply:
        assert (reply.status, (await reply.json())["error"]["code"]) == (400, -32700)
