"""Works out what a config needs in Pub/Sub, and creates or repairs it. Running it again changes nothing."""

from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from gmaild.admin.resources import MISSING, NOT_GRANTED, Grant, Need, PushTarget, Subscription, Topic
from gmaild.config import Config
from gmaild.delivery.kinds.publish import Publish
from gmaild.errors import ConfigError, GmaildError
from gmaild.google.credentials import read_service_account
from gmaild.google.errors import GMAIL_PUBLISHER, Rejected
from gmaild.google.pubsub_admin import PubSubAdmin

PUBLISHER, SUBSCRIBER = "roles/pubsub.publisher", "roles/pubsub.subscriber"
NO_PROJECT_NUMBER = (
    "google.project_number is not set, so Pub/Sub cannot be allowed to use its dead-letter topic. "
    "`gcloud projects describe PROJECT --format='value(projectNumber)'` prints it."
)
NEEDS_RIGHTS = (
    "Give --credentials for someone with roles/pubsub.admin (and, for push, roles/iam.serviceAccountUser on "
    "push.service_account), or run the commands of `gmaild setup --print-gcloud`."
)


class Step(NamedTuple):
    outcome: Literal["ok", "created", "repaired", "to do", "failed"]
    text: str


def needs_of_every_shard(config: Config) -> list[Need]:
    shard = config.shard
    shards = [replace(config, shard=replace(shard, index=index)) for index in range(shard.count)] if shard else [config]
    found = list(dict.fromkeys(need for one in shards for need in needs(one)))
    if not found:
        raise ConfigError("there is nothing to set up: with no [pull], [push] or [[publish]], gmaild only polls.")
    return found


def needs(config: Config) -> list[Need]:
    """In the order in which they can be made."""
    google, found = config.google, list[Need]()
    key = google.service_account_file and read_service_account(google.service_account_file)
    daemon = key.client_email if key else google.keyless_service_account
    if config.topic:
        found += _for_notifications(config, config.topic)
    if config.pull_subscription and daemon:
        found.append(Grant("access", config.pull_subscription, SUBSCRIBER, daemon))
    for publish in (table for table in config.destinations if isinstance(table, Publish)):
        found += [Topic("topic", publish.topic), Grant("access", publish.topic, PUBLISHER, str(daemon))]
    return found


def _for_notifications(config: Config, topic: str) -> list[Need]:
    beside_topic, dead = topic.replace("/topics/", "/subscriptions/"), f"{topic}-dead-letters"
    subscriptions = []
    if config.pull_subscription:
        subscriptions.append(Subscription("subscription", config.pull_subscription, topic, dead))
    if push := config.push:
        target = PushTarget(push.url, push.service_account, (push.url, *push.extra_audiences))
        subscriptions.append(
            Subscription("subscription", push.subscription or f"{beside_topic}-push", topic, dead, target)
        )
    found: list[Need] = [
        Topic("topic", topic),
        Grant("publisher", topic, PUBLISHER, GMAIL_PUBLISHER),
        Topic("dead_letter_topic", dead),
        Subscription("dead_letter_topic", f"{beside_topic}-dead-letters", dead),  # or that topic would discard them
        *subscriptions,
    ]
    if number := config.google.project_number:
        agent = f"service-{number}@gcp-sa-pubsub.iam.gserviceaccount.com"
        found.append(Grant("dead_letter_topic", dead, PUBLISHER, agent))
        found += [Grant("dead_letter_topic", subscription.name, SUBSCRIBER, agent) for subscription in subscriptions]
    return found


async def run(config: Config, pubsub: PubSubAdmin, dry_run: bool) -> AsyncIterator[Step]:
    for need in needs_of_every_shard(config):
        try:
            if (problem := await need.problem(pubsub)) is None:
                yield Step("ok", str(need))
            elif dry_run:
                yield Step("to do", f"{need} {problem}")
            else:
                await need.mend(pubsub)
                is_new = problem in (MISSING, NOT_GRANTED)
                yield Step("created", str(need)) if is_new else Step("repaired", f"{need} (before: {problem})")
        except GmaildError as error:
            is_forbidden = isinstance(error, Rejected) and error.status == 403
            yield Step("failed", f"{need}: {error}" + (f". {NEEDS_RIGHTS}" if is_forbidden else ""))
            if is_forbidden:
                return
    if config.topic and not config.google.project_number:
        yield Step("failed", NO_PROJECT_NUMBER)
