"""Large MIME parts, stored once by their content however many messages have them."""

from gmaild.mail.packing import Cut
from gmaild.store.transaction import Sql, Transaction


def insert(tx: Transaction, key: int, cuts: list[Cut]) -> None:
    for cut in cuts:
        found = tx.sql.execute("SELECT id FROM parts WHERE sha256 = ?", (cut.sha256,)).fetchone()
        new = "INSERT INTO parts (sha256, content) VALUES (?, ?)"
        part = found[0] if found else tx.sql.execute(new, (cut.sha256, cut.packed)).lastrowid
        tx.sql.execute(
            "INSERT INTO body_parts (key, position, part, width, newline) VALUES (?, ?, ?, ?, ?)",
            (key, cut.position, part, cut.width, cut.newline),
        )


def erase(tx: Transaction, key: int) -> None:
    """A part goes with its last message."""
    used = tx.sql.execute("SELECT part FROM body_parts WHERE key = ?", (key,)).fetchall()
    if used:
        tx.sql.execute("DELETE FROM body_parts WHERE key = ?", (key,))
        unused = "DELETE FROM parts WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM body_parts WHERE part = ?1)"
        tx.sql.executemany(unused, used)


def load(sql: Sql, key: int) -> list[Cut]:
    rows = sql.execute(
        """SELECT position, width, newline, sha256, content FROM body_parts CROSS JOIN parts ON id = part
           WHERE key = ? ORDER BY position""",
        (key,),
    )
    return [Cut(*row) for row in rows]
