"""Each destination's latest attempts, with what the receiver said."""

from datetime import datetime

import msgspec

from gmaild.problems import Problem
from gmaild.store.transaction import Sql, Transaction

KEPT = 500  # of failures, and as many of successes
_TRIM_EVERY = 50


class Attempt(msgspec.Struct, array_like=True):
    event_id: str
    seq: int
    at: datetime
    duration_ms: int
    status: int | None
    response: str | None
    problem: Problem | None
    mailbox: str | None = None
    message_id: str | None = None
    step: str | None = None


def record(tx: Transaction, destination: int, mailbox: int, at: float, attempt: Attempt) -> None:
    group = (destination, attempt.problem is not None)
    latest = "SELECT max(number) FROM attempts WHERE destination = ? AND failed = ?"
    number = (tx.sql.execute(latest, group).fetchone()[0] or 0) + 1
    tx.sql.execute(
        """INSERT INTO attempts (destination, failed, number, at, mailbox, attempt, message_id)
           VALUES (?, ?, ?, ?, ?, ?, ?)""",
        (*group, number, at, mailbox, msgspec.json.encode(attempt), attempt.message_id),
    )
    if number % _TRIM_EVERY == 0:
        trim = "DELETE FROM attempts WHERE destination = ? AND failed = ? AND number <= ?"
        tx.sql.execute(trim, (*group, number - KEPT))


def newest(sql: Sql, destination: int, failed: bool | None, limit: int) -> list[Attempt]:
    rows = sql.execute(
        """SELECT attempt FROM attempts WHERE destination = ? AND failed = coalesce(?, failed)
           ORDER BY at DESC, failed, number DESC LIMIT ?""",
        (destination, failed, limit),
    )
    return [msgspec.json.decode(attempt, type=Attempt) for (attempt,) in rows]


def last_at(sql: Sql, destination: int, *, failed: bool) -> float | None:
    """Returns the time of the latest such attempt. A test does not count."""
    query = "SELECT at FROM attempts WHERE destination = ? AND failed = ? AND mailbox ORDER BY number DESC LIMIT 1"
    row = sql.execute(query, (destination, failed)).fetchone()
    return float(row[0]) if row else None


def failure_of_last_test(sql: Sql, destination: int) -> Problem | None:
    """None if anything has been accepted since. Only a test has a message and no mailbox."""
    query = """SELECT attempt FROM attempts
               WHERE destination = ? AND (NOT failed OR (mailbox = 0 AND message_id IS NOT NULL))
               ORDER BY at DESC LIMIT 1"""
    row = sql.execute(query, (destination,)).fetchone()
    problem = msgspec.json.decode(row[0], type=Attempt).problem if row else None
    return problem if problem and problem.code != "nothing_remembered" else None  # that one is only a warning


def prune(tx: Transaction, destination: int, before: float) -> None:
    tx.sql.execute("DELETE FROM attempts WHERE destination = ? AND at < ?", (destination, before))
