"""What a destination keeps for each thread, such as its ticket's number. It ends with the thread's last message."""

from typing import NamedTuple

from gmaild.store.transaction import Sql, Transaction

NOTHING = b"null"
_HAS_MAIL = "EXISTS (SELECT 1 FROM messages m WHERE m.mailbox = {} AND m.thread_id = {})"


class Thread(NamedTuple):
    mailbox: int
    thread_id: str
    destination: int


def load(sql: Sql, thread: Thread, target: str) -> bytes | None:
    """With once_per_mail, a conversation's first mail may have been sent from a colleague's copy of the thread."""
    own = "SELECT value FROM remembered WHERE (mailbox, thread_id, destination, target) = (?, ?, ?, ?)"
    of_a_copy = """SELECT r.value FROM messages m INDEXED BY messages_by_thread
        CROSS JOIN claims c ON c.fingerprint = CAST(m.summary AS TEXT) ->> 'fingerprint' AND c.destination = ?3
        CROSS JOIN messages sent ON sent.mailbox = c.mailbox AND sent.id = c.message_id
        CROSS JOIN remembered r ON (r.mailbox, r.thread_id, r.destination) = (sent.mailbox, sent.thread_id, ?3)
        WHERE m.mailbox = ?1 AND m.thread_id = ?2 AND r.target = ?4 ORDER BY c.seq DESC LIMIT 1"""
    row = sql.execute(own, (*thread, target)).fetchone() or sql.execute(of_a_copy, (*thread, target)).fetchone()
    return row[0] if row and row[0] != NOTHING else None


def save(tx: Transaction, thread: Thread, target: str, value: bytes) -> None:
    insert = f"INSERT OR REPLACE INTO remembered SELECT ?1, ?2, ?3, ?4, ?5 WHERE {_HAS_MAIL.format('?1', '?2')}"
    tx.sql.execute(insert, (*thread, target, value))


def replace(tx: Transaction, destination: int, target: str, old: bytes, new: bytes) -> None:
    """In colleagues' copies of a thread that has started over."""
    query = "UPDATE remembered SET value = ? WHERE destination = ? AND target = ? AND value = ?"
    tx.sql.execute(query, (new, destination, target, old))


def awaits_a_copy(sql: Sql, thread: Thread, seq: int) -> bool:
    """Whether an earlier mail of the thread is still to be sent from a colleague's mailbox."""
    query = """SELECT 1 FROM messages m INDEXED BY messages_by_thread
        CROSS JOIN claims c ON c.fingerprint = CAST(m.summary AS TEXT) ->> 'fingerprint' AND c.destination = ?3
        CROSS JOIN deliveries d ON (d.seq, d.destination) = (c.seq, ?3)
        WHERE m.mailbox = ?1 AND m.thread_id = ?2 AND c.mailbox != ?1 AND c.seq < ?4 AND +d.state = 'owed'"""
    return sql.execute(query, (*thread, seq)).fetchone() is not None


def forget(tx: Transaction, mailbox: int, thread_id: str) -> None:
    tx.sql.execute("DELETE FROM remembered WHERE mailbox = ? AND thread_id = ?", (mailbox, thread_id))


def forget_if_empty(tx: Transaction, mailbox: int, thread_id: str) -> None:
    delete = f"DELETE FROM remembered WHERE mailbox = ?1 AND thread_id = ?2 AND NOT {_HAS_MAIL.format('?1', '?2')}"
    tx.sql.execute(delete, (mailbox, thread_id))
