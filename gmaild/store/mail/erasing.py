"""Takes mail and events out, a small batch to a transaction so that new mail never waits long.

Each function that returns a bool returns True while there is more.
"""

import json

from gmaild.store import meta
from gmaild.store.admin.audit import pseudonym
from gmaild.store.delivery import claims, remembered
from gmaild.store.mail import bodies, change_log, documents, tombstones
from gmaild.store.sync import fetches
from gmaild.store.transaction import Sql, Transaction

MESSAGES_PER_STEP = 100
BYTES_PER_STEP = 16 << 20
EVENTS_PER_STEP = 1000
MAILBOX_TABLES = ("labels", "fetches", "listed")
_IS_OPEN = "+state IN ('owed', 'withheld', 'dead')"
_IS_HELD = f"EXISTS (SELECT 1 FROM deliveries WHERE message = {{key}} AND {_IS_OPEN})"
_IS_OWED = f"EXISTS (SELECT 1 FROM deliveries x WHERE x.seq = events.seq AND {_IS_OPEN})"


def erase_message(tx: Transaction, key: int) -> None:
    thread = tx.sql.execute("SELECT mailbox, thread_id FROM messages WHERE key = ?", (key,)).fetchone()
    make_way(tx, key)
    if thread:
        remembered.forget_if_empty(tx, *thread)


def make_way(tx: Transaction, key: int) -> None:
    """Takes out a message that is about to be stored again."""
    change_log.note_key(tx, key)
    bodies.erase(tx, key)
    documents.unlink(tx, key)
    claims.orphan(tx, key)
    tx.sql.execute(f"DELETE FROM deliveries WHERE message = ? AND NOT {_IS_OPEN}", (key,))
    for table in ("messages", "deleted"):
        tx.sql.execute(f"DELETE FROM {table} WHERE key = ?", (key,))


def remove_message(tx: Transaction, key: int, *, keep: bool) -> None:
    """It stays, out of sync's sight, if it is to be kept or a destination is owed its content."""
    if keep or tx.sql.execute(f"SELECT {_IS_HELD.format(key='?1')}", (key,)).fetchone()[0]:
        change_log.note_key(tx, key)
        tx.sql.execute("INSERT OR REPLACE INTO deleted (key, at, is_kept) VALUES (?, ?, ?)", (key, tx.now, keep))
    else:
        erase_message(tx, key)


def _batch(sql: Sql, chosen: str, *values: object) -> list[tuple[int, int, str]]:
    batch, total = [], 0
    for key, mailbox, message_id, size in sql.execute(
        f"SELECT m.key, m.mailbox, m.id, m.size FROM {chosen} LIMIT {MESSAGES_PER_STEP}", values
    ).fetchall():
        batch.append((key, mailbox, message_id))
        if (total := total + size) > BYTES_PER_STEP:
            break
    return sorted(batch)  # FTS5 flushes whenever keys go backwards


def aged_mail(sql: Sql, received_before: float) -> list[tuple[int, int, str]]:
    not_held = "m.key NOT IN (SELECT key FROM deleted WHERE key = m.key AND NOT is_kept)"
    return _batch(sql, f"messages m WHERE received_at < ? AND {not_held}", received_before)


def prune_mail(tx: Transaction, aged: list[tuple[int, int, str]]) -> None:
    for key, mailbox, message_id in aged:
        if _is_still(tx.sql, key, mailbox, message_id):
            remove_message(tx, key, keep=False)
            tombstones.add(tx, pseudonym(_address(tx.sql, mailbox)), message_id, "aged")
            fetches.settle(tx, mailbox, message_id)


def expired_mail(sql: Sql, deleted_before: float) -> list[tuple[int, int, str]]:
    """Deleted mail that has been kept for long enough, and then that which no destination is owed any more."""
    deleted = "deleted d CROSS JOIN messages m USING (key)"
    return _batch(sql, f"{deleted} WHERE is_kept = 1 AND at < ?", deleted_before) or _batch(
        sql, f"{deleted} WHERE is_kept = 0 AND NOT {_IS_HELD.format(key='d.key')}"
    )


def prune_deleted(tx: Transaction, expired: list[tuple[int, int, str]]) -> None:
    for key, mailbox, message_id in expired:
        is_deleted = tx.sql.execute("SELECT 1 FROM deleted WHERE key = ?", (key,)).fetchone()
        if is_deleted and _is_still(tx.sql, key, mailbox, message_id):
            remove_message(tx, key, keep=False)


def _address(sql: Sql, mailbox: int) -> str:
    return str(sql.execute("SELECT address FROM mailboxes WHERE key = ?", (mailbox,)).fetchone()[0])


def _is_still(sql: Sql, key: int, mailbox: int, message_id: str) -> bool:
    """A key can be used again, between a reader's choosing it and the writer's turn."""
    query = "SELECT 1 FROM messages WHERE key = ? AND mailbox = ? AND id = ?"
    return sql.execute(query, (key, mailbox, message_id)).fetchone() is not None


def prune_events(tx: Transaction, before: float) -> bool:
    """Looks at each event once. One that a destination is still owed goes later, in `release_events`."""
    aged = "SELECT seq FROM events WHERE seq > ? AND seq < ? ORDER BY seq LIMIT ?"
    seqs = [seq for (seq,) in tx.sql.execute(aged, (meta.get(tx.sql, "aged_through"), before * 1e6, EVENTS_PER_STEP))]
    if seqs:
        meta.put(tx, "aged_through", seqs[-1])
        release_events(tx, seqs)
    return len(seqs) == EVENTS_PER_STEP


def release_events(tx: Transaction, seqs: list[int]) -> None:
    """Erases those that stayed only because a destination was owed them."""
    erased = tx.sql.execute(
        f"""DELETE FROM events WHERE seq IN (SELECT value FROM json_each(?))
            AND (type = 'stored' OR seq <= (SELECT value FROM meta WHERE name = 'aged_through')) AND NOT {_IS_OWED}
            RETURNING seq, type""",
        (json.dumps(seqs),),
    ).fetchall()
    if erased:
        tx.commit.has_erased = True
        meta.put(tx, "last_seq", tx.commit.last_seq)
        in_feed = [seq for seq, kind in erased if kind != "stored"]
        tx.sql.executemany("DELETE FROM deliveries WHERE seq = ?", [(seq,) for seq in in_feed])
        tx.commit.pruned_through = max([meta.get(tx.sql, "pruned_through"), *in_feed])
        meta.put(tx, "pruned_through", tx.commit.pruned_through)


def erase_events(tx: Transaction, seqs: list[tuple[int]]) -> None:
    for table in ("deliveries", "events"):
        tx.sql.executemany(f"DELETE FROM {table} WHERE seq = ?", seqs)
    meta.put(tx, "last_seq", tx.commit.last_seq)
    tx.commit.has_erased = True


def erase_events_of(tx: Transaction, mailbox: int) -> bool:
    seqs = tx.sql.execute("SELECT seq FROM events WHERE mailbox = ? LIMIT ?", (mailbox, EVENTS_PER_STEP)).fetchall()
    erase_events(tx, seqs)
    if seqs:
        tx.commit.purged.add(mailbox)
    return bool(seqs)


def erase_mail_of(tx: Transaction, mailbox: int) -> bool:
    batch = _batch(tx.sql, "messages m WHERE mailbox = ?", mailbox)
    for key, _, _ in batch:
        erase_message(tx, key)
    if not batch:
        fetches.drop_all(tx, mailbox)
        tombstones.forget_mailbox(tx, _address(tx.sql, mailbox))
        for table in (*MAILBOX_TABLES, "attempts", "claims"):
            tx.sql.execute(f"DELETE FROM {table} WHERE mailbox = ?", (mailbox,))
    return bool(batch)
