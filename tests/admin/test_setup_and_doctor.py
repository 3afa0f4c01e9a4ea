"""A project is broken in many ways. Doctor must name the cause, and setup must mend what it can."""

import copy
import json
import re
import shlex

import pytest

from gmaild.simulator.project import SERVICE_ACCOUNT
from gmaild.simulator.pubsub import PUBLISHER
from tests.support import mail
from tests.support.world import PUSH_URL, SUBSCRIPTION, TOPIC

pytestmark = pytest.mark.starts_now

DEAD = f"{TOPIC}-dead-letters"


@pytest.fixture
async def project(world):
    """Empty at first, and then as `gmaild setup` leaves it."""
    world.pubsub.topics.clear(), world.pubsub.subscriptions.clear(), world.pubsub.policies.clear()
    world.config["push"]["subscription"] = SUBSCRIPTION
    world.add()
    await setup(world)
    return world


def setup(world, *flags, **options):
    return world.command("setup", "--credentials", world.admin_file, *flags, **options)


async def doctor(world, expect, wait="100s", as_admin=True):
    """What did not pass, by check."""
    flags = ["--json", "--wait", wait, *(["--credentials", world.admin_file] * as_admin)]
    checks = json.loads(await world.command("doctor", *flags, expect=expect))["checks"]
    return [f"{one['status']} {one['check']}: {one['detail']} {one['fix']}" for one in checks if one["status"] != "ok"]


def settings(world):
    return world.pubsub.subscriptions[SUBSCRIPTION].settings


def token(world):
    return settings(world)["pushConfig"]["oidcToken"]


MENDABLE = {
    "failed topic: .*does not exist": lambda w: w.pubsub.delete_topic(TOPIC),
    "failed publisher: .*gmail-api-push@.* is not granted": lambda w: w.pubsub.policies.pop(TOPIC),
    "failed subscription: .*does not exist": lambda w: w.pubsub.subscriptions.pop(SUBSCRIPTION),
    "failed subscription: .*lost its topic": lambda w: settings(w).update(detached=True),
    "failed subscription: .*expires when idle": lambda w: settings(w).update(expirationPolicy={"ttl": "2678400s"}),
    "failed subscription: .*no retry policy": lambda w: settings(w).pop("retryPolicy"),
    "failed subscription: .*does not use the dead-letter topic": lambda w: settings(w).pop("deadLetterPolicy"),
    "failed subscription: .*endpoint https://old": lambda w: settings(w)["pushConfig"].update(
        pushEndpoint="https://old"
    ),
    "failed subscription: .*audience other": lambda w: token(w).update(audience="other"),
    "failed subscription: .*signs its pushes as x@y": lambda w: token(w).update(serviceAccountEmail="x@y"),
    "failed dead_letter_topic: .*gcp-sa-pubsub.* is not granted": lambda w: w.pubsub.policies.pop(DEAD),
}
FOR_A_PERSON = {
    "failed clock: .*timedatectl": lambda w: setattr(w.google.oauth, "clock_skew", 900),
    "failed token: .*no longer valid": lambda w: setattr(w.google.oauth, "is_key_deleted", True),
    "failed mailboxes: .*Domain-wide delegation.*client id 108": lambda w: w.google.oauth.delegated_scopes.clear(),
    "failed mailboxes: .*gcloud services enable": lambda w: w.google.project.disabled_apis.add("Gmail"),
    "failed mailboxes: .*has no Gmail": lambda w: setattr(w.google.mailbox("support@acme.com"), "has_gmail", False),
    "failed project: the topic is in other": lambda w: w.config["google"].update(topic="projects/other/topics/gmail"),
    "failed file_modes: .*chmod o= .*key.json": lambda w: (w.folder / "key.json").chmod(0o644),
    "failed subscription: .*is on projects/acme/topics/x": lambda w: settings(w).update(topic="projects/acme/topics/x"),
    "failed round_trip: .*reaches 127.0.0.1": lambda w: w.pubsub.proxies.pop(PUSH_URL),
    "failed config: .*Did you mean": lambda w: w.config["sync"].update(lables=[]),
}


def names(findings, cause):
    return any(re.match(cause, finding) for finding in findings)


def without_disk(findings):
    return [finding for finding in findings if not finding.startswith("warning disk")]


@pytest.mark.parametrize("cause", MENDABLE)
async def test_doctor_names_what_setup_then_mends(project, cause):
    await project.start()
    MENDABLE[cause](project)
    assert names(await doctor(project, 1, wait="1s"), f"{cause}.* gmaild setup --credentials .*admin.json$")
    assert re.search("created|repaired", await setup(project))
    assert without_disk(await doctor(project, 0)) == []


@pytest.mark.parametrize("cause", FOR_A_PERSON)
async def test_doctor_names_what_only_a_person_can_mend(project, cause):
    await project.start()
    FOR_A_PERSON[cause](project)
    assert names(await doctor(project, 1, wait="1s"), cause)


async def test_doctor_warns_of_other_publishers_and_passes_nothing_that_it_could_not_check(project):
    assert names(await doctor(project, 1), "failed daemon: .*not answering")
    await project.start()
    project.pubsub.grant(TOPIC, PUBLISHER, "stranger@elsewhere.com")
    assert names(await doctor(project, 0), "warning publisher: .*stranger@.*remove-iam-policy-binding")
    assert names(await doctor(project, 0, as_admin=False), "unknown topic: no permission")


async def test_doctor_makes_its_round_trip_with_a_mailbox_that_is_degraded(project):
    silent = project.add("zed@acme.com")
    await project.start()
    silent.drops_notifications = True
    for _ in range(3):
        silent.deliver(mail())
        await project.advance(310)
    assert names(await doctor(project, 1, wait="1s"), "failed round_trip: .*zed@acme.com")


async def test_a_second_setup_and_a_dry_run_change_nothing(project):
    def writes():
        return [project.pubsub.counts[verb] for verb in ("put", "patch", "delete", "setIamPolicy")]

    before = writes()
    assert {line.split()[0] for line in (await setup(project)).splitlines()} == {"ok"}
    project.pubsub.policies.pop(TOPIC)
    assert "to do   roles/pubsub.publisher" in await setup(project, "--dry-run")
    assert writes() == before
    assert settings(project)["expirationPolicy"] == {}


async def test_a_grant_is_merged_with_the_policy_even_if_that_changes_meanwhile(project):
    conditional = {"role": PUBLISHER, "members": ["user:a@acme.com"], "condition": {"expression": "false"}}
    policy = project.pubsub.policies[TOPIC] = {"etag": "first", "bindings": [copy.deepcopy(conditional)]}

    async def interfere(verb):
        if verb == "setIamPolicy" and policy["etag"] == "first":
            policy["etag"] = "second"
            project.pubsub.grant(TOPIC, PUBLISHER, "other@acme.com")

    project.pubsub.before = interfere
    await setup(project)
    kept, merged = project.pubsub.policies[TOPIC]["bindings"]
    assert (kept, len(merged["members"]), project.pubsub.lets_gmail_publish(TOPIC)) == (conditional, 2, True)


async def test_setup_explains_missing_rights_and_domain_restricted_sharing(project):
    assert "--print-gcloud" in await project.command("setup", expect=1)
    project.pubsub.policies.pop(TOPIC)
    project.pubsub.restricts_domains = True
    assert "iam.allowedPolicyMemberDomains" in await setup(project, expect=1)


async def test_setup_for_pull_lets_the_daemon_subscribe(world):
    world.use_pull()
    world.pubsub.topics.clear(), world.pubsub.subscriptions.clear(), world.pubsub.policies.clear()
    world.add()
    assert f"roles/pubsub.subscriber on {SUBSCRIPTION} for {SERVICE_ACCOUNT}" in await setup(world)
    await world.start()
    assert without_disk(await doctor(world, 0)) == []


async def test_gcloud_commands_are_quoted_and_printing_them_calls_nothing(world):
    url = world.config["push"]["url"] = "https://mail.example.com/p?a=1&b=$(reboot);'"
    commands = [shlex.split(line) for line in (await world.command("setup", "--print-gcloud")).splitlines()]
    assert any(f"--push-endpoint={url}" in words and "--expiration-period=never" in words for words in commands)
    assert ({words[0] for words in commands}, world.pubsub.counts) == ({"gcloud"}, {})


async def test_doctor_finds_the_listener_for_connect_links(world):
    world.add(), world.allow_links()
    await world.start()
    said = await world.command("doctor", "--credentials", world.admin_file, expect=1)  # Pub/Sub is not set up
    assert f"{world.config['connect']['url']} answers" in said
