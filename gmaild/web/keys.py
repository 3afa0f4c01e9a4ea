"""Endpoints for read-only keys, and the log of what was done with each."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from gmaild.config.values import Name, Selector
from gmaild.registry import edits
from gmaild.registry.entries import KeyEntry
from gmaild.runtime.clock import to_datetime
from gmaild.store.admin import audit
from gmaild.store.admin.registrations import KeyRegistration, Source
from gmaild.web.destinations import catch_up
from gmaild.web.errors import HttpError
from gmaild.web.routing import Call, Endpoints, Limit, Parameters, Seq

routes = Endpoints()


class KeyRequest(Struct):
    name: Name
    mailboxes: list[Selector]


class Key(Struct):
    name: str
    mailboxes: list[str]
    source: Source


class NewKey(Key):
    """`token` is shown only this once."""

    token: str


class KeyList(Struct):
    keys: list[Key]


class AuditEntry(Struct):
    id: int
    at: datetime
    key: str
    action: str
    target: str


class AuditLog(Struct):
    """Newest first."""

    entries: list[AuditEntry]


class AuditParameters(Parameters):
    key: str | None = None
    mailbox: str | None = None
    before: Annotated[Seq, Meta(description="The `id` of an earlier entry, for those older than it.")] | None = None
    limit: Limit = 100


class ExportParameters(Parameters):
    count: Seq
    mailbox: list[str] = []


def _shown(entry: KeyEntry) -> Key:
    return Key(entry.name, sorted(entry.selection.entries), entry.source)


def _key(call: Call, name: str) -> Key:
    snapshot = call.services.registry.snapshot
    found = [snapshot.keys[str(row.digest)] for row in snapshot.named(KeyRegistration, name)]
    if not found:
        raise HttpError(404, f"there is no key {name!r}. `gmaild key list` lists them.")
    return _shown(min(found, key=lambda entry: entry.source))


@routes.add("GET", "/v1/keys", "main token")
async def list_keys(call: Call) -> KeyList:
    """List the read-only keys."""
    return KeyList(list(map(_shown, call.services.registry.snapshot.keys.values())))


@routes.add("POST", "/v1/keys", "main token", body=KeyRequest, status=201, audit="key.add")
async def add_key(call: Call) -> NewKey:
    """Make a read-only key."""
    call.target, token = await edits.add_key(call.services.registry, call.body)
    key = _key(call, call.target)
    return NewKey(key.name, key.mailboxes, key.source, token)


@routes.add("DELETE", "/v1/keys/{name}", "main token", audit="key.delete")
async def delete_key(call: Call) -> Key:
    """Revoke a key. Its streams end."""
    key = _key(call, call.request.match_info["name"])
    await edits.delete_key(call.services.registry, key.name)
    return key


@routes.add("GET", "/v1/audit", "main token")
async def list_audit_entries(call: Call, asked: AuditParameters) -> AuditLog:
    """Who read, searched or changed what."""
    await catch_up(call.services)
    rows = await call.services.readers.read(
        audit.newest, asked.key, asked.mailbox and asked.mailbox.lower(), asked.before, asked.limit
    )
    return AuditLog([AuditEntry(row.id, to_datetime(row.at), row.key, row.action, row.target) for row in rows])


@routes.add("POST", "/v1/audit/exports", "main token")
async def record_export(call: Call, asked: ExportParameters) -> AuditLog:
    """`gmaild export` reads the database itself, and says so here."""
    for address in [call.mailbox(address).address for address in asked.mailbox] or [""]:
        call.audit("export", f"{asked.count} messages of {address or 'every mailbox'}", address)
    return await list_audit_entries(call, AuditParameters(limit=len(asked.mailbox) or 1))
