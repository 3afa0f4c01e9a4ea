"""What a destination keeps for each conversation, such as its ticket's number. It ends with the last message."""

from typing import NamedTuple

from gmaild.store.transaction import Sql, Transaction

NOTHING = b"null"
_HAS_MAIL = "EXISTS (SELECT 1 FROM messages WHERE conversation = ?1)"


class Slot(NamedTuple):
    conversation: str
    destination: int
    target: str


def load(sql: Sql, slot: Slot) -> bytes | None:
    row = sql.execute(
        "SELECT value FROM remembered WHERE (conversation, destination, target) = (?, ?, ?)", slot
    ).fetchone()
    return row[0] if row and row[0] != NOTHING else None


def save(tx: Transaction, slot: Slot, value: bytes) -> None:
    tx.sql.execute(f"INSERT OR REPLACE INTO remembered SELECT ?1, ?2, ?3, ?4 WHERE {_HAS_MAIL}", (*slot, value))


def is_known(sql: Sql, conversation: str, destination: int) -> bool:
    """Says whether the destination has been sent, or is about to be sent, mail of this conversation."""
    query = """SELECT 1 FROM remembered WHERE conversation = ?1 AND destination = ?2 UNION ALL
               SELECT 1 FROM deliveries WHERE conversation = ?1 AND destination = ?2 AND state = 'owed' LIMIT 1"""
    return sql.execute(query, (conversation, destination)).fetchone() is not None


def forget(tx: Transaction, conversation: str) -> None:
    tx.sql.execute("DELETE FROM remembered WHERE conversation = ?", (conversation,))


def forget_if_empty(tx: Transaction, conversation: str) -> None:
    tx.sql.execute(f"DELETE FROM remembered WHERE conversation = ?1 AND NOT {_HAS_MAIL}", (conversation,))
