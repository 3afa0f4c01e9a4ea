"""Which stored messages have changed in any way, with or without an event. It holds ids only.

A mirror's position is the seq of a row here. If that row is missing, the log was pruned, stopped or restored from a
backup since, and the mirror compares everything. The log is written only while it has a row, so it costs nothing
until a mirror begins it.
"""

from typing import NamedTuple

from gmaild.runtime.clock import DAY
from gmaild.store.transaction import Sql, Transaction

KEPT_FOR = DAY
PRUNED_PER_STEP = 5000


class Change(NamedTuple):
    seq: int
    mailbox: int
    message_id: str | None


def begin(tx: Transaction) -> int:
    """Gives a position from which every later change is logged."""
    return _append(tx, 0, None)


def note(tx: Transaction, mailbox: int, message_id: str | None) -> None:
    if _is_on(tx.sql):
        _append(tx, mailbox, message_id)


def note_key(tx: Transaction, key: int) -> None:
    if _is_on(tx.sql) and (row := tx.sql.execute("SELECT mailbox, id FROM messages WHERE key = ?", (key,)).fetchone()):
        _append(tx, *row)


def _is_on(sql: Sql) -> bool:
    return sql.execute("SELECT 1 FROM change_log LIMIT 1").fetchone() is not None


def _append(tx: Transaction, mailbox: int, message_id: str | None) -> int:
    """A seq follows the clock, so that a restored backup uses none twice."""
    tx.commit.has_logged_changes = True
    insert = "INSERT INTO change_log SELECT max(?, coalesce(max(seq), 0) + 1), ?, ? FROM change_log"
    return tx.sql.execute(insert, (int(tx.now * 1e6), mailbox, message_id)).lastrowid or 0


def after(sql: Sql, position: int, limit: int) -> list[Change] | None:
    """None if the log does not reach back to that position."""
    query = "SELECT seq, mailbox, message_id FROM change_log WHERE seq >= ? ORDER BY seq LIMIT ?"
    rows = [Change(*row) for row in sql.execute(query, (position, limit + 1))]
    return rows[1:] if rows and rows[0].seq == position else None


def backlog(sql: Sql, position: int) -> tuple[int, int | None]:
    """How many changes follow it, and the seq of the first."""
    count, first = sql.execute("SELECT count(*), min(seq) FROM change_log WHERE seq > ?", (position,)).fetchone()
    return count, first


def prune(tx: Transaction, is_needed: bool) -> bool:
    """True while there is more. The newest old row stays, since an idle mirror's position is there."""
    kept = "SELECT max(seq) FROM change_log WHERE seq < ?" if is_needed else "SELECT max(?, 1 << 62)"
    delete = (
        f"DELETE FROM change_log WHERE seq IN (SELECT seq FROM change_log WHERE seq < ({kept}) ORDER BY seq LIMIT ?)"
    )
    return tx.sql.execute(delete, ((tx.now - KEPT_FOR) * 1e6, PRUNED_PER_STEP)).rowcount == PRUNED_PER_STEP
