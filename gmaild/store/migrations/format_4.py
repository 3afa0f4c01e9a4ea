"""The part of the migration to format 4 that SQL cannot do."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import msgspec

from gmaild.config.selection import Selection
from gmaild.mail import correspondent
from gmaild.mail.addresses import own_domains
from gmaild.mail.query import empty_operator
from gmaild.model import Summary
from gmaild.notes import Note
from gmaild.store.mail import conversations
from gmaild.store.migrations.progress import Progress, reporting
from gmaild.store.transaction import Sql

ROWS_PER_BATCH = 1000
_ADDED_TO_MESSAGE = dict.fromkeys(
    "date original_from fingerprint authentication bounce invitation deleted_at forwarded unparsed correspondent "
    "direction conversation_id".split()
) | {"bcc": [], "delivered_to": [], "encrypted": False, "automatic": False}
_ADDED_TO_ATTACHMENT = dict.fromkeys(("sha256", "detected_type", "charset")) | {
    "inline": False,
    "save_as": "attachment",
}
_ADDED_TO_INVITATION: dict[str, Any] = dict.fromkeys(
    ("recurrence", "recurrence_id", "answer", "description", "local_start")
)
_ADDED_TO_INVITATION |= {"skipped": [], "other_events": []}


def finish(sql: Sql) -> None:
    _record_why_events_were_filtered(sql)
    sql.execute("DROP TABLE filter_history")
    with reporting(sql, "replacing NUL characters"):
        _replace_nul(sql)
    _drop_empty_operators(sql)
    _complete_old_events(sql)
    _keep_tickets_for_their_threads(sql)
    _give_problems_facts(sql)
    _name_the_copies_that_were_sent(sql)
    _name_the_mailboxes_of_replays(sql)


def _batches(sql: Sql, table: str, key: str, columns: str) -> Iterator[list[Any]]:
    """Reads a whole table in the order of its key, and reports how far that has come."""
    (total,) = sql.execute(f"SELECT count(*) FROM {table}").fetchone()
    statement = f"SELECT {key}, {columns} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {ROWS_PER_BATCH}"
    done = after = 0
    progress = Progress()
    while rows := sql.execute(statement, (after,)).fetchall():
        yield rows
        done += len(rows)
        after = rows[-1][0]
        progress.report(f"{done} of {total} {table}")


def _record_why_events_were_filtered(sql: Sql) -> None:
    """Format 3 kept each destination's past filters. An event that they cover and that has no row failed one."""
    history = sql.execute("SELECT after_seq, destination, filters FROM filter_history ORDER BY 1 DESC").fetchall()
    addresses = dict(sql.execute("SELECT key, address FROM mailboxes"))
    tags = _tags(sql)
    in_force: dict[int, Any] = {}
    reasons: dict[tuple[int, str], dict[int, Note]] = {}  # by mailbox and type, under the filters in force
    wanted_by = "(SELECT json_group_array(destination) FROM deliveries d WHERE d.seq = events.seq)"
    for rows in _batches(sql, "events", "seq", f"mailbox, type, {wanted_by}") if history else ():
        for seq, mailbox, event_type, recorded in rows:
            while history and history[-1][0] < seq:
                _, destination, filters = history.pop()
                in_force[destination] = json.loads(filters)
                reasons.clear()
            if event_type not in ("message.added", "message.fetched") or mailbox not in addresses:
                continue
            if (mailbox, event_type) not in reasons:
                own_tags = tags.get(addresses[mailbox], [])
                reasons[mailbox, event_type] = dict(_reasons(in_force, addresses[mailbox], own_tags, event_type))
            wanting = json.loads(recorded)
            if filtered := {key: note for key, note in reasons[mailbox, event_type].items() if key not in wanting}:
                sql.execute("UPDATE events SET filtered = ? WHERE seq = ?", (msgspec.json.encode(filtered), seq))


def _reasons(in_force: dict[int, Any], address: str, tags: list[str], event_type: str) -> Iterator[tuple[int, Note]]:
    for destination, filters in in_force.items():
        if not filters or (filters["mailboxes"] and not Selection.of(filters["mailboxes"]).covers(address, tags)):
            continue
        if event_type not in filters["events"]:
            yield destination, Note.of("type_not_listed", type=event_type)
        elif filters["query"]:
            yield destination, Note.of("query_failed", clause=filters["query"])


def _tags(sql: Sql) -> dict[str, list[str]]:
    query = "SELECT name, settings ->> '$.table.tags' FROM registry WHERE kind = 'mailbox' AND json_valid(settings)"
    return {address: [tag.lower() for tag in json.loads(tags or "[]")] for address, tags in sql.execute(query)}


def _replace_nul(sql: Sql) -> None:
    for table, column in (("events", "body"), ("messages", "summary"), ("attempts", "attempt")):
        # An escaped backslash begins no escape, so those are written another way first.
        replaced = rf"replace(replace(CAST({column} AS TEXT), '\\', '\u005c'), '\u0000', '\ufffd')"
        has_nul = rf"instr(CAST({column} AS BLOB), CAST('\u0000' AS BLOB))"
        sql.execute(f"UPDATE {table} SET {column} = CAST({replaced} AS BLOB) WHERE {has_nul}")


def _complete_old_events(sql: Sql) -> None:
    """Gives each event the fields that have been added since, with no values."""
    for rows in _batches(sql, "events", "seq", "body"):
        for seq, body in rows:
            event = msgspec.json.decode(body)
            data = event["data"]
            if "error" in data and "error_code" not in data:
                data["error_code"] = "access_lost" if event["type"] == "mailbox.failed" else "unreachable"
            elif "attachments" in (message := data.get("message", {})):
                message["attachments"] = [_ADDED_TO_ATTACHMENT | file for file in message["attachments"]]
                if message.get("invitation"):
                    message["invitation"] = _ADDED_TO_INVITATION | message["invitation"]
                data["message"] = _ADDED_TO_MESSAGE | message
            elif message:
                message["conversation_id"] = None
            else:
                continue
            sql.execute("UPDATE events SET body = ? WHERE seq = ?", (msgspec.json.encode(event), seq))


def _give_problems_facts(sql: Sql) -> None:
    """Format 1 stored only a problem's words. They become its cause."""
    sql.execute(
        """UPDATE deliveries INDEXED BY deliveries_dead SET detail = CAST(json_object('code', 'receiver_refused',
               'facts', json_object('status', replace(CAST(detail AS TEXT) ->> 'worded', 'the receiver answered ', ''))
           ) AS BLOB) WHERE state = 'dead' AND CAST(detail AS TEXT) ->> 'worded' IS NOT NULL"""
    )
    for key, address, stored in sql.execute("SELECT key, address, problems FROM mailboxes").fetchall():
        problems = json.loads(stored or "{}")
        for problem in problems.values():
            if words := problem.pop("worded", None):
                problem["facts"] = {"address": address, "count": "Some", "minutes": "ten"}
                problem["cause"] = {"code": "said", "facts": {"said": words}}
                sql.execute("UPDATE mailboxes SET problems = ? WHERE key = ?", (json.dumps(problems), key))


def _name_the_copies_that_were_sent(sql: Sql) -> None:
    """Format 2 did not store which copy of a mail was sent. The oldest is taken for it."""
    if not sql.execute("SELECT 1 FROM claims WHERE mailbox = 0").fetchone():
        return
    update = "UPDATE claims SET mailbox = ?, message_id = ?, orphaned_at = NULL WHERE fingerprint = ? AND +mailbox = 0"
    for rows in _batches(sql, "messages", "key", "mailbox, id, CAST(summary AS TEXT) ->> 'fingerprint'"):
        sql.executemany(update, (row[1:] for row in rows))
    sql.execute("UPDATE claims SET orphaned_at = coalesce(orphaned_at, unixepoch()) WHERE mailbox = 0")


def _name_the_mailboxes_of_replays(sql: Sql) -> None:
    """Format 2 did not store which mailboxes a replay covered. Today's are taken for them."""
    rows = sql.execute(
        """SELECT destination, settings ->> 'mailboxes' FROM destination_states JOIN registry ON id = destination
           WHERE json_type(replay) = 'object' AND replay ->> 'mailboxes' IS NULL AND json_valid(settings)"""
    ).fetchall()
    tags = _tags(sql)
    addresses = [address for (address,) in sql.execute("SELECT address FROM mailboxes")]
    for destination, selectors in rows:
        selection = Selection.of(json.loads(selectors)) if selectors else None
        covered = [one for one in addresses if selection.covers(one, tags.get(one, []))] if selection else "all"
        update = "UPDATE destination_states SET replay = json_set(replay, '$.mailboxes', json(?)) WHERE destination = ?"
        sql.execute(update, (json.dumps(covered), destination))


def _drop_empty_operators(sql: Sql) -> None:
    """A saved filter could have an operator with no value, which was ignored."""
    for path in ("$.query", "$.table.query", "$.table.never_store"):
        saved = "SELECT id, settings ->> ?1 FROM registry WHERE json_valid(settings) AND settings ->> ?1 != ''"
        for row_id, text in sql.execute(saved, (path,)).fetchall():
            mended = text
            while error := empty_operator(mended):
                mended = mended[: error.position] + mended[error.position :].partition(":")[2]
            sql.execute("UPDATE registry SET settings = json_set(settings, ?, ?) WHERE id = ?", (path, mended, row_id))


def _keep_tickets_for_their_threads(sql: Sql) -> None:
    """Makes one conversation of each thread that has a ticket, and gives one to the mail that is still owed."""
    others = [domain for (domain,) in sql.execute("SELECT domain FROM own_domains")]

    def join(key: int, conversation: str | None) -> str:
        own = "SELECT address, labels, summary FROM messages m JOIN mailboxes b ON b.key = m.mailbox WHERE m.key = ?"
        address, labels, stored = sql.execute(own, (key,)).fetchone()
        summary = msgspec.json.decode(stored, type=Summary)
        place = correspondent.Place(address, own_domains(address, others), " SENT " in labels)
        summary.correspondent, summary.direction = correspondent.find(summary, place)
        summary.automatic = True  # so that it waits for nothing until it has been read again
        return conversations.join(sql, key, summary, conversation)

    shared: dict[tuple[int, bytes], str] = {}  # colleagues' threads can have one ticket
    for mailbox, thread_id, destination, target, value in sql.execute("SELECT * FROM remembered_3").fetchall():
        in_thread = (
            "SELECT key, id FROM messages WHERE mailbox = ? AND thread_id = ? ORDER BY conversation IS NULL, key"
        )
        for key, message_id in sql.execute(in_thread, (mailbox, thread_id)).fetchall():
            made_up = hashlib.sha256(f"{mailbox} {message_id} {target}".encode()).hexdigest()[:20]
            conversation = join(key, shared.get((destination, value), made_up))
            shared.setdefault((destination, value), conversation)
            sql.execute(
                "INSERT OR IGNORE INTO remembered VALUES (?, ?, ?, ?)", (conversation, destination, target, value)
            )
    sql.execute("DROP TABLE remembered_3")
    owed = """SELECT DISTINCT d.seq, m.key FROM deliveries d CROSS JOIN events e USING (seq)
              CROSS JOIN messages m ON (m.mailbox, m.id) = (e.mailbox, e.message_id)
              WHERE state IN ('owed', 'withheld', 'dead') AND content != 'unavailable'"""
    for seq, key in sql.execute(owed).fetchall():
        sql.execute("UPDATE deliveries SET conversation = ? WHERE seq = ?", (join(key, None), seq))
