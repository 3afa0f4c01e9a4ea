"""Endpoints for read-only API keys."""

from msgspec import Struct

from gmaild.config.values import Name, Selector
from gmaild.registry import edits
from gmaild.registry.entries import KeyEntry
from gmaild.store.admin.registrations import KeyRegistration, Source
from gmaild.web.errors import HttpError
from gmaild.web.routing import Call, Endpoints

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
    rows = call.services.registry.snapshot.named(KeyRegistration, key.name)
    await edits.delete_key(call.services.registry, key.name)
    for row in (row for row in rows if row.source == "api"):
        await call.services.ledger.record("key.delete", str(row.digest))
    return key
