"""What the store knows of one message's fate at every destination."""

from typing import Any, Literal, NamedTuple

import msgspec

from gmaild.config.selection import TAG, Selection
from gmaild.mail import query
from gmaild.model import Message
from gmaild.problems import Problem
from gmaild.store.delivery import filter_history
from gmaild.store.delivery.events import STORED
from gmaild.store.delivery.filter_history import Filters
from gmaild.store.delivery.routing import ANNOUNCEMENTS
from gmaild.store.mail import bodies
from gmaild.store.mail.matching import Candidate
from gmaild.store.transaction import LaneId, Sql

State = Literal[
    "delivered",
    "waiting",
    "dead_letter",
    "discarded",
    "withheld",
    "filtered",
    "duplicate",
    "nothing_to_send",
    "not_announced",
]
MAX_EVENTS = 200  # of one message, the oldest first
_ARRIVALS = (*ANNOUNCEMENTS, STORED)
_OPEN = ("waiting", "withheld", "dead_letter")
_RECORDS = """
    SELECT destination, iif(withheld_at IS NULL, 'waiting', 'withheld'), coalesce(withheld_at, seq / 1e6), NULL, lane
    FROM deliveries INDEXED BY deliveries_by_seq WHERE seq = ?1
    UNION ALL SELECT destination, 'dead_letter', failed_at, problem, lane FROM dead_letters WHERE seq = ?1
    UNION ALL SELECT destination, state, at, detail, 0 FROM outcomes WHERE seq = ?1"""
_DETAILS = {
    "content_to_come": "Gmail had not handed over its content yet.",
    "no_file": "It has no attachment of the types that this archive saves.",
    "nothing_to_follow": "Nothing was remembered for its thread any more, and a deletion opens no ticket.",
    "dead_letter": "It was a dead letter, and an admin discarded it.",
    "withheld": "It was withheld for longer than events are kept, since its mailbox had left the destination.",
    "removed": "The destination had been taken out of the config.",
}


class Fate(NamedTuple):
    state: State
    reason: str
    at: float | None = None
    lane: LaneId | None = None  # these two are set while it waits
    seq: int = 0


class _Event(NamedTuple):
    seq: int
    type: str
    body: bytes


class _Data(msgspec.Struct):
    message: Message


class _Announcement(msgspec.Struct):
    data: _Data


def of_message(sql: Sql, mailbox: int, message_id: str, destinations: list[int]) -> dict[int, Fate]:
    with sql:
        sql.execute("BEGIN")
        own = "SELECT key, announced FROM messages WHERE mailbox = ? AND id = ?"
        key, is_announced = sql.execute(own, (mailbox, message_id)).fetchone() or (0, False)
        told = """SELECT seq, type, body FROM events INDEXED BY events_by_message
                  WHERE message_id = ? AND mailbox = ? ORDER BY seq LIMIT ?"""
        events = [_Event(*row) for row in sql.execute(told, (message_id, mailbox, MAX_EVENTS))]
        arrivals, changes = _recorded(sql, key, events)
        announcements = [event for event in events if event.type in ANNOUNCEMENTS]
        judges = [_Judge(sql, key, event) for event in announcements]
        unannounced = Fate(
            "not_announced",
            "It arrived longer ago than events are kept, so there is no record of it."
            if is_announced
            else "It came by backfill, which sends nothing. A replay of stored mail sends it if the filters match.",
        )

        def fate(number: int) -> Fate:
            arrival = arrivals.get(number)
            if arrival is None:
                asked = (judge for judge in reversed(judges) if judge.is_of_wanted_type(number))
                arrival = next(asked, judges[0]).fate(number) if judges else unannounced
            change = changes.get(number)
            if change and change.state != "duplicate" and arrival.state in ("filtered", "not_announced"):
                return change._replace(reason=f"{change.reason} Its arrival was not sent. {arrival.reason}")
            return arrival

        return {number: fate(number) for number in destinations}


def _recorded(sql: Sql, key: int, events: list[_Event]) -> tuple[dict[int, Fate], dict[int, Fate]]:
    """By destination: for its arrival, and for its later changes. What is unfinished counts most, then the latest."""
    rows: list[Any] = [(event.type, event.seq, *row) for event in events for row in sql.execute(_RECORDS, (event.seq,))]
    rows += sql.execute(
        f"SELECT '{STORED}', seq, destination, state, at, detail, 0 FROM outcomes WHERE replayed = ?", (key,)
    )
    arrivals, changes = dict[int, Fate](), dict[int, Fate]()
    rows.sort(key=lambda row: (row[3] in _OPEN, row[3] == "delivered", row[4]))
    for kind, seq, number, state, at, detail, lane in rows:
        fate = Fate(state, _reason(sql, kind, state, detail), at, LaneId(number, lane), seq)
        (arrivals if kind in _ARRIVALS else changes)[number] = fate
    return arrivals, changes


def _reason(sql: Sql, event_type: str, state: State, detail: str) -> str:
    what = "The mail, in a replay," if event_type == STORED else f"Its {event_type} event"
    match state:
        case "delivered":
            return f"{what} was delivered."
        case "waiting":
            return f"{what} is waiting to be sent."
        case "withheld":
            return f"{what} is withheld, because its mailbox is no longer among the destination's mailboxes."
        case "dead_letter":
            return f"{what} is a dead letter: {str(msgspec.json.decode(detail, type=Problem)).rstrip('.')}."
        case "duplicate":
            copy = "SELECT b.address, m.id FROM messages m JOIN mailboxes b ON b.key = m.mailbox"
            found = sql.execute(f"{copy} WHERE m.mailbox = ? AND m.id = ?", detail.split(" ", 1)).fetchone()
            if found:
                return f"It is a copy of message {found[1]} in {found[0]}, and once_per_mail sends only the first copy."
            return (
                "It is a copy of a mail that is no longer stored here, and once_per_mail sends only the first copy. "
                "If that one was erased before it was sent, only a replay of stored mail sends this one."
            )
        case _:
            return _DETAILS[detail]


class _Judge:
    """Judges an event again, by the filters that each destination had then and the labels that the mail had then."""

    def __init__(self, sql: Sql, key: int, event: _Event) -> None:
        self._type, self._at = event.type, event.seq / 1e6
        self._filters = filter_history.in_force(sql, event.seq)
        self._message = msgspec.json.decode(event.body, type=_Announcement).data.message
        self._candidate = Candidate(sql, self._message, bodies.words(sql, key), self._at)

    def is_of_wanted_type(self, destination: int) -> bool:
        return bool((filters := self._filters.get(destination)) and self._type in filters.events)

    def fate(self, destination: int) -> Fate:
        if destination not in self._filters:
            return Fate("not_announced", "It arrived before this destination was added, or before its records begin.")
        if (filters := self._filters[destination]) is None:
            return Fate("not_announced", "It arrived while this destination was not in the config.")
        if reason := self._why_filtered(filters):
            return Fate("filtered", reason, self._at)
        return Fate("not_announced", "There is no record of it. It may have arrived on another shard.")

    def _why_filtered(self, filters: Filters) -> str | None:
        address, chosen = self._message.mailbox, filters.mailboxes
        is_named = chosen is None or Selection.of(chosen).covers(address, ())
        elsewhere = f"{address} was not among the destination's mailboxes: {', '.join((chosen or [])[:10])}."
        if not is_named and not any(entry.startswith(TAG) for entry in chosen or ()):
            return elsewhere
        if self._type not in filters.events:
            return f"{self._type} was not among the destination's events."
        if clause := failing_clause(self._candidate, filters.query):
            return f"It did not match {clause} in the destination's query."
        return None if is_named else elsewhere  # nothing else kept it out, so its mailbox lacked the tag


def failing_clause(candidate: Candidate, text: str) -> str | None:
    return next((written for written, clause in query.clauses(text) if not candidate.passes(clause)), None)


def failing_clause_now(sql: Sql, mailbox: int, message: Message, text: str, now: float) -> str | None:
    row = sql.execute("SELECT key FROM messages WHERE mailbox = ? AND id = ?", (mailbox, message.id)).fetchone()
    return failing_clause(Candidate(sql, message, bodies.words(sql, row[0]) if row else [], now), text)
