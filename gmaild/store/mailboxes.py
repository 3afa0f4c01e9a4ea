"""Each mailbox's cursor and progress, and its label names."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gmaild.mail.words import label_key
from gmaild.store.transaction import Owner, Sql, Transaction

ALL_MAIL = "*"  # stands for a label where the scope is `labels = []`
Trouble = Literal["access", "watch", "subscription", "unreachable", "quota", "silence"]
_JSON_COLUMNS = {"watch", "troubles", "coverage", "backfill", "resync"}


class Watch(Struct, frozen=True):
    topic: str
    labels: list[str]
    renewed_at: float
    expires_at: float
    credentials_file: str | None  # so that the watch can be ended after the mailbox has left the config


class Coverage(Struct, frozen=True):
    """How much of one scope label gmaild answers for."""

    configured_as: str  # so that a label is still followed after it is renamed
    since: float  # mail received from here on is announced
    backfilled_from: float | None = None


class Listing(Struct, frozen=True):
    """One walk through `messages.list`."""

    purpose: Literal["backfill", "missed", "compare"]
    label: str
    after: float


class Scan(Struct, frozen=True, kw_only=True):
    """The listings still to walk. It ends when they, and the fetches they led to, are done."""

    listings: list[Listing]
    page_token: str | None = None
    listed: int = 0  # ids so far in the first listing


class Backfill(Scan, frozen=True, kw_only=True):
    labels: list[str]
    window: float | None  # None is all mail
    start: float
    total: int = 0


class Resync(Scan, frozen=True, kw_only=True):
    newest_key: int  # rows above it were fetched after the resync began, and need no comparing


class MailboxRow(Struct):
    key: int
    address: str
    cursor: int | None = None
    enrolled_at: float = 0
    synced_at: float | None = None
    last_mail_at: float | None = None
    stopped: bool = False
    banned_until: float = 0
    renamed_to: str | None = None
    watch: Watch | None = None
    troubles: dict[Trouble, str] = {}
    coverage: dict[str, Coverage] = {}
    backfill: Backfill | None = None
    resync: Resync | None = None

    @property
    def owner(self) -> Owner:
        return Owner(self.key, self.address)

    @property
    def scope_since(self) -> float:
        """Mail received from here on arrived under the scope as it is now."""
        return max((covered.since for covered in self.coverage.values()), default=self.enrolled_at)


def load(sql: Sql) -> list[MailboxRow]:
    columns = MailboxRow.__struct_fields__
    rows = sql.execute(f"SELECT {', '.join(columns)} FROM mailboxes ORDER BY address")
    return [msgspec.convert(dict(map(_decode, columns, row)), MailboxRow, strict=False) for row in rows]


def _decode(column: str, value: Any) -> tuple[str, Any]:
    if value is not None and column in _JSON_COLUMNS:
        return column, msgspec.json.decode(value)
    return column, int(value) if value is not None and column == "cursor" else value


def _encode(column: str, value: object) -> object:
    if value is not None and column in _JSON_COLUMNS:
        return msgspec.json.encode(value).decode()
    return str(value) if value is not None and column == "cursor" else value


def create(tx: Transaction, addresses: Iterable[str]) -> list[MailboxRow]:
    insert = "INSERT INTO mailboxes (address) VALUES (?)"
    return [MailboxRow(tx.sql.execute(insert, (address,)).lastrowid or 0, address) for address in addresses]


def update(tx: Transaction, key: int, columns: dict[str, Any]) -> None:
    if columns:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        values = [_encode(column, value) for column, value in columns.items()]
        tx.sql.execute(f"UPDATE mailboxes SET {assignments} WHERE key = ?", (*values, key))


def troubles(sql: Sql, key: int) -> dict[Trouble, str]:
    (text,) = sql.execute("SELECT troubles FROM mailboxes WHERE key = ?", (key,)).fetchone()
    return msgspec.json.decode(text, type=dict[Trouble, str])


def save_synced_at(tx: Transaction, times: list[tuple[float, int]]) -> None:
    tx.sql.executemany("UPDATE mailboxes SET synced_at = ? WHERE key = ? AND cursor IS NOT NULL", times)


def reset(tx: Transaction, key: int) -> None:
    """As if it had never been enrolled."""
    tx.sql.execute("REPLACE INTO mailboxes (key, address) SELECT key, address FROM mailboxes WHERE key = ?", (key,))


def labels(sql: Sql, key: int) -> dict[str, str]:
    return dict(sql.execute("SELECT id, name FROM labels WHERE mailbox = ? ORDER BY name", (key,)).fetchall())


def save_labels(tx: Transaction, key: int, names: dict[str, str]) -> None:
    tx.sql.execute("DELETE FROM labels WHERE mailbox = ?", (key,))
    rows = [(key, label, name, label_key(name)) for label, name in names.items()]
    tx.sql.executemany("INSERT INTO labels VALUES (?, ?, ?, ?)", rows)
