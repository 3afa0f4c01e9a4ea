"""Erases single messages together with everything that tells of them."""

import json
from collections.abc import Collection

from gmaild import model
from gmaild.store.delivery import claims, events
from gmaild.store.mail import erasing
from gmaild.store.paging import within_page_limit
from gmaild.store.sync import fetches
from gmaild.store.transaction import Owner, Sql, Transaction

MESSAGES_PER_STEP = 50
BYTES_PER_STEP = 8 << 20
_OWED_TO = "SELECT destination FROM deliveries WHERE seq = ? AND +state IN ('owed', 'withheld', 'dead')"


def one_step_of(sql: Sql, mailbox: int, ids: list[str]) -> list[str]:
    """As many, from the first, as one transaction can erase without keeping new mail waiting."""

    def size(message_id: str) -> int:
        row = sql.execute("SELECT size FROM messages WHERE mailbox = ? AND id = ?", (mailbox, message_id)).fetchone()
        return int(row[0]) if row else 0

    return list(within_page_limit(ids, size, BYTES_PER_STEP))


def expunge(tx: Transaction, owner: Owner, ids: Collection[str]) -> None:
    """Also of mail that is left only in events. The caller leaves a tombstone."""
    sql, values = tx.sql, (owner.key, json.dumps(list(ids)))
    chosen = "IN (SELECT value FROM json_each(?2))"
    stored = sql.execute(
        f"SELECT key, id, thread_id FROM messages WHERE mailbox = ?1 AND id {chosen}", values
    ).fetchall()
    told = sql.execute(
        f"""SELECT seq, message_id, CAST(body AS TEXT) ->> '$.data.message.thread_id' FROM events
            INDEXED BY events_by_message WHERE mailbox = ?1 AND message_id {chosen} AND type != 'message.erased'""",
        values,
    ).fetchall()
    seqs = [seq for seq, _, _ in told]
    for seq in seqs:
        for (destination,) in sql.execute(_OWED_TO, (seq,)).fetchall():
            claims.release(tx, destination, seq)
    erasing.erase_events(tx, [(seq,) for seq in seqs])
    tx.commit.expunged.setdefault(owner.key, set()).update(seqs)
    named = f"message_id {chosen} OR CAST(attempt AS TEXT) ->> 1 IN (SELECT value FROM json_each(?3))"
    sql.execute(f"DELETE FROM attempts WHERE mailbox = ?1 AND ({named})", (*values, json.dumps(seqs)))
    for key, _, _ in sorted(stored):
        erasing.erase_message(tx, key)
    for message_id in ids:
        fetches.settle(tx, owner.key, message_id)
    for message_id, thread_id in {one: thread for _, one, thread in (*told, *stored)}.items():
        sql.execute("DELETE FROM remembered WHERE mailbox = ? AND thread_id = ?", (owner.key, thread_id))
        reference = model.MessageReference(owner.address, message_id, thread_id)
        events.append(tx, owner, model.MessageErased, model.DeletedData(owner.address, reference))
