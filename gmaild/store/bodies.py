"""Raw mail, compressed, and its entry in the search index. The two are written and erased together."""

import threading
from typing import NamedTuple

import msgspec
import zstandard

from gmaild.mail.parse import Mail
from gmaild.mail.query import TEXT_FIELDS
from gmaild.mail.words import fold
from gmaild.store.transaction import Sql, Transaction

MAX_INDEXED_CHARACTERS = 200_000  # of each field
_COLUMNS = ", ".join(f'"{name}"' for name in (*TEXT_FIELDS, "body"))
_VALUES = ", ".join("?" * (len(TEXT_FIELDS) + 1))


class _Compressors(threading.local):
    def __init__(self) -> None:
        self.zstd = zstandard.ZstdCompressor(level=1)  # dear to make, and not safe to share


_compressors = _Compressors()


class Body(NamedTuple):
    """Ready to write. It is prepared beforehand, to keep the writer's thread short of work."""

    words: list[str]
    packed_words: bytes
    packed_raw: bytes


def prepare(raw: bytes, mail: Mail) -> Body:
    fields: dict[str, list[str]] = {name: [] for name in TEXT_FIELDS}
    for name, values in mail.headers.items():
        fields.get(name.lower().replace("-", ""), []).extend(values)
    fields["filename"] = [attachment.filename for attachment in mail.summary.attachments]
    texts = [*map(" ".join, fields.values()), mail.text or ""]
    words = [fold(text[:MAX_INDEXED_CHARACTERS]) for text in texts]
    return Body(words, _compressors.zstd.compress(msgspec.json.encode(words)), _compressors.zstd.compress(raw))


def restore(packed_words: bytes, packed_raw: bytes) -> Body:
    return Body(_unpack(packed_words), packed_words, packed_raw)


def _unpack(packed_words: bytes) -> list[str]:
    return msgspec.json.decode(zstandard.decompress(packed_words), type=list[str])


def insert(tx: Transaction, key: int, body: Body) -> None:
    tx.sql.execute("INSERT INTO bodies VALUES (?, ?, ?)", (key, body.packed_words, body.packed_raw))
    tx.sql.execute(f"INSERT INTO search (rowid, {_COLUMNS}) VALUES (?, {_VALUES})", (key, *body.words))


def erase(tx: Transaction, key: int) -> None:
    if row := tx.sql.execute("SELECT indexed FROM bodies WHERE key = ?", (key,)).fetchone():
        words = _unpack(row[0])
        tx.sql.execute(f"INSERT INTO search (search, rowid, {_COLUMNS}) VALUES ('delete', ?, {_VALUES})", (key, *words))
        tx.sql.execute("DELETE FROM bodies WHERE key = ?", (key,))


def raw(sql: Sql, mailbox: str, message_id: str) -> bytes | None:
    row = sql.execute(
        """SELECT raw FROM bodies JOIN messages m USING (key)
           WHERE m.mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND m.id = ?""",
        (mailbox, message_id),
    ).fetchone()
    return zstandard.decompress(row[0]) if row else None


def merge_index(tx: Transaction, first: bool) -> bool:
    """One bounded step of rewriting the index, which drops the words of erased mail. True while there is more."""
    before = tx.sql.total_changes
    tx.sql.execute("INSERT INTO search (search, rank) VALUES ('merge', ?)", (-500 if first else 500,))
    return tx.sql.total_changes - before > 1
