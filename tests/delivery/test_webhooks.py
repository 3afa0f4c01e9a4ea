"""What a receiver is sent."""

import asyncio
import base64
import json
from email.utils import formatdate

import pytest
from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support import mail, until
from tests.support.receiver import SECRET


def answering(**settings):
    async def respond():
        return web.Response(**settings)

    return lambda event: respond


@pytest.mark.starts_now
async def test_either_secret_of_a_rotation_verifies_and_no_other_does(world):
    newer, other = (f"whsec_{base64.b64encode(bytes([n]) * 32).decode()}" for n in (1, 2))
    box, receiver = world.add(), world.add_receiver(secret=[newer, SECRET], headers={"X-Team": "support"})
    await world.start()
    box.deliver(mail("Grüße, 世界"))
    await world.settle()
    [(body, headers)], [event] = receiver.accepted, await world.events()
    assert Webhook(SECRET).verify(body, headers) == Webhook(newer).verify(body, headers) == event
    assert (headers["webhook-id"], headers["x-team"]) == (event["id"], "support")
    with pytest.raises(WebhookVerificationError):
        Webhook(other).verify(body, headers)


async def test_filters_choose_by_type_mailbox_and_query(world):
    support, sales = world.add(), world.add("sales@acme.com")
    by_type = world.add_receiver("type", events=["message.changed"])
    by_mailbox = world.add_receiver("mailbox", mailboxes=["Sales@Acme.com"])
    by_query = world.add_receiver("query", query="deliveredto:billing@acme.com has:attachment")
    await world.start()
    to_alias = support.deliver(mail("alias", files={"a.pdf": b"%PDF"}, Delivered_To="billing@acme.com"))
    plain = support.deliver(mail("plain", Delivered_To="billing@acme.com"))
    sales.deliver(mail("sales"))
    await world.advance(5)
    support.relabel(plain, add=["STARRED"])
    support.delete(to_alias)
    await world.advance(5)
    assert (by_type.subjects, by_mailbox.subjects) == (["plain"], ["sales"])
    seen = [(event["type"], event["data"]["message"]["id"]) for event in by_query.events]
    assert seen == [("message.added", to_alias), ("message.deleted", to_alias)]


async def test_the_text_is_sent_only_where_asked_for_and_never_logged_as_an_event(world):
    box, plain, full = world.add(), world.add_receiver("plain"), world.add_receiver("full", include=["text"])
    await world.start()
    box.deliver(mail(text="word " * 100 + "the end"))
    await world.settle()
    assert full.events[0]["data"]["message"]["text"].endswith("the end\n")
    assert "the end" not in json.dumps([plain.events, await world.events()])


async def test_slack_is_sent_text_that_can_neither_mention_nor_link(world):
    box, slack = world.add(), world.add_receiver(format="slack", include=["text"])
    del slack.config["secret"]
    await world.start()
    box.deliver(mail("<!channel> & <https://evil.example|click>", "<@U1> " * 2000, files={"<!here>.pdf": b"x"}))
    await world.settle()
    [message] = slack.events
    header, section, _ = message["blocks"]
    assert "<" not in json.dumps(message)
    title = header["text"]["text"]
    assert title.replace("\u200b", "") == "&lt;!channel&gt; &amp; &lt;https://evil.example|click&gt;"
    assert ("https://" in title, "evil.example" in title) == (False, False)
    assert (section["text"]["type"], len(section["text"]["text"]) <= 3000) == ("plain_text", True)


async def test_a_redirect_is_not_followed(world):
    box, receiver, elsewhere = world.add(), world.add_receiver(), world.add_receiver("elsewhere")
    world.config["webhook"].remove(elsewhere.config)
    receiver.answer = answering(status=307, headers={"Location": elsewhere.config["url"]})
    await world.start()
    box.deliver(mail())
    await world.advance(10)
    [status] = (await world.get("/v1/destinations"))["destinations"]
    assert (elsewhere.attempts, status["backlog"]) == (0, 1)
    assert "redirects are not followed" in status["error"]


@pytest.mark.parametrize("as_date", [False, True])
async def test_retry_after_is_honoured_even_when_more_mail_comes(world, as_date):
    box, receiver = world.add(), world.add_receiver()
    await world.start()
    wait = formatdate(world.clock.now() + 600, usegmt=True) if as_date else "600"
    receiver.answer = answering(status=429, headers={"Retry-After": wait})
    box.deliver(mail("first"))
    await world.advance(5)
    receiver.answer = lambda event: 204
    box.deliver(mail("second"))
    await world.advance(590)
    assert receiver.attempts == 1
    await world.advance(10)
    assert receiver.subjects == ["first", "second"]


async def test_a_receiver_that_hangs_is_given_up_on_and_tried_again(world):
    box, receiver = world.add(), world.add_receiver(timeout="1s")
    receiver.hold_replies()
    await world.start()
    box.deliver(mail())
    await world.settle()
    assert (await world.get("/v1/destinations"))["destinations"][0]["error"] == "no reply within 1 s"
    receiver.answer, receiver.config["timeout"] = lambda event: 204, "1m"
    await world.reload()
    assert receiver.subjects == ["Hello"]


async def test_an_endless_reply_is_not_read_to_its_end(world):
    async def endless():
        while True:
            yield b"x" * 65536
            await asyncio.sleep(0)

    box, receiver = world.add(), world.add_receiver(timeout="1h")
    receiver.answer = answering(body=endless())
    await world.start()
    box.deliver(mail())
    await until(lambda: receiver.accepted)
    await world.settle()
    assert (await world.get("/v1/destinations"))["destinations"][0]["backlog"] == 0


async def test_a_replay_sends_a_deletion_only_if_the_query_wanted_its_mail(world):
    box = world.add()
    receiver = world.add_receiver(query="subject:invoice", events=["message.added", "message.deleted"])
    await world.start()
    wanted, other = box.deliver(mail("Invoice")), box.deliver(mail("Salaries"))
    await world.advance(5)
    box.delete(wanted), box.delete(other)
    await world.advance(5)
    receiver.accepted.clear()
    await world.command("replay", "helpdesk", "--after", 0)
    await world.advance(5)
    assert [(one["type"], one["data"]["message"]["id"]) for one in receiver.events] == [("message.deleted", wanted)]
