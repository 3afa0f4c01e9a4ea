"""The event log. An event, and the deliveries that it owes, are written in the transaction of its change."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from gmaild import model
from gmaild.errors import GmaildError
from gmaild.mail.query import Query
from gmaild.runtime.clock import to_datetime
from gmaild.store import meta
from gmaild.store.admin.audit import pseudonym
from gmaild.store.delivery import claims, deliveries, reminders
from gmaild.store.delivery.claims import Claim
from gmaild.store.delivery.decisions import ANNOUNCEMENTS, Decision, EventSubject, decide
from gmaild.store.delivery.deliveries import Delivery
from gmaild.store.delivery.routes import Route
from gmaild.store.mail import conversations, search
from gmaild.store.mail.messages import IS_NOT_HELD
from gmaild.store.mail.search import Condition
from gmaild.store.paging import MAX_PAGE_BYTES
from gmaild.store.transaction import ALARM_LANE, REPLAY_LANE, LaneId, Logged, MailboxRef, Routed, Sql, Transaction

MAX_SCANNED = 5000  # events that one read looks at, however few pass its filter
MAILBOXES_READ_BY_INDEX = 50
# Two types in the log are a message.added for some destinations only, which the feed never shows.
STORED = "stored"  # for a replay of stored mail
LATE = "late"  # for mail that matches only now: its content has come, or it has gained a label
_ONLY_BY_NAME = ("destination.", "mailbox.backfilled", "mailbox.purged", "message.erased")
DEFAULT_TYPES = frozenset(name for name in model.EVENT_TYPES if not name.startswith(_ONLY_BY_NAME))


class Pruned(GmaildError):
    pass


@dataclass(frozen=True)
class Filter:
    """Which events a reader wants."""

    types: frozenset[str] = DEFAULT_TYPES
    mailboxes: frozenset[str] | None = None
    query: Query | None = None
    limit_of_key: Query | None = None  # unlike `query`, it lets no event by that it cannot be judged on


class FeedPage(NamedTuple):
    events: list[Logged]
    next_after: int  # every event up to here was returned or filtered out
    is_last: bool


def append(
    tx: Transaction,
    owner: MailboxRef,
    kind: type[model.BaseEvent],
    data: model.MailboxData,
    about: EventSubject | None = None,
) -> None:
    name = _name_of(kind)
    decided = [(route, decide(tx.sql, route, name, about, tx.now)) for route in tx.routes.of_mailbox(owner.address)]
    filtered = {route.destination: one.why for route, one in decided if one.verdict == "filtered"}
    event = _insert(tx, owner, kind, data, about, filtered=filtered if name in ANNOUNCEMENTS else None)
    lanes = (record(tx, route, owner.key, event, about, one) for route, one in decided if not one.is_late_arrival)
    tx.commit.events.append(Routed(event, owner.address, tuple(filter(None, lanes))))
    if about and (late := [(route, one) for route, one in decided if one.is_late_arrival]):
        append_late_arrival(tx, owner, about, late)


def append_late_arrival(
    tx: Transaction, owner: MailboxRef, about: EventSubject, decided: list[tuple[Route, Decision]]
) -> None:
    data = model.AddedData(owner.address, about.message, "labelled" if about.before else "arrived")
    event = _insert(tx, owner, model.MessageAdded, data, replace(about, change=""), logged_as=LATE)
    lanes = (record(tx, route, owner.key, event, about, decision) for route, decision in decided)
    tx.commit.events.append(Routed(event, owner.address, tuple(filter(None, lanes))))


def append_alarm(tx: Transaction, destination: int, kind: type[model.BaseEvent], data: model.DestinationData) -> None:
    """Tells of a destination, to every other that asks."""
    event = _insert(tx, MailboxRef(ALARM_LANE, data.destination), kind, data, None)
    others = (route for route in tx.routes.by_destination.values() if route.destination != destination)
    lanes = (record(tx, one, ALARM_LANE, event, None, decide(tx.sql, one, event.type, None, tx.now)) for one in others)
    tx.commit.events.append(Routed(event, None, tuple(filter(None, lanes))))


def append_stored(tx: Transaction, route: Route, owner: MailboxRef, about: EventSubject, decision: Decision) -> None:
    """Puts stored mail in line for one destination, under the id of its announcement."""
    lane = LaneId(route.destination, REPLAY_LANE)
    if decision.verdict == "duplicate" and decision.claim:
        deliveries.record_duplicate(tx, Delivery(lane, tx.next_seq()), decision.claim.as_note, about.key, None)
    elif decision.verdict != "filtered":
        data = model.AddedData(owner.address, about.message, "stored")
        event = _insert(tx, owner, model.MessageAdded, data, about, logged_as=STORED)
        record(tx, route, REPLAY_LANE, event, about, decision)
        tx.commit.rewound.add(lane)
        if not tx.routes.covers(route, owner.address):
            deliveries.transition(tx, Delivery(lane, event.seq), "withhold")


def record(
    tx: Transaction, route: Route, lane_number: int, event: Logged, about: EventSubject | None, decision: Decision
) -> LaneId | None:
    """Stores a decision. Returns the lane if that now owes the event."""
    delivery = Delivery(LaneId(route.destination, lane_number), event.seq)
    earlier = decision.claim
    conversation = (
        _conversation(tx, about)
        if about and (route.remembers or route.reminder) and decision.verdict != "filtered"
        else None
    )
    is_same_copy = bool(earlier and about and earlier.is_of(about.mailbox, about.message.id))
    if decision.verdict == "duplicate" and earlier and not is_same_copy:
        deliveries.record_duplicate(tx, delivery, earlier.as_note, None, conversation)
        is_sure_arrival = event.type in (*ANNOUNCEMENTS, LATE) and decision.why is None
        if is_sure_arrival and earlier.state in deliveries.OPEN and decision.claim_key:
            claims.note_spare(tx, route.destination, decision.claim_key, event.seq)
    if not decision.is_wanted:
        return None
    holds_content = lane_number == REPLAY_LANE or (route.needs_content and event.type != "message.deleted")
    deliveries.owe(tx, delivery, about.key if about and about.key and holds_content else None, conversation)
    if about and decision.claim_key:
        claim = Claim(about.mailbox, about.message.id, event.seq, event.type in (*ANNOUNCEMENTS, STORED, LATE))
        _hand_over(tx, route.destination, decision.claim_key, earlier, claim)
    if about and event.type in (STORED, LATE):
        deliveries.supersede_dead_announcements(tx, delivery, about.mailbox, about.message.id)
    if decision.verdict == "doubt":
        deliveries.transition(tx, delivery, "give_up", decision.why)
        return None
    if about and route.reminder:
        reminders.postpone(tx, delivery, route.reminder.due_at(about.message.received_at.timestamp()))
        return None
    return delivery.lane


def _conversation(tx: Transaction, about: EventSubject) -> str | None:
    """Stored mail may be sent before its turn to be read again has come."""
    if about.message.conversation_id or not about.key or about.message.content == "unavailable":
        return about.message.conversation_id
    return conversations.join(tx.sql, about.key, about.message)


def _hand_over(tx: Transaction, destination: int, key: str, earlier: Claim | None, claim: Claim) -> None:
    """Gives a mail's claim to a new delivery. A mere repeat leaves it with the first, in case the repeat fails."""
    is_unsent = earlier is not None and earlier.state in ("withheld", "dead")
    if earlier and is_unsent and earlier.seq != claim.seq and earlier.announces <= claim.announces:
        deliveries.supersede(tx, destination, earlier.seq, claim.as_note)
    is_repeat = earlier and earlier.is_of(claim.mailbox, claim.message_id) and earlier.announces >= claim.announces
    if is_unsent or not is_repeat:
        claims.take(tx, destination, key, claim)


def _name_of(kind: type[model.BaseEvent]) -> str:
    return str(kind.__struct_config__.tag)


def _insert(
    tx: Transaction,
    owner: MailboxRef,
    kind: type[model.BaseEvent],
    data: model.MailboxData | model.DestinationData,
    about: EventSubject | None,
    *,
    logged_as: str | None = None,
    filtered: Mapping[int, object] | None = None,
) -> Logged:
    """Logs an event. Its id depends only on the change, so it is the same when a restored backup finds that again."""
    seq = tx.next_seq()
    name = _name_of(kind)
    identity = f"{owner.address} {name} {about.message.id} {about.change}" if about else f"{owner.address} {name} {seq}"
    event = kind(f"evt_{hashlib.sha256(identity.encode()).hexdigest()[:32]}", seq, to_datetime(tx.now), data)
    logged = Logged(seq, owner.key, logged_as or name, msgspec.json.encode(event))
    insert(tx, logged, about.message.id if about else None, filtered)
    return logged


def insert(tx: Transaction, event: Logged, message_id: str | None, filtered: Mapping[int, object] | None) -> None:
    tx.sql.execute(
        "INSERT INTO events (seq, mailbox, type, body, message_id, filtered) VALUES (?, ?, ?, ?, ?, ?)",
        (*event, message_id, msgspec.json.encode(filtered) if filtered else None),
    )


def forget_address(tx: Transaction, mailbox: int, address: str) -> None:
    """The news of its purge stays in the feed under a pseudonym, unless a destination is still owed it."""
    unowed = "seq NOT IN (SELECT seq FROM deliveries WHERE seq = events.seq AND state IN ('owed', 'withheld'))"
    query = f"UPDATE events SET body = CAST(replace(body, ?, ?) AS BLOB) WHERE mailbox = ? AND {unowed}"
    tx.sql.execute(query, (address, pseudonym(address), mailbox))


def last_seq(sql: Sql) -> int:
    return max(sql.execute("SELECT max(seq) FROM events").fetchone()[0] or 0, meta.get(sql, "last_seq"))


def arrivals_by_minute(sql: Sql, since: float, through_seq: int) -> dict[int, int]:
    query = (
        "SELECT seq / 60000000, count(*) FROM events WHERE seq BETWEEN ? AND ? AND type = 'message.added' GROUP BY 1"
    )
    return dict(sql.execute(query, (since * 1e6, through_seq)).fetchall())


def _source(wanted: Filter) -> tuple[str, Condition]:
    """Where to find the events of the wanted mailboxes."""
    if wanted.mailboxes is None:
        return "events e", Condition("1")
    if len(wanted.mailboxes) > MAILBOXES_READ_BY_INDEX:
        return "events e NOT INDEXED", search.in_mailboxes("e.mailbox", wanted.mailboxes)
    return "events e INDEXED BY events_by_mailbox", search.in_mailboxes("e.mailbox", wanted.mailboxes)


def _selection(sql: Sql, wanted: Filter, now: float) -> Condition:
    """Selects the events that a reader wants. A query sees each message as it is now."""
    parts = [
        _source(wanted)[1],
        Condition("e.type IN (SELECT value FROM json_each(?))", (json.dumps(list(wanted.types)),)),
    ]
    same = f"m.mailbox = e.mailbox AND m.id = e.message_id AND {IS_NOT_HELD}"
    if wanted.limit_of_key is not None:
        where = search.Translator(sql, now).condition(wanted.limit_of_key)
        found = f"SELECT 1 FROM messages m WHERE {same} AND {where.sql}"
        parts.append(Condition(f"(e.type NOT LIKE 'message.%' OR EXISTS ({found}))", where.values))
    if wanted.query is not None:
        where = search.Translator(sql, now).condition(wanted.query)
        found = f"SELECT 1 FROM messages m WHERE {same} AND {where.sql}"
        nothing_to_match = "e.message_id IS NULL OR e.type = 'message.deleted'"
        parts.append(Condition(f"({nothing_to_match} OR EXISTS ({found}))", where.values))
    return search.joined("AND", parts)


def read(sql: Sql, after: int, wanted: Filter, now: float, limit: int) -> FeedPage:
    """Oldest first. `after = 0` starts at the oldest event kept. `next_after` is never another mailbox's seq."""
    with sql:
        sql.execute("BEGIN")  # one view of the log, so that pruning cannot slip in between these reads
        pruned_through = meta.get(sql, "pruned_through")
        if 0 < after < pruned_through:
            raise Pruned(
                f"events up to {pruned_through} have been pruned. Read the messages, then follow from after=0."
            )
        (source, own), where = _source(wanted), _selection(sql, wanted, now)
        window = limit if wanted == Filter(mailboxes=wanted.mailboxes) else MAX_SCANNED
        scanned = f"SELECT seq FROM {source} WHERE seq > ? AND {own.sql} ORDER BY seq LIMIT ?"
        values = (max(after, pruned_through), *own.values, window)
        through, count = sql.execute(f"SELECT max(seq), count(*) FROM ({scanned})", values).fetchone()
        chosen = f"SELECT seq FROM {source} WHERE seq > ? AND seq <= ? AND {where.sql} ORDER BY seq LIMIT ?"
        statement = f"SELECT seq, mailbox, type, body FROM events WHERE seq IN ({chosen}) ORDER BY seq"
        found, size = [], 0
        for row in sql.execute(statement, (values[0], through or 0, *where.values, limit)):
            found.append(Logged(*row))
            size += len(found[-1].body)
            if len(found) == limit or size > MAX_PAGE_BYTES:
                return FeedPage(found, found[-1].seq, is_last=False)
        return FeedPage(found, through or after, is_last=count < window)


def newest(sql: Sql, wanted: Filter, now: float, count: int, before: int = 2**62) -> int:
    """The `after` from which a reader gets the last `count` events that it wants."""
    where = _selection(sql, wanted, now)
    statement = f"""SELECT seq FROM {_source(wanted)[0]} WHERE seq > ? AND seq < ? AND {where.sql}
                    ORDER BY seq DESC LIMIT 1 OFFSET ?"""
    row = sql.execute(statement, (meta.get(sql, "pruned_through"), before, *where.values, count)).fetchone()
    return int(row[0]) if row else 0
