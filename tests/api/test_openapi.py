"""/openapi.json is true, and never loses anything that was released."""

import asyncio
import json
import sys

import jsonschema
import pytest
import tomli_w

from gmaild.model import EVENT_TYPES
from gmaild.simulator import replies
from gmaild.web import app, openapi
from tests.support import mail
from tests.support.released import FIXTURES, losses
from tests.support.world import TOKEN

# Without Hypothesis's hill climbing, which now and then raises an IndexError of its own.
SCHEMATHESIS = "import hypothesis, schemathesis.cli as c; hypothesis.target = lambda *a, **k: 0; c.schemathesis()"


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("openapi-*.json")), ids=lambda file: file.name)
def test_the_document_has_lost_nothing_since_a_release(file):
    released = json.loads(file.read_text())
    current = openapi.document(app.all_routes())
    assert losses(released, current) == []
    del current["components"]["schemas"]["Message"]["properties"]["subject"]
    current["paths"]["/v1/search"]["get"]["parameters"].pop(0)
    assert len(losses(released, current)) == 2


async def test_every_type_of_event_is_as_the_document_says(world):
    box, receiver = world.add(backfill="1d"), world.add_receiver()
    world.allow_links()
    await world.start()
    await world.connect(world.google.mailbox("someone@gmail.com"))
    await world.post(f"/v1/mailboxes/{box.address}/purge")
    await world.post(f"/v1/mailboxes/{box.address}/start")
    await world.advance(5)
    receiver.answer = lambda event: 500
    world.gmail.fault = lambda call: replies.backend_error() if call.method == "get" else None
    sent = box.deliver(mail(files={"a.pdf": b"x"}))
    await world.advance(40)
    world.gmail.fault = lambda call: None
    await world.advance(90)
    box.relabel(sent, add=["STARRED"]), box.delete(sent)
    await world.advance(5)
    for revoked in (True, False):
        box.is_revoked = revoked
        await world.advance(400)
    receiver.answer = lambda event: 422 if event["type"] == "message.deleted" else 204
    await world.post("/v1/destinations/helpdesk/retry")
    box.expire_history()
    await world.advance(400)
    box.deliver(mail("Mistake"))
    await world.advance(5)
    await world.post("/v1/erasures", body={"q": "mistake"})
    world.pubsub.policies.clear()
    await world.post(f"/v1/mailboxes/{box.address}/probe")
    document, events = await world.get("/openapi.json"), (await world.get("/v1/events", type=EVENT_TYPES))["events"]
    schema = document["webhooks"]["event"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert {event["type"] for event in events} == set(EVENT_TYPES)
    for event in events:
        jsonschema.validate(event, schema | {"components": document["components"]})


async def test_schemathesis_finds_no_500_and_no_reply_outside_the_document(world):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 422
    world.config["network"] = {"proxy": world.google.url}  # so that a made-up destination is never called
    await world.start()
    sent = box.deliver(mail(files={"a.pdf": b"x"}))
    await world.advance(10)
    real = {"address": box.address, "id": sent, "name": "helpdesk"}  # used most of the time, and made up otherwise
    settings = {
        "dictionaries": {name: {"values": [value]} for name, value in real.items()},
        "parameters": {f"path.{name}": {"dictionary": name, "probability": 0.7} for name in real} | {"wait": 0},
    }
    (world.folder / "schemathesis.toml").write_text(tomli_w.dumps(settings))
    line = f"""run {world.api_url}/openapi.json --generation-deterministic --max-examples 15 --phases coverage,fuzzing
        --exclude-path-regex stream|purge|readyz --exclude-method DELETE --request-timeout 120
        --checks not_a_server_error,response_schema_conformance,content_type_conformance"""
    run = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", SCHEMATHESIS, *line.split(), "--header", f"Authorization: Bearer {TOKEN}"),
        cwd=world.folder,
        stdout=asyncio.subprocess.PIPE,
    )
    output = (await run.communicate())[0].decode()
    assert run.returncode == 0, output
    assert " passed" in output, output
    actions = {entry["action"] for entry in (await world.get("/v1/audit", mailbox=box.address, limit=500))["entries"]}
    assert {"message.read", "thread.read"} <= actions  # so the real values were reached


async def test_times_and_downloads_are_marked_for_generated_clients(world):
    await world.start()
    document = await world.get("/openapi.json")
    fields = [
        (name, str(one))
        for kind in document["components"]["schemas"].values()
        for name, one in kind["properties"].items()
    ]
    assert [name for name, one in fields if name.endswith(("_at", "timestamp")) and "date-time" not in one] == []
    raw = document["paths"]["/v1/mailboxes/{address}/messages/{id}/raw"]["get"]["responses"]["200"]["content"]
    assert raw["application/octet-stream"]["schema"]["format"] == "binary"


def test_a_body_with_inner_tables_is_as_the_document_says():
    body = openapi.document(app.all_routes())["paths"]["/v1/destinations"]["post"]["requestBody"]
    hours = {"days": ["mon"], "from": "09:00", "to": "17:00", "zone": "UTC"}
    table = {
        "name": "desk",
        "url": "https://a.example",
        "before": [{"url": "https://a.example"}],
        "business_hours": hours,
    }
    jsonschema.validate(table, body["content"]["application/json"]["schema"])
