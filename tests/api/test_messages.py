"""Reading mail through the API."""

import json

import pytest
from aiohttp.multipart import content_disposition_filename, parse_content_disposition

from gmaild.mail.parse import parse
from tests.support import mail, shared


async def test_a_message_has_its_thread_label_names_bodies_and_attachments(world):
    box = world.add()
    await world.start()
    label, raw = box.create_label("Paid"), mail("Re: hi", "Plain", html="<b>Rich</b>", files={"a.pdf": b"%PDF\0\xff"})
    first = box.deliver(mail("hi"), age=60)
    reply = box.deliver(raw, ["INBOX", label], thread_id=first)
    await world.advance(5)
    message = await world.message(box, reply)
    assert (message["text"], message["html"].strip()) == ("Plain\n", "<b>Rich</b>")
    assert (message["labels"], message["label_names"]) == (["INBOX", label], {label: "Paid"})
    assert {"name": "Subject", "value": "Re: hi"} in message["headers"]
    assert await world.message(box, reply, "/raw") == raw
    assert await world.message(box, reply, "/attachments/0") == b"%PDF\0\xff"
    assert "has 1 attachment," in (await world.message(box, reply, "/attachments/1", expect=404))["detail"]
    thread = await world.get(f"/v1/mailboxes/{box.address}/threads/{first}")
    assert [message["id"] for message in thread["messages"]] == [first, reply]
    assert {"id": label, "name": "Paid"} in (await world.get(f"/v1/mailboxes/{box.address}/labels"))["labels"]


@pytest.mark.parametrize(
    ("encoded", "expected"),
    [
        ("..%2F..%2Fetc%2Fpasswd", "_.._etc_passwd"),
        ("a%22%3B%20filename%3D%22b.exe", "a_; filename=_b.exe"),
        ("x%0D%0ASet-Cookie%3A%20a.html", "x__Set-Cookie_ a.html"),
        ("%E8%AB%8B%E6%B1%82.pdf", "請求.pdf"),
    ],
)
async def test_a_download_is_never_rendered_and_its_name_stays_text(world, encoded, expected):
    box = world.add()
    await world.start()
    head = f"Content-Type: text/html\r\nContent-Disposition: attachment; filename*=utf-8''{encoded}"
    sent = box.deliver(f"{head}\r\n\r\n<script>alert(1)</script>".encode())
    await world.settle()
    async with world.request(f"/v1/mailboxes/{box.address}/messages/{sent}/attachments/0") as response:
        kind, parameters = parse_content_disposition(response.headers["Content-Disposition"])
        assert (kind, content_disposition_filename(parameters)) == ("attachment", expected)
        assert response.content_type == "application/octet-stream"
        assert (response.headers["X-Content-Type-Options"], "Set-Cookie" in response.headers) == ("nosniff", False)


async def test_readers_that_stall_are_dropped_so_that_others_are_served(world, monkeypatch):
    box = world.add()
    await world.start()
    large, small = box.deliver(b"Content-Type: image/png\r\n\r\n" + bytes(16 << 20)), box.deliver(mail())
    await world.advance(5)
    monkeypatch.setattr("gmaild.web.messages.DOWNLOAD_TIME_LIMIT", 0.2)
    stalled = [await world.request(f"/v1/mailboxes/{box.address}/messages/{large}/raw") for _ in range(5)]
    monkeypatch.undo()
    assert (await world.message(box, small))["subject"] == "Hello"
    with pytest.raises(Exception, match="not completed"):
        await stalled[0].read()
    for response in stalled:
        response.close()


def own_files(message):
    """Other parsers do not look inside an attached message."""
    raw = parse(message["raw"])
    return [
        item for item, file in zip(message["attachments"], raw.files, strict=True) if file in set(raw.root.leaves())
    ]


async def test_public_test_mail_is_read_as_other_parsers_read_it(world):
    folder, box = shared("mail"), world.add()
    await world.start()
    expectations = json.loads((folder / "expected.json").read_text())
    sent = {name: box.deliver((folder / name).read_bytes()) for name in expectations}
    await world.advance(5)
    for name, expected in expectations.items():
        message = await world.message(box, sent[name]) | {"raw": (folder / name).read_bytes()}
        found = {
            "subject": " ".join(message["subject"].split()),
            "from": (message["from"] or {}).get("address", ""),
            "attachments": sorted(item["filename"] for item in own_files(message) if item["filename"]),
        }
        assert {key: found[key] for key in found.keys() & expected} == {k: expected[k] for k in found.keys() & expected}
        assert expected.get("text_phrase", "") in " ".join(message["text"].split()), name
        assert await world.message(box, sent[name], "/raw") == (folder / name).read_bytes()
