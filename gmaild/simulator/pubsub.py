"""Pub/Sub's REST API: topics, subscriptions, IAM policies, publish, pull and push."""

import base64
import itertools
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

import aiohttp
import msgspec
from aiohttp import web

from gmaild.simulator import replies
from gmaild.simulator.oauth import OAuth
from gmaild.simulator.project import GMAIL_PUBLISHER, OWNER, Project
from gmaild.simulator.replies import Json, Refusal, json_reply, without_empty
from gmaild.simulator.subscription import Subscription

PUBLISHER, SUBSCRIBER = "roles/pubsub.publisher", "roles/pubsub.subscriber"
_ROLE_FOR = {"publish": PUBLISHER, "pull": SUBSCRIBER, "acknowledge": SUBSCRIBER}
_DEFAULTS = {"ackDeadlineSeconds": 10, "pushConfig": {}, "expirationPolicy": {"ttl": "2678400s"}, "state": "ACTIVE"}


class PubSub:
    session: aiohttp.ClientSession

    def __init__(self, project: Project, oauth: OAuth) -> None:
        self._project = project
        self._oauth = oauth
        self.topics: set[str] = set()
        self.subscriptions: dict[str, Subscription] = {}
        self.policies = defaultdict[str, Json](lambda: {"version": 1, "etag": "ACAB"})
        self.admins = {OWNER}
        self.counts = Counter[str]()
        self.proxies: dict[str, str] = {}  # a public push URL, and the loopback URL that its proxy forwards to
        self.before: Callable[[str], Awaitable[object]] | None = None  # given the verb; may wait, or raise a Refusal
        self.copies = 1
        self.pull_patience = 5.0
        self.restricts_domains = False
        self._numbers = itertools.count(10**16)

    def routes(self) -> list[web.RouteDef]:
        return [web.route("*", "/v1/{name:projects/[^/]+/(?:topics|subscriptions)/[^/]+}", self._request)]

    @property
    def unacknowledged(self) -> int:
        return sum(subscription.unacknowledged for subscription in self.subscriptions.values())

    def subscribe(self, name: str, settings: Json) -> Subscription:
        self.subscriptions[name] = Subscription(_DEFAULTS | settings | {"name": name}, self._push)
        return self.subscriptions[name]

    def grant(self, resource: str, role: str, account: str) -> None:
        self.policies[resource].setdefault("bindings", []).append(
            {"role": role, "members": [f"serviceAccount:{account}"]}
        )

    def delete_topic(self, topic: str) -> None:
        self.topics.remove(topic)
        self.policies.pop(topic, None)
        for subscription in self.subscriptions.values():
            if subscription.settings["topic"] == topic:
                subscription.settings["topic"] = "_deleted-topic_"

    def lets_gmail_publish(self, topic: str) -> bool:
        return self._has_role(topic, PUBLISHER, GMAIL_PUBLISHER)

    def notify(self, topic: str, notification: Json) -> None:
        if self.lets_gmail_publish(topic):
            for _ in range(self.copies):
                self.publish(topic, msgspec.json.encode(notification))

    def publish(self, topic: str, data: bytes, extras: Json | None = None) -> str:
        # With nine digits, as Pub/Sub may write it.
        time = datetime.fromtimestamp(self._project.now(), UTC).isoformat(timespec="microseconds")[:-6] + "123"
        message = {
            "data": base64.b64encode(data).decode(),
            "messageId": str(next(self._numbers)),
            "publishTime": f"{time}Z",
        }
        for subscription in self.subscriptions.values():
            if subscription.settings["topic"] == topic:
                subscription.add(message | (extras or {}))
        return message["messageId"]

    def _has_role(self, resource: str, role: str, account: str) -> bool:
        bindings = self.policies[resource].get("bindings", ())
        return any(
            b["role"] == role and "condition" not in b and f"serviceAccount:{account}" in b["members"] for b in bindings
        )

    async def _push(self, settings: Json, message: Json) -> int:
        config, headers = settings["pushConfig"], {"Content-Type": "application/json"}
        endpoint = config.get("pushEndpoint", "")
        if (url := self.proxies.get(endpoint)) is None:  # nothing is ever sent anywhere else
            return 502
        if token := config.get("oidcToken"):
            headers["Authorization"] = (
                f"Bearer {self._oauth.id_token(token['serviceAccountEmail'], token.get('audience', endpoint))}"
            )
        both_spellings = message | {"message_id": message["messageId"], "publish_time": message["publishTime"]}
        envelope = msgspec.json.encode({"message": both_spellings, "subscription": settings["name"]})
        body = base64.b64decode(message["data"]) if "noWrapper" in config else envelope
        async with self.session.post(url, data=body, headers=headers) as response:
            return response.status

    async def _request(self, request: web.Request) -> web.Response:
        try:
            return await self._answer(request)
        except Refusal as refusal:
            refusal.body["error"].pop("errors", None)  # only Gmail's errors have that list
            raise

    async def _answer(self, request: web.Request) -> web.Response:
        name, _, verb = request.match_info["name"].partition(":")
        verb = verb or request.method.lower()
        self.counts[verb] += 1
        body = msgspec.json.decode(await request.read() or b"{}")
        if self.before:
            await self.before(verb)
        who = self._project.authorise(
            request.headers.get("Authorization", ""), "Cloud Pub/Sub", "pubsub", "cloud-platform"
        )
        if verb != "put" and name not in self.topics and name not in self.subscriptions:
            raise Refusal(404, "notFound", f"Resource not found (resource={name.rpartition('/')[2]}).")
        if who.subject not in self.admins and not self._has_role(name, _ROLE_FOR.get(verb, ""), who.subject):
            raise Refusal(403, "forbidden", "User not authorized to perform this action.")
        return json_reply(
            await self._move_messages(name, verb, body) if verb in _ROLE_FOR else self._manage(name, verb, body)
        )

    async def _move_messages(self, name: str, verb: str, body: Json) -> Json:
        if verb == "publish":
            sent = [(base64.urlsafe_b64decode(message.pop("data")), message) for message in body["messages"]]
            return {"messageIds": [self.publish(name, data, extras) for data, extras in sent]}
        subscription = self.subscriptions[name]
        if subscription.settings["pushConfig"].get("pushEndpoint") or subscription.settings.get("detached"):
            raise replies.precondition_failed("This method is not supported for this subscription type.")
        if verb == "pull":
            return without_empty({"receivedMessages": await subscription.pull(body["maxMessages"], self.pull_patience)})
        for ack_id in body["ackIds"]:
            subscription.leased.pop(ack_id, None)
        return {}

    def _manage(self, name: str, verb: str, body: Json) -> Json:
        match verb:
            case "put":
                self._create(name, body)
            case "patch":
                changed = {field: body["subscription"][field] for field in body["updateMask"].split(",")}
                if "pushConfig" in changed:  # even for one that is pulled
                    changed["pushConfig"] |= {"attributes": {"x-goog-version": "v1"}}
                self.subscriptions[name].settings |= changed
            case "delete":
                del self.subscriptions[name]
                self.policies.pop(name, None)
                return {}
            case "getIamPolicy":
                return self.policies[name]
            case "setIamPolicy":
                return self._set_policy(name, body["policy"])
        return self.subscriptions[name].settings if name in self.subscriptions else {"name": name}

    def _create(self, name: str, body: Json) -> None:
        if name in self.topics or name in self.subscriptions:
            raise Refusal(409, "alreadyExists", "Resource already exists in the project.")
        if "/topics/" in name:
            self.topics.add(name)
        elif {body["topic"], body.get("deadLetterPolicy", {}).get("deadLetterTopic", body["topic"])} <= self.topics:
            self.subscribe(name, body)
        else:
            raise Refusal(404, "notFound", "Resource not found (resource=topic).")

    def _set_policy(self, name: str, policy: Json) -> Json:
        if policy.get("etag", self.policies[name]["etag"]) != self.policies[name]["etag"]:
            raise Refusal(409, "aborted", "There were concurrent policy changes.", "ABORTED")
        if self.restricts_domains and GMAIL_PUBLISHER in str(policy):
            raise replies.precondition_failed(
                "One or more users named in the policy do not belong to a permitted customer."
            )
        self.policies[name] = policy | {"etag": base64.b64encode(str(next(self._numbers)).encode()).decode()}
        return self.policies[name]
