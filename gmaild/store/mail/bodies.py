"""Raw mail, compressed, and its entry in the search index. The two are written and erased together.

A large MIME part is stored once, however many messages have it.
"""

import zstandard

from gmaild.mail.packing import Cut, Packed, put_back
from gmaild.store.mail import search_index
from gmaild.store.transaction import Sql, Transaction


def load(sql: Sql, key: int) -> Packed | None:
    row = sql.execute("SELECT indexed, raw FROM bodies WHERE key = ?", (key,)).fetchone()
    return Packed(search_index.unpack(row[0]), row[0], row[1], _load_parts(sql, key)) if row else None


def words(sql: Sql, key: int) -> list[str]:
    row = sql.execute("SELECT indexed FROM bodies WHERE key = ?", (key,)).fetchone()
    return search_index.unpack(row[0]) if row else []


def insert(tx: Transaction, key: int, body: Packed) -> None:
    tx.sql.execute("INSERT INTO bodies (key, indexed, raw) VALUES (?, ?, ?)", (key, body.packed_words, body.packed_raw))
    _insert_parts(tx, key, body.cuts)
    search_index.add(tx, key, body.words)


def erase(tx: Transaction, key: int) -> None:
    if row := tx.sql.execute("SELECT indexed FROM bodies WHERE key = ?", (key,)).fetchone():
        search_index.remove(tx, key, row[0])
        tx.sql.execute("DELETE FROM bodies WHERE key = ?", (key,))
        _erase_parts(tx, key)
    tx.commit.has_erased = True


def raw(sql: Sql, mailbox: str, message_id: str) -> bytes | None:
    """Even of mail that is only held for a destination."""
    with sql:
        sql.execute("BEGIN")  # one view, so that its parts cannot go between the two reads
        row = sql.execute(
            """SELECT key, raw FROM bodies JOIN messages m USING (key)
               WHERE m.mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND m.id = ?""",
            (mailbox, message_id),
        ).fetchone()
        cuts = _load_parts(sql, row[0]) if row else []
    return put_back(zstandard.decompress(row[1]), cuts) if row else None


def _insert_parts(tx: Transaction, key: int, cuts: list[Cut]) -> None:
    for cut in cuts:
        found = tx.sql.execute("SELECT id FROM parts WHERE sha256 = ?", (cut.sha256,)).fetchone()
        new = "INSERT INTO parts (sha256, content) VALUES (?, ?)"
        part = found[0] if found else tx.sql.execute(new, (cut.sha256, cut.packed)).lastrowid
        tx.sql.execute(
            "INSERT INTO body_parts (key, position, part, width, newline) VALUES (?, ?, ?, ?, ?)",
            (key, cut.position, part, cut.width, cut.newline),
        )


def _erase_parts(tx: Transaction, key: int) -> None:
    """A part goes with its last message."""
    used = tx.sql.execute("SELECT part FROM body_parts WHERE key = ?", (key,)).fetchall()
    if used:
        tx.sql.execute("DELETE FROM body_parts WHERE key = ?", (key,))
        unused = "DELETE FROM parts WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM body_parts WHERE part = ?1)"
        tx.sql.executemany(unused, used)


def _load_parts(sql: Sql, key: int) -> list[Cut]:
    rows = sql.execute(
        """SELECT position, width, newline, sha256, content FROM body_parts CROSS JOIN parts ON id = part
           WHERE key = ? ORDER BY position""",
        (key,),
    )
    return [Cut(*row) for row in rows]
