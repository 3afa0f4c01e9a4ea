"""Several requests for one mail build on each other, and none that has worked is made again."""

import asyncio
import signal
import tomllib

import pytest

from gmaild.runtime.clock import MINUTE
from tests.support import ROOT, mail, until
from tests.support.process import daemon_process
from tests.test_docs import blocks

FILES = {"a.pdf": b"%PDF-a", 'b "2".pdf': bytes(300_000)}


def from_the_manual(world, service):
    [block] = (one for one in blocks(ROOT / "docs/templates.md", "toml") if "webhook.before" in one)
    world.config["webhook"] = tomllib.loads(block.replace("https://desk.example.com", service.root))["webhook"]
    return world.add("support@acme.example")


@pytest.mark.parametrize("failing", range(5))
async def test_a_retry_or_a_crash_repeats_only_the_request_under_way_with_the_same_key(world, service, failing):
    box, done = from_the_manual(world, service), []

    def answer(request):
        if len(done) == failing and is_down:
            return 503, {}
        done.append(request)
        return (404, {}) if request.method == "GET" else (201, {"id": len(done)})

    service.answer, is_down = answer, True
    await world.start()
    box.deliver(mail("Order 4821", files=FILES))
    await world.advance(5)
    await world.crash()
    is_down = False
    await world.start()
    await world.advance(5)
    assert [(one.path, one.body) for one in done] == [
        ("/contacts", b""),
        ("/contacts", {"email": "buyer@example.org"}),
        ("/tickets", {"subject": "Order 4821", "order": "4821", "contact": 2}),
        ("/tickets/3/files", {"attachment": ("a.pdf", b"%PDF-a")}),
        ("/tickets/3/files", {"attachment": ("b _2_.pdf", bytes(300_000))}),
    ]
    assert len({one.headers["Idempotency-Key"] for one in service.received}) == 5
    steps = [one["step"] for one in (await world.get("/v1/destinations/desk/attempts", failed="false"))["attempts"]]
    assert steps[0] == "after[0]"


async def test_a_dry_run_shows_each_request_and_makes_none(world, service):
    from_the_manual(world, service)
    await world.start()
    said = await world.command("destination", "test", "desk", "--dry-run")
    assert "Before: GET" in said and "Before: POST" in said and "/tickets/REPLY/files" in said
    assert "only if {{ not replies.known }}" in said
    assert "invoice-4821.pdf" in said and service.received == []


async def test_a_body_can_be_a_form_and_can_omit_a_key(world, service):
    body = {"subject": "{{ message.subject }}", "tag": ["a", "{{ omit }}"], "cc": "{{ message.cc[0].address or omit }}"}
    world.config["webhook"] = [{"name": "desk", "url": service.root, "body": body, "form": True}]
    box = world.add()
    await world.start()
    box.deliver(mail("a&b=c"))
    await world.advance(5)
    assert [one.body for one in service.received] == [{"subject": "a&b=c", "tag": "a"}]


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ({"url": "http://127.0.0.2:1/x"}, "before[0].url must have the scheme, host and port"),
        ({"body": {"a": "{{ replies.knwon.id }}"}}, "Did you mean `known`"),
        ({"for_each": "{{ files }}", "body": {"a": "{{ item.nmae }}"}}, "there is no `item.nmae`"),
        ({"for_each": "files"}, "it must be a template"),
        ({"file": "{{ message.subject }}"}, "it must give an attachment"),
        ({"body": {"a": "{{ message.attachments[0].size + 1 }}"}}, "before[0].body.a"),
    ],
)
async def test_a_mistake_in_a_further_request_is_named_before_any_mail(world, service, step, said):
    before = [{"name": "known", "url": service.root} | step]
    world.config["webhook"] = [{"name": "desk", "url": service.root, "body": {}, "before": before}]
    assert said in await world.command("check", expect=2)


@pytest.mark.parametrize(
    ("headers", "reply", "seconds"),
    [({"X-RateLimit-Remaining": "0"}, "", 600), ({}, "You have exceeded a secondary rate limit", 60)],
)
async def test_throttling_with_no_retry_after_is_waited_out(world, service, headers, reply, seconds):
    world.config["webhook"], box = [{"name": "desk", "url": service.root, "body": {}}], world.add()
    await world.start()
    service.answer = lambda request: (403, reply, headers | {"X-RateLimit-Reset": f"{world.clock.now() + 600:.0f}"})
    box.deliver(mail())
    await world.advance(seconds - 5)
    assert len(service.received) == 1
    await world.advance(MINUTE / 2)
    assert len(service.received) == 2


async def test_an_orderly_stop_waits_for_the_request_under_way(real_world, service):
    real_world.config["webhook"], box = [{"name": "desk", "url": service.root, "body": {}}], real_world.add()

    async def slowly(request):
        daemon.process.send_signal(signal.SIGTERM)
        await asyncio.sleep(0.5)
        return 201, {}

    service.answer = slowly
    async with daemon_process(real_world) as daemon:
        await real_world.until_live()
        box.deliver(mail())
        assert await daemon.wait() == 0
    service.answer = lambda request: (201, {})
    async with daemon_process(real_world):
        box.deliver(mail("Later"))
        await until(lambda: real_world.found("later"))

        async def is_done():
            return (await real_world.destination("desk"))["backlog"] == 0

        await until(is_done)
    assert len(service.received) == 2
