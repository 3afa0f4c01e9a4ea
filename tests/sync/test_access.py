"""Credentials, and what happens when they stop working."""

import asyncio

from gmaild.google.client import Google
from gmaild.runtime.clock import HOUR, MINUTE
from gmaild.simulator import replies
from gmaild.simulator.project import SERVICE_ACCOUNT
from tests.support import mail


async def test_each_mailbox_has_its_own_token_and_one_without_gmail_is_explained(world):
    boxes = [world.add(f"user{n}@acme.com") for n in range(40)] + [world.add_user()]
    boxes[7].has_gmail = False
    await world.start()
    sent = {box.address: box.deliver(mail(box.address)) for box in boxes if box.has_gmail}
    await world.settle()
    messages = [event["data"]["message"] for event in await world.events("message.added")]
    assert {(m["mailbox"], m["subject"], m["id"]) for m in messages} == {(a, a, id_) for a, id_ in sent.items()}
    assert world.google.oauth.counts["token"] == 41
    status = await world.status(boxes[7])
    assert (status["state"], "has no Gmail" in status["error"]) == ("failed", True)


async def test_many_waiters_cause_one_refresh_and_survive_the_cancellation_of_one(world):
    await world.start()
    async with Google(world.services.config, world.clock) as google:
        waiters = [asyncio.create_task(google.auth.project.get()) for _ in range(50)]
        await asyncio.sleep(0)
        waiters.pop(0).cancel()
        assert len(set(await asyncio.gather(*waiters))) == world.google.oauth.counts["token"] == 1


async def test_a_token_that_dies_early_is_replaced_unnoticed(world):
    box = world.add_user()
    await world.start()
    world.google.project.tokens.clear()
    box.deliver(mail())
    await world.settle()
    assert await world.types() == ["message.added"]


async def test_revoked_access_raises_one_alarm_and_sync_resumes_from_the_cursor(world):
    box = world.add_user()
    await world.start()
    box.is_revoked = True
    new = box.deliver(mail())
    await world.advance(HOUR)
    await world.restart()
    [alarm] = await world.events()
    assert alarm["type"] == "mailbox.failed"
    assert "gmaild login someone@gmail.com" in alarm["data"]["error"] and "Testing" in alarm["data"]["error"]
    assert (await world.get("/v1/health"))["status"] == "failing"
    await world.get("/readyz", expect=503)
    assert world.google.oauth.counts["token"] < 30
    box.is_revoked = False
    await world.advance(5 * MINUTE)
    assert (await world.announced(), await world.types("mailbox.")) == ([new], ["mailbox.failed", "mailbox.recovered"])


async def test_credentials_of_another_account_read_nothing(world):
    box, other = world.add_user(), world.google.mailbox("other@gmail.com")
    world.write_json("someone@gmail.com.json", world.google.oauth.user_grant(other.address))
    world.config["sync"]["backfill"] = "all"
    other.deliver(mail(), age=60)
    await world.start()
    assert ("another account" in (await world.status(box))["error"], await world.stored(box)) == (True, {})


async def test_a_precondition_failure_is_retried_and_reported_only_if_it_lasts(world):
    box = world.add()
    await world.start()
    for lasts, alarms in ((5, []), (60, ["mailbox.failed", "mailbox.recovered"])):
        world.gmail.fault = lambda call: replies.precondition_failed()
        box.deliver(mail())
        await world.advance(lasts)
        world.gmail.fault = lambda call: None
        await world.advance(5 * MINUTE)
        assert await world.types("mailbox.") == alarms
    assert len(await world.announced()) == 2


async def test_keyless_delegation_signs_through_iam_and_only_when_chosen(world):
    box = world.add()
    await world.start()
    assert world.google.oauth.counts["metadata"] == 0
    del world.config["google"]["service_account_file"]
    world.config["google"]["keyless_service_account"] = SERVICE_ACCOUNT
    world.google.oauth.may_sign_jwt = False
    await world.restart()
    assert "roles/iam.serviceAccountTokenCreator" in (await world.status(box))["error"]
    world.google.oauth.may_sign_jwt = True
    new = box.deliver(mail())
    await world.advance(MINUTE)
    assert (await world.announced(), world.google.oauth.counts["metadata"]) == ([new], 1)
