"""Compares the stored messages with the ids that Gmail lists."""

from collections.abc import Iterable
from typing import NamedTuple

from gmaild.store.mail.messages import IS_IN_GMAIL
from gmaild.store.sync.mailboxes import ALL_MAIL
from gmaild.store.transaction import Sql, Transaction


class Extent(NamedTuple):
    """What a comparison must cover."""

    newest_key: int
    oldest_received_at: float | None
    messages: int
    labels: set[str]


def extent(sql: Sql, mailbox: int) -> Extent:
    own = f"FROM messages m WHERE mailbox = ? AND {IS_IN_GMAIL}"
    newest, oldest, count = sql.execute(f"SELECT max(key), min(received_at), count(*) {own}", (mailbox,)).fetchone()
    combinations = sql.execute(f"SELECT DISTINCT labels {own}", (mailbox,))
    return Extent(newest or 0, oldest, count, {label for (labels,) in combinations for label in labels.split()})


def stored_labels(sql: Sql, mailbox: int) -> dict[str, set[str]]:
    rows = sql.execute(f"SELECT id, labels FROM messages m WHERE mailbox = ? AND {IS_IN_GMAIL}", (mailbox,))
    return {message_id: set(labels.split()) for message_id, labels in rows}


def mark(tx: Transaction, mailbox: int, ids: Iterable[str]) -> None:
    tx.sql.executemany(
        "INSERT OR IGNORE INTO listed (mailbox, id) VALUES (?, ?)", [(mailbox, message_id) for message_id in ids]
    )


def unmarked(sql: Sql, mailbox: int, label: str, newest_key: int) -> list[str]:
    """The stored messages that have the label, and that the listing did not show."""
    rows = sql.execute(
        f"""SELECT id FROM messages m WHERE mailbox = ? AND key <= ? AND instr(labels, ?) AND {IS_IN_GMAIL}
           AND NOT EXISTS (SELECT 1 FROM listed l WHERE l.mailbox = m.mailbox AND l.id = m.id)""",
        (mailbox, newest_key, " " if label == ALL_MAIL else f" {label} "),
    )
    return [message_id for (message_id,) in rows]


def clear(tx: Transaction, mailbox: int) -> None:
    tx.sql.execute("DELETE FROM listed WHERE mailbox = ?", (mailbox,))
