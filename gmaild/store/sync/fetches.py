"""The fetches that a mailbox owes. A row stays until its message is stored or known to be gone."""

import json
from collections import Counter
from collections.abc import Iterable
from enum import IntFlag
from functools import cached_property
from typing import NamedTuple

from gmaild.priority import Priority
from gmaild.runtime.clock import DAY, MINUTE, NEVER
from gmaild.store.transaction import Sql, Transaction

ATTEMPTS_BEFORE_UNAVAILABLE = 5
LONGEST_EARLY_RETRY, LONGEST_RETRY = 5 * MINUTE, DAY  # before that many attempts, and after


class Cause(IntFlag):
    """Why a fetch is owed. Causes add up. The numbers are stored, so they never change."""

    ARRIVED = 1  # in scope, by the record's own labels
    MAYBE_ARRIVED = 2  # the record had no labels, so the fetch decides
    ENTERED = 4  # gained a scope label
    LEFT = 8  # an unknown message lost a scope label: perhaps new mail, archived before gmaild looked
    MISSED = 16  # a resync found it in scope
    CHECK = 32  # a resync found that a stored message may differ
    BACKFILL = 64
    SWEPT = 128  # a sweep found it in scope
    MAYBE_ENTERED = 256  # gained a scope label, or left spam or trash, and the fetch decides
    DISCARDED = 512  # an unknown message went to spam or trash: perhaps new mail, with its scope label still on
    LET_IN = 1024  # a rule refused it from doubt, and an admin wants it stored

    @cached_property  # arithmetic on flags is slow, and this is asked several times for each message
    def priority(self) -> Priority:
        if self & (Cause.ARRIVED | Cause.MAYBE_ARRIVED):
            return Priority.LIVE
        return Priority.BACKFILL if self == Cause.BACKFILL else Priority.REPAIR

    @cached_property
    def is_awaited(self) -> bool:
        """Whether it may be new mail. Older mail and a resync's checks can take hours without being late."""
        return self.priority == Priority.LIVE or not self & (Cause.BACKFILL | Cause.CHECK)


class Backlog(NamedTuple):
    total: int
    awaited_since: float | None
    error: str | None  # of one fetch that has failed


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


class Failures(NamedTuple):
    total: int = 0
    first: tuple[Failing, ...] = ()


def owe(tx: Transaction, mailbox: int, owed: list[Owed], first_position: int | None = None) -> None:
    """Adds to the causes of a fetch that is owed already, and makes it due. A new one joins the back of the line, and
    so does one that moves up to a more urgent line."""
    if not owed:
        return
    start = int(tx.now * 1e6) if first_position is None else first_position
    before = priorities(tx.sql, mailbox, (fetch.id for fetch in owed))
    tx.sql.executemany(
        """INSERT INTO fetches (mailbox, id, thread_id, causes, priority, position, awaited_since)
           VALUES (?, ?, ?, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET causes = causes | excluded.causes, priority = min(priority, excluded.priority),
               awaited_since = coalesce(awaited_since, excluded.awaited_since),
               position = iif(excluded.priority < priority, excluded.position, position), due_at = 0""",
        [
            (
                mailbox,
                message_id,
                thread_id,
                cause.value,
                cause.priority.value,
                position,
                tx.now if cause.is_awaited else None,
            )
            for position, (message_id, thread_id, cause) in enumerate(owed, start)
        ],
    )
    for message_id, _, cause in owed:
        if (was := before.get(message_id)) is not None:
            tx.commit.owed_fetches[mailbox, was] -= 1
        before[message_id] = cause.priority if was is None else min(was, cause.priority)
        tx.commit.owed_fetches[mailbox, before[message_id]] += 1


def priorities(sql: Sql, mailbox: int, ids: Iterable[str]) -> dict[str, Priority]:
    """Of those that are owed."""
    query = "SELECT id, priority FROM fetches WHERE mailbox = ? AND id IN (SELECT value FROM json_each(?))"
    return {message_id: Priority(number) for message_id, number in sql.execute(query, (mailbox, json.dumps(list(ids))))}


def announcing(sql: Sql, mailbox: int, ids: Iterable[str]) -> set[str]:
    """Those that are owed for a cause which will announce them if they are new."""
    causes = Cause.ARRIVED | Cause.MAYBE_ARRIVED | Cause.ENTERED | Cause.MISSED | Cause.SWEPT
    query = "SELECT id FROM fetches WHERE mailbox = ? AND causes & ? AND id IN (SELECT value FROM json_each(?))"
    return {message_id for (message_id,) in sql.execute(query, (mailbox, causes.value, json.dumps(list(ids))))}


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
    priority = tx.sql.execute(
        "SELECT priority FROM fetches WHERE mailbox = ? AND id = ?", (mailbox, message_id)
    ).fetchone()
    if priority:  # not by RETURNING, which would make FTS5 flush
        tx.sql.execute("DELETE FROM fetches WHERE mailbox = ? AND id = ?", (mailbox, message_id))
        tx.commit.owed_fetches[mailbox, priority[0]] -= 1
    return bool(priority)


def retry_now(tx: Transaction, mailbox: int, now: float) -> None:
    query = "UPDATE fetches SET due_at = ?1 WHERE mailbox = ?2 AND due_at > 0 AND due_at > ?1 AND attempts < ?3"
    tx.sql.execute(query, (now, mailbox, ATTEMPTS_BEFORE_UNAVAILABLE))


def cap_waits(tx: Transaction, now: float) -> None:
    """At a start, since the clock may have been set back after these times were stored."""
    longest = "?1 + CASE WHEN attempts < ?2 THEN ?3 ELSE ?4 END"
    tx.sql.execute(
        f"""UPDATE fetches INDEXED BY fetches_put_off SET due_at = ?1, missing_since = min(missing_since, ?1)
            WHERE due_at > 0 AND due_at > {longest}""",
        (now, ATTEMPTS_BEFORE_UNAVAILABLE, LONGEST_EARLY_RETRY, LONGEST_RETRY),
    )


def put_off(tx: Transaction, mailbox: int, fetch: Fetch, due_at: float, error: str) -> bool:
    """It goes to the back of the line, so that it cannot keep others waiting. False if it was not owed."""
    cursor = tx.sql.execute(
        """UPDATE fetches SET due_at = ?, position = ?, attempts = ?, missing_since = ?, error = ?,
               awaited_since = coalesce(awaited_since, ?)
           WHERE mailbox = ? AND id = ?""",
        (due_at, int(due_at * 1e6), fetch.attempts, fetch.missing_since, error, tx.now, mailbox, fetch.id),
    )
    return cursor.rowcount > 0


def any_pending(sql: Sql, mailbox: int, causes: Cause) -> bool:
    """Those that have failed too often do not count: a scan must be able to end without them."""
    query = "SELECT 1 FROM fetches WHERE mailbox = ? AND causes & ? AND attempts < ? LIMIT 1"
    return sql.execute(query, (mailbox, causes.value, ATTEMPTS_BEFORE_UNAVAILABLE)).fetchone() is not None


def any_awaited(sql: Sql, mailbox: int, since: float) -> bool:
    """Says whether new mail is still to be fetched, apart from what has kept failing from before `since`."""
    query = f"""SELECT 1 FROM fetches INDEXED BY fetches_in_order WHERE mailbox = ? AND priority < {Priority.BACKFILL:d}
                AND awaited_since IS NOT NULL AND (attempts < ? OR awaited_since > ?) LIMIT 1"""
    return sql.execute(query, (mailbox, ATTEMPTS_BEFORE_UNAVAILABLE, since)).fetchone() is not None


def is_owed_in_thread(sql: Sql, mailbox: int, thread_id: str, causes: Cause) -> bool:
    query = f"""SELECT 1 FROM fetches INDEXED BY fetches_in_order
                WHERE mailbox = ? AND priority < {Priority.BACKFILL:d} AND thread_id = ? AND causes & ? LIMIT 1"""
    return sql.execute(query, (mailbox, thread_id, causes.value)).fetchone() is not None


def drop_backfill(tx: Transaction, mailbox: int) -> None:
    query = "DELETE FROM fetches WHERE mailbox = ? AND causes = ? AND attempts < ?"
    dropped = tx.sql.execute(query, (mailbox, Cause.BACKFILL.value, ATTEMPTS_BEFORE_UNAVAILABLE)).rowcount
    tx.commit.owed_fetches[mailbox, Priority.BACKFILL] -= dropped


def drop_all(tx: Transaction, mailbox: int) -> None:
    for priority in Priority:
        query = "DELETE FROM fetches WHERE mailbox = ? AND priority = ?"
        tx.commit.owed_fetches[mailbox, priority] -= tx.sql.execute(query, (mailbox, priority.value)).rowcount


def backlog(sql: Sql, mailbox: int) -> Backlog:
    """Leaves out mail that Gmail says it does not have, which is given up after a minute."""
    query = "SELECT count(*), min(awaited_since), max(error) FROM fetches WHERE mailbox = ? AND missing_since IS NULL"
    return Backlog(*sql.execute(query, (mailbox,)).fetchone())


def owed_ids(sql: Sql, mailbox: int) -> set[str]:
    return {message_id for (message_id,) in sql.execute("SELECT id FROM fetches WHERE mailbox = ?", (mailbox,))}


def counts(sql: Sql) -> Counter[tuple[int, Priority]]:
    """It reads every row, so the daemon asks once, and then keeps count in Database.owed."""
    rows = sql.execute("SELECT mailbox, priority, count(*) FROM fetches GROUP BY 1, 2")
    return Counter({(mailbox, Priority(priority)): count for mailbox, priority, count in rows})


def failures(sql: Sql, mailbox: int | None = None, listed: int = 10) -> dict[int, Failures]:
    put_off = "FROM fetches INDEXED BY fetches_put_off WHERE due_at > 0"
    chosen, values = ("AND mailbox = ?", (mailbox,)) if mailbox else ("", ())
    first = f"SELECT id, attempts, due_at, error {put_off} AND mailbox = ? LIMIT ?"
    return {
        key: Failures(count, tuple(Failing(*row) for row in sql.execute(first, (key, listed))))
        for key, count in sql.execute(f"SELECT mailbox, count(*) {put_off} {chosen} GROUP BY 1", values).fetchall()
    }
