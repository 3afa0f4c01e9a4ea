"""The rows that describe stored messages."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from gmaild.mail.packing import Fetched, Packed
from gmaild.mail.unparsed import Unparsed
from gmaild.model import Content, Message, Summary
from gmaild.runtime.clock import to_datetime
from gmaild.store.delivery import claims
from gmaild.store.mail import bodies, change_log, conversations, documents
from gmaild.store.mail.tombstones import Labelled
from gmaild.store.paging import within_page_limit
from gmaild.store.transaction import MailboxRef, Sql, Transaction

SELECT = """
    SELECT m.key, m.mailbox, b.address, m.id, m.thread_id, m.labels, m.received_at, m.size, m.content, m.summary,
        (SELECT at FROM deleted WHERE key = m.key), m.conversation
    FROM messages m CROSS JOIN mailboxes b ON b.key = m.mailbox
"""
IS_IN_GMAIL = "NOT EXISTS (SELECT 1 FROM deleted WHERE key = m.key)"
IS_NOT_HELD = "NOT EXISTS (SELECT 1 FROM deleted WHERE key = m.key AND NOT is_kept)"  # so a reader may see it
_SYSTEM_LABELS = {"INBOX", "UNREAD", "STARRED", "IMPORTANT", "SENT", "DRAFT", "SPAM", "TRASH", "CHAT"}
_SYSTEM_LABELS |= {f"CATEGORY_{name}" for name in ("PERSONAL", "SOCIAL", "PROMOTIONS", "UPDATES", "FORUMS")}
decode_summary = msgspec.json.Decoder(Summary).decode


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


class Located(NamedTuple):
    key: int
    owner: MailboxRef
    message: Message


def _join(labels: Iterable[str]) -> str:
    return f" {' '.join(sorted(labels))} "


def stored(sql: Sql, mailbox: int, ids: Iterable[str]) -> dict[str, Stored]:
    found = sql.execute(
        f"""SELECT id, key, labels, version, announced, content, received_at FROM messages m
           WHERE mailbox = ? AND id IN (SELECT value FROM json_each(?)) AND {IS_IN_GMAIL}""",
        (mailbox, json.dumps(list(ids))),
    )
    return {
        message_id: Stored(key, frozenset(labels.split()), int(version), bool(announced), content, received_at)
        for message_id, key, labels, version, announced, content, received_at in found
    }


def insert(tx: Transaction, owner: MailboxRef, message: Fetched, announced: bool) -> tuple[int, str | None]:
    """Returns its key and its conversation."""
    summary = message.summary
    position = conversations.Position(owner.address, owner.key, message.id, message.thread_id)
    membership = conversations.choose(tx.sql, position, summary) if message.content != "unavailable" else None
    conversation = membership.conversation if membership else None
    statement = """INSERT INTO messages (mailbox, id, thread_id, labels, version, announced, content, received_at, size,
                   attachments, unparsed, summary, conversation, correspondent, role)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
    state = (_join(message.labels), str(message.version), announced, message.content, message.received_at, message.size)
    part = (conversation, conversations.correspondent_of(summary), conversations.role_of(summary).value)
    values = (owner.key, message.id, message.thread_id, *state, *_summary_columns(summary, message.content), *part)
    key = tx.sql.execute(statement, values).lastrowid or 0
    change_log.note(tx, owner.key, message.id)
    if membership and membership.links:
        conversations.save_links(tx.sql, key, membership.links)
    if message.body:
        bodies.insert(tx, key, message.body)
        if message.summary.attachments:
            documents.link(tx, key, message.received_at, message.summary.attachments)
    return key, conversation


def _summary_columns(summary: Summary, content: Content) -> tuple[int, int, bytes]:
    files = sum(not attachment.inline for attachment in summary.attachments)
    return files, Unparsed.of(summary, content).value, msgspec.json.encode(summary)


def replace_readings(tx: Transaction, read: list[tuple[int, Message, Summary, Packed]]) -> None:
    """With what a newer parser makes of each, unless it has gone meanwhile."""
    same = "key = ? AND id = ? AND content = ? AND mailbox = (SELECT key FROM mailboxes WHERE address = ?)"
    for key, was, summary, body in read:
        values = (*_summary_columns(summary, was.content), key, was.id, was.content, was.mailbox)
        if tx.sql.execute(
            f"UPDATE messages SET attachments = ?, unparsed = ?, summary = ? WHERE {same}", values
        ).rowcount:
            change_log.note_key(tx, key)
            conversations.join(tx.sql, key, summary)
            bodies.erase(tx, key)
            bodies.insert(tx, key, body)
            documents.link(tx, key, was.received_at.timestamp(), summary.attachments)
            if was.fingerprint and summary.fingerprint and was.fingerprint != summary.fingerprint:
                claims.extend_to(tx, was.fingerprint, summary.fingerprint)


def update(tx: Transaction, row: Stored) -> None:
    change_log.note_key(tx, row.key)
    tx.sql.execute(
        "UPDATE messages SET labels = ?, version = ?, announced = ? WHERE key = ?",
        (_join(row.labels), str(row.version), row.announced, row.key),
    )


def rows(sql: Sql, keys: Iterable[int]) -> Iterator[tuple[Any, ...]]:
    """Rows of SELECT, each read only when it is asked for."""
    for key in keys:
        yield from sql.execute(f"{SELECT} WHERE m.key = ?", (key,)).fetchall()


def size_of_row(row: tuple[Any, ...]) -> int:
    return len(row[9])


def from_row(sql: Sql, row: tuple[Any, ...]) -> Message:
    """For a row of SELECT."""
    _, mailbox, address, message_id, thread_id, joined_labels, received_at, size, content, summary = row[:10]
    deleted_at, conversation = row[10:]
    labels = joined_labels.split()
    return Message(
        **msgspec.structs.asdict(decode_summary(summary)),
        mailbox=address,
        id=message_id,
        thread_id=thread_id,
        labels=labels,
        label_names=_names(sql, mailbox, labels),
        received_at=to_datetime(received_at),
        size=size,
        content=content,
        deleted_at=to_datetime(deleted_at) if deleted_at else None,
        conversation_id=conversation,
    )


def from_fetched(sql: Sql, owner: MailboxRef, message: Fetched, conversation: str | None = None) -> Message:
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
        conversation_id=conversation,
    )


def with_labels(sql: Sql, mailbox: int, message: Message, labels: Iterable[str]) -> Message:
    ids = sorted(labels)
    return msgspec.structs.replace(message, labels=ids, label_names=_names(sql, mailbox, ids))


def place_of(message: Message) -> Labelled:
    own_labels = frozenset(label for label in message.labels if not is_system_label(label))
    return Labelled(message.thread_id, own_labels, message.received_at.timestamp())


def labels_in_thread(sql: Sql, mailbox: int, thread_id: str, until: float) -> set[str]:
    query = """SELECT DISTINCT labels FROM messages INDEXED BY messages_by_thread
               WHERE mailbox = ? AND thread_id = ? AND received_at < ? + 1"""
    return {label for (labels,) in sql.execute(query, (mailbox, thread_id, until)) for label in labels.split()}


def thread_has_label(sql: Sql, mailbox: int, thread_id: str, labels: list[str]) -> bool:
    query = """SELECT 1 FROM messages INDEXED BY messages_by_thread CROSS JOIN json_each(?) wanted
               WHERE mailbox = ? AND thread_id = ? AND instr(labels, ' ' || wanted.value || ' ') LIMIT 1"""
    return sql.execute(query, (json.dumps(labels), mailbox, thread_id)).fetchone() is not None


def later_in_thread(sql: Sql, mailbox: int, thread_id: str, since: float) -> list[str]:
    query = """SELECT id FROM messages INDEXED BY messages_by_thread
               WHERE mailbox = ? AND thread_id = ? AND received_at >= ? + 1"""
    return [message_id for (message_id,) in sql.execute(query, (mailbox, thread_id, since))]


def _names(sql: Sql, mailbox: int, labels: list[str]) -> dict[str, str]:
    query = "SELECT id, name FROM labels WHERE mailbox = ? AND id IN (SELECT value FROM json_each(?))"
    made_by_user = [label for label in labels if not is_system_label(label)]
    return dict(sql.execute(query, (mailbox, json.dumps(made_by_user))).fetchall()) if made_by_user else {}


def by_key(sql: Sql, key: int) -> Message:
    return from_row(sql, sql.execute(f"{SELECT} WHERE m.key = ?", (key,)).fetchone())


def with_owner(sql: Sql, key: int) -> Located | None:
    """None if it has been erased, or is only held for a destination."""
    row = sql.execute(f"{SELECT} WHERE m.key = ? AND {IS_NOT_HELD}", (key,)).fetchone()
    return Located(key, MailboxRef(row[1], row[2]), from_row(sql, row)) if row else None


def locate(sql: Sql, mailbox: int, message_id: str) -> Located | None:
    row = sql.execute("SELECT key FROM messages WHERE mailbox = ? AND id = ?", (mailbox, message_id)).fetchone()
    return with_owner(sql, row[0]) if row else None


def keys_after(sql: Sql, after: int, until: int, limit: int) -> list[tuple[int, int]]:
    """With the size of each."""
    return sql.execute(
        "SELECT key, size FROM messages WHERE key > ? AND key <= ? LIMIT ?", (after, until, limit)
    ).fetchall()


def highest_key(sql: Sql) -> int:
    return sql.execute("SELECT max(key) FROM messages").fetchone()[0] or 0


def by_id(sql: Sql, mailbox: str, message_id: str) -> Message | None:
    where = "m.mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND m.id = ?"
    row = sql.execute(f"{SELECT} WHERE {where} AND {IS_NOT_HELD}", (mailbox, message_id)).fetchone()
    return from_row(sql, row) if row else None


def is_visible(sql: Sql, mailbox: str, message_id: str) -> bool:
    where = f"m.mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND m.id = ? AND {IS_NOT_HELD}"
    return sql.execute(f"SELECT 1 FROM messages m WHERE {where}", (mailbox, message_id)).fetchone() is not None


def thread(sql: Sql, mailbox: str, thread_id: str, limit: int) -> list[Message]:
    """The newest messages that fit in a page, oldest first."""
    where = f"m.mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND m.thread_id = ? AND {IS_IN_GMAIL}"
    order = "+m.received_at DESC, m.key DESC"  # the plus keeps SQLite off the index by time
    newest = sql.execute(
        f"SELECT key FROM messages m WHERE {where} ORDER BY {order} LIMIT ?", (mailbox, thread_id, limit)
    )
    page = within_page_limit(rows(sql, [key for (key,) in newest]), size_of_row)
    return [from_row(sql, row) for row in page][::-1]
