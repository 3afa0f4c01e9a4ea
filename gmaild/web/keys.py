"""Endpoints for read-only API keys."""

from datetime import datetime

from msgspec import Struct, structs

from gmaild.config.selection import Selection
from gmaild.registry import edits
from gmaild.registry.entries import KeyEntry
from gmaild.runtime.clock import to_datetime
from gmaild.store.admin.registrations import KeyRegistration, Source
from gmaild.web import filter_warnings
from gmaild.web.errors import HttpError
from gmaild.web.routing import Call, Endpoints

routes = Endpoints()


class Key(Struct):
    name: str
    mailboxes: list[str]
    source: Source
    query: str
    expires_at: datetime | None


class NewKey(Key):
    """`token` is shown only this once."""

    token: str
    warnings: list[str]


class KeyList(Struct):
    keys: list[Key]


def _shown(entry: KeyEntry) -> Key:
    expires_at = to_datetime(entry.expires_at) if entry.expires_at else None
    return Key(entry.name, sorted(entry.selection.entries), entry.source, entry.query_text, expires_at)


def _key(call: Call, name: str) -> Key:
    snapshot = call.services.registry.snapshot
    found = [snapshot.keys[str(row.digest)] for row in snapshot.named(KeyRegistration, name)]
    if not found:
        raise HttpError(404, f"there is no API key {name!r}. `gmaild key list` lists them.")
    return _shown(min(found, key=lambda entry: entry.source))


@routes.add("GET", "/v1/keys", "main token")
async def list_keys(call: Call) -> KeyList:
    """List the read-only keys."""
    return KeyList(list(map(_shown, call.services.registry.snapshot.keys.values())))


@routes.add("POST", "/v1/keys", "main token", body=edits.KeyRequest, status=201, audit="key.add")
async def add_key(call: Call) -> NewKey:
    """Make a read-only key."""
    call.target, token = await edits.add_key(call.services.registry, call.body, call.now)
    key = _key(call, call.target)
    warnings = await filter_warnings.of_filters(
        call.services, Selection.of(key.mailboxes), key.query, is_judged_on_arrival=False
    )
    return NewKey(**structs.asdict(key), token=token, warnings=warnings)


@routes.add("DELETE", "/v1/keys/{name}", "main token", audit="key.delete")
async def delete_key(call: Call) -> Key:
    """Revoke a key. Its streams end."""
    key = _key(call, call.request.match_info["name"])
    rows = call.services.registry.snapshot.named(KeyRegistration, key.name)
    await edits.delete_key(call.services.registry, key.name)
    for row in (row for row in rows if row.source == "api"):
        await call.services.revocations.record("key.delete", str(row.digest))
    return key
