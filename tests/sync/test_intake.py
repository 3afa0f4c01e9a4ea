"""Pushes and pulls: who is believed, and what is survived."""

import asyncio
import base64
import json
import ssl
from datetime import UTC, datetime, timedelta

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from gmaild.google import pubsub
from gmaild.intake import pull
from gmaild.runtime.clock import MINUTE
from gmaild.simulator import replies
from gmaild.simulator.oauth import private_key
from tests.support import mail, until
from tests.support.world import PUSH_ACCOUNT, PUSH_URL, SUBSCRIPTION, TOPIC

NOTIFICATION = json.dumps({"emailAddress": "support@acme.com", "historyId": 1}).encode()


async def push(world, token, body=NOTIFICATION, url=None, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with world.http.post(url or world.push_url, data=body, headers=headers, **options) as response:
        return response.status


def token(world, audience=PUSH_URL, **changes):
    return world.google.oauth.id_token(PUSH_ACCOUNT, audience, **changes)


async def test_only_googles_token_for_this_audience_and_account_is_believed(world):
    world.config["push"]["extra_audiences"] = ["gmaild"]
    world.add()
    await world.start()
    now, claims = int(world.clock.now()), jwt.decode(token(world), options={"verify_signature": False})
    forged = {
        "none": None,
        "not a JWT": "a.b.c",
        "another key": token(world, key="a stranger's"),
        "unsigned": jwt.encode(claims, None, "none", {"kid": "first"}),
        "HS256": jwt.encode(claims, "k" * 32, "HS256", {"kid": "first"}),
        "audience": token(world, "https://other.example.com/pubsub"),
        "account": token(world, email="other@other.iam.gserviceaccount.com"),
        "unverified": token(world, email_verified=False),
        "issuer": token(world, iss="https://accounts.google.com.example.com"),
        "expired": token(world, exp=now - 120),
        "no expiry": token(world, exp=None),
    }
    assert {name: await push(world, value) for name, value in forged.items()} == dict.fromkeys(forged, 401)
    old = {"iat": now - 55 * 60, "exp": now + 5 * 60}
    genuine = [token(world, iss="accounts.google.com"), *[token(world, **old)] * 2, token(world, "gmaild", **old)]
    assert [await push(world, value) for value in genuine] == [204] * 4
    await world.advance(7 * MINUTE)
    assert await push(world, genuine[1]) == 401  # though it was remembered


async def test_a_rotated_key_is_picked_up_and_strangers_cannot_force_fetches(world):
    world.add()
    await world.start()
    world.google.oauth.signing_key = "second"
    strangers = [jwt.encode({}, "k" * 32, "HS256", {"kid": f"unknown-{n}"}) for n in range(50)]
    assert {await push(world, value) for value in strangers} == {401}
    assert world.google.oauth.counts["certs"] == 1
    await world.advance(25)
    assert await push(world, token(world)) == 204


async def test_a_push_is_acknowledged_while_gmail_hangs(world):
    box = world.add()
    await world.start()
    world.gmail.before_reply = lambda call: asyncio.Event().wait()
    box.deliver(mail())
    await until(lambda: world.pubsub.unacknowledged == 0)
    assert await world.events() == []


async def test_unwrapped_pushes_work_and_the_public_listener_serves_nothing_else(world):
    world.pubsub.subscriptions[SUBSCRIPTION].settings["pushConfig"]["noWrapper"] = {}
    box = world.add()
    await world.start()
    new = box.deliver(mail())
    await world.settle()
    assert await world.announced() == [new]
    assert await push(world, token(world), b" " * 70_000) == 413
    for path, status in {"/healthz": 200, "/v1/events": 404, "/metrics": 404, "/": 404}.items():
        async with world.http.get(world.push_url.replace("/pubsub", path)) as response:
            assert response.status == status


async def test_push_can_serve_its_own_certificate(world):
    key, name, now = private_key("tls"), x509.Name.from_rfc4514_string("CN=mail.example.com"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("mail.example.com")]), False)
    pem = certificate.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
    (world.folder / "cert.pem").write_text(pem)
    (world.folder / "key.pem").write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    world.config["push"] |= {"certificate_file": "cert.pem", "key_file": "key.pem"}
    await world.start()
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.load_verify_locations(cadata=pem)
    url = world.push_url.replace("http:", "https:")
    assert await push(world, token(world), url=url, ssl=trust, server_hostname="mail.example.com") == 204


@pytest.mark.parametrize("transport", ["push", "pull"])
async def test_poison_is_acknowledged_listed_and_costs_no_gmail_call(world, transport):
    if transport == "pull":
        world.use_pull()
    world.add()
    await world.start()
    calls, stranger = world.gmail.counts["units"], {"emailAddress": "stranger@example.com", "historyId": 9}
    for data in [b"", b"\xff", b"[]", b"{}", b"[" * 9999, json.dumps(stranger).encode()] * 50:
        world.pubsub.publish(TOPIC, data)
    await world.advance(5)
    assert (world.pubsub.unacknowledged, world.gmail.counts["units"]) == (0, calls)
    assert len((await world.get("/v1/health"))["poison"]) == 20


async def test_pulling_outlives_errors_hangs_an_expired_token_and_a_message_that_cannot_be_parsed(world, monkeypatch):
    monkeypatch.setattr(pubsub, "PULL_DEADLINE", 0.2)
    world.use_pull()
    box, faults = world.add(), ["error", "hang", "hang", "deadline", "token"]

    async def misbehave(verb):
        match faults.pop() if verb == "pull" and faults else None:
            case "hang":
                await asyncio.Event().wait()
            case "error":
                raise replies.Refusal(503, "backendError", "The service is currently unavailable.")
            case "deadline":
                raise replies.Refusal(504, "backendError", "Deadline exceeded")
            case "token":
                world.google.project.tokens.clear()

    world.pubsub.before = misbehave
    await world.start()
    await until(lambda: not faults)
    world.pubsub.subscriptions[SUBSCRIPTION].add(
        {"data": base64.b64encode(b"x").decode(), "messageId": "no publishTime"}
    )
    await until(lambda: world.supervisor.activity.poison)
    new = box.deliver(mail())
    assert await until(world.announced) == [new]


async def test_a_missing_subscription_is_named_and_polling_goes_on(world):
    world.use_pull()
    box, world.pubsub.pull_patience = world.add(), 0.05
    await world.start()
    del world.pubsub.subscriptions[SUBSCRIPTION]
    [alarm] = await until(world.events)
    assert (alarm["type"], SUBSCRIPTION in alarm["data"]["error"]) == ("mailbox.degraded", True)
    assert SUBSCRIPTION in (await world.get("/v1/health"))["concerns"][0]["error"]
    await until(lambda: world.supervisor.mailboxes[box.address].history.schedule.due < world.clock.now() + 61)
    new = box.deliver(mail())
    await world.advance(MINUTE)
    assert await world.announced() == [new]
    world.google.provision(TOPIC, SUBSCRIPTION)
    await until(lambda: world.events("mailbox.recovered"))


async def test_notifications_gather_between_pulls_unless_a_pull_was_full(world, monkeypatch):
    monkeypatch.setattr(pull, "PULLS_AT_ONCE", 1)
    monkeypatch.setattr(pull, "BATCH", 4)
    world.use_pull()
    box = world.add()
    await world.start()
    monkeypatch.setattr(pull, "PAUSE_PER_NOTIFICATION", 1000)
    monkeypatch.setattr(pull, "LONGEST_PAUSE", 1000)
    for _ in range(9):  # two full pulls, and one that is not
        box.notify()
    await until(lambda: not world.pubsub.unacknowledged)
    pulls = world.pubsub.counts["pull"]
    box.notify()
    await asyncio.sleep(0.1)
    assert (world.pubsub.counts["pull"], world.pubsub.unacknowledged) == (pulls, 1)
