"""Raw mail, compressed, and its entry in the search index. The two are written and erased together."""

import msgspec
import zstandard

from gmaild.mail import index
from gmaild.mail.packing import Packed, put_back
from gmaild.store import meta, parts
from gmaild.store.transaction import Sql, Transaction

_COLUMNS = ", ".join(f'"{name}"' for name in index.COLUMNS)
_VALUES = ", ".join("?" * len(index.COLUMNS))


def load(sql: Sql, key: int) -> Packed | None:
    row = sql.execute("SELECT indexed, raw FROM bodies WHERE key = ?", (key,)).fetchone()
    return Packed(_unpack(row[0]), row[0], row[1], parts.load(sql, key)) if row else None


def _unpack(packed_words: bytes) -> list[str]:
    return msgspec.json.decode(zstandard.decompress(packed_words), type=list[str])


def insert(tx: Transaction, key: int, body: Packed) -> None:
    tx.sql.execute("INSERT INTO bodies (key, indexed, raw) VALUES (?, ?, ?)", (key, body.packed_words, body.packed_raw))
    parts.insert(tx, key, body.cuts)
    tx.sql.execute(f"INSERT INTO search (rowid, {_COLUMNS}) VALUES (?, {_VALUES})", (key, *body.words))


def erase(tx: Transaction, key: int) -> None:
    if row := tx.sql.execute("SELECT indexed FROM bodies WHERE key = ?", (key,)).fetchone():
        words = _unpack(row[0])
        tx.sql.execute(f"INSERT INTO search (search, rowid, {_COLUMNS}) VALUES ('delete', ?, {_VALUES})", (key, *words))
        tx.sql.execute("DELETE FROM bodies WHERE key = ?", (key,))
        parts.erase(tx, key)
        meta.put(tx, "erased_since_merge", 1)
    tx.has_erased = True


def raw(sql: Sql, mailbox: str, message_id: str) -> bytes | None:
    """Even of mail that is only held for a destination."""
    with sql:
        sql.execute("BEGIN")  # one view, so that its parts cannot go between the two reads
        row = sql.execute(
            """SELECT key, raw FROM bodies JOIN messages m USING (key)
               WHERE m.mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND m.id = ?""",
            (mailbox, message_id),
        ).fetchone()
        cuts = parts.load(sql, row[0]) if row else []
    return put_back(zstandard.decompress(row[1]), cuts) if row else None
