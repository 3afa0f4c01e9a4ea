"""What each destination is still owed, and what it would not take."""

import json
from collections import Counter
from contextlib import closing
from typing import Any, NamedTuple

import msgspec

from gmaild.problems import Problem
from gmaild.store import meta
from gmaild.store.delivery import claims, outcomes
from gmaild.store.delivery.claims import Claim
from gmaild.store.delivery.routes import Route
from gmaild.store.mail import erasing
from gmaild.store.paging import within_page_limit
from gmaild.store.transaction import REPLAY_LANE, LaneId, Logged, Sql, Transaction

DROPPED_PER_STEP = 1000
_CHOSEN = "FROM dead_letters WHERE destination = ? AND seq = coalesce(?, seq) AND seq <= coalesce(?, seq)"
_INTO = "INSERT OR IGNORE INTO deliveries (destination, lane, seq, message)"


class Counts(NamedTuple):
    backlog: int = 0
    oldest_seq: int | None = None
    withheld: int = 0
    dead_letters: int = 0
    last_dead_seq: int | None = None
    last_dead_at: float | None = None


class DeadLetter(NamedTuple):
    failed_at: float
    problem: Problem
    body: bytes


def owe(tx: Transaction, lane: LaneId, seq: int, message: int | None) -> None:
    tx.sql.execute(f"{_INTO} VALUES (?, ?, ?, ?)", (*lane, seq, message))


def lanes(sql: Sql, destination: int) -> list[LaneId]:
    rows = sql.execute("SELECT DISTINCT lane FROM deliveries WHERE destination = ?", (destination,))
    return [LaneId(destination, number) for (number,) in rows]


def next_in(sql: Sql, lane: LaneId, limit: int, max_bytes: int) -> tuple[list[Logged], bool]:
    """With whether there may be more."""
    rows = sql.execute(
        """SELECT seq, mailbox, type, body FROM deliveries d CROSS JOIN events USING (seq)
           WHERE destination = ? AND lane = ? AND withheld_at IS NULL ORDER BY d.seq LIMIT ?""",
        (*lane, limit),
    )
    with closing(rows):
        found = [Logged(*row) for row in within_page_limit(rows, _size_of_body, max_bytes)]
    return found, len(found) == limit or sum(map(_size_of_body, found)) > max_bytes


def _size_of_body(row: tuple[Any, ...]) -> int:
    return len(row[-1])


def finish(tx: Transaction, lane: LaneId, seq: int) -> bool:
    """False if it was not owed."""
    deleted = tx.sql.execute("DELETE FROM deliveries WHERE destination = ? AND lane = ? AND seq = ?", (*lane, seq))
    if lane.number == REPLAY_LANE or seq <= meta.get(tx.sql, "aged_through"):
        erasing.release_events(tx, [seq])
    return deleted.rowcount > 0


def accepted(tx: Transaction, lane: LaneId, seq: int) -> None:
    """It may have been made a dead letter by `skip` while its request was under way."""
    if not finish(tx, lane, seq):
        tx.sql.execute("DELETE FROM dead_letters WHERE destination = ? AND seq = ?", (lane.destination, seq))
        erasing.release_events(tx, [seq])


def give_up(tx: Transaction, lane: LaneId, seq: int, problem: Problem) -> None:
    """Makes a dead letter of it."""
    tx.sql.execute(
        """INSERT OR REPLACE INTO dead_letters (destination, seq, lane, message, failed_at, problem)
           SELECT destination, seq, lane, message, ?, ? FROM deliveries
           WHERE destination = ? AND lane = ? AND seq = ?""",
        (tx.now, msgspec.json.encode(problem).decode(), *lane, seq),
    )
    finish(tx, lane, seq)


class Choice(NamedTuple):
    """Of a destination's dead letters: one, those up to a seq, or by default all."""

    seq: int | None = None
    through: int | None = None


def resend(tx: Transaction, destination: int, choice: Choice) -> int:
    """Puts dead letters back in line."""
    chosen, values = _CHOSEN, (destination, *choice)
    tx.sql.execute(f"{_INTO} SELECT destination, lane, seq, message {chosen}", values)
    numbers = tx.sql.execute(f"DELETE {chosen} RETURNING lane", values).fetchall()
    tx.commit.rewound |= {LaneId(destination, number) for (number,) in numbers}
    rescope(tx, tx.routes.by_destination[destination])
    return len(numbers)


def replay(tx: Transaction, destination: int, page: list[Logged], holds_content: bool) -> None:
    chosen = json.dumps([event.seq for event in page])
    message = "SELECT key FROM messages m WHERE ? AND m.mailbox = e.mailbox AND m.id = e.message_id"
    tx.sql.execute(
        f"{_INTO} SELECT ?, mailbox, seq, ({message}) FROM events e WHERE seq IN (SELECT value FROM json_each(?))",
        (destination, holds_content, chosen),
    )
    query = "DELETE FROM dead_letters WHERE destination = ? AND seq IN (SELECT value FROM json_each(?))"
    tx.sql.execute(query, (destination, chosen))
    tx.commit.rewound |= {LaneId(destination, event.mailbox) for event in page}


def drop_dead_announcements(tx: Transaction, destination: int, mailbox: int, message_id: str) -> bool:
    """Of a message that a replay is about to send again. True if there were any."""
    told = """SELECT seq FROM events INDEXED BY events_by_message
              WHERE message_id = ? AND mailbox = ? AND type IN ('message.added', 'stored')"""
    query = f"DELETE FROM dead_letters WHERE destination = ? AND seq IN ({told}) RETURNING seq"
    if seqs := [seq for (seq,) in tx.sql.execute(query, (destination, message_id, mailbox))]:
        erasing.release_events(tx, seqs)
    return bool(seqs)


def counts(sql: Sql) -> dict[int, Counts]:
    rows = sql.execute(
        """SELECT destination, sum(withheld_at IS NULL), min(seq) FILTER (WHERE withheld_at IS NULL), count(withheld_at)
           FROM deliveries GROUP BY 1"""
    )
    found = {destination: Counts(*owed) for destination, *owed in rows}
    dead = "SELECT destination, count(*), max(seq), max(failed_at) FROM dead_letters GROUP BY 1"
    for destination, *letters in sql.execute(dead):
        found[destination] = Counts(*found.get(destination, Counts())[:3], *letters)
    return found


def dead_letters(sql: Sql, destination: int, after: int, limit: int) -> list[DeadLetter]:
    rows = sql.execute(
        """SELECT failed_at, problem, body FROM dead_letters d CROSS JOIN events USING (seq)
           WHERE destination = ? AND d.seq > ? ORDER BY d.seq LIMIT ?""",
        (destination, after, limit),
    )
    with closing(rows):
        page = list(within_page_limit(rows, _size_of_body))
    return [DeadLetter(at, msgspec.json.decode(problem, type=Problem), body) for at, problem, body in page]


def count_chosen(sql: Sql, destination: int, choice: Choice) -> int:
    return int(sql.execute(f"SELECT count(*) {_CHOSEN}", (destination, *choice)).fetchone()[0])


def discard(tx: Transaction, destination: int, choice: Choice) -> int:
    rows = tx.sql.execute(f"DELETE {_CHOSEN} RETURNING lane, seq", (destination, *choice)).fetchall()
    for number, seq in rows:
        claims.release(tx, destination, seq)
        outcomes.record(tx, LaneId(destination, number), seq, "discarded", "dead_letter")
    erasing.release_events(tx, [seq for _, seq in rows])
    return len(rows)


def withhold(tx: Transaction, lane: LaneId, seq: int) -> None:
    query = "UPDATE deliveries SET withheld_at = ? WHERE destination = ? AND lane = ? AND seq = ?"
    tx.sql.execute(query, (tx.now, *lane, seq))


def rescope(tx: Transaction, route: Route) -> None:
    """Withholds what a destination is owed of mailboxes that it no longer covers, and releases what it covers again."""
    mailbox_of_event = "(SELECT mailbox FROM events e WHERE e.seq = deliveries.seq)"
    owners = tx.sql.execute(
        f"""SELECT key, address FROM mailboxes WHERE key IN (
                SELECT lane FROM deliveries WHERE destination = ?1
                UNION SELECT {mailbox_of_event} FROM deliveries WHERE destination = ?1 AND lane = {REPLAY_LANE})""",
        (route.destination,),
    )
    for key, address in owners.fetchall():
        withheld_at = None if tx.routes.covers(route, address) else tx.now
        changed = tx.sql.execute(
            f"""UPDATE deliveries SET withheld_at = ?1 WHERE destination = ?2 AND lane IN (?3, {REPLAY_LANE})
                AND (withheld_at IS NULL) != (?1 IS NULL) AND (lane = ?3 OR {mailbox_of_event} = ?3)""",
            (withheld_at, route.destination, key),
        )
        if changed.rowcount:
            tx.commit.rescoped.add(LaneId(route.destination, key))


def drop_withheld_copy(tx: Transaction, destination: int, fingerprint: str, stand_in: Claim) -> None:
    """Another copy is about to be sent in its place, so it must not go as well when its mailbox returns."""
    withheld = tx.sql.execute(
        """SELECT d.lane, d.seq FROM claims c
           CROSS JOIN deliveries d INDEXED BY deliveries_by_seq USING (seq, destination)
           WHERE fingerprint = ? AND c.destination = ? AND announces <= ? AND withheld_at IS NOT NULL""",
        (fingerprint, destination, stand_in.announces),
    )
    for number, seq in withheld.fetchall():
        outcomes.record(tx, lane := LaneId(destination, number), seq, "duplicate", stand_in.copy)
        finish(tx, lane, seq)


def drop_withheld(tx: Transaction, withheld_before: float) -> Counter[int]:
    """One batch. Gives how many it dropped, by destination."""
    query = "SELECT destination, lane, seq FROM deliveries WHERE withheld_at < ? LIMIT ?"
    rows = tx.sql.execute(query, (withheld_before, DROPPED_PER_STEP)).fetchall()
    for destination, number, seq in rows:
        _withdraw(tx, LaneId(destination, number), seq, "withheld")
    return Counter(row[0] for row in rows)


def _withdraw(tx: Transaction, lane: LaneId, seq: int, why: str) -> None:
    outcomes.record(tx, lane, seq, "discarded", why)
    claims.release(tx, lane.destination, seq)
    finish(tx, lane, seq)


def withdraw_after(tx: Transaction, destination: int, after: int) -> None:
    query = "SELECT lane, seq FROM deliveries WHERE destination = ? AND seq > ?"
    for number, seq in tx.sql.execute(query, (destination, after)).fetchall():
        _withdraw(tx, LaneId(destination, number), seq, "removed")


def drop_some(tx: Transaction, destination: int) -> bool:
    """Of a destination that is gone for good. True while there is more."""
    owed = tx.sql.execute(
        "SELECT lane, seq FROM deliveries WHERE destination = ? LIMIT ?", (destination, DROPPED_PER_STEP)
    )
    rows = owed.fetchall()
    for number, seq in rows:
        finish(tx, LaneId(destination, number), seq)
    if not rows:
        discard(tx, destination, Choice())
        for table in ("attempts", "claims", "remembered", "destination_states", "filter_history"):
            tx.sql.execute(f"DELETE FROM {table} WHERE destination = ?", (destination,))
    return bool(rows)
