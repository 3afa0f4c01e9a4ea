"""The rows that describe stored messages."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from gmaild.clock import to_datetime
from gmaild.model import Content, Message, Summary
from gmaild.store import bodies
from gmaild.store.transaction import Owner, Sql, Transaction

SELECT = """
    SELECT m.key, m.mailbox, b.address, m.id, m.thread_id, m.labels, m.received_at, m.size, m.content, m.summary
    FROM messages m CROSS JOIN mailboxes b ON b.key = m.mailbox
"""
_SYSTEM_LABELS = {"INBOX", "UNREAD", "STARRED", "IMPORTANT", "SENT", "DRAFT", "SPAM", "TRASH", "CHAT"}
_SYSTEM_LABELS |= {f"CATEGORY_{name}" for name in ("PERSONAL", "SOCIAL", "PROMOTIONS", "UPDATES", "FORUMS")}
_summaries = msgspec.json.Decoder(Summary)


def is_system_label(label: str) -> bool:
    return label in _SYSTEM_LABELS


class Stored(NamedTuple):
    """What sync needs to know of a message."""

    key: int
    labels: frozenset[str]
    version: int
    announced: bool
    content: Content
    received_at: float


class Fetched(NamedTuple):
    """A message on its way in."""

    id: str
    thread_id: str
    labels: frozenset[str]
    version: int
    received_at: float
    size: int
    content: Content
    summary: Summary
    body: bodies.Body | None


def _join(labels: Iterable[str]) -> str:
    return f" {' '.join(sorted(labels))} "


def stored(sql: Sql, mailbox: int, ids: Iterable[str]) -> dict[str, Stored]:
    rows = sql.execute(
        """SELECT id, key, labels, version, announced, content, received_at FROM messages
           WHERE mailbox = ? AND id IN (SELECT value FROM json_each(?))""",
        (mailbox, json.dumps(list(ids))),
    )
    return {
        message_id: Stored(key, frozenset(labels.split()), int(version), bool(announced), content, received_at)
        for message_id, key, labels, version, announced, content, received_at in rows
    }


def tombstoned(sql: Sql, mailbox: int, ids: Iterable[str]) -> set[str]:
    query = "SELECT id FROM tombstones WHERE mailbox = ? AND id IN (SELECT value FROM json_each(?))"
    return {message_id for (message_id,) in sql.execute(query, (mailbox, json.dumps(list(ids))))}


def insert(tx: Transaction, mailbox: int, message: Fetched, announced: bool) -> int:
    identity = (mailbox, message.id, message.thread_id)
    state = (_join(message.labels), str(message.version), announced, message.content)
    facts = (message.received_at, message.size, len(message.summary.attachments), msgspec.json.encode(message.summary))
    cursor = tx.sql.execute("INSERT INTO messages VALUES (NULL, ?,?,?, ?,?,?,?, ?,?,?,?)", identity + state + facts)
    key = cursor.lastrowid or 0
    if message.body:
        bodies.insert(tx, key, message.body)
    return key


def update(tx: Transaction, row: Stored) -> None:
    tx.sql.execute(
        "UPDATE messages SET labels = ?, version = ?, announced = ? WHERE key = ?",
        (_join(row.labels), str(row.version), row.announced, row.key),
    )


def erase(tx: Transaction, key: int) -> None:
    bodies.erase(tx, key)
    tx.sql.execute("DELETE FROM messages WHERE key = ?", (key,))


def from_row(sql: Sql, row: tuple[Any, ...]) -> Message:
    """For a row of SELECT."""
    _, mailbox, address, message_id, thread_id, joined_labels, received_at, size, content, summary = row
    labels = joined_labels.split()
    return Message(
        **msgspec.structs.asdict(_summaries.decode(summary)),
        mailbox=address,
        id=message_id,
        thread_id=thread_id,
        labels=labels,
        label_names=_names(sql, mailbox, labels),
        received_at=to_datetime(received_at),
        size=size,
        content=content,
    )


def from_fetched(sql: Sql, owner: Owner, message: Fetched) -> Message:
    """What `by_key` would read back."""
    labels = sorted(message.labels)
    return Message(
        **msgspec.structs.asdict(message.summary),
        mailbox=owner.address,
        id=message.id,
        thread_id=message.thread_id,
        labels=labels,
        label_names=_names(sql, owner.key, labels),
        received_at=to_datetime(message.received_at),
        size=message.size,
        content=message.content,
    )


def _names(sql: Sql, mailbox: int, labels: list[str]) -> dict[str, str]:
    query = "SELECT id, name FROM labels WHERE mailbox = ? AND id IN (SELECT value FROM json_each(?))"
    made_by_user = [label for label in labels if not is_system_label(label)]
    return dict(sql.execute(query, (mailbox, json.dumps(made_by_user))).fetchall()) if made_by_user else {}


def by_key(sql: Sql, key: int) -> Message:
    return from_row(sql, sql.execute(f"{SELECT} WHERE m.key = ?", (key,)).fetchone())


def with_raw(sql: Sql, key: int) -> tuple[Message, bytes | None] | None:
    """None if it has been erased."""
    if row := sql.execute(f"{SELECT} WHERE m.key = ?", (key,)).fetchone():
        message = from_row(sql, row)
        return message, bodies.raw(sql, message.mailbox, message.id)
    return None


def by_id(sql: Sql, mailbox: str, message_id: str) -> Message | None:
    where = "m.mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND m.id = ?"
    row = sql.execute(f"{SELECT} WHERE {where}", (mailbox, message_id)).fetchone()
    return from_row(sql, row) if row else None


def thread(sql: Sql, mailbox: str, thread_id: str, limit: int) -> list[Message]:
    """The newest `limit` messages, oldest first."""
    where = "m.mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND m.thread_id = ?"
    order = "+m.received_at DESC, m.key DESC"  # the plus keeps SQLite off the index by time
    rows = sql.execute(f"{SELECT} WHERE {where} ORDER BY {order} LIMIT ?", (mailbox, thread_id, limit)).fetchall()
    return [from_row(sql, row) for row in reversed(rows)]
