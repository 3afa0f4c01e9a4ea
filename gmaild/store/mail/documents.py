"""The text of attachments, and its own search index. A file is one document, however many messages have it."""

from typing import NamedTuple

import zstandard

from gmaild.mail.documents.attachment import PackedText
from gmaild.mail.documents.extract import can_read
from gmaild.model import Attachment
from gmaild.store import meta
from gmaild.store.transaction import Sql, Transaction

FORGOTTEN_PER_STEP = 20
_IS_FILE = "sha256 = ? AND detected_type = ?"


class Unread(NamedTuple):
    """A document that waits, with one message that has it."""

    sha256: str
    detected_type: str
    mailbox: str
    message_id: str
    size: int
    position: int


def reading_type(file: Attachment) -> str | None:
    """Returns what tells apart two documents with the same bytes. It is stored as their `detected_type`."""
    return f"{file.detected_type};{file.charset}" if file.charset else file.detected_type


def link(tx: Transaction, key: int, received_at: float, files: list[Attachment]) -> None:
    """Replaces the message's links. A document that is new waits to be read."""
    before = _take_links(tx, key)
    for file in files:
        if not file.inline and can_read(file.detected_type or ""):
            identity = (file.sha256, reading_type(file))
            new = "INSERT OR IGNORE INTO documents (sha256, detected_type, received_at) VALUES (?, ?, ?)"
            tx.commit.has_unread_documents |= bool(tx.sql.execute(new, (*identity, received_at)).rowcount)
            linked = f"INSERT INTO message_documents SELECT ?, ?, id FROM documents WHERE {_IS_FILE}"
            tx.sql.execute(linked, (key, file.index, *identity))
    _erase_unused(tx, before)


def unlink(tx: Transaction, key: int) -> None:
    _erase_unused(tx, _take_links(tx, key))


def _take_links(tx: Transaction, key: int) -> set[int]:
    linked = {
        document for (document,) in tx.sql.execute("SELECT document FROM message_documents WHERE key = ?", (key,))
    }
    if linked:
        tx.sql.execute("DELETE FROM message_documents WHERE key = ?", (key,))
    return linked


def _erase_unused(tx: Transaction, documents: set[int]) -> None:
    for document in sorted(documents):
        if not tx.sql.execute("SELECT 1 FROM message_documents WHERE document = ?", (document,)).fetchone():
            _unindex(tx, document)
            tx.sql.execute("DELETE FROM documents WHERE id = ?", (document,))


def _unindex(tx: Transaction, document: int) -> None:
    if indexed := tx.sql.execute("SELECT indexed FROM documents WHERE id = ?", (document,)).fetchone()[0]:
        delete = "INSERT INTO document_search (document_search, rowid, text) VALUES ('delete', ?, ?)"
        tx.sql.execute(delete, (document, zstandard.decompress(indexed).decode()))
        meta.put(tx, "erased_since_merge", 1)
        tx.commit.has_erased = True


def load(sql: Sql, sha256: str | None, detected_type: str | None) -> PackedText | None:
    query = f"SELECT state, text, indexed FROM documents WHERE {_IS_FILE} AND NOT is_due"
    row = sql.execute(query, (sha256, detected_type)).fetchone()
    return PackedText(*row) if row else None


def save(tx: Transaction, sha256: str | None, detected_type: str | None, read: PackedText) -> None:
    """Saves a text, unless it has been read meanwhile, or its last message has gone."""
    due = f"SELECT id FROM documents WHERE {_IS_FILE} AND is_due"
    for (document,) in tx.sql.execute(due, (sha256, detected_type)).fetchall():
        _unindex(tx, document)
        tx.sql.execute(
            "UPDATE documents SET state = ?, text = ?, indexed = ?, is_due = 0 WHERE id = ?", (*read, document)
        )
        words = zstandard.decompress(read.indexed).decode()
        tx.sql.execute("INSERT INTO document_search (rowid, text) VALUES (?, ?)", (document, words))


def newest_unread(sql: Sql) -> Unread | None:
    row = sql.execute(
        """SELECT d.sha256, d.detected_type, b.address, m.id, m.size, l.position
           FROM documents d INDEXED BY documents_due CROSS JOIN message_documents l ON l.document = d.id
           CROSS JOIN messages m ON m.key = l.key CROSS JOIN mailboxes b ON b.key = m.mailbox
           WHERE d.is_due ORDER BY d.received_at DESC LIMIT 1"""
    ).fetchone()
    return Unread(*row) if row else None


def count_unread(sql: Sql) -> int:
    return int(sql.execute("SELECT count(*) FROM documents WHERE is_due").fetchone()[0])


def some_read(sql: Sql, after: int) -> list[int]:
    query = "SELECT id FROM documents WHERE id > ? AND state IS NOT NULL ORDER BY id LIMIT ?"
    return [document for (document,) in sql.execute(query, (after, FORGOTTEN_PER_STEP))]


def forget_text(tx: Transaction, after: int) -> int | None:
    """Makes some documents unread again. Gives the last of them, if there were any."""
    chosen = some_read(tx.sql, after)
    for document in chosen:
        _unindex(tx, document)
        tx.sql.execute(
            "UPDATE documents SET state = NULL, text = NULL, indexed = NULL, is_due = 1 WHERE id = ?", (document,)
        )
    return max(chosen, default=None)
