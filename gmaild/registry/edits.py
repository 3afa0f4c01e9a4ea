"""The changes that the API and connect links ask for. Each is checked as the config file's tables are."""

import secrets
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from gmaild import model
from gmaild.config import schema
from gmaild.config.reader import from_json
from gmaild.config.secret_keys import keys_to_hide
from gmaild.errors import ConfigError, GmaildError, NotNow
from gmaild.google.credentials import UserGrant
from gmaild.mail import query
from gmaild.mail.addresses import canonical
from gmaild.registry.entries import digest
from gmaild.registry.from_config import filters_of
from gmaild.registry.registry import Edit, Registry
from gmaild.store.admin import registrations
from gmaild.store.admin.registrations import Kind, Link, Registration
from gmaild.store.delivery import events
from gmaild.store.sync import mailboxes
from gmaild.store.transaction import Owner, Transaction

Json = dict[str, Any]
T = TypeVar("T")


class Invalid(GmaildError):
    exit_status = 2


class LinkUsed(GmaildError):
    pass


def checked(table: Json, kind: type[T]) -> T:
    try:
        return from_json(table, kind)
    except ConfigError as error:
        raise Invalid(str(error)) from None


def _merged(stored: Json, changes: Json, *fixed: str) -> Json:
    """A null takes a key back to its default."""
    for key in fixed:
        if str(changes.get(key, stored[key])).lower() != stored[key].lower():
            raise Invalid(f"{key} cannot be changed. Delete this one, and make another.")
    return {
        key: value
        for key, value in (stored | changes | {key: stored[key] for key in fixed}).items()
        if value is not None
    }


def _own_row(registry: Registry, kind: Kind, name: str, source: str) -> Registration:
    row = registry.row(kind, name)
    if source != "api" or row is None:
        where = "a directory" if source == "directory" else "the config file"
        raise NotNow(f"{name} comes from {where}. Change it there, and reload.")
    if row.removed_at:
        raise NotNow(f"{name} is being deleted. Try again once it has gone.")
    return row


async def add_mailbox(registry: Registry, body: Json) -> str:
    async with registry.lock:
        row = _mailbox_row(registry, body)
        entry = registry.contents.mailboxes.get(row.name)
        if entry and entry.state != "removed":
            raise NotNow(f"{row.name} {'is there already' if entry.state == 'present' else 'is still being deleted'}.")
        removed = registry.row("mailbox", row.name, by_api=False)
        unstop = partial(mailboxes.unstop_if_empty, key=entry.key) if entry else None
        await registry.apply(Edit([row], [removed] if removed else [], unstop))
        return row.name


async def change_mailbox(registry: Registry, address: str, changes: Json) -> None:
    async with registry.lock:
        before = _own_row(registry, "mailbox", address, registry.contents.mailboxes[address].settings.source)
        kept = None if "credentials" in changes else before.sealed
        await registry.apply(
            Edit([replace(_mailbox_row(registry, _merged(before.settings, changes, "address"), kept), id=before.id)])
        )


async def delete_mailbox(registry: Registry, address: str, now: float) -> None:
    """Only marks it. The supervisor does the rest, after a crash too."""
    async with registry.lock:
        entry = registry.contents.mailboxes[address]
        if entry.state != "deleted":
            await registry.apply(
                Edit([replace(_own_row(registry, "mailbox", address, entry.settings.source), removed_at=now)])
            )


def _mailbox_row(registry: Registry, body: Json, sealed: bytes | None = None) -> Registration:
    settings = {key: value for key, value in body.items() if key != "credentials" and value is not None}
    address = checked(settings, schema.Mailbox).address
    require_own(registry, address)
    if (given := body.get("credentials")) is not None:
        try:
            grant = msgspec.convert(given, UserGrant)
        except msgspec.ValidationError as error:
            raise Invalid(f"credentials is not an authorized_user object ({error}).") from None
        sealed = registry.builder.sealer.seal({"credentials": msgspec.to_builtins(grant)})
    if not sealed and not registry.config.google.has_service_account:
        raise Invalid(
            f"google.service_account_file is missing: set it to reach {address} by delegation, or give credentials."
        )
    return Registration("mailbox", address, "api", settings | {"address": address}, sealed=sealed)


def require_own(registry: Registry, address: str) -> None:
    if (shard := registry.config.shard) and (owner := shard.owner_of(address)) != shard.index:
        raise NotNow(f"{address} belongs to shard {owner}, and this is {shard}. Ask that one.")


def reconnectable(registry: Registry, address: str, tags: list[str]) -> Registration | None:
    """The mailbox that a link would connect again, if there is one. Raises if a link may not touch it."""
    entry = next(
        (entry for name, entry in registry.contents.mailboxes.items() if canonical(name) == canonical(address)), None
    )
    if entry is None:
        require_own(registry, address)
        return None
    row = _own_row(registry, "mailbox", entry.settings.address, entry.settings.source)
    if not row.sealed:
        raise NotNow(f"{row.name} is reached by delegation, and needs no link.")
    if tags and entry.settings.tags != {tag.lower() for tag in tags}:
        raise NotNow(f"{row.name} is connected under other tags, which a link cannot change.")
    return row


async def connect_mailbox(registry: Registry, link: Link, address: str, grant: UserGrant) -> str:
    async with registry.lock:
        row = reconnectable(registry, address, link.tags) or Registration(
            "mailbox", address, "api", {"address": address, "tags": link.tags}
        )
        checked(dict(row.settings), schema.Mailbox)
        sealed = registry.builder.sealer.seal({"credentials": msgspec.to_builtins(grant), "link": True})

        def announce(tx: Transaction) -> None:
            if not registrations.use_link(tx, link):
                raise LinkUsed("this link has been used.")
            owner = Owner(mailboxes.keys(tx.sql)[row.name], row.name)
            events.append(tx, owner, model.MailboxConnected, model.MailboxData(row.name))

        await registry.apply(Edit([replace(row, sealed=sealed)], then=announce))
        return row.name


async def add_destination(registry: Registry, body: Json) -> tuple[str, str | None]:
    """Its name, and its secret if one was made for it."""
    async with registry.lock:
        body = {"kind": "webhook"} | {key: value for key, value in body.items() if value is not None}
        made = _kind(registry, body["kind"]).generated_secrets(body)
        row = _destination_row(registry, body | made)
        if registry.contents.destination(row.name):
            raise NotNow(f"there is a destination {row.name!r} already.")
        await registry.apply(Edit([row]))
        return row.name, made.get("secret")


async def change_destination(registry: Registry, name: str, source: str, changes: Json) -> None:
    async with registry.lock:
        before = _own_row(registry, "destination", name, source)
        hidden = (before.sealed and registry.builder.sealer.open(before.sealed)) or {}
        stored = before.settings["table"] | hidden | {"kind": before.settings["kind"]}
        await registry.apply(
            Edit([replace(_destination_row(registry, _merged(stored, changes, "name", "kind")), id=before.id)])
        )


async def delete_destination(registry: Registry, name: str, source: str, now: float) -> None:
    async with registry.lock:
        await registry.apply(
            Edit([replace(_own_row(registry, "destination", name, source), sealed=None, removed_at=now)])
        )
    await registry.forget_destinations(removed_before=0)


def _kind(registry: Registry, name: object) -> type[schema.Destination]:
    kinds = registry.config.kinds
    if not isinstance(name, str) or name not in kinds:
        raise Invalid("kind: expected one of " + ", ".join(f'"{known}"' for known in kinds))
    return kinds[name]


def _destination_row(registry: Registry, body: Json) -> Registration:
    table = checked(body, _kind(registry, body.pop("kind")))
    query.parse(table.query)
    try:
        table.check_from_api()
        table.check_against(registry.config)
        table.check_offline(registry.config.network)
    except (ValueError, ConfigError) as error:
        raise Invalid(str(error)) from None
    hidden = {key: body.pop(key) for key in keys_to_hide(type(table)) if key in body}
    sealed = registry.builder.sealer.seal(hidden) if hidden else None
    return Registration("destination", table.name, "api", filters_of(table) | {"table": body}, sealed=sealed)


async def add_key(registry: Registry, body: Json) -> tuple[str, str]:
    """Its name and its token."""
    if "token" in body:
        raise Invalid("token: gmaild makes it, so leave it out.")
    key = checked(body | {"token": secrets.token_urlsafe(32)}, schema.ApiKey)
    async with registry.lock:
        if key.name == "main" or any(entry.name == key.name for entry in registry.contents.keys.values()):
            raise NotNow(f"there is a key {key.name!r} already.")
        await registry.apply(
            Edit([Registration("key", key.name, "api", {"mailboxes": key.mailboxes}, digest(key.token))])
        )
    return key.name, key.token


async def delete_key(registry: Registry, name: str) -> None:
    async with registry.lock:
        _own_row(registry, "key", name, "api")
        # After `adopt` there may be several, one from each old shard.
        await registry.apply(Edit(delete=registry.rows("key", name)))
