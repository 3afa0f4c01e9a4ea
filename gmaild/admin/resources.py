"""What must exist in Pub/Sub. Each need can say what is wrong with it, mend that, and give its gcloud command."""

from dataclasses import dataclass
from typing import Literal, Protocol

from gmaild.errors import GmaildError
from gmaild.google.errors import NotFound, Rejected
from gmaild.google.pubsub_admin import Json, PubSubAdmin

MISSING, NOT_GRANTED = "does not exist", "is not granted"
Link = Literal["topic", "publisher", "subscription", "dead_letter_topic", "access"]
MIN_BACKOFF, MAX_BACKOFF = "10s", "600s"
MAX_DELIVERY_ATTEMPTS = 100  # with that backoff, most of a day of downtime
ACK_DEADLINE = 30
POLICY_WRITE_ATTEMPTS = 5


class Need(Protocol):
    @property
    def link(self) -> Link: ...

    async def problem(self, pubsub: PubSubAdmin) -> str | None: ...

    async def mend(self, pubsub: PubSubAdmin) -> None: ...

    def gcloud(self) -> list[str]: ...


@dataclass(frozen=True)
class Topic:
    link: Link
    name: str

    def __str__(self) -> str:
        return f"the topic {self.name}"

    async def problem(self, pubsub: PubSubAdmin) -> str | None:
        return MISSING if await pubsub.get(self.name) is None else None

    async def mend(self, pubsub: PubSubAdmin) -> None:
        await pubsub.create(self.name, {})

    def gcloud(self) -> list[str]:
        return ["gcloud", "pubsub", "topics", "create", self.name]


@dataclass(frozen=True)
class Grant:
    link: Link
    resource: str
    role: str
    account: str

    def __str__(self) -> str:
        return f"{self.role} on {self.resource} for {self.account}"

    @property
    def _member(self) -> str:
        return f"serviceAccount:{self.account}"

    async def problem(self, pubsub: PubSubAdmin) -> str | None:
        try:
            bindings = (await pubsub.policy(self.resource)).get("bindings", [])
        except NotFound:
            bindings = []
        granted = any(self._member in binding.get("members", ()) for binding in bindings if self._is_mine(binding))
        return None if granted else NOT_GRANTED

    async def mend(self, pubsub: PubSubAdmin) -> None:
        """Setting a policy replaces it whole, so this merges, and the etag catches anyone writing meanwhile."""
        for attempts_left in reversed(range(POLICY_WRITE_ATTEMPTS)):
            policy = await pubsub.policy(self.resource)
            bindings = policy.setdefault("bindings", [])
            if not any(map(self._is_mine, bindings)):
                bindings.append({"role": self.role})
            binding = next(filter(self._is_mine, bindings))
            binding["members"] = sorted({*binding.get("members", ()), self._member})
            try:
                await pubsub.replace_policy(self.resource, policy)
                return
            except Rejected as error:
                if "permitted customer" in str(error) or "allowedPolicyMember" in str(error):
                    raise GmaildError(
                        f"{error}. Domain-restricted sharing blocks this grant. Ask an organisation admin for an "
                        f"exception to iam.allowedPolicyMemberDomains for {self.account}, and run this again."
                    ) from None
                if error.status != 409 or not attempts_left:
                    raise

    def _is_mine(self, binding: Json) -> bool:
        return binding.get("role") == self.role and "condition" not in binding

    def gcloud(self) -> list[str]:
        kind = self.resource.split("/")[2]
        return [
            "gcloud",
            "pubsub",
            kind,
            "add-iam-policy-binding",
            self.resource,
            f"--member={self._member}",
            f"--role={self.role}",
        ]


@dataclass(frozen=True)
class PushTarget:
    url: str
    account: str
    audiences: tuple[str, ...]


@dataclass(frozen=True)
class Subscription:
    link: Link
    name: str
    topic: str
    dead_letter_topic: str | None = None
    push: PushTarget | None = None

    def __str__(self) -> str:
        return f"the subscription {self.name}"

    async def problem(self, pubsub: PubSubAdmin) -> str | None:
        found = await pubsub.get(self.name)
        if found is None:
            return MISSING
        if _is_cut_off(found):
            return "has lost its topic"
        if found.get("topic") != self.topic:
            return f"is on {found.get('topic')}, not {self.topic}"
        return " and ".join(self._differences(found).values()) or None

    async def mend(self, pubsub: PubSubAdmin) -> None:
        found, wanted = await pubsub.get(self.name), self._settings()
        if found and _is_cut_off(found):  # it can never receive again, so nothing is lost with it
            await pubsub.delete(self.name)
            found = None
        if found is None:
            await pubsub.create(self.name, {"topic": self.topic, "ackDeadlineSeconds": ACK_DEADLINE} | wanted)
        elif found.get("topic") != self.topic:
            raise GmaildError(
                "its topic cannot be changed, and it may be someone else's. Delete it, or use another name."
            )
        else:
            await pubsub.update_subscription(self.name, {field: wanted[field] for field in self._differences(found)})

    def _settings(self) -> Json:
        settings: Json = {"expirationPolicy": {}, "pushConfig": {}}  # an empty policy means never
        if self.dead_letter_topic:
            settings["retryPolicy"] = {"minimumBackoff": MIN_BACKOFF, "maximumBackoff": MAX_BACKOFF}
            settings["deadLetterPolicy"] = {
                "deadLetterTopic": self.dead_letter_topic,
                "maxDeliveryAttempts": MAX_DELIVERY_ATTEMPTS,
            }
        if self.push:
            token = {"serviceAccountEmail": self.push.account, "audience": self.push.url}
            settings["pushConfig"] = {"pushEndpoint": self.push.url, "oidcToken": token}
        return settings

    def _differences(self, found: Json) -> dict[str, str]:
        differences = {}
        if found.get("expirationPolicy", {"ttl": "the default"}).get("ttl"):
            differences["expirationPolicy"] = "expires when idle"
        if self.dead_letter_topic and "retryPolicy" not in found:
            differences["retryPolicy"] = "has no retry policy"
        if (
            self.dead_letter_topic
            and found.get("deadLetterPolicy", {}).get("deadLetterTopic") != self.dead_letter_topic
        ):
            differences["deadLetterPolicy"] = f"does not use the dead-letter topic {self.dead_letter_topic}"
        if difference := self._push_difference(found.get("pushConfig", {})):
            differences["pushConfig"] = difference
        return differences

    def _push_difference(self, config: Json) -> str | None:
        endpoint, token = config.get("pushEndpoint"), config.get("oidcToken", {})
        if self.push is None:
            return "pushes, so it cannot be pulled" if endpoint else None
        if endpoint != self.push.url:
            return f"has the endpoint {endpoint or 'of a pull subscription'}, not {self.push.url}"
        if token.get("serviceAccountEmail", "").lower() != self.push.account.lower():
            return f"signs its pushes as {token.get('serviceAccountEmail') or 'nobody'}, not {self.push.account}"
        if (token.get("audience") or endpoint) not in self.push.audiences:
            return f"has the audience {token['audience']}, not {self.push.url}"
        return None

    def gcloud(self) -> list[str]:
        words = ["gcloud", "pubsub", "subscriptions", "create", self.name, f"--topic={self.topic}"]
        words += [f"--ack-deadline={ACK_DEADLINE}", "--expiration-period=never"]
        if self.dead_letter_topic:
            words += [f"--min-retry-delay={MIN_BACKOFF}", f"--max-retry-delay={MAX_BACKOFF}"]
            words += [
                f"--dead-letter-topic={self.dead_letter_topic}",
                f"--max-delivery-attempts={MAX_DELIVERY_ATTEMPTS}",
            ]
        if self.push:
            words += [f"--push-endpoint={self.push.url}", f"--push-auth-service-account={self.push.account}"]
            words += [f"--push-auth-token-audience={self.push.url}"]
        return words


def _is_cut_off(subscription: Json) -> bool:
    return subscription.get("topic") == "_deleted-topic_" or bool(subscription.get("detached"))
