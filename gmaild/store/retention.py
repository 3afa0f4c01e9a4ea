"""Erasing, a small batch to a transaction so that new mail never waits long. Each returns True while there is more."""

import json

from gmaild.store import fetches, messages, meta
from gmaild.store.transaction import Transaction

MESSAGES_PER_STEP = 100
EVENTS_PER_STEP = 2000
MAILBOX_TABLES = ("labels", "tombstones", "fetches", "listed")
EVENT_TABLES = ("deliveries", "dead_letters", "events")


def prune_mail(tx: Transaction, received_before: float) -> bool:
    query = "SELECT key, mailbox, id FROM messages WHERE received_at < ? LIMIT ?"
    rows = tx.sql.execute(query, (received_before, MESSAGES_PER_STEP)).fetchall()
    for key, mailbox, message_id in sorted(rows):  # FTS5 flushes whenever keys go backwards
        messages.erase(tx, key)
        tx.sql.execute("INSERT OR IGNORE INTO tombstones VALUES (?, ?)", (mailbox, message_id))
        fetches.settle(tx, mailbox, message_id)
    return len(rows) == MESSAGES_PER_STEP


def prune_events(tx: Transaction, before: float) -> bool:
    """An event stays while a destination in the config is owed it, or holds it as a dead letter."""
    wanted = "x.seq = e.seq AND x.destination IN (SELECT value FROM json_each(:destinations))"
    rows = tx.sql.execute(
        f"""SELECT seq FROM events e WHERE seq < :before
            AND NOT EXISTS (SELECT 1 FROM deliveries x INDEXED BY deliveries_by_seq WHERE {wanted})
            AND NOT EXISTS (SELECT 1 FROM dead_letters x WHERE {wanted}) ORDER BY seq LIMIT :limit""",
        {"before": before * 1e6, "destinations": json.dumps([name for name, _ in tx.routes]), "limit": EVENTS_PER_STEP},
    ).fetchall()
    if rows:
        erase_events(tx, rows)
        meta.put(tx, "pruned_through", max(rows[-1][0], meta.get(tx.sql, "pruned_through")))
    return len(rows) == EVENTS_PER_STEP


def erase_events(tx: Transaction, seqs: list[tuple[int]]) -> None:
    for table in EVENT_TABLES:
        tx.sql.executemany(f"DELETE FROM {table} WHERE seq = ?", seqs)
    meta.put(tx, "last_seq", tx.last_seq)


def erase_mail_of(tx: Transaction, mailbox: int) -> bool:
    keys = tx.sql.execute("SELECT key FROM messages WHERE mailbox = ? LIMIT ?", (mailbox, MESSAGES_PER_STEP)).fetchall()
    for (key,) in sorted(keys):
        messages.erase(tx, key)
    if not keys:
        for table in MAILBOX_TABLES:
            tx.sql.execute(f"DELETE FROM {table} WHERE mailbox = ?", (mailbox,))
    return bool(keys)


def erase_events_of(tx: Transaction, mailbox: int) -> bool:
    seqs = tx.sql.execute("SELECT seq FROM events WHERE mailbox = ? LIMIT ?", (mailbox, EVENTS_PER_STEP)).fetchall()
    erase_events(tx, seqs)
    return bool(seqs)
