"""tail, search and export."""

import json
import mailbox
import re
from contextlib import closing

import pytest

from gmaild.mail.decoding import decode_words
from tests.support import mail

NAMES = ["../../escape.pdf", "/etc/passwd", "same.pdf", "SAME.pdf", ".bashrc", "é" * 300 + ".pdf"]


@pytest.fixture
async def raws(world):
    box = world.add()
    await world.start()
    files = {name: f"content {number}".encode() for number, name in enumerate(NAMES)}
    sent = [
        mail("invoice 1", "Hello\nFrom here on\n>From there", files=files),
        mail("invoice 2", "Your code is 123456", files={"same.pdf": b"another"}),
        mail("lunch =?utf-8?q?=1B[2J?=", "=cmd"),
    ]
    for number, raw in enumerate(sent):
        box.deliver(raw, age=60 - number)
    await world.advance(5)
    return sent


async def test_tail_waits_for_one_message_and_fails_if_none_comes(world, raws):
    flags = ["--after", 0, "--count", 1, "--json", "--text"]
    event = json.loads(await world.command("tail", "--query", "code", *flags))
    assert event["data"]["message"]["text"] == "Your code is 123456\n"
    assert "0 of 1 came" in await world.command("tail", "--count", 1, "--timeout", "1s", expect=1)
    assert "is never closed" in await world.command("tail", "--query", "(a", expect=2)


async def test_mail_cannot_control_the_terminal(world, raws):
    for line in (["tail", "--after", 0, "--count", 3], ["search", "lunch"]):
        assert "lunch  [2J" in await world.command(*line, color=True)


async def test_search_works_while_the_daemon_is_down(world, raws):
    await world.stop()
    found = json.loads(await world.command("search", "invoice", "-code", "--json"))["messages"]
    assert [message["subject"] for message in found] == ["invoice 1"]
    assert "no mailbox" in await world.command("search", "a", "--mailbox", "nobody@acme.com", expect=1)


@pytest.mark.parametrize(("form", "reader"), [("mbox", mailbox.mbox), ("maildir", mailbox.Maildir)])
async def test_an_export_is_read_back_by_pythons_mailbox(world, raws, form, reader):
    target = world.folder / "out"
    assert "Exported 2" in await world.command("export", target, "--format", form, "--query", "invoice")
    box = reader(target, create=False)
    read = [box.get_bytes(key) for key in box.iterkeys()]
    box.close()
    if form == "mbox":
        read = [re.sub(rb"(?m)^>(>*From )", rb"\1", one.split(b"\n", 4)[4]) for one in read]
    else:
        assert all(abs(path.stat().st_mtime - int(path.name.split(".")[0])) <= 1 for path in target.glob("cur/*"))
    assert sorted(read) == raws[:2]


async def test_an_mbox_has_labels_stars_and_read_state(world):
    box = world.add()
    await world.start()
    box.deliver(mail(), ["INBOX", "STARRED", box.create_label("Müller, Söhne")])
    box.deliver(mail(), ["INBOX", "UNREAD"])
    await world.advance(5)
    await world.command("export", world.folder / "out", "--format", "mbox")
    with closing(mailbox.mbox(world.folder / "out")) as exported:
        found = {one.get_flags(): decode_words(" ".join(one["X-Gmail-Labels"].split())) for one in exported}
    assert found == {"ROF": 'Inbox,"Müller, Söhne",Starred,Opened', "O": "Inbox,Unread"}


async def test_json_lines_hold_the_text_and_an_existing_file_is_left_alone(world, raws):
    target = world.folder / "mail.jsonl"
    await world.command("export", target, "--format", "jsonl")
    assert "is there already" in await world.command("export", target, "--format", "mbox", expect=1)
    assert [json.loads(line)["text"] for line in target.read_text().splitlines()][1:] == [
        "Your code is 123456\n",
        "=cmd\n",
    ]


async def test_attachments_stay_in_their_folder_and_overwrite_nothing(world, raws):
    outer = world.folder / "a"
    for _ in range(2):
        await world.command("export", outer / "b/c", "--format", "attachments")
    files = [path for path in outer.rglob("*") if path.is_file()]
    assert {path.parent for path in files} == {outer / "b/c"}
    assert len({path.name.lower() for path in files}) == len({path.read_bytes() for path in files}) == len(files) == 7
