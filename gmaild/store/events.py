"""The event log. An event, and the deliveries that it owes, are written in the transaction of its change."""

import hashlib
import json
from typing import NamedTuple

import msgspec

from gmaild import model
from gmaild.clock import to_datetime
from gmaild.errors import GmaildError
from gmaild.store import meta, search
from gmaild.store.search import Condition
from gmaild.store.transaction import Filter, Lane, Owner, Sql, Transaction

MAX_SCANNED = 5000  # events that one read looks at, however few pass its filter
MAX_PAGE_BYTES = 4 << 20


class Pruned(GmaildError):
    pass


class About(NamedTuple):
    """The message that an event is about. `change` tells one of its changes from another."""

    key: int
    id: str
    change: str = ""


class Logged(NamedTuple):
    seq: int
    body: bytes


class FeedPage(NamedTuple):
    events: list[Logged]
    next_after: int  # every event up to here was returned or filtered out
    is_last: bool


def append(
    tx: Transaction, owner: Owner, kind: type[model.BaseEvent], data: model.MailboxData, about: About | None = None
) -> None:
    """The id depends only on the change, so it is the same when a restored backup finds that change again."""
    seq, name = tx.next_seq(), str(kind.__struct_config__.tag)
    identity = f"{owner.address} {name} {about.id} {about.change}" if about else f"{owner.address} {name} {seq}"
    event = kind(f"evt_{hashlib.sha256(identity.encode()).hexdigest()[:32]}", seq, to_datetime(tx.now), data)
    row = (seq, owner.key, name, about and about.id, msgspec.json.encode(event))
    tx.sql.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?)", row)
    tx.event_types.append(name)
    for destination, wanted in tx.routes:
        if _passes(tx, wanted, owner, name, about):
            tx.sql.execute("INSERT INTO deliveries VALUES (?, ?, ?)", (destination, owner.key, seq))
            tx.lanes.add(Lane(destination, owner.key))


def _passes(tx: Transaction, wanted: Filter, owner: Owner, name: str, about: About | None) -> bool:
    return (
        (wanted.types is None or name in wanted.types)
        and (wanted.mailboxes is None or owner.address in wanted.mailboxes)
        and (wanted.query is None or about is None or search.matches(tx.sql, about.key, wanted.query, tx.now))
    )


def last_seq(sql: Sql) -> int:
    return max(sql.execute("SELECT max(seq) FROM events").fetchone()[0] or 0, meta.get(sql, "last_seq"))


def selection(wanted: Filter, now: float) -> Condition:
    """A Filter on the events table, named `e`. Its query sees each message as it is now."""
    parts = []
    if wanted.types is not None:
        parts.append(Condition("e.type IN (SELECT value FROM json_each(?))", (json.dumps(list(wanted.types)),)))
    if wanted.mailboxes is not None:
        parts.append(search.in_mailboxes("e.mailbox", wanted.mailboxes))
    if wanted.query is not None:
        where = search.condition(wanted.query, now)
        same = "m.mailbox = e.mailbox AND m.id = e.message_id"
        found = f"SELECT 1 FROM messages m WHERE {same} AND (m.content = 'unavailable' OR {where.sql})"
        nothing_to_match = "e.message_id IS NULL OR e.type = 'message.deleted'"
        parts.append(Condition(f"({nothing_to_match} OR EXISTS ({found}))", where.values))
    return search.joined("AND", parts)


def read(sql: Sql, after: int, wanted: Filter, now: float, limit: int) -> FeedPage:
    """Oldest first. `after = 0` starts at the oldest event kept."""
    with sql:
        sql.execute("BEGIN")  # one view of the log, so that pruning cannot slip in between these reads
        pruned_through = meta.get(sql, "pruned_through")
        if 0 < after < pruned_through:
            raise Pruned(
                f"events up to {pruned_through} have been pruned. Read the messages, then follow from after=0."
            )
        after = max(after, pruned_through)
        scanned = (
            "SELECT coalesce(max(seq), ?1), count(*) FROM (SELECT seq FROM events WHERE seq > ?1 ORDER BY seq LIMIT ?2)"
        )
        window = limit if wanted == Filter() else MAX_SCANNED
        through, count = sql.execute(scanned, (after, window)).fetchone()
        where = selection(wanted, now)
        statement = f"SELECT seq, body FROM events e WHERE seq > ? AND seq <= ? AND {where.sql} ORDER BY seq LIMIT ?"
        found, size = [], 0
        for seq, body in sql.execute(statement, (after, through, *where.values, limit)):
            found.append(Logged(seq, body))
            size += len(body)
            if len(found) == limit or size > MAX_PAGE_BYTES:
                return FeedPage(found, seq, is_last=False)
        return FeedPage(found, through, is_last=count < window)


def newest(sql: Sql, wanted: Filter, now: float, count: int) -> int:
    """The `after` from which a reader gets the last `count` events that it wants."""
    where = selection(wanted, now)
    statement = f"SELECT seq FROM events e WHERE seq > ? AND {where.sql} ORDER BY seq DESC LIMIT 1 OFFSET ?"
    row = sql.execute(statement, (meta.get(sql, "pruned_through"), *where.values, count)).fetchone()
    return int(row[0]) if row else 0
