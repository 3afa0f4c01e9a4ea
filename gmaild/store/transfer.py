"""Moves a mailbox from one shard's database to another's."""

import msgspec

from gmaild.store import bodies, mailboxes, retention
from gmaild.store.mailboxes import MailboxRow
from gmaild.store.transaction import Sql, Transaction

_UNDELIVERED = """seq IN (SELECT seq FROM deliveries WHERE mailbox = :mailbox
                          UNION SELECT seq FROM dead_letters WHERE mailbox = :mailbox)"""


def take(tx: Transaction, source: Sql, row: MailboxRow, key: int) -> None:
    """Brings a mailbox in under `key`, with its cursor, mail, owed fetches and undelivered events."""
    columns = msgspec.structs.asdict(row)
    del columns["key"]
    resync = row.resync and msgspec.structs.replace(row.resync, newest_key=2**62)  # message keys change here
    mailboxes.update(tx, key, columns | {"resync": resync})
    for table in retention.MAILBOX_TABLES:
        for _, *rest in source.execute(f"SELECT * FROM {table} WHERE mailbox = ?", (row.key,)):
            tx.sql.execute(f"INSERT INTO {table} VALUES (?{', ?' * len(rest)})", (key, *rest))
    query = "SELECT b.indexed, b.raw, m.* FROM messages m LEFT JOIN bodies b USING (key) WHERE mailbox = ?"
    for words, raw, _, _, *rest in source.execute(query, (row.key,)):
        inserted = tx.sql.execute(f"INSERT INTO messages VALUES (NULL, ?{', ?' * len(rest)})", (key, *rest))
        if raw is not None:
            bodies.insert(tx, inserted.lastrowid or 0, bodies.restore(words, raw))
    _take_events(tx, source, row.key, key)


def _take_events(tx: Transaction, source: Sql, old_key: int, key: int) -> None:
    """They keep their ids and order, and get new seqs, since this log's readers are past the old ones."""
    query = f"SELECT seq, type, message_id, body FROM events WHERE {_UNDELIVERED} ORDER BY seq"
    for old_seq, name, message_id, body in source.execute(query, {"mailbox": old_key}):
        seq = tx.next_seq()
        renumbered = msgspec.json.encode(msgspec.json.decode(body) | {"seq": seq})
        tx.sql.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?)", (seq, key, name, message_id, renumbered))
        owed = source.execute("SELECT destination, ?, ? FROM deliveries WHERE seq = ?", (key, seq, old_seq))
        tx.sql.executemany("INSERT INTO deliveries VALUES (?, ?, ?)", owed)
        dead = "SELECT ?, destination, ?, failed_at, error FROM dead_letters WHERE seq = ?"
        tx.sql.executemany("INSERT INTO dead_letters VALUES (?, ?, ?, ?, ?)", source.execute(dead, (seq, key, old_seq)))


def give_up(tx: Transaction, key: int) -> None:
    """Erases all that `take` would bring. Delivered events stay in this log for its readers, until they age out."""
    undelivered = tx.sql.execute(f"SELECT seq FROM events WHERE {_UNDELIVERED}", {"mailbox": key}).fetchall()
    retention.erase_events(tx, undelivered)
    while retention.erase_mail_of(tx, key):
        pass
    mailboxes.reset(tx, key)
