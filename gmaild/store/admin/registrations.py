"""The registry's rows: one for each mailbox, destination and key."""

import json
from collections.abc import Iterable
from typing import Any, ClassVar, Literal

import msgspec

from gmaild.config.business_hours import Reminder
from gmaild.store.transaction import Sql, Transaction

Noun = Literal["mailbox", "destination", "key"]
Source = Literal["config", "directory", "api"]


class Registration(msgspec.Struct, frozen=True, kw_only=True):
    """These fields are columns. Those of a subclass are stored together, as JSON."""

    noun: ClassVar[Noun]
    name: str
    source: Source
    id: int = 0  # until it is stored
    digest: str | None = None  # of a key's token, or of where a destination sends to
    sealed: bytes | None = None
    removed_at: float | None = None


class MailboxRegistration(Registration, frozen=True, kw_only=True):
    """One from the config keeps its tags and its file here for after it has left: to end its watch, and to know who
    may still read its mail."""

    noun: ClassVar[Noun] = "mailbox"
    table: dict[str, Any] = {}
    credentials_file: str | None = None
    keeps_grant: bool = False  # when it is deleted


class DestinationRegistration(Registration, frozen=True, kw_only=True):
    """Beside its table it has all that routing needs, which goes on while its secrets are out of reach."""

    noun: ClassVar[Noun] = "destination"
    kind: str = "webhook"
    table: dict[str, Any] = {}  # without its secrets, and empty for one from the config
    events: list[str] | None = None
    mailboxes: list[str] | None = None
    query: str = ""
    once_per_mail: bool = False
    needs_content: bool = False
    remembers: bool = False
    reminder: Reminder | None = None
    sealed_settings: list[str] = []  # their names, for when the encryption key is lost


class KeyRegistration(Registration, frozen=True, kw_only=True):
    noun: ClassVar[Noun] = "key"
    mailboxes: list[str] = []
    query: str = ""
    expires_at: float | None = None


_COLUMNS = Registration.__struct_fields__
_TYPES: dict[str, type[Registration]] = {
    kind.noun: kind for kind in (MailboxRegistration, DestinationRegistration, KeyRegistration)
}
_HARMLESS: dict[str, Any] = {"mailboxes": [], "table": {"damaged": True}}  # it sees no mail, and fails its check


def load(sql: Sql, name: str | None = None) -> list[Registration]:
    found, query = [], f"SELECT kind, settings, {', '.join(_COLUMNS)} FROM registry WHERE name = coalesce(?, name)"
    for noun, settings, *values in sql.execute(f"{query} ORDER BY id", (name,)):
        columns = dict(zip(_COLUMNS, values, strict=True))
        try:
            found.append(msgspec.convert(json.loads(settings) | columns, _TYPES[noun]))
        except (ValueError, TypeError):
            found.append(msgspec.convert(_HARMLESS | columns, _TYPES[noun]))
    return found


def last_id(sql: Sql) -> int:
    row = sql.execute("SELECT seq FROM sqlite_sequence WHERE name = 'registry'").fetchone()
    return int(row[0]) if row else 0


def save(tx: Transaction, row: Registration) -> int:
    settings = msgspec.structs.asdict(row) | {"id": row.id or None}
    values = [settings.pop(column) for column in _COLUMNS]
    insert = (
        f"INSERT OR REPLACE INTO registry (kind, settings, {', '.join(_COLUMNS)}) VALUES (?, ?{', ?' * len(values)})"
    )
    tx.commit.has_erased |= bool(
        tx.sql.execute("SELECT 1 FROM registry WHERE id = ? AND sealed IS NOT NULL", (row.id,)).fetchone()
    )
    return tx.sql.execute(insert, (row.noun, json.dumps(settings, default=msgspec.to_builtins), *values)).lastrowid or 0


def delete(tx: Transaction, row: Registration) -> None:
    tx.sql.execute("DELETE FROM registry WHERE id = ?", (row.id,))
    tx.commit.has_erased = True


def save_own_domains(tx: Transaction, domains: Iterable[str]) -> None:
    """Here so that a search can tell what is internal without the config."""
    tx.sql.execute("DELETE FROM own_domains")
    tx.sql.executemany("INSERT OR IGNORE INTO own_domains (domain) VALUES (?)", [(name.lower(),) for name in domains])
