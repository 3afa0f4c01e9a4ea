"""Takes mail out of the store. `remove` is the only way, and a small table says what each reason leaves behind.

Callers remove a small batch in each transaction, so that new mail never waits long.
"""

import json
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from gmaild import model
from gmaild.store import tables
from gmaild.store.admin.audit import pseudonym
from gmaild.store.delivery import claims, deliveries, event_retention, events, remembered
from gmaild.store.delivery.event_retention import EVENTS_PER_STEP, IS_OPEN
from gmaild.store.mail import bodies, change_log, documents, messages, tombstones
from gmaild.store.paging import within_page_limit
from gmaild.store.sync import fetches
from gmaild.store.transaction import MailboxRef, Sql, Transaction

Why = Literal["deleted", "aged", "refused", "doubted", "erased", "purged", "replaced"]

MESSAGES_PER_STEP = 50
BYTES_PER_STEP = 8 << 20
_IS_HELD = f"EXISTS (SELECT 1 FROM deliveries WHERE message = m.key AND {IS_OPEN})"


class _Leaves(NamedTuple):
    events: bool  # otherwise all that tells of it goes too, and a message.erased says so
    content_for_destinations: bool
    tombstone: tombstones.Why | None


_LEAVES: dict[Why, _Leaves] = {
    "deleted": _Leaves(events=True, content_for_destinations=True, tombstone=None),
    "aged": _Leaves(events=True, content_for_destinations=True, tombstone="aged"),
    "refused": _Leaves(events=False, content_for_destinations=False, tombstone="refused"),
    "doubted": _Leaves(events=False, content_for_destinations=False, tombstone="doubted"),
    "erased": _Leaves(events=False, content_for_destinations=False, tombstone="erased"),
    "purged": _Leaves(events=True, content_for_destinations=False, tombstone=None),  # its events have gone already
    "replaced": _Leaves(events=True, content_for_destinations=False, tombstone=None),  # it is about to be stored again
}


def remove(tx: Transaction, owner: MailboxRef, ids: Collection[str], why: Why) -> None:
    """Removes these messages, in whatever state they are, and even if they are left only in events."""
    leaves = _LEAVES[why]
    stored = tx.sql.execute(
        f"""SELECT key, id, thread_id, conversation, {_IS_HELD} FROM messages m
            WHERE mailbox = ? AND id IN (SELECT value FROM json_each(?)) ORDER BY +key""",  # or FTS5 would flush
        (owner.key, json.dumps(list(ids))),
    ).fetchall()
    # An erasure must not let in the replies that a label on this mail was keeping out.
    places = {one: messages.place_of(messages.by_key(tx.sql, key)) for key, one, *_ in stored if why == "erased"}
    if not leaves.events:
        _erase_all_that_tells_of(tx, owner, ids, {message_id: thread_id for _, message_id, thread_id, *_ in stored})
    for key, _, _, conversation, is_held in stored:
        change_log.note_key(tx, key)
        if is_held and leaves.content_for_destinations:
            tx.sql.execute("INSERT OR REPLACE INTO deleted (key, at, is_kept) VALUES (?, ?, 0)", (key, tx.now))
            continue
        bodies.erase(tx, key)
        documents.unlink(tx, key)
        claims.orphan(tx, key)
        tx.sql.execute(f"DELETE FROM deliveries WHERE message = ? AND NOT {IS_OPEN}", (key,))
        tables.delete_rows(tx, "message", key)
        if conversation and not leaves.events:
            remembered.forget(tx, conversation)
        elif conversation and why != "replaced":
            remembered.forget_if_empty(tx, conversation)
    if leaves.tombstone:
        for message_id in ids:
            fetches.settle(tx, owner.key, message_id)
            tombstones.add(tx, pseudonym(owner.address), message_id, leaves.tombstone, places.get(message_id))


def keep_as_deleted(tx: Transaction, key: int) -> None:
    change_log.note_key(tx, key)
    tx.sql.execute("INSERT OR REPLACE INTO deleted (key, at, is_kept) VALUES (?, ?, 1)", (key, tx.now))


def _erase_all_that_tells_of(tx: Transaction, owner: MailboxRef, ids: Collection[str], threads: dict[str, str]) -> None:
    values = (owner.key, json.dumps(list(ids)))
    chosen = "IN (SELECT value FROM json_each(?2))"
    told = tx.sql.execute(
        f"""SELECT seq, message_id, CAST(body AS TEXT) ->> '$.data.message.thread_id',
                CAST(body AS TEXT) ->> '$.data.message.conversation_id' FROM events
            INDEXED BY events_by_message WHERE mailbox = ?1 AND message_id {chosen}""",
        values,
    ).fetchall()
    seqs = [seq for seq, *_ in told]
    for conversation in {conversation for *_, conversation in told if conversation}:
        remembered.forget(tx, conversation)
    _erase_events(tx, seqs)
    tx.commit.erased_events.setdefault(owner.key, set()).update(seqs)
    named = f"message_id {chosen} OR CAST(attempt AS TEXT) ->> 1 IN (SELECT value FROM json_each(?3))"
    tx.sql.execute(f"DELETE FROM attempts WHERE mailbox = ?1 AND ({named})", (*values, json.dumps(seqs)))
    for message_id, thread_id in ({one: thread for _, one, thread, _ in told} | threads).items():
        reference = model.MessageReference(owner.address, message_id, thread_id)
        events.append(tx, owner, model.MessageErased, model.DeletedData(owner.address, reference))


def _unsent(sql: Sql, seqs: list[int]) -> list[tuple[int, int]]:
    query = f"""SELECT destination, seq FROM deliveries
                WHERE seq IN (SELECT value FROM json_each(?)) AND {IS_OPEN} AND delivered_at IS NULL"""
    return sql.execute(query, (json.dumps(seqs),)).fetchall()


def _erase_events(tx: Transaction, seqs: list[int]) -> None:
    for destination, seq in _unsent(tx.sql, seqs):
        claims.release(tx, destination, seq)
    event_retention.erase(tx, seqs)


def purge_some(tx: Transaction, owner: MailboxRef) -> bool:
    """Removes part of all that a mailbox has. Returns True while there is more."""
    own_events = "SELECT seq FROM events WHERE mailbox = ? LIMIT ?"
    if seqs := [seq for (seq,) in tx.sql.execute(own_events, (owner.key, EVENTS_PER_STEP))]:
        for destination, seq in _unsent(tx.sql, seqs):
            deliveries.send_spare_copy(tx, destination, seq)
        _erase_events(tx, seqs)
        tx.commit.purged.add(owner.key)
        return True
    return purge_some_mail(tx, owner)


def purge_some_mail(tx: Transaction, owner: MailboxRef) -> bool:
    if ids := _batch(tx.sql, "messages m", "m.mailbox = ?", owner.key).get(owner):
        remove(tx, owner, ids, "purged")
        return True
    fetches.drop_all(tx, owner.key)
    tombstones.forget_mailbox(tx, owner.address)
    tables.delete_rows(tx, "mailbox", owner.key, sparing="events")
    return False


# Choosing a batch

Batch = dict[MailboxRef, list[str]]


def one_step_of(sql: Sql, mailbox: int, ids: list[str]) -> list[str]:
    """Takes as many, from the first, as one transaction should remove."""

    def size(message_id: str) -> int:
        row = sql.execute("SELECT size FROM messages WHERE mailbox = ? AND id = ?", (mailbox, message_id)).fetchone()
        return int(row[0]) if row else 0

    return list(within_page_limit(ids[:MESSAGES_PER_STEP], size, BYTES_PER_STEP))


def _batch(sql: Sql, source: str, where: str, *values: object) -> Batch:
    rows: Iterable[tuple[int, str, str, int]] = sql.execute(
        f"""SELECT b.key, b.address, m.id, m.size FROM {source} CROSS JOIN mailboxes b ON b.key = m.mailbox
            WHERE {where} LIMIT {MESSAGES_PER_STEP}""",
        values,
    ).fetchall()
    batch: Batch = {}
    for key, address, message_id, _ in within_page_limit(rows, lambda row: row[3], BYTES_PER_STEP):
        batch.setdefault(MailboxRef(key, address), []).append(message_id)
    return batch


def aged_mail(sql: Sql, received_before: float) -> Batch:
    return _batch(sql, "messages m", f"received_at < ? AND {messages.IS_NOT_HELD}", received_before)


def expired_mail(sql: Sql, deleted_before: float) -> Batch:
    """Finds deleted mail that has been kept for long enough, or else that which no destination is owed any more."""
    deleted = "deleted d CROSS JOIN messages m ON m.key = d.key"
    kept_enough = _batch(sql, deleted, "is_kept = 1 AND at < ?", deleted_before)
    return kept_enough or _batch(sql, deleted, f"is_kept = 0 AND NOT {_IS_HELD}")


def prune(tx: Transaction, batch: Batch, why: Literal["aged", "deleted"]) -> None:
    """Removes a batch that a reader chose. Deleted mail may have been stored again since."""
    for owner, ids in batch.items():
        in_gmail = messages.stored(tx.sql, owner.key, ids) if why == "deleted" else {}
        remove(tx, owner, [message_id for message_id in ids if message_id not in in_gmail], why)
