"""Loads a config, and checks offline all that it names."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from gmaild.config import Config, reader, schema
from gmaild.config.selection import TAG, Selection
from gmaild.config.values import is_loopback
from gmaild.delivery.kinds import FULL_CONFIG
from gmaild.delivery.kinds.archive import Archive
from gmaild.errors import ConfigError, GmaildError
from gmaild.google import credentials
from gmaild.mail import query, query_warnings
from gmaild.net.listeners import tls_context
from gmaild.net.outgoing import Network
from gmaild.sync.scope import exclusion_hint


def load(path: Path, shard_index: int | None = None, *, may_be_empty: bool = True) -> Config:
    return reader.load(FULL_CONFIG, path, shard_index, may_be_empty=may_be_empty)


def load_checked(
    path: Path, shard_index: int | None = None, *, with_logins: bool = True, may_be_empty: bool = True
) -> Config:
    """The daemon does without `with_logins`: there, a bad credentials_file fails its own mailbox and no other."""
    config = load(path, shard_index, may_be_empty=may_be_empty)
    network = Network(config.network)

    def check(key: str, test: Callable[..., object], value: object) -> None:
        try:
            if value:
                test(value)
        except GmaildError as error:
            raise ConfigError(f"{path}: {key}: {error}") from None

    check("google.service_account_file", credentials.read_service_account, config.google.service_account_file)
    check("network.ca_file", lambda _: network.tls, config.network.ca_file)
    check("connect.client_file", credentials.read_web_client, config.connect and config.connect.client_file)
    for name in ("push", "api", "connect"):
        check(name, partial(tls_context, name), getattr(config, name))
    for mailbox in config.mailbox if with_logins else ():
        if config.owns(mailbox.address):
            check(f"credentials_file of {mailbox.address}", credentials.read_user_grant, mailbox.credentials_file)
    for key in config.api.key:
        check(f"query of the API key {key.name}", query.parse, key.query)
    check("sync.never_store", query.parse, config.sync.never_store)
    for name, table in _tables_with_a_scope(config):
        check(f"never_store of {name}", query.parse, table.never_store)
    for destination in config.destinations:
        check(f"query of {destination.name}", query.parse, destination.query)
        check(f"{destination.kind} {destination.name}", destination.check_offline, config.network)
    return config


def _tables_with_a_scope(config: Config) -> list[tuple[str, schema.Overrides]]:
    return [*((one.address, one) for one in config.mailbox), *((one.name, one) for one in config.directory)]


def warnings(config: Config) -> Iterator[str]:
    """What is allowed, and probably not meant."""
    if not (config.mailbox or config.directory or config.connect):
        yield "there is no [[mailbox]] or [[directory]], so nothing will sync unless it is added through the API."
    if config.google.topic and not config.topic:
        yield "google.topic is set, but without [pull] or [push] gmaild only polls."
    if not (is_loopback(config.api.listen.host) or config.api.certificate_file):
        yield f"the API is on {config.api.listen} in plain HTTP, which shows tokens and mail. Set api.certificate_file."
    for labels in (config.sync.labels, *(table.labels or [] for _, table in _tables_with_a_scope(config))):
        yield from filter(None, map(exclusion_hint, labels))
    known = {mailbox.address for mailbox in config.mailbox}
    limited = [(item.name, item.mailboxes or []) for item in (*config.destinations, *config.api.key)]  # type: ignore[attr-defined]
    tags = {TAG + tag.lower() for _, table in _tables_with_a_scope(config) for tag in table.tags or ()}
    for name, entries in limited:
        for entry in entries:
            if entry.startswith(TAG) and entry.lower() not in tags and not config.connect:
                yield f"{name} names {entry}, and no mailbox in this file has that tag."
            elif not (entry.startswith(TAG) or config.directory or _matches_any(entry, known)):
                yield f"{name} names {entry}, which {'matches no' if '*' in entry else 'is not a'} [[mailbox]]."
    yield from (f"{one.name}: {warning}" for one in config.destinations for warning in one.warnings())
    filters = [(one.name, one.query, one.judges_on_arrival) for one in config.destinations]
    for name, text, on_arrival in [*filters, *((key.name, key.query, False) for key in config.api.key)]:
        yield from (f"{name}: {one}" for one in query_warnings.of_filter(text, is_judged_on_arrival=on_arrival))
    for _, table in _tables_with_a_scope(config):
        rules = (query.parse(rule) for rule in (config.sync.never_store, table.never_store) if rule)
        if (table.content or config.sync.content) == "headers" and any(map(query.looks_at_body, rules)):
            yield query_warnings.BLIND_RULE
            break
    has_archive = any(isinstance(destination, Archive) for destination in config.destinations)
    if has_archive and "headers" in (config.sync.content, *(mailbox.content for mailbox in config.mailbox)):
        yield 'an archive cannot save the mail of a mailbox with content = "headers". Leave it out of its `mailboxes`.'


def _matches_any(entry: str, addresses: set[str]) -> bool:
    return entry == "*" or any(Selection.of([entry.lower()]).covers(address, ()) for address in addresses)
