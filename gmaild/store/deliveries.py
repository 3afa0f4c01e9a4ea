"""What each destination is still owed, and what it would not take."""

import json
from typing import NamedTuple

from gmaild.store.events import Logged
from gmaild.store.transaction import Lane, Sql, Transaction


class Counts(NamedTuple):
    backlog: int
    oldest_seq: int | None
    dead_letters: int


class DeadLetter(NamedTuple):
    seq: int
    failed_at: float
    error: str
    body: bytes


def destinations(sql: Sql) -> set[str]:
    return {name for (name,) in sql.execute("SELECT DISTINCT destination FROM deliveries")}


def lanes(sql: Sql, destination: str) -> list[Lane]:
    rows = sql.execute("SELECT DISTINCT mailbox FROM deliveries WHERE destination = ?", (destination,))
    return [Lane(destination, mailbox) for (mailbox,) in rows]


def next_in(sql: Sql, lane: Lane, limit: int) -> list[Logged]:
    rows = sql.execute(
        """SELECT seq, body FROM deliveries d CROSS JOIN events USING (seq)
           WHERE destination = ? AND d.mailbox = ? ORDER BY d.seq LIMIT ?""",
        (*lane, limit),
    )
    return [Logged(*row) for row in rows]


def finish(tx: Transaction, lane: Lane, seqs: list[int]) -> None:
    query = "DELETE FROM deliveries WHERE destination = ? AND mailbox = ? AND seq = ?"
    tx.sql.executemany(query, [(*lane, seq) for seq in seqs])


def bury(tx: Transaction, lane: Lane, seq: int, error: str) -> None:
    query = "INSERT OR REPLACE INTO dead_letters SELECT seq, ?, mailbox, ?, ? FROM events WHERE seq = ?"
    tx.sql.execute(query, (lane.destination, tx.now, error, seq))
    finish(tx, lane, [seq])


def resend(tx: Transaction, destination: str, seq: int | None) -> int:
    """Puts one dead letter, or all, back in line."""
    chosen, values = "FROM dead_letters WHERE destination = ? AND seq = coalesce(?, seq)", (destination, seq)
    tx.sql.execute(f"INSERT OR IGNORE INTO deliveries SELECT destination, mailbox, seq {chosen}", values)
    tx.lanes.update(lanes(tx.sql, destination))
    return tx.sql.execute(f"DELETE {chosen}", values).rowcount


def replay(tx: Transaction, destination: str, page: list[int]) -> None:
    chosen = json.dumps(page)
    tx.sql.execute(
        """INSERT OR IGNORE INTO deliveries
           SELECT ?, mailbox, seq FROM events WHERE seq IN (SELECT value FROM json_each(?))""",
        (destination, chosen),
    )
    query = "DELETE FROM dead_letters WHERE destination = ? AND seq IN (SELECT value FROM json_each(?))"
    tx.sql.execute(query, (destination, chosen))
    tx.lanes.update(lanes(tx.sql, destination))


def counts(sql: Sql, destination: str) -> Counts:
    backlog, oldest = sql.execute(
        "SELECT count(*), min(seq) FROM deliveries WHERE destination = ?", (destination,)
    ).fetchone()
    (dead,) = sql.execute("SELECT count(*) FROM dead_letters WHERE destination = ?", (destination,)).fetchone()
    return Counts(backlog, oldest, dead)


def dead_letters(sql: Sql, destination: str, after: int, limit: int) -> list[DeadLetter]:
    rows = sql.execute(
        """SELECT seq, failed_at, error, body FROM dead_letters CROSS JOIN events USING (seq)
           WHERE destination = ? AND seq > ? ORDER BY seq LIMIT ?""",
        (destination, after, limit),
    )
    return [DeadLetter(*row) for row in rows]


def discard(tx: Transaction, destination: str, seq: int | None) -> int:
    query = "DELETE FROM dead_letters WHERE destination = ? AND seq = coalesce(?, seq)"
    return tx.sql.execute(query, (destination, seq)).rowcount
