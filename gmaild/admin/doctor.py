"""Checks each link between a change in Gmail and this daemon, in the order that mail passes through them."""

import asyncio
import shlex
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from gmaild.admin import api_client, check, host, setup
from gmaild.admin.api_client import ApiClient, route
from gmaild.admin.host import Finding
from gmaild.admin.resources import Need
from gmaild.config import Config
from gmaild.delivery.kinds.database import Postgres
from gmaild.delivery.postgres import mirror
from gmaild.errors import GmaildError
from gmaild.google.client import Google
from gmaild.google.credentials import read_user_grant
from gmaild.google.errors import GMAIL_PUBLISHER, GoogleError, Rejected
from gmaild.google.pubsub_admin import PubSubAdmin
from gmaild.registry.directories import identify
from gmaild.registry.entries import MailboxSettings
from gmaild.registry.from_config import FromConfig
from gmaild.runtime.clock import Clock
from gmaild.sync.scope import Scope

MAILBOXES_AT_ONCE = 16
_ROLES_THAT_PUBLISH = {setup.PUBLISHER, "roles/pubsub.editor", "roles/pubsub.admin", "roles/editor", "roles/owner"}


async def examine(path: Path, shard: int | None, credentials: Path | None, wait: float) -> AsyncIterator[Finding]:
    try:
        config = check.load_checked(path, shard)
    except GmaildError as error:
        yield Finding("config", "failed", str(error))
        return
    yield Finding("config", "ok", str(path))
    for warning in check.warnings(config):
        yield Finding("config", "warning", warning)
    for finding in (host.file_modes(path, config), host.disk(config), *host.systemd(path)):
        yield finding
    async with Google(config, Clock()) as google, api_client.connect(config) as daemon:
        groups = [host.network_and_clock(google), _access(google, config), _pubsub(google, config, credentials)]
        groups += [host.connect(google, config.connect, config.google.project_number)] if config.connect else []
        for group in (host.workers(path, config), *groups, _databases(config), _daemon(daemon, config, wait)):
            async for finding in group:
                yield finding


async def _access(google: Google, config: Config) -> AsyncIterator[Finding]:
    if config.google.has_service_account:
        try:
            await google.auth.project.get()
            yield Finding("token", "ok", "the service account can get one")
        except GoogleError as error:
            yield Finding("token", "failed", str(error))
    listed = {}
    for source in config.directory:
        try:
            found = listed[source.name] = identify((await google.directory(source)).addresses, {})
            yield Finding("directory", "ok" if found else "warning", f"{source.name} lists {len(found)}")
        except GoogleError as error:
            yield Finding("directory", "failed", f"{source.name}: {error}")
    wanted, slots = FromConfig(config, listed).mailboxes, asyncio.Semaphore(MAILBOXES_AT_ONCE)
    alike = defaultdict[tuple[Any, str], list[str]](list)
    outcomes = await asyncio.gather(*(_mailbox(google, settings, slots) for settings in wanted.values()))
    for address, outcome in zip(wanted, outcomes, strict=True):
        alike[outcome].append(address)
    for (status, text), addresses in alike.items():
        yield Finding("mailboxes", status, f"{_some(addresses)}: {text}")


async def _mailbox(google: Google, settings: MailboxSettings, slots: asyncio.Semaphore) -> tuple[str, str]:
    try:
        async with slots:
            gmail = google.gmail(settings.renamed_to or settings.address, settings.credentials)
            scope = Scope.resolve(settings.labels, await gmail.labels(), {})
    except Rejected as error:
        return "failed", f"{error}. Check that this account has Gmail and is active."
    except GoogleError as error:
        return "failed", str(error)
    return ("warning", scope.warning) if scope.missing else ("ok", "the grant, scope and Gmail API work")


async def _pubsub(google: Google, config: Config, credentials: Path | None) -> AsyncIterator[Finding]:
    if config.topic:
        yield _project(google, config, config.topic)
    # The daemon's own rights may come from the project instead; the round trip shows whether they work.
    needs = [need for need in setup.needs(config) if need.link != "access"]
    if needs and not (credentials or config.google.has_service_account):
        yield Finding("subscription", "unknown", "there are no credentials for Pub/Sub", "Give --credentials.")
        return
    pubsub = google.pubsub_admin(credentials)
    for need in needs:
        yield await _need(
            need, pubsub, ["gmaild", "setup", *(["--credentials", str(credentials)] if credentials else [])]
        )
    if config.topic:
        if not config.google.project_number:
            yield Finding("dead_letter_topic", "unknown", setup.NO_PROJECT_NUMBER)
        if finding := await _other_publishers(pubsub, config.topic):
            yield finding


def _project(google: Google, config: Config, topic: str) -> Finding:
    project, number = topic.split("/")[1], config.google.project_number
    fix = "Gmail only notifies a topic in the caller's own project. Put google.topic there, and run `gmaild setup`."
    files = [
        mailbox.credentials_file
        for mailbox in config.mailbox
        if mailbox.credentials_file and config.owns(mailbox.address)
    ]
    key = google.auth.key if config.directory or len(files) < len(config.mailbox) else None
    if key and key.project_id and key.project_id != project:
        return Finding(
            "project", "failed", f"the topic is in {project}, and the service account is from {key.project_id}", fix
        )
    for file in files if number else ():
        if (owner := read_user_grant(file).client_id.partition("-")[0]).isdecimal() and int(owner) != number:
            return Finding(
                "project", "failed", f"the OAuth client of {file} is from project {owner}, not {number}", fix
            )
    if key or (files and number):
        return Finding("project", "ok", f"the topic and the credentials are both in {project}")
    return Finding("project", "unknown", "the credentials do not name their project; the watch check covers this")


async def _need(need: Need, pubsub: PubSubAdmin, fix: list[str]) -> Finding:
    try:
        problem = await need.problem(pubsub)
    except GoogleError as error:
        if isinstance(error, Rejected) and error.status == 403:
            return Finding(
                need.link, "unknown", f"no permission to check {need}", "Give --credentials of a Pub/Sub admin."
            )
        return Finding(need.link, "failed", f"{need}: {error}")
    return (
        Finding(need.link, "failed", f"{need} {problem}", shlex.join(fix))
        if problem
        else Finding(need.link, "ok", str(need))
    )


async def _other_publishers(pubsub: PubSubAdmin, topic: str) -> Finding | None:
    try:
        bindings = (await pubsub.policy(topic)).get("bindings", [])
    except GoogleError:
        return None  # the check of Gmail's own grant has said why
    others = [
        (member, binding["role"])
        for binding in bindings
        for member in binding.get("members", ())
        if binding["role"] in _ROLES_THAT_PUBLISH and member != f"serviceAccount:{GMAIL_PUBLISHER}"
    ]
    if not others:
        return Finding("publisher", "ok", "the topic's own policy lets nobody else publish")
    remove = ["gcloud", "pubsub", "topics", "remove-iam-policy-binding", topic]
    fix = "; ".join(shlex.join([*remove, f"--member={member}", f"--role={role}"]) for member, role in others)
    return Finding(
        "publisher", "warning", f"{_some([member for member, _ in others])} can also publish to {topic}", fix
    )


async def _databases(config: Config) -> AsyncIterator[Finding]:
    for table in config.destinations:
        if isinstance(table, Postgres):
            problem = await mirror.try_out(table)
            yield Finding("database", "failed" if problem else "ok", f"{table.name}: {problem or 'it can be written'}")


async def _daemon(daemon: ApiClient, config: Config, wait: float) -> AsyncIterator[Finding]:
    try:
        live = [
            mailbox for mailbox in (await daemon.get(route("mailboxes")))["mailboxes"] if mailbox["state"] == "live"
        ]
        # One that is in trouble, if there is any.
        probed = min(live, key=lambda mailbox: not mailbox["error"])["address"] if live and config.topic else ""
        probe = await daemon.post(route("mailboxes", probed, "probe"), wait=wait) if probed else None
        mailboxes = [
            mailbox for mailbox in (await daemon.get(route("mailboxes")))["mailboxes"] if mailbox["state"] != "stopped"
        ]
        concerns = (await daemon.get(route("health")))["concerns"]
    except GmaildError as error:
        yield Finding("daemon", "failed", str(error))
        return
    for concern in concerns:
        yield Finding(
            "daemon", "failed" if concern["source"] in ("storage", "subscription") else "warning", concern["error"]
        )
    for mailbox in mailboxes:
        if (
            mailbox["source"] == "api" and mailbox["state"] == "failed"
        ):  # the config does not name it, so it was not tried above
            yield Finding("mailboxes", "failed", f"{mailbox['address']}: {mailbox['error']}")
    if not config.topic:
        yield Finding("daemon", "ok", "it is running, and polls")
        return
    unwatched = defaultdict[str, list[str]](list)
    for mailbox in mailboxes:
        if mailbox["watch_error"] or not mailbox["watch_expires_at"]:
            unwatched[mailbox["watch_error"] or mailbox["error"] or mailbox["last_error"] or "not armed yet"].append(
                mailbox["address"]
            )
    for problem, addresses in unwatched.items():
        yield Finding("watch", "failed", f"{_some(addresses)}: {problem}")
    if mailboxes and not unwatched:
        yield Finding(
            "watch",
            "ok",
            f"{len(mailboxes)} armed; the first lapses at {min(mailbox['watch_expires_at'] for mailbox in mailboxes)}",
        )
    yield _round_trip(config, probed, probe, wait)


def _round_trip(config: Config, address: str, probe: dict[str, Any] | None, wait: float) -> Finding:
    if probe is None or probe["error"]:
        return Finding("round_trip", "unknown", "it needs a live mailbox with a working watch")
    if probe["seconds"] is not None:
        return Finding(
            "round_trip", "ok", f"Gmail's notification for {address} reached the daemon in {probe['seconds']:.2f} s"
        )
    fix = "Mend any failure above. Then check that no other program pulls from this subscription."
    if config.push:
        path = f"{config.push.url} reaches {config.push.listen}, with its path and its Authorization header"
        fix = f"Mend any failure above. Then check that {path}."
    return Finding("round_trip", "failed", f"Gmail's notification for {address} did not arrive within {wait:g} s", fix)


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
