"""Events to a Pub/Sub topic."""

import base64
import json

from gmaild.runtime.clock import MINUTE
from gmaild.simulator import replies
from tests.support import mail

EVENTS = "projects/acme/topics/mail-events"


async def test_events_wait_for_the_topic_and_are_then_published_in_order(world):
    world.config["publish"] = [{"name": "warehouse", "topic": EVENTS, "events": ["message.added", "message.deleted"]}]
    box = world.add()
    await world.start()
    first = box.deliver(mail("one"))
    box.deliver(mail("two"))
    await world.advance(MINUTE)
    box.delete(first)
    await world.advance(MINUTE)
    assert f"Check that {EVENTS} exists" in (await world.get("/v1/destinations"))["destinations"][0]["error"]
    await world.command("setup", "--credentials", world.admin_file)
    reader = world.pubsub.subscribe("projects/acme/subscriptions/reader", {"topic": EVENTS})
    await world.advance(5 * MINUTE)
    events = await world.events()
    assert [json.loads(base64.b64decode(message["data"])) for message in reader.waiting] == events
    assert [(message["orderingKey"], message["attributes"]) for message in reader.waiting] == [
        (box.address, {"mailbox": box.address, "type": event["type"], "id": event["id"]}) for event in events
    ]
    assert len(events) == 3


async def test_a_failed_precondition_is_an_outage_and_makes_no_dead_letter(world):
    world.config["publish"], box = [{"name": "warehouse", "topic": EVENTS}], world.add()

    async def refuse(verb):
        if verb == "publish":
            raise replies.Refusal(400, "failedPrecondition", "The KMS key is disabled.", "FAILED_PRECONDITION")

    world.pubsub.before = refuse
    await world.start()
    box.deliver(mail())
    await world.advance(10 * MINUTE)
    status = await world.destination("warehouse")
    assert (status["backlog"], status["dead_letters"], "KMS" in status["error"]) == (1, 0, True)
