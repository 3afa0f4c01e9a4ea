"""Moves a mailbox from one shard's database to another's."""

import msgspec
from msgspec.structs import replace

from gmaild.mail import parse
from gmaild.store import meta
from gmaild.store.admin import registrations
from gmaild.store.admin.audit import pseudonym
from gmaild.store.admin.registrations import Registration
from gmaild.store.delivery import events
from gmaild.store.delivery.claims import UNKNOWN_COPY
from gmaild.store.mail import bodies, change_log, documents, erasing
from gmaild.store.mail.messages import decode_summary
from gmaild.store.sync import mailboxes
from gmaild.store.sync.mailboxes import MailboxRow
from gmaild.store.transaction import REPLAY_LANE, Logged, Sql, Transaction

_UNDELIVERED = """mailbox = ? AND EXISTS (
    SELECT 1 FROM deliveries d WHERE d.seq = events.seq AND +state IN ('owed', 'withheld', 'dead'))"""
_MESSAGE = "id, thread_id, labels, version, announced, content, received_at, size, attachments, unparsed, summary"


def take_shared(tx: Transaction, source: Sql) -> dict[int, int]:
    """Destinations, keys and links, which every shard needs. Gives each of the source's ids its id here."""

    def identity(row: Registration) -> tuple[object, ...]:
        return row.noun, row.name, row.source, row.digest if row.noun == "key" or row.removed_at else None

    local = {identity(row): row.id for row in registrations.load(tx.sql)}
    ids = {}
    for row in registrations.load(source):
        if row.noun != "mailbox":
            ids[row.id] = local.get(identity(row)) or registrations.save(tx, replace(row, id=0))
    # Another shard's copy still stands for the copies here. `take` then names those that come here themselves.
    for fingerprint, destination, announces in source.execute("SELECT fingerprint, destination, announces FROM claims"):
        insert = f"INSERT OR IGNORE INTO claims VALUES (?, ?, {UNKNOWN_COPY}, '', 0, ?, NULL)"
        tx.sql.execute(insert, (fingerprint, ids[destination], announces))
    _take_tombstones(tx, source, "why = 'erased'")
    links = source.execute("SELECT digest, address, tags, return_url, expires_at FROM connect_links")
    tx.sql.executemany("INSERT OR IGNORE INTO connect_links VALUES (?, ?, ?, ?, ?)", links)
    return ids


def take(tx: Transaction, source: Sql, row: MailboxRow, destinations: dict[int, int]) -> None:
    """Brings a mailbox in, with its registration, cursor, mail, owed fetches and undelivered events."""
    key = mailboxes.key_of(tx.sql, row.address) or mailboxes.create(tx, row.address)
    resync = row.resync and replace(row.resync, newest_key=2**62)  # message keys change here
    mailboxes.overwrite(tx, replace(row, key=key, resync=resync))
    change_log.note(tx, key, None)
    _unregister(tx, row.address)
    for registration in _registrations_of(source, row.address):
        registrations.save(tx, replace(registration, id=0))
    for table in erasing.MAILBOX_TABLES:
        rows = source.execute(f"SELECT * FROM {table} WHERE mailbox = ?", (row.key,))
        names = [column[0] for column in rows.description]
        insert = f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
        tx.sql.executemany(insert, ((key, *rest) for _, *rest in rows))
    _take_tombstones(tx, source, "pseudonym = ?", pseudonym(row.address))
    own_claims = (
        "SELECT fingerprint, destination, message_id, seq, announces, orphaned_at FROM claims WHERE mailbox = ?"
    )
    for fingerprint, destination, *rest in source.execute(own_claims, (row.key,)):
        insert = "INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?, ?, ?, ?)"
        tx.sql.execute(insert, (fingerprint, destinations[destination], key, *rest))
    tickets = source.execute(
        "SELECT thread_id, destination, target, value FROM remembered WHERE mailbox = ?", (row.key,)
    )
    for thread_id, destination, *rest in tickets:
        insert = "INSERT OR REPLACE INTO remembered VALUES (?, ?, ?, ?, ?)"
        tx.sql.execute(insert, (key, thread_id, destinations[destination], *rest))
    _take_events(tx, source, row.key, key, _take_mail(tx, source, row.key, key), destinations)
    is_read_again = meta.get(source, "reread_through") >= meta.get(source, "reread_until")
    if meta.get(source, "parser_version") != parse.VERSION or not is_read_again:
        meta.put(tx, "parser_version", 0)


def _take_tombstones(tx: Transaction, source: Sql, where: str, *values: str) -> None:
    rows = source.execute(f"SELECT * FROM tombstones WHERE {where}", values)
    tx.sql.executemany("INSERT OR IGNORE INTO tombstones VALUES (?, ?, ?, ?, ?, ?)", rows)


def _take_mail(tx: Transaction, source: Sql, old_key: int, key: int) -> dict[int, int]:
    keys = {}
    for old, *rest in source.execute(f"SELECT key, {_MESSAGE} FROM messages WHERE mailbox = ?", (old_key,)):
        insert = f"INSERT INTO messages (mailbox, {_MESSAGE}) VALUES (?{', ?' * len(rest)})"
        keys[old] = tx.sql.execute(insert, (key, *rest)).lastrowid or 0
        if body := bodies.load(source, old):
            bodies.insert(tx, keys[old], body)
            _take_documents(tx, source, keys[old])
        deleted = source.execute("SELECT ?, at, is_kept FROM deleted WHERE key = ?", (keys[old], old))
        tx.sql.executemany("INSERT INTO deleted (key, at, is_kept) VALUES (?, ?, ?)", deleted)
    return keys


def _take_documents(tx: Transaction, source: Sql, key: int) -> None:
    received_at, summary = tx.sql.execute("SELECT received_at, summary FROM messages WHERE key = ?", (key,)).fetchone()
    files = decode_summary(summary).attachments
    documents.link(tx, key, received_at, files)
    for file in files:
        if read := documents.load(source, file.sha256, file.detected_type):
            documents.save(tx, file.sha256, file.detected_type, read)


def _take_events(
    tx: Transaction, source: Sql, old_key: int, key: int, messages: dict[int, int], destinations: dict[int, int]
) -> None:
    """They keep their ids and order, and get new seqs, since this log's readers are past the old ones."""
    query = f"SELECT seq, type, message_id, body, filtered FROM events WHERE {_UNDELIVERED} ORDER BY seq"
    for old_seq, name, message_id, body, filtered in source.execute(query, (old_key,)):
        seq = tx.next_seq()
        reasons = msgspec.json.decode(filtered or b"{}", type=dict[int, object])
        events.insert(
            tx,
            Logged(seq, key, name, msgspec.json.encode(msgspec.json.decode(body) | {"seq": seq})),
            message_id,
            {destinations[old]: why for old, why in reasons.items() if old in destinations},
        )
        renumber = "UPDATE claims SET seq = ? WHERE mailbox = ? AND message_id = ? AND seq = ?"
        tx.sql.execute(renumber, (seq, key, message_id, old_seq))
        rows = "SELECT destination, lane, message, state, at, detail, delivered_at FROM deliveries WHERE seq = ?"
        for destination, lane, message, *rest in source.execute(rows, (old_seq,)):
            if destination in destinations:
                tx.sql.execute(
                    """INSERT INTO deliveries (seq, destination, lane, message, state, at, detail, delivered_at)
                       VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
                    (
                        seq,
                        destinations[destination],
                        lane if lane == REPLAY_LANE else key,
                        messages.get(message),
                        *rest,
                    ),
                )


def give_up(tx: Transaction, row: MailboxRow) -> None:
    """Erases all that `take` would bring. Delivered events stay in this log for its readers, until they age out."""
    erasing.erase_events(tx, tx.sql.execute(f"SELECT seq FROM events WHERE {_UNDELIVERED}", (row.key,)).fetchall())
    tx.sql.execute(f"UPDATE claims SET mailbox = {UNKNOWN_COPY}, message_id = '' WHERE mailbox = ?", (row.key,))
    while erasing.erase_mail_of(tx, row.key):
        pass
    _unregister(tx, row.address)
    mailboxes.delete(tx, row.key)


def _registrations_of(sql: Sql, address: str) -> list[Registration]:
    return [row for row in registrations.load(sql, address) if row.noun == "mailbox"]


def _unregister(tx: Transaction, address: str) -> None:
    for registration in _registrations_of(tx.sql, address):
        registrations.delete(tx, registration)
