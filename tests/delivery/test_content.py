"""Deliveries that finish the receiver's job."""

import base64
import json

import jsonschema
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from gmaild.runtime.clock import DAY, HOUR, MINUTE
from tests.support import mail
from tests.support.world import run_command

REPLY = "Yes.\n\nOn 1 May 2026, Pat <p@a.example> wrote:\n> Shall we?"


async def test_content_is_included_as_far_as_it_fits_and_is_as_the_document_says(world):
    box = world.add()
    receiver = world.add_receiver(
        include=["text", "reply_text", "links", "headers", "html", "attachments", "raw"], max_bytes="20KB"
    )
    await world.start()
    box.deliver(mail(text=REPLY, files={"small.pdf": b"%PDF", "large.pdf": bytes(30_000)}))
    await world.advance(5)
    [event], document = receiver.events, await world.get("/openapi.json")
    message = event["data"]["message"]
    assert [file["content"] for file in message["attachments"]] == [base64.b64encode(b"%PDF").decode(), None]
    assert (message["reply_text"], message["omitted"]) == ("Yes.", ["attachments", "raw"])
    schema = document["webhooks"]["event"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    jsonschema.validate(event, schema | {"components": document["components"]})


async def test_content_that_is_owed_outlives_its_deletion_unseen_and_is_then_erased(world):
    box, receiver = world.add(), world.add_receiver(include=["text"])
    receiver.answer = lambda event: 500
    await world.start()
    sent = box.deliver(mail(text="x " * 200 + "zeppelinword"))
    await world.advance(5)
    box.delete(sent)
    await world.advance(5)
    await world.restart()
    await world.message(box, sent, expect=404)
    assert await world.found("zeppelinword OR is:deleted") == []
    receiver.answer = lambda event: 204
    await world.advance(10 * MINUTE)
    assert ("zeppelinword" in receiver.events[0]["data"]["message"]["text"], world.on_disk("zeppelinword")) == (
        True,
        [],
    )


async def test_deleted_mail_is_kept_for_a_while_if_asked(world):
    box, world.config["store"]["keep_deleted"] = world.add(), "1d"
    await world.start()
    sent = box.deliver(mail("kept"))
    await world.advance(5)
    box.delete(sent)
    await world.advance(HOUR, step=10 * MINUTE)
    assert (await world.found("kept"), await world.found("kept is:deleted")) == ([], [sent])
    assert (await world.message(box, sent))["deleted_at"]
    await world.advance(DAY, step=HOUR)
    await world.message(box, sent, expect=404)


async def test_copies_come_once_and_a_label_fires_once(world):
    boxes, crm = [world.add(f"{name}@acme.com") for name in "abc"], world.add_receiver("crm", once_per_mail=True)
    starred = world.add_receiver(events=["message.changed"], query="is:starred", once_per_mail=True)
    await world.start()
    sent = [box.deliver(mail("To all", Message_ID="<1@x>")) for box in boxes]
    await world.advance(5)
    boxes[0].deliver(mail("Another", Message_ID="<1@x>"))
    for change in ({"add": ["STARRED"]}, {"remove": ["UNREAD"]}):
        await world.advance(5)
        boxes[0].relabel(sent[0], **change)
    await world.advance(5)
    assert (crm.subjects, starred.subjects) == (["To all", "Another"], ["To all"])


async def test_stored_mail_is_sent_oldest_first_across_a_restart_and_not_to_the_feed(world):
    box, receiver = world.add(backfill="all"), world.add_receiver()
    for number in range(250):
        box.deliver(mail(f"old {number}"), age=DAY - number)
    await world.start()
    receiver.answer = lambda event: 500 if len(receiver.accepted) == 120 else 204
    await world.command("replay", "helpdesk", "--stored", "--query", "old")
    await world.advance(5)
    assert (await world.destination())["replay"]["total"] == 250
    await world.stop()
    receiver.answer = lambda event: 204
    await world.start()
    assert list(dict.fromkeys(receiver.subjects)) == [f"old {number}" for number in range(250)]
    assert ({event["data"]["reason"] for event in receiver.events}, await world.events()) == ({"stored"}, [])


@pytest.mark.parametrize(("form", "gap"), [("slack", 1), ("discord", 2), ("teams", 12), ("google_chat", 1)])
async def test_chat_is_paced_and_shows_the_reply_as_text(world, form, gap):
    boxes, chat, times = [world.add(f"{name}@acme.com") for name in "abc"], world.add_receiver(format=form), []
    chat.answer = lambda post: times.append(world.clock.now()) or 200
    await world.start()
    for box in boxes:
        box.deliver(mail("@everyone <users/all> [a](https://evil.example)", REPLY))
    await world.advance(MINUTE)
    post = json.dumps(chat.events[0])
    assert [word for word in ("Yes.", "Shall we", "@everyone", "https://evil") if word in post] == ["Yes."]
    assert (len(times), times[2] - times[0] >= 2 * gap) == (3, True)


async def test_a_429_pauses_the_whole_destination_and_makes_no_dead_letter(world):
    boxes, receiver = [world.add(f"{name}@acme.com") for name in "abc"], world.add_receiver()

    async def slow_down():
        return web.Response(status=429, headers={"Retry-After": "600"}, text="slow down")

    receiver.answer = lambda event: slow_down
    await world.start()
    for box in boxes:
        box.deliver(mail())
        await world.advance(5)
    assert receiver.attempts == 1
    await world.advance(3 * HOUR, step=MINUTE)
    await world.restart()
    status = await world.destination()
    assert (status["backlog"], status["dead_letters"], status["stuck"]["type"]) == (3, 0, "message.added")
    assert "slow down" in await run_command(
        "destination", "attempts", "helpdesk", "--failed", "--config", world.write_config()
    )


async def test_other_destinations_hear_of_one_that_fails_at_a_bounded_rate(world):
    box, broken = world.add(), world.add_receiver()
    alarms = world.add_receiver(
        "alarms", events=["destination.failing", "destination.recovered", "destination.dead_letter"]
    )
    await world.start()
    for status, count in ((500, 1), (204, 0), (422, 10)):
        broken.answer = lambda event, status=status: status
        for _ in range(count):
            box.deliver(mail())
        await world.advance(11 * MINUTE)
    kinds = [event["type"].removeprefix("destination.") for event in alarms.events]
    assert kinds == ["failing", "recovered", "dead_letter", "failing", "dead_letter"]
    assert alarms.events[-1]["data"]["count"] == 3  # after which a receiver that refuses all is given an hour


async def test_a_copy_that_is_purged_unsent_gives_way_to_another_and_each_replay_sends_that_one(world):
    boxes, crm = [world.add(f"{name}@acme.com") for name in "abc"], world.add_receiver("crm", once_per_mail=True)
    crm.answer = lambda event: 503
    await world.start()
    for box in boxes:
        box.deliver(mail("To all"))
        await world.advance(5)
    await world.post("/v1/mailboxes/a@acme.com/purge")
    crm.answer = lambda event: 204
    for flags in (["--stored"], ["--after", 0]):
        await world.command("replay", "crm", *flags)
        await world.advance(MINUTE)
    assert [event["data"]["mailbox"] for event in crm.events] == ["c@acme.com"] * 3


@pytest.mark.parametrize(
    ("form", "code"), [("teams", "WorkflowTriggerIsNotEnabled"), ("google_chat", "API_KEY_INVALID")]
)
async def test_a_chat_hook_that_is_switched_off_is_an_outage_though_it_answers_400(world, form, code):
    box, chat = world.add(), world.add_receiver(format=form)

    async def off():
        return web.json_response({"error": {"code": code}}, status=400)

    chat.answer = lambda post: off
    await world.start()
    box.deliver(mail())
    await world.advance(2 * HOUR, step=10 * MINUTE)
    assert chat.attempts > 3
    assert (await world.destination())["backlog"] == 1


async def test_chat_urls_are_called_as_their_services_need_and_no_text_is_empty(world):
    calls = {}

    async def receive(request):
        calls[request.raw_path] = await request.json()
        return web.Response()

    async with RawTestServer(receive, host="127.0.0.1") as server:
        paths = {"teams": "/flow?sp=%2Ftriggers%2Frun&sig=a", "discord": "/api/webhooks/1/a", "slack": "/slack"}
        root = f"http://127.0.0.1:{server.port}"
        world.config["webhook"] = [{"name": form, "format": form, "url": root + path} for form, path in paths.items()]
        box = world.add()
        await world.start()
        box.deliver(b"Subject: =?utf-8?q?_?=\n\n")
        await world.advance(5)
    assert calls.keys() == {paths["teams"], "/api/v10/webhooks/1/a?wait=true", "/slack"}
    assert calls["/slack"]["blocks"][0]["text"]["text"] == "(no subject)"
