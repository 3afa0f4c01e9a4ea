"""Holds gmaild's requests, and the simulator's replies, against Google's discovery documents."""

import json
import re

from aiohttp import web

from tests.support import mail, shared
from tests.support.world import SUBSCRIPTION, World

TYPES = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}
EXPECTED = """gmail.users.watch gmail.users.stop gmail.users.getProfile gmail.users.labels.list gmail.users.history.list
    gmail.users.messages.list gmail.users.messages.get directory.users.list directory.members.list
    iamcredentials.projects.serviceAccounts.signJwt pubsub.projects.topics.get pubsub.projects.topics.create
    pubsub.projects.topics.publish pubsub.projects.topics.getIamPolicy pubsub.projects.topics.setIamPolicy
    pubsub.projects.subscriptions.get pubsub.projects.subscriptions.create pubsub.projects.subscriptions.patch
    pubsub.projects.subscriptions.delete pubsub.projects.subscriptions.pull pubsub.projects.subscriptions.acknowledge
    pubsub.projects.subscriptions.getIamPolicy pubsub.projects.subscriptions.setIamPolicy"""


def methods_in(resource):
    yield from resource.get("methods", {}).values()
    for inner in resource.get("resources", {}).values():
        yield from methods_in(inner)


def check(value, schema, schemas, where):
    schema = schemas[schema["$ref"]] if "$ref" in schema else schema
    assert type(value) is TYPES[schema["type"]], where
    assert value in schema.get("enum", [value]), where
    assert "int64" not in schema.get("format", "") or value.isdecimal(), where
    for item in value if isinstance(value, list) else ():
        check(item, schema["items"], schemas, where)
    for key, item in value.items() if isinstance(value, dict) else ():
        known = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
        assert known, f"{where}.{key} is not in the document"
        check(item, known, schemas, f"{where}.{key}")


async def use_everything(world):
    world.use_pull()
    del world.config["google"]["service_account_file"]
    world.config["google"]["keyless_service_account"] = "gmaild@acme.iam.gserviceaccount.com"
    world.config["publish"] = [{"name": "warehouse", "topic": "projects/acme/topics/events"}]
    world.config["sync"] |= {"backfill": "30d", "narrow_watch": True}
    box, headers_only = world.add(), world.add("sales@acme.com", content="headers")
    world.google.directory.admins, world.google.directory.groups = {box.address}, {"all@acme.com": [box.address]}
    world.config["directory"] = [
        {"admin": box.address, "domain": "acme.com"},
        {"admin": box.address, "group": "all@acme.com"},
    ]
    world.gmail.page_size = world.google.directory.page_size = 1
    for detached in (False, True):
        world.pubsub.subscriptions[SUBSCRIPTION].settings["detached"] = detached
        await world.command("setup", "--credentials", world.admin_file)
    await world.start()
    first, second = box.deliver(mail()), box.deliver(mail())
    headers_only.deliver(mail())
    await world.advance(5)
    box.relabel(first, add=["STARRED"], remove=["UNREAD"]), box.delete(second)
    await world.advance(5)
    box.relabel(first, remove=["STARRED"]), box.expire_history()
    await world.advance(5)
    await world.command("stop", box.address)


async def test_every_request_and_reply_is_as_google_describes_it(tmp_path):
    documents = [json.loads(file.read_text()) for file in shared("google/discovery").glob("*.json")]
    described = [(method, document["schemas"]) for document in documents for method in methods_in(document)]
    exchanges, seen = [], set()

    @web.middleware
    async def record(request, handler):
        body = await request.read() if request.content_type == "application/json" else b""
        response = await handler(request)
        exchanges.append((request, body, response.body))
        return response

    world = World(tmp_path)
    world.google.app.middlewares.append(record)
    async with world:
        await use_everything(world)
    for request, body, reply in exchanges:
        if request.path == "/token" or request.path.startswith("/computeMetadata"):
            continue  # these have no discovery document
        [(method, schemas)] = [
            (method, schemas)
            for method, schemas in described
            if method["httpMethod"] == request.method
            and re.fullmatch(re.sub(r"{\w+}", "[^/:]+", "/" + method["flatPath"]), request.path)
        ]
        seen.add(method["id"])
        for name, value in request.query.items():
            assert value in method["parameters"][name].get("enum", [value])
        for part, text in (("request", body), ("response", reply)):
            if text:
                check(json.loads(text), method[part], schemas, f"{method['id']} {part}")
    assert seen == set(EXPECTED.split())
