"""The fetches that a mailbox owes. A row stays until its message is stored or known to be gone."""

from collections.abc import Iterable
from enum import IntFlag
from typing import NamedTuple

from gmaild.clock import NEVER
from gmaild.google.quota import Priority
from gmaild.store.transaction import Sql, Transaction

ATTEMPTS_BEFORE_UNAVAILABLE = 5


class Cause(IntFlag):
    """Why a fetch is owed. Causes add up. The numbers are stored, so they never change."""

    ARRIVED = 1  # in scope, by the record's own labels
    MAYBE_ARRIVED = 2  # the record had no labels, so the fetch decides
    ENTERED = 4  # gained a scope label
    LEFT = 8  # an unknown message lost a scope label: perhaps new mail, archived before gmaild looked
    MISSED = 16  # a resync found it in scope
    CHECK = 32  # a resync found that a stored message may differ
    BACKFILL = 64

    @property
    def priority(self) -> Priority:
        if self & (Cause.ARRIVED | Cause.MAYBE_ARRIVED):
            return Priority.LIVE
        return Priority.BACKFILL if self == Cause.BACKFILL else Priority.REPAIR


class Owed(NamedTuple):
    id: str
    thread_id: str
    cause: Cause


class Fetch(NamedTuple):
    id: str
    thread_id: str
    causes: Cause
    attempts: int
    missing_since: float | None


class Failing(NamedTuple):
    id: str
    attempts: int
    due_at: float
    error: str


class Backlog(NamedTuple):
    pending: int = 0
    backfill: int = 0
    failing: int = 0
    first_failing: tuple[Failing, ...] = ()


def owe(tx: Transaction, mailbox: int, owed: Iterable[Owed], first_position: int | None = None) -> None:
    """Adds to the causes of a fetch that is owed already, and makes it due. A new one joins the back of the line."""
    start = int(tx.now * 1e6) if first_position is None else first_position
    tx.sql.executemany(
        """INSERT INTO fetches (mailbox, id, thread_id, causes, priority, position) VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET causes = causes | excluded.causes, priority = min(priority, excluded.priority),
               due_at = 0""",
        [
            (mailbox, message_id, thread_id, cause.value, cause.priority.value, position)
            for position, (message_id, thread_id, cause) in enumerate(owed, start)
        ],
    )


def due(sql: Sql, mailbox: int, now: float, limit: int) -> tuple[list[Fetch], float]:
    """The next fetches to make, and when the first of those that were put off comes due."""
    rows = sql.execute(
        """SELECT id, thread_id, causes, attempts, missing_since FROM fetches INDEXED BY fetches_in_order
           WHERE mailbox = ? AND due_at <= ? ORDER BY priority, position LIMIT ?""",
        (mailbox, now, limit),
    ).fetchall()
    later = "SELECT min(due_at) FROM fetches WHERE mailbox = ? AND due_at > 0 AND due_at > ?"
    (soonest,) = sql.execute(later, (mailbox, now)).fetchone()
    return [Fetch(row[0], row[1], Cause(row[2]), row[3], row[4]) for row in rows], soonest or NEVER


def settle(tx: Transaction, mailbox: int, message_id: str) -> bool:
    """False if it was not owed."""
    return tx.sql.execute("DELETE FROM fetches WHERE mailbox = ? AND id = ?", (mailbox, message_id)).rowcount > 0


def put_off(tx: Transaction, mailbox: int, fetch: Fetch, due_at: float, error: str) -> bool:
    """It goes to the back of the line, so that it cannot keep others waiting. False if it was not owed."""
    cursor = tx.sql.execute(
        """UPDATE fetches SET due_at = ?, position = ?, attempts = ?, missing_since = ?, error = ?
           WHERE mailbox = ? AND id = ?""",
        (due_at, int(due_at * 1e6), fetch.attempts, fetch.missing_since, error, mailbox, fetch.id),
    )
    return cursor.rowcount > 0


def any_pending(sql: Sql, mailbox: int, causes: Cause) -> bool:
    """Those that have failed too often do not count: a scan must be able to end without them."""
    query = "SELECT 1 FROM fetches WHERE mailbox = ? AND causes & ? AND attempts < ? LIMIT 1"
    return sql.execute(query, (mailbox, causes.value, ATTEMPTS_BEFORE_UNAVAILABLE)).fetchone() is not None


def drop_backfill(tx: Transaction, mailbox: int) -> None:
    query = "DELETE FROM fetches WHERE mailbox = ? AND causes = ? AND attempts < ?"
    tx.sql.execute(query, (mailbox, Cause.BACKFILL.value, ATTEMPTS_BEFORE_UNAVAILABLE))


def owed_ids(sql: Sql, mailbox: int) -> set[str]:
    return {message_id for (message_id,) in sql.execute("SELECT id FROM fetches WHERE mailbox = ?", (mailbox,))}


def backlogs(sql: Sql, listed_per_mailbox: int = 10) -> dict[int, Backlog]:
    counts = "SELECT mailbox, count(*), sum(priority = ?) FROM fetches GROUP BY mailbox"
    found = {mailbox: Backlog(*rest) for mailbox, *rest in sql.execute(counts, (Priority.BACKFILL.value,)).fetchall()}
    failing = "SELECT id, attempts, due_at, error FROM fetches WHERE mailbox = ? AND due_at > 0 LIMIT ?"
    for mailbox, count in sql.execute("SELECT mailbox, count(*) FROM fetches WHERE due_at > 0 GROUP BY 1").fetchall():
        first = tuple(Failing(*row) for row in sql.execute(failing, (mailbox, listed_per_mailbox)))
        found[mailbox] = found.get(mailbox, Backlog())._replace(failing=count, first_failing=first)
    return found
