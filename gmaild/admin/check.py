"""Loads a config, and checks offline all that it names."""

from collections.abc import Callable
from pathlib import Path

from gmaild.config import Config, load
from gmaild.errors import ConfigError, GmaildError
from gmaild.google import credentials
from gmaild.intake.push import tls_context
from gmaild.mail import query


def load_checked(path: Path, shard_index: int | None = None) -> Config:
    config = load(path, shard_index)

    def check(key: str, test: Callable[..., object], value: object) -> None:
        try:
            if value:
                test(value)
        except GmaildError as error:
            raise ConfigError(f"{path}: {key}: {error}") from None

    check("google.service_account_file", credentials.read_service_account, config.google.service_account_file)
    check("push", tls_context, config.push)
    for mailbox in config.mailbox:
        if config.owns(mailbox.address):
            check(f"credentials_file of {mailbox.address}", credentials.read_user_grant, mailbox.credentials_file)
    for destination in config.destinations:
        check(f"query of {destination.name}", query.parse, destination.query)
    return config


def warnings(config: Config) -> list[str]:
    """What is allowed, and probably not meant."""
    found = []
    if not config.mailbox and not config.directory:
        found.append("there is no [[mailbox]] or [[directory]], so nothing will sync.")
    if config.google.topic and not config.topic:
        found.append("google.topic is set, but without [pull] or [push] gmaild only polls.")
    known = {mailbox.address for mailbox in config.mailbox}
    limited = [(item.name, item.mailboxes or []) for item in config.destinations] + [
        (key.name, key.mailboxes) for key in config.api.key
    ]
    for name, addresses in limited if not config.directory else ():
        found += [
            f"{name} names {address}, which is not a [[mailbox]]." for address in addresses if address not in known
        ]
    return found
