"""The changes that the API and connect links ask for. Each is checked as the config file's tables are."""

import secrets
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec.structs import replace

from gmaild import model
from gmaild.config import schema
from gmaild.config.reader import from_json
from gmaild.config.secret_keys import keys_to_hide, marked_keys
from gmaild.config.values import Duration, Name, Selector
from gmaild.errors import ConfigError, GmaildError, NotNow
from gmaild.google.credentials import UserGrant
from gmaild.mail import query
from gmaild.mail.addresses import GMAIL_DOMAINS, canonical, domain_of
from gmaild.registry.entries import MailboxSecrets, digest
from gmaild.registry.from_config import registration_of
from gmaild.registry.registry import Registry
from gmaild.registry.snapshot import Edit, Row
from gmaild.store.admin import links
from gmaild.store.admin.links import Link
from gmaild.store.admin.registrations import DestinationRegistration, KeyRegistration, MailboxRegistration, Registration
from gmaild.store.delivery import events
from gmaild.store.sync import mailboxes
from gmaild.store.transaction import MailboxRef, Transaction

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


def in_seconds(body: Json, key: str) -> Json:
    """A program may give a duration as a number."""
    return body | ({key: f"{body[key]}s"} if type(body.get(key)) is int else {})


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


def _own_row(registry: Registry, kind: type[Row], name: str, source: str) -> Row:
    """The row that the API made, which is the only kind that it may change."""
    rows = [row for row in registry.snapshot.named(kind, name) if row.source == "api"]
    if source != "api" or not rows:
        where = "a directory" if source == "directory" else "the config file"
        raise NotNow(f"{name} comes from {where}. Change it there, and reload.")
    if (row := min(rows, key=lambda row: bool(row.removed_at))).removed_at:
        raise NotNow(f"{name} is being deleted. Try again once it has gone.")
    return row


def _own_mailbox(registry: Registry, address: str) -> MailboxRegistration:
    if not (entry := registry.snapshot.mailboxes.get(address)):
        raise NotNow(f"{address} has just been deleted.")
    if entry.presence == "removed":
        raise NotNow(f"{address} has left the config. Add it again to sync it, or purge it to erase its mail.")
    return _own_row(registry, MailboxRegistration, address, entry.settings.source)


def _left_the_config(registry: Registry, address: str) -> list[MailboxRegistration]:
    """Its row, which the API's row is about to replace."""
    return [row for row in registry.snapshot.named(MailboxRegistration, address) if row.removed_at]


async def add_mailbox(registry: Registry, body: Json) -> str:
    async with registry.lock:
        row = _mailbox_row(registry, body, None)
        entry = registry.snapshot.mailboxes.get(row.name)
        if entry and entry.presence != "removed":
            raise NotNow(f"{row.name} is {'there already' if entry.presence == 'present' else 'being deleted'}.")
        await registry.apply(Edit([row], _left_the_config(registry, row.name)))
        return row.name


async def change_mailbox(registry: Registry, address: str, changes: Json) -> None:
    async with registry.lock:
        before = _own_mailbox(registry, address)
        body = _merged(before.table | {"address": address}, changes, "address")
        body |= {"credentials": changes["credentials"]} if "credentials" in changes else {}
        await registry.apply(Edit([_mailbox_row(registry, body, before)]))


async def delete_mailbox(registry: Registry, address: str, now: float, *, revoke: bool) -> None:
    """Only marks it. Its reconciler does the rest, after a crash too."""
    async with registry.lock:
        rows = [row for row in registry.snapshot.named(MailboxRegistration, address) if row.source == "api"]
        row = rows[0] if rows and rows[0].removed_at else _own_mailbox(registry, address)
        if revoke and registry.maker.secrets_of(row) is None:
            raise NotNow(
                f"nothing was deleted, since its watch and its grant could not be ended: "
                f"{registry.maker.key_missing(address)} If it is lost, add revoke=false, or --keep-grant."
            )
        await registry.apply(Edit([replace(row, removed_at=row.removed_at or now, keeps_grant=not revoke)]))


async def forget_grants(registry: Registry, address: str, revoked: tuple[UserGrant, ...]) -> None:
    async with registry.lock:
        for row in registry.snapshot.named(MailboxRegistration, address):
            if row.sealed and (held := registry.maker.secrets_of(row)):
                own = MailboxSecrets() if held.credentials in revoked else held
                left = replace(own, retired=tuple(grant for grant in held.retired if grant not in revoked))
                await registry.apply(Edit([replace(row, sealed=_seal(registry, left))]))


def _mailbox_row(registry: Registry, body: Json, before: MailboxRegistration | None) -> MailboxRegistration:
    table = {key: value for key, value in body.items() if key != "credentials" and value is not None}
    settings = checked(table, schema.Mailbox)
    address = settings.address
    query.parse(settings.never_store)
    require_own(registry, address)
    row = replace(before or MailboxRegistration(name=address, source="api"), table=table | {"address": address})
    if "credentials" in body:
        try:
            grant = msgspec.convert(body["credentials"], UserGrant | None)
        except msgspec.ValidationError as error:
            raise Invalid(f"credentials is not an authorized_user object ({error}).") from None
        row = _with_grant(registry, row, grant, is_from_link=False)
    if _is_delegated(registry, row) and not registry.config.google.has_service_account:
        raise Invalid(
            f"google.service_account_file is missing: set it to reach {address} by delegation, or give credentials."
        )
    return row


def _with_grant(
    registry: Registry, row: MailboxRegistration, grant: UserGrant | None, *, is_from_link: bool
) -> MailboxRegistration:
    """The grant that it replaces is retired, if that came by a link. Google revokes all of a person's grants to a
    project at once, so one of the new grant's own project is left alone."""
    held = registry.maker.secrets_of(row) or MailboxSecrets()
    old = [*held.retired, *([held.credentials] if held.credentials and held.link else [])]
    retired = tuple(one for one in old if not grant or _project_of(one) != _project_of(grant))
    return replace(row, sealed=_seal(registry, MailboxSecrets(grant, is_from_link, retired)))


def _project_of(grant: UserGrant) -> str:
    return grant.client_id.partition("-")[0]  # a client's id begins with the number of its project


def _seal(registry: Registry, held: MailboxSecrets) -> bytes | None:
    return None if held == MailboxSecrets() else registry.maker.sealer.seal(msgspec.to_builtins(held))


def _is_delegated(registry: Registry, row: MailboxRegistration) -> bool:
    held = registry.maker.secrets_of(row)
    return held is not None and held.credentials is None


def require_own(registry: Registry, address: str) -> None:
    if (shard := registry.config.shard) and (owner := shard.owner_of(address)) != shard.index:
        raise NotNow(f"{address} belongs to shard {owner}, and this is {shard}. Ask that one.")


def row_for_link(registry: Registry, address: str, tags: list[str]) -> MailboxRegistration:
    """The row that a link would give its grant to. Raises if a link may not touch that mailbox."""
    known = registry.snapshot.mailboxes
    spellings = (name for name in known if canonical(name) == canonical(address))
    if address not in known and domain_of(address) in GMAIL_DOMAINS:
        address = next(spellings, address)
    entry = known.get(address)
    own_tags = entry.settings.tags if entry else frozenset()
    is_new = entry is None or entry.presence == "removed"
    if tags and (own_tags or not is_new) and own_tags != {tag.lower() for tag in tags}:
        raise NotNow(f"{address} has other tags, which a link cannot change.")
    if is_new:
        require_own(registry, address)
        table = {"address": address, "tags": tags or sorted(own_tags)}
        return MailboxRegistration(name=address, source="api", table=table)
    if _is_delegated(registry, row := _own_mailbox(registry, address)):
        raise NotNow(f"{address} is reached by delegation, and needs no link.")
    return row


async def connect_mailbox(registry: Registry, link: Link, address: str, grant: UserGrant) -> str:
    """It starts a mailbox that was stopped or purged, since its owner is told that it is connected."""
    async with registry.lock:
        row = row_for_link(registry, address, link.tags)
        checked(dict(row.table), schema.Mailbox)

        def announce(tx: Transaction) -> None:
            if not links.use(tx, link):
                raise LinkUsed("this link has been used.")
            owner = MailboxRef(mailboxes.key_of(tx.sql, row.name) or 0, row.name)
            if mailboxes.transition(tx, owner.key, "start") != "syncing":
                raise GmaildError(f"{row.name} is still being erased.")
            events.append(tx, owner, model.MailboxConnected, model.MailboxData(row.name))

        connected = _with_grant(registry, row, grant, is_from_link=True)
        await registry.apply(Edit([connected], _left_the_config(registry, row.name), announce))
        return row.name


async def add_destination(registry: Registry, body: Json) -> tuple[str, str | None]:
    """Its name, and its secret if one was made for it."""
    async with registry.lock:
        body, made = _with_new_secrets(registry, body)
        row = _destination_row(registry, body)
        if registry.snapshot.destination(row.name):
            raise NotNow(f"there is a destination {row.name!r} already.")
        await registry.apply(Edit([row]))
        return row.name, made.get("secret")


async def change_destination(registry: Registry, name: str, source: str, changes: Json) -> None:
    async with registry.lock:
        before = _own_row(registry, DestinationRegistration, name, source)
        is_locked = before.sealed and registry.maker.sealer.open(before.sealed) is None
        lacking = [setting for setting in before.sealed_settings if setting not in changes]
        again = ", ".join(lacking) or "its url and all its other secrets"
        locked = NotNow(f"{registry.maker.key_missing(name)} If that encryption key is lost, give {again} again.")
        if is_locked and lacking:  # they would be dropped unseen
            raise locked
        try:
            row = _destination_row(registry, _with_changes(registry, before, changes))
        except Invalid:
            if is_locked and not before.sealed_settings:
                raise locked from None
            raise
        await registry.apply(Edit([replace(row, id=before.id)]))


def unsaved_destination(registry: Registry, body: Json) -> schema.Destination:
    """A table that names a destination of the API is read as changes to that one."""
    rows = registry.snapshot.named(DestinationRegistration, str(body.get("name")))
    if before := next((row for row in rows if row.source == "api" and not row.removed_at), None):
        return _destination_table(registry, _with_changes(registry, before, body))
    return _destination_table(registry, _with_new_secrets(registry, {"name": "preview"} | body)[0])


def _with_new_secrets(registry: Registry, body: Json) -> tuple[Json, dict[str, str]]:
    body = {"kind": "webhook"} | {key: value for key, value in body.items() if value is not None}
    made = _kind(registry, body["kind"]).generated_secrets(body)
    return body | made, made


def _with_changes(registry: Registry, before: DestinationRegistration, changes: Json) -> Json:
    hidden = registry.maker.sealer.open(before.sealed) if before.sealed else {}
    stored: Json = before.table | (hidden or {}) | {"name": before.name, "kind": before.kind}
    # An inner table's secrets are never shown, so a change to its other keys must be able to leave them out.
    inner = keys_to_hide(kind := _kind(registry, before.kind)).difference(marked_keys(kind)).intersection(stored)
    merged = {key: _merged(stored[key], changes[key]) for key in inner if isinstance(changes.get(key), dict)}
    return _merged(stored, changes | merged, "name", "kind")


async def delete_destination(registry: Registry, name: str, source: str, now: float) -> None:
    async with registry.lock:
        await registry.apply(
            Edit([replace(_own_row(registry, DestinationRegistration, name, source), sealed=None, removed_at=now)])
        )
    await registry.forget_destinations(removed_before=0)


def _kind(registry: Registry, name: object) -> type[schema.Destination]:
    kinds = registry.config.kinds
    if not isinstance(name, str) or name not in kinds:
        raise Invalid("kind: expected one of " + ", ".join(f'"{known}"' for known in kinds))
    return kinds[name]


def _destination_table(registry: Registry, body: Json) -> schema.Destination:
    table = checked({key: value for key, value in body.items() if key != "kind"}, _kind(registry, body["kind"]))
    query.parse(table.query)
    try:
        table.check_from_api()
        table.check_against(registry.config)
        table.check_offline(registry.config.network)
    except (ValueError, ConfigError) as error:
        raise Invalid(str(error)) from None
    return table


def _destination_row(registry: Registry, body: Json) -> Registration:
    table = _destination_table(registry, body)
    del body["kind"]
    for other in registry.snapshot.destinations.values() if table.has_exclusive_target else ():
        if other.table and other.name != table.name and other.table.target == table.target:
            raise Invalid(f"{other.name} writes to that table already. Give this one its own schema.")
    hidden = {key: body.pop(key) for key in keys_to_hide(type(table)) if key in body}
    sealed = registry.maker.sealer.seal(hidden) if hidden else None
    return replace(registration_of(table, "api"), table=body, sealed=sealed, sealed_settings=sorted(hidden))


class KeyRequest(msgspec.Struct, kw_only=True):
    """With a `query`, the key sees only mail that matches it."""

    name: Name
    mailboxes: Annotated[list[Selector], schema.NOT_EMPTY]
    query: str = ""
    expires_in: Duration | None = None


async def add_key(registry: Registry, body: Json, now: float) -> tuple[str, str]:
    """Its name and its token."""
    if "token" in body:
        raise Invalid("token: gmaild makes it, so leave it out.")
    key, token = checked(in_seconds(body, "expires_in"), KeyRequest), secrets.token_urlsafe(32)
    query.parse(key.query)
    row = KeyRegistration(
        name=key.name,
        source="api",
        mailboxes=[selector.lower() for selector in key.mailboxes],
        digest=digest(token),
        query=key.query,
        expires_at=now + key.expires_in if key.expires_in else None,
    )
    async with registry.lock:
        if key.name in schema.RESERVED_KEY_NAMES:
            raise NotNow(f"the audit log uses the name {key.name!r} itself. Choose another.")
        if registry.snapshot.named(KeyRegistration, key.name):
            raise NotNow(f"there is an API key {key.name!r} already.")
        await registry.apply(Edit([row]))
    return key.name, token


async def delete_key(registry: Registry, name: str) -> None:
    async with registry.lock:
        _own_row(registry, KeyRegistration, name, "api")
        # After `adopt` there may be several, one from each old shard.
        await registry.apply(
            Edit(delete=[row for row in registry.snapshot.named(KeyRegistration, name) if row.source == "api"])
        )
