"""Moves a mailbox from one shard's database to another's."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from gmaild.mail import parse
from gmaild.store import identity as store_identity
from gmaild.store import meta, tables
from gmaild.store.admin import registrations
from gmaild.store.admin.audit import pseudonym
from gmaild.store.admin.registrations import Registration
from gmaild.store.delivery import event_retention, events
from gmaild.store.delivery.claims import ON_ANOTHER_SHARD
from gmaild.store.mail import bodies, change_log, documents, removal
from gmaild.store.mail.messages import decode_summary
from gmaild.store.sync import mailboxes
from gmaild.store.sync.mailboxes import MailboxRow
from gmaild.store.tables import TABLES, OwnerKind
from gmaild.store.transaction import REPLAY_LANE, Logged, Sql, Transaction

_UNDELIVERED = f"mailbox = ? AND {event_retention.IS_OWED}"
_MESSAGE = "id, thread_id, labels, version, announced, content, received_at, size, attachments, unparsed, summary, "
_MESSAGE += "conversation, correspondent, role"


def take_shared(tx: Transaction, source: Sql, revocations: set[str]) -> dict[int, int]:
    """Takes what every shard needs, and maps each of the source's ids in the registry to its id here.

    `revocations` are the ids in this shard's own file. Those that the source has carried out must not be repeated."""

    def identity(row: Registration) -> tuple[object, ...]:
        return row.noun, row.name, row.source, row.digest if row.noun == "key" or row.removed_at else None

    local = {identity(row): row.id for row in registrations.load(tx.sql)}
    ids = {}
    for row in registrations.load(source):
        if row.noun != "mailbox":
            ids[row.id] = local.get(identity(row)) or registrations.save(tx, replace(row, id=0))
    # Another shard's copy still stands for the copies here. `take` then names those that come here themselves.
    for fingerprint, destination, announces in source.execute("SELECT fingerprint, destination, announces FROM claims"):
        insert = f"INSERT OR IGNORE INTO claims VALUES (?, ?, {ON_ANOTHER_SHARD}, '', 0, ?, ?, NULL)"
        tx.sql.execute(insert, (fingerprint, ids[destination], announces, tx.now))
    _take_tombstones(tx, source, "why = 'erased'")
    store_identity.inherit(tx, source)
    applied = [(one,) for (one,) in source.execute("SELECT id FROM revocations_applied") if one in revocations]
    tx.sql.executemany("INSERT OR IGNORE INTO revocations_applied VALUES (?)", applied)
    for name, table in TABLES.items():
        if table.adoption == "by every shard":
            _copy(tx, source, name, "1", (), {})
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
    _take_tombstones(tx, source, "pseudonym = ?", pseudonym(row.address))
    _copy_rows_of(tx, source, "mailbox", row.key, key, destinations)
    _copy_rows_of(tx, source, "address", row.address, row.address, destinations)
    _take_events(tx, source, row.key, key, _take_mail(tx, source, row.key, key), destinations)
    tickets = "conversation IN (SELECT conversation FROM messages WHERE mailbox = ?)"
    _copy(tx, source, "remembered", tickets, (row.key,), {"destination": destinations})
    is_read_again = meta.get(source, "reread_through") >= meta.get(source, "reread_until")
    if meta.get(source, "parser_version") != parse.VERSION or not is_read_again:
        meta.put(tx, "parser_version", 0)


def _copy_rows_of(
    tx: Transaction, source: Sql, kind: OwnerKind, old: int | str, new: int | str, destinations: dict[int, int]
) -> None:
    for name, column in tables.owned_by(kind):
        table = TABLES[name]
        if table.adoption == "with its owner":
            _copy(tx, source, name, f"{column} = ?", (old,), {column: {old: new}, table.destination: destinations})


def _copy(
    tx: Transaction,
    source: Sql,
    table: str,
    where: str,
    values: tuple[object, ...],
    renumbered: Mapping[Any, Mapping[Any, Any]],
) -> None:
    rows = source.execute(f"SELECT * FROM {table} WHERE {where}", values)
    maps = [renumbered.get(column[0]) for column in rows.description]
    copies = ([value if new is None else new[value] for value, new in zip(row, maps, strict=True)] for row in rows)
    tx.sql.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(maps))})", copies)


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
        _copy_rows_of(tx, source, "message", old, keys[old], {})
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
    renumbered_messages = defaultdict[int, int | None](lambda: None, messages)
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
        _copy(
            tx,
            source,
            "deliveries",
            "seq = ? AND destination IN (SELECT value FROM json_each(?))",
            (old_seq, json.dumps(list(destinations))),
            {
                "seq": {old_seq: seq},
                "destination": destinations,
                "lane": defaultdict(lambda: key, {REPLAY_LANE: REPLAY_LANE}),
                "message": renumbered_messages,
            },
        )


def give_up(tx: Transaction, row: MailboxRow) -> None:
    """Erases all that `take` would bring. Delivered events stay in this log for its readers, until they age out."""
    event_retention.erase(
        tx, [seq for (seq,) in tx.sql.execute(f"SELECT seq FROM events WHERE {_UNDELIVERED}", (row.key,))]
    )
    elsewhere = f"UPDATE claims SET mailbox = {ON_ANOTHER_SHARD}, message_id = '', orphaned_at = ? WHERE mailbox = ?"
    tx.sql.execute(elsewhere, (tx.now, row.key))
    while removal.purge_some_mail(tx, row.owner):
        pass
    _unregister(tx, row.address)
    tables.delete_rows(tx, "address", row.address, sparing="connect_links")


def _registrations_of(sql: Sql, address: str) -> list[Registration]:
    return [row for row in registrations.load(sql, address) if row.noun == "mailbox"]


def _unregister(tx: Transaction, address: str) -> None:
    for registration in _registrations_of(tx.sql, address):
        registrations.delete(tx, registration)
