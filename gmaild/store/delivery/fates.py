"""Reads what became of one message at every destination. It judges nothing: each decision was stored when made."""

from typing import Literal, NamedTuple

import msgspec

from gmaild.notes import Note
from gmaild.problems import Problem
from gmaild.store.delivery import deliveries, destinations
from gmaild.store.delivery.decisions import ANNOUNCEMENTS
from gmaild.store.delivery.deliveries import Delivery
from gmaild.store.delivery.events import LATE, STORED
from gmaild.store.transaction import REPLAY_LANE, LaneId, MailboxRef, Sql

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
_SHOWN_AS: dict[deliveries.State, State] = {
    "pending": "waiting",
    "owed": "waiting",
    "withheld": "withheld",
    "dead": "dead_letter",
    "delivered": "delivered",
    "skipped": "nothing_to_send",
    "duplicate": "duplicate",
    "discarded": "discarded",
}
_CALLED = {STORED: "The mail, in a replay,", LATE: "The mail, once it matched,"}
_COLUMNS = "destination, lane, seq, state, at, detail"


class Fate(NamedTuple):
    state: State
    notes: list[Note]  # the first says why
    at: float | None = None
    delivery: Delivery | None = None


class _Event(NamedTuple):
    seq: int
    type: str
    filtered: bytes | None


class _Row(NamedTuple):
    event_type: str
    destination: int
    lane: int
    seq: int
    state: deliveries.State
    at: float
    detail: bytes | None


def of_message(sql: Sql, owner: MailboxRef, message_id: str, numbers: list[int]) -> dict[int, Fate]:
    with sql:
        sql.execute("BEGIN")
        own = "SELECT key, announced FROM messages WHERE mailbox = ? AND id = ?"
        key, is_announced = sql.execute(own, (owner.key, message_id)).fetchone() or (0, False)
        told = """SELECT seq, type, filtered FROM events INDEXED BY events_by_message
                  WHERE message_id = ? AND mailbox = ? ORDER BY seq LIMIT ?"""
        events = [_Event(*row) for row in sql.execute(told, (message_id, owner.key, MAX_EVENTS))]
        arrivals, changes = _recorded(sql, key, events)
        filtered = _filtered(events)
        announced_as = next((event.seq for event in events if event.type in ANNOUNCEMENTS), None)
        added_after = destinations.added_after(sql)

    def unrecorded(number: int) -> Fate:
        if announced_as is None:
            return Fate("not_announced", [Note("records_pruned" if is_announced else "backfilled")])
        if announced_as <= added_after.get(number, 0):
            return Fate("not_announced", [Note("before_destination")])
        return Fate("filtered", [Note.of("mailbox_not_covered", address=owner.address)], announced_as / 1e6)

    def fate(number: int) -> Fate:
        arrival = arrivals.get(number) or filtered.get(number) or unrecorded(number)
        change = changes.get(number)
        if change and change.state != "duplicate" and number not in arrivals:
            return change._replace(notes=[*change.notes, Note("arrival_not_sent"), *arrival.notes])
        return arrival

    return {number: fate(number) for number in numbers}


def _filtered(events: list[_Event]) -> dict[int, Fate]:
    """Finds each destination's reason. Of two announcements, it is the later one that the destination listed."""
    found: dict[int, Fate] = {}
    for event in events:
        for number, why in msgspec.json.decode(event.filtered or b"{}", type=dict[int, Note]).items():
            if number not in found or why.code != "type_not_listed":
                found[number] = Fate("waiting" if why.code == "content_to_come" else "filtered", [why], event.seq / 1e6)
    return found


def _recorded(sql: Sql, key: int, events: list[_Event]) -> tuple[dict[int, Fate], dict[int, Fate]]:
    """Reads the fates of its arrival, and of its later changes. What is unfinished counts most, then the latest."""
    of_event = f"SELECT {_COLUMNS} FROM deliveries WHERE seq = ?"
    of_stored_mail = f"SELECT {_COLUMNS} FROM deliveries WHERE message = ? AND lane = {REPLAY_LANE}"
    rows = [_Row(event.type, *row) for event in events for row in sql.execute(of_event, (event.seq,))]
    rows += [_Row(STORED, *row) for row in sql.execute(of_stored_mail, (key,))]
    arrivals: dict[int, Fate] = {}
    changes: dict[int, Fate] = {}
    for row in sorted(rows, key=lambda row: (row.state in deliveries.OPEN, row.state == "delivered", row.at, row.seq)):
        delivery = Delivery(LaneId(row.destination, row.lane), row.seq)
        fates = changes if row.event_type in ("message.changed", "message.deleted") else arrivals
        fates[row.destination] = Fate(_SHOWN_AS[row.state], [_why(sql, row)], row.at, delivery)
    return arrivals, changes


def _why(sql: Sql, row: _Row) -> Note:
    what = _CALLED.get(row.event_type) or f"Its {row.event_type} event"
    if row.detail is None:
        return Note.of(_SHOWN_AS[row.state], what=what)
    if row.state == "dead":
        problem = msgspec.json.decode(row.detail, type=Problem)
        return Note.of("dead_letter", what=what, problem=str(problem).rstrip("."))
    why = msgspec.json.decode(row.detail, type=Note)
    copy = """SELECT b.address, m.id FROM messages m JOIN mailboxes b ON b.key = m.mailbox
              WHERE m.mailbox = :mailbox AND m.id = :message_id"""
    if why.code == "copy" and (found := sql.execute(copy, why.facts).fetchone()):
        return Note.of("copy_of", address=found[0], message_id=found[1])
    return why
