"""The one record of an event at a destination that wanted it. `transition` alone changes its state."""

import json
from collections import Counter
from collections.abc import Collection
from contextlib import closing
from typing import Any, Literal, NamedTuple

import msgspec

from gmaild.notes import Note
from gmaild.problems import Problem
from gmaild.store import meta, tables
from gmaild.store.delivery import claims, destinations, event_retention
from gmaild.store.delivery.routes import Route
from gmaild.store.paging import within_page_limit
from gmaild.store.transaction import ALARM_LANE, REPLAY_LANE, LaneId, Logged, Sql, Transaction

State = Literal["pending", "owed", "withheld", "dead", "delivered", "skipped", "duplicate", "discarded"]
Act = Literal[
    "postpone", "fall_due", "accept", "skip", "give_up", "withhold", "restore", "send_again", "supersede", "discard"
]

ROWS_PER_STEP = 1000
OPEN: tuple[State, ...] = ("pending", "owed", "withheld", "dead")
_MOVES: dict[Act, tuple[tuple[State, ...], State]] = {  # an act changes no state that it does not list
    "postpone": (("owed",), "pending"),
    "fall_due": (("pending",), "owed"),
    "accept": (OPEN, "delivered"),  # it may have been withheld or given up while its request was under way
    "skip": (OPEN, "skipped"),
    "give_up": (("owed", "withheld"), "dead"),
    "withhold": (("owed",), "withheld"),
    "restore": (("withheld",), "owed"),
    "send_again": (("dead", "delivered", "skipped", "duplicate", "discarded"), "owed"),
    "supersede": (("withheld", "dead"), "duplicate"),
    "discard": (OPEN, "discarded"),
}
_UNDELIVERED = "CASE WHEN delivered_at IS NULL THEN {} ELSE {} END"
_GIVEN_UP = (
    f"state = {_UNDELIVERED.format(':state', repr('delivered'))}, at = coalesce(delivered_at, :at), "
    f"detail = {_UNDELIVERED.format(':detail', 'NULL')}"
)
_CHOSEN_DEAD = "state = 'dead' AND destination = ? AND seq = coalesce(?, seq) AND seq <= coalesce(?, seq)"


class Delivery(NamedTuple):
    lane: LaneId
    seq: int


class Counts(NamedTuple):
    backlog: int = 0
    oldest_seq: int | None = None
    owed_since: float | None = None  # of new mail. Stored mail waits its turn, and is not late
    stored_mail: int = 0  # of the backlog
    withheld: int = 0
    dead_letters: int = 0
    last_dead_seq: int | None = None
    last_dead_at: float | None = None


class DeadLetter(NamedTuple):
    failed_at: float
    problem: Problem
    body: bytes


class Choice(NamedTuple):
    """Chooses among a destination's dead letters: one, those up to a seq, or by default all."""

    seq: int | None = None
    through: int | None = None


def owe(tx: Transaction, delivery: Delivery, message: int | None, conversation: str | None) -> None:
    """Puts an event in line. The content of `message` is held until the delivery ends."""
    insert = """INSERT OR IGNORE INTO deliveries (seq, destination, lane, state, at, message, conversation)
                VALUES (?, ?, ?, 'owed', ?, ?, ?)"""
    if not tx.sql.execute(insert, (delivery.seq, *delivery.lane, tx.now, message, conversation)).rowcount:
        again = """UPDATE deliveries SET lane = iif(state = 'owed', lane, ?3), message = ?4, conversation = ?5
                   WHERE seq = ?1 AND destination = ?2"""
        tx.sql.execute(again, (delivery.seq, *delivery.lane, message, conversation))
        transition(tx, delivery, "send_again")


def record_duplicate(
    tx: Transaction, delivery: Delivery, why: Note, message: int | None, conversation: str | None
) -> None:
    insert = """INSERT OR IGNORE INTO deliveries (seq, destination, lane, state, at, detail, message, conversation)
                VALUES (?, ?, ?, 'duplicate', ?, ?, ?, ?)"""
    tx.sql.execute(insert, (delivery.seq, *delivery.lane, tx.now, msgspec.json.encode(why), message, conversation))


def progress(sql: Sql, delivery: Delivery) -> bytes | None:
    query = "SELECT progress FROM deliveries WHERE seq = ? AND destination = ?"
    row = sql.execute(query, (delivery.seq, delivery.lane.destination)).fetchone()
    return row[0] if row else None


def may_have_been_sent(sql: Sql, delivery: Delivery, started_at: float) -> bool:
    """Returns False only for undelivered mail that came after a start. A kill or a restore can hide an older send."""
    is_new = """SELECT 1 FROM deliveries d CROSS JOIN events e USING (seq)
                CROSS JOIN messages m ON (m.mailbox, m.id) = (e.mailbox, e.message_id)
                WHERE seq = ? AND destination = ? AND delivered_at IS NULL AND m.received_at > ?"""
    return sql.execute(is_new, (delivery.seq, delivery.lane.destination, started_at)).fetchone() is None


def save_progress(tx: Transaction, delivery: Delivery, encoded: bytes | None) -> bool:
    """Returns False if the event has been erased meanwhile."""
    update = "UPDATE deliveries SET progress = ? WHERE seq = ? AND destination = ?"
    return tx.sql.execute(update, (encoded, delivery.seq, delivery.lane.destination)).rowcount > 0


def move(tx: Transaction, delivery: Delivery, lane: LaneId) -> None:
    update = "UPDATE deliveries SET lane = ? WHERE seq = ? AND destination = ?"
    tx.sql.execute(update, (lane.number, delivery.seq, lane.destination))
    tx.commit.rewound.add(lane)


def place_in_conversation(sql: Sql, delivery: Delivery) -> tuple[str | None, LaneId | None]:
    """Returns its conversation, and the lane of an earlier delivery of that conversation that is still owed."""
    destination = delivery.lane.destination
    conversation, earlier = sql.execute(
        """SELECT conversation, (
               SELECT lane FROM deliveries e INDEXED BY deliveries_by_conversation
               WHERE (e.conversation, e.destination, e.state) = (d.conversation, d.destination, 'owed')
               AND e.seq < d.seq ORDER BY e.seq DESC LIMIT 1
           ) FROM deliveries d WHERE seq = ? AND destination = ?""",
        (delivery.seq, destination),
    ).fetchone() or (None, None)
    return conversation, None if earlier is None else LaneId(destination, earlier)


def transition(
    tx: Transaction, delivery: Delivery, act: Act, why: Problem | Note | None = None, at: float | None = None
) -> bool:
    """Moves a delivery on, with all that follows from that. Returns False if its state does not allow the act."""
    lane, seq = delivery
    before, after = _MOVES[act]
    columns = _GIVEN_UP if after in ("duplicate", "discarded") else "state = :state, at = :at, detail = :detail"
    if after == "delivered":
        columns += ", delivered_at = :at"
    if after not in OPEN:
        columns += ", progress = NULL"
    if after not in OPEN and lane.number != REPLAY_LANE:
        columns += ", message = NULL"
    update = f"""UPDATE deliveries SET {columns}
                 WHERE seq = :seq AND destination = :destination AND +state IN ({", ".join(map(repr, before))})"""
    values = {"state": after, "at": at or tx.now, "detail": why and msgspec.json.encode(why)}
    if not tx.sql.execute(update, values | {"seq": seq, "destination": lane.destination}).rowcount:
        return False
    if after == "discarded":
        claims.release(tx, lane.destination, seq)
    elif after == "owed":
        tx.commit.rewound.add(lane)
    elif after == "dead":
        tx.commit.dead_letters.append(lane)
        if lane.number != ALARM_LANE:  # or two destinations could tell each other for ever
            destinations.note_dead_letter(tx, lane.destination)
    if after not in OPEN and (lane.number == REPLAY_LANE or seq <= meta.get(tx.sql, "aged_through")):
        event_retention.release(tx, [seq])
    return True


def _find(sql: Sql, where: str, *values: object) -> list[Delivery]:
    rows = sql.execute(f"SELECT destination, lane, seq FROM deliveries WHERE {where}", values)
    return [Delivery(LaneId(destination, number), seq) for destination, number, seq in rows]


def state_of(sql: Sql, destination: int, seq: int) -> State | None:
    row = sql.execute("SELECT state FROM deliveries WHERE seq = ? AND destination = ?", (seq, destination)).fetchone()
    return row[0] if row else None


def _announcements(types: str) -> str:
    return f"""seq IN (SELECT seq FROM events INDEXED BY events_by_message
                       WHERE message_id = ? AND mailbox = ? AND type IN ({types})) AND +destination = ?"""


def was_sent_placeholder(sql: Sql, destination: int, mailbox: int, message_id: str) -> bool:
    """Says whether a destination has the announcement of a message whose content has come only now."""
    where = _announcements("'message.added'") + " AND +state NOT IN ('skipped', 'discarded')"
    return bool(_find(sql, where, message_id, mailbox, destination))


def supersede_dead_announcements(tx: Transaction, by: Delivery, mailbox: int, message_id: str) -> None:
    where = _announcements("'message.added', 'stored', 'late'") + " AND +state = 'dead' AND seq != ?"
    for dead in _find(tx.sql, where, message_id, mailbox, by.lane.destination, by.seq):
        transition(tx, dead, "supersede", Note("sent_again"))


def send_spare_copy(tx: Transaction, destination: int, seq: int) -> None:
    """Puts another copy of a mail in line, in place of a delivery that is about to be lost with its mailbox."""
    if (route := tx.routes.by_destination.get(destination)) and (spare := claims.pass_to_spare(tx, destination, seq)):
        delivery = Delivery(LaneId(destination, spare[0]), spare[1])
        transition(tx, delivery, "send_again")
        (address,) = tx.sql.execute("SELECT address FROM mailboxes WHERE key = ?", spare[:1]).fetchone() or ("",)
        if not tx.routes.covers(route, address):
            transition(tx, delivery, "withhold")


def supersede(tx: Transaction, destination: int, seq: int, why: Note) -> None:
    for delivery in _find(tx.sql, "seq = ? AND destination = ?", seq, destination):
        transition(tx, delivery, "supersede", why)


# What is owed


def lanes(sql: Sql, destination: int) -> list[LaneId]:
    rows = sql.execute("SELECT DISTINCT lane FROM deliveries WHERE state = 'owed' AND destination = ?", (destination,))
    return [LaneId(destination, number) for (number,) in rows]


def next_in(sql: Sql, lane: LaneId, limit: int, max_bytes: int) -> tuple[list[Logged], bool]:
    """Returns a lane's next events, and whether there may be more."""
    rows = sql.execute(
        """SELECT seq, mailbox, type, body FROM deliveries d INDEXED BY deliveries_owed CROSS JOIN events USING (seq)
           WHERE state = 'owed' AND destination = ? AND lane = ? ORDER BY d.seq LIMIT ?""",
        (*lane, limit),
    )
    with closing(rows):
        found = [Logged(*row) for row in within_page_limit(rows, _size_of_body, max_bytes)]
    return found, len(found) == limit or sum(map(_size_of_body, found)) > max_bytes


def _size_of_body(row: tuple[Any, ...]) -> int:
    return len(row[-1])


_OF_THE_OWED = {
    "backlog": "count(*)",
    "oldest_seq": "min(seq)",
    "owed_since": f"min(at) FILTER (WHERE lane != {REPLAY_LANE})",
    "stored_mail": f"count(*) FILTER (WHERE lane = {REPLAY_LANE})",
}


def counts(sql: Sql, destination: int | None = None) -> dict[int, Counts]:
    found: dict[int, Counts] = {}
    one = "" if destination is None else f"AND destination = {destination:d}"
    for state, figures in (
        ("owed", _OF_THE_OWED),
        ("withheld", {"withheld": "count(*)"}),
        ("dead", {"dead_letters": "count(*)", "last_dead_seq": "max(seq)", "last_dead_at": "max(at)"}),
    ):
        statement = f"""SELECT destination, {", ".join(figures.values())} FROM deliveries INDEXED BY deliveries_{state}
                        WHERE state = '{state}' {one} GROUP BY 1"""
        for number, *values in sql.execute(statement):
            found[number] = found.get(number, Counts())._replace(**dict(zip(figures, values, strict=True)))
    return found


def destinations_sent_mail_of(sql: Sql, addresses: Collection[str]) -> set[int]:
    query = """SELECT DISTINCT d.destination FROM mailboxes b CROSS JOIN events e ON e.mailbox = b.key
               CROSS JOIN deliveries d USING (seq)
               WHERE b.address IN (SELECT value FROM json_each(?)) AND d.delivered_at IS NOT NULL"""
    return {number for (number,) in sql.execute(query, (json.dumps(list(addresses)),))}


# Dead letters


def dead_letters(sql: Sql, destination: int, after: int, limit: int) -> list[DeadLetter]:
    rows = sql.execute(
        """SELECT at, detail, body FROM deliveries d INDEXED BY deliveries_dead CROSS JOIN events USING (seq)
           WHERE state = 'dead' AND destination = ? AND d.seq > ? ORDER BY d.seq LIMIT ?""",
        (destination, after, limit),
    )
    with closing(rows):
        page = list(within_page_limit(rows, _size_of_body))
    return [DeadLetter(at, msgspec.json.decode(problem, type=Problem), body) for at, problem, body in page]


def count_chosen(sql: Sql, destination: int, choice: Choice) -> int:
    return int(
        sql.execute(f"SELECT count(*) FROM deliveries WHERE {_CHOSEN_DEAD}", (destination, *choice)).fetchone()[0]
    )


def resend(tx: Transaction, destination: int, choice: Choice) -> int:
    chosen = _find(tx.sql, _CHOSEN_DEAD, destination, *choice)
    for delivery in chosen:
        transition(tx, delivery, "send_again")
    rescope(tx, tx.routes.by_destination[destination])
    return len(chosen)


def discard(tx: Transaction, destination: int, choice: Choice) -> int:
    chosen = _find(tx.sql, _CHOSEN_DEAD, destination, *choice)
    for delivery in chosen:
        transition(tx, delivery, "discard", Note("discarded_dead_letter"))
    return len(chosen)


# Mailboxes and destinations that come and go


def rescope(tx: Transaction, route: Route) -> None:
    """Withholds what a destination is owed of mailboxes that it no longer covers, and restores what it covers again."""
    mailbox = f"iif(lane <= {REPLAY_LANE}, (SELECT mailbox FROM events e WHERE e.seq = deliveries.seq), lane)"
    moves: list[tuple[State, Act]] = [("owed", "withhold"), ("withheld", "restore")]
    for state, act in moves:
        own = f"state = '{state}' AND destination = ?1"
        owners = f"SELECT key, address FROM mailboxes WHERE key IN (SELECT {mailbox} FROM deliveries WHERE {own})"
        for key, address in tx.sql.execute(owners, (route.destination,)).fetchall():
            if tx.routes.covers(route, address) == (act == "restore"):
                tx.commit.rescoped.add(LaneId(route.destination, key))
                of_mailbox = f"{own} AND (lane = ?2 OR lane <= {REPLAY_LANE}) AND {mailbox} = ?2"
                for delivery in _find(tx.sql, of_mailbox, route.destination, key):
                    transition(tx, delivery, act)


def discard_withheld(tx: Transaction, withheld_before: float) -> Counter[int]:
    """Discards one batch, and returns how many that was for each destination."""
    chosen = _find(tx.sql, "state = 'withheld' AND at < ? LIMIT ?", withheld_before, ROWS_PER_STEP)
    for delivery in chosen:
        send_spare_copy(tx, delivery.lane.destination, delivery.seq)
        transition(tx, delivery, "discard", Note("discarded_withheld"))
    return Counter(delivery.lane.destination for delivery in chosen)


def discard_after(tx: Transaction, destination: int, after: int = 0, limit: int = -1) -> bool:
    """Discards what a destination that was removed has not been sent. Returns whether there was any."""
    where = "state = '{}' AND destination = ? AND seq > ? LIMIT ?"
    chosen = [one for state in OPEN for one in _find(tx.sql, where.format(state), destination, after, limit)]
    for delivery in chosen:
        transition(tx, delivery, "discard", Note("discarded_removed"))
    return bool(chosen)


def forget_destination(tx: Transaction, destination: int) -> bool:
    """Forgets part of a destination that is gone for good. Returns True while there is more."""
    if discard_after(tx, destination, limit=ROWS_PER_STEP):
        return True
    tables.delete_rows(tx, "destination", destination)
    return False


def prune_stored_mail(tx: Transaction, before: float) -> bool:
    """Deletes old records of stored mail, which have no event to go with. Returns True while there is more."""
    chosen = """SELECT seq, destination FROM deliveries WHERE seq < ? AND message IS NOT NULL
                AND state NOT IN ('pending', 'owed', 'withheld', 'dead') LIMIT ?"""
    delete = f"DELETE FROM deliveries WHERE (seq, destination) IN ({chosen})"
    return tx.sql.execute(delete, (before * 1e6, ROWS_PER_STEP)).rowcount == ROWS_PER_STEP
