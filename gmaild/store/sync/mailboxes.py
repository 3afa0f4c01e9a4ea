"""Each mailbox's cursor and progress, and its label names."""

import json
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gmaild.mail.words import label_key
from gmaild.problems import MailboxCode, Problem
from gmaild.store.mail import change_log
from gmaild.store.sync import lifecycle
from gmaild.store.sync.lifecycle import Act, State
from gmaild.store.transaction import MailboxRef, Sql, Transaction

ALL_MAIL = "*"  # stands for a label where the scope is `labels = []`
_JSON_COLUMNS = {"watch", "problems", "coverage", "backfill", "resync"}


class Watch(Struct, frozen=True):
    topic: str
    labels: list[str]
    renewed_at: float
    expires_at: float


class Coverage(Struct, frozen=True):
    """How much of one scope label gmaild answers for."""

    configured_as: str  # so that a label is still followed after it is renamed
    since: float  # mail received from here on is announced
    backfilled_from: float | None = None


class Listing(Struct, frozen=True):
    """One walk through `messages.list`."""

    purpose: Literal["backfill", "missed", "older", "overlap", "compare", "sweep"]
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
    stored: int = 0


class MailboxRow(Struct, frozen=True):
    key: int
    address: str
    cursor: int | None = None
    enrolled_at: float = 0
    synced_at: float | None = None
    last_mail_at: float | None = None
    state: State = "syncing"
    banned_until: float = 0
    renamed_to: str | None = None
    watch: Watch | None = None
    problems: dict[MailboxCode, Problem] = {}
    coverage: dict[str, Coverage] = {}
    backfill: Backfill | None = None
    resync: Resync | None = None
    swept_at: float | None = None
    swept_messages: int = 0

    @property
    def owner(self) -> MailboxRef:
        return MailboxRef(self.key, self.address)


def load(sql: Sql, keys: Iterable[int] | None = None) -> list[MailboxRow]:
    columns = MailboxRow.__struct_fields__
    chosen = "?1 IS NULL" if keys is None else "key IN (SELECT value FROM json_each(?1))"
    statement = f"SELECT {', '.join(columns)} FROM mailboxes WHERE {chosen} ORDER BY address"
    rows = sql.execute(statement, (None if keys is None else json.dumps(list(keys)),))
    return [msgspec.convert(dict(map(_decode, columns, row)), MailboxRow, strict=False) for row in rows]


def _decode(column: str, value: Any) -> tuple[str, Any]:
    if value is not None and column in _JSON_COLUMNS:
        return column, msgspec.json.decode(value)
    return column, int(value) if value is not None and column == "cursor" else value


def _encode(column: str, value: object) -> object:
    if value is not None and column in _JSON_COLUMNS:
        return msgspec.json.encode(value).decode()
    return str(value) if value is not None and column == "cursor" else value


def key_of(sql: Sql, address: str) -> int | None:
    row = sql.execute("SELECT key FROM mailboxes WHERE address = ?", (address,)).fetchone()
    return int(row[0]) if row else None


def keys(sql: Sql) -> dict[str, int]:
    return dict(sql.execute("SELECT address, key FROM mailboxes").fetchall())


def create(tx: Transaction, address: str) -> int:
    return tx.sql.execute("INSERT INTO mailboxes (address) VALUES (?)", (address,)).lastrowid or 0


def _set(tx: Transaction, key: int, /, **columns: object) -> None:
    assignments = ", ".join(f"{column} = ?" for column in columns)
    tx.sql.execute(f"UPDATE mailboxes SET {assignments} WHERE key = ?", (*map(_encode, columns, columns.values()), key))


def enrol(tx: Transaction, key: int, cursor: int, enrolled_at: float) -> None:
    _set(tx, key, cursor=cursor, enrolled_at=enrolled_at)


def advance_cursor(tx: Transaction, key: int, cursor: int, synced_at: float | None) -> None:
    _set(tx, key, cursor=cursor, synced_at=synced_at)


def save_synced_at(tx: Transaction, times: list[tuple[float, int]]) -> None:
    tx.sql.executemany("UPDATE mailboxes SET synced_at = ? WHERE key = ? AND cursor IS NOT NULL", times)


def save_last_mail_at(tx: Transaction, key: int, at: float) -> None:
    _set(tx, key, last_mail_at=at)


def save_watch(tx: Transaction, key: int, watch: Watch | None) -> None:
    _set(tx, key, watch=watch)


def save_backfill(tx: Transaction, key: int, coverage: dict[str, Coverage], backfill: Backfill | None) -> None:
    _set(tx, key, coverage=coverage, backfill=backfill)


def save_resync(tx: Transaction, key: int, resync: Resync | None) -> None:
    _set(tx, key, resync=resync)


def save_swept_at(tx: Transaction, key: int, at: float) -> None:
    _set(tx, key, swept_at=at)


def count_swept(tx: Transaction, key: int, found: int) -> None:
    tx.sql.execute("UPDATE mailboxes SET swept_messages = swept_messages + ? WHERE key = ?", (found, key))


def transition(tx: Transaction, key: int, act: Act) -> State | None:
    """The only writer of a mailbox's state. None if the mailbox has been forgotten."""
    if not (row := tx.sql.execute("SELECT state, cursor, address FROM mailboxes WHERE key = ?", (key,)).fetchone()):
        return None
    if (state := lifecycle.after(row[0], act, has_mail=row[1] is not None)) != row[0]:
        _set(tx, key, state=state)
        tx.commit.states[row[2]] = state
    return state


def save_ban(tx: Transaction, key: int, until: float) -> None:
    _set(tx, key, banned_until=until)


def save_renamed_to(tx: Transaction, key: int, address: str | None) -> None:
    _set(tx, key, renamed_to=address)


def problems(sql: Sql, key: int) -> dict[MailboxCode, Problem]:
    row = sql.execute("SELECT problems FROM mailboxes WHERE key = ?", (key,)).fetchone()
    return msgspec.json.decode(row[0] if row else "{}", type=dict[MailboxCode, Problem])


def save_problems(tx: Transaction, key: int, found: dict[MailboxCode, Problem]) -> None:
    _set(tx, key, problems=found)


def finish_erasing(tx: Transaction, key: int) -> MailboxRow:
    """Leaves only what is still true at Google."""
    [row] = load(tx.sql, [key])
    overwrite(tx, MailboxRow(key, row.address, state=row.state, watch=row.watch, banned_until=row.banned_until))
    transition(tx, key, "finish_erasing")
    return load(tx.sql, [key])[0]


def overwrite(tx: Transaction, row: MailboxRow) -> None:
    _set(tx, row.key, **msgspec.structs.asdict(row))


def labels(sql: Sql, key: int) -> dict[str, str]:
    return dict(sql.execute("SELECT id, name FROM labels WHERE mailbox = ? ORDER BY name", (key,)).fetchall())


def save_labels(tx: Transaction, key: int, names: dict[str, str]) -> None:
    tx.sql.execute("DELETE FROM labels WHERE mailbox = ?", (key,))
    rows = [(key, label, name, label_key(name)) for label, name in names.items()]
    tx.sql.executemany("INSERT INTO labels (mailbox, id, name, search_name) VALUES (?, ?, ?, ?)", rows)
    change_log.note(tx, key, None)  # a message shows its labels' names
