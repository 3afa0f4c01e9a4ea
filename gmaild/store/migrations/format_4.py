"""The part of the migration to format 4 that SQL cannot do."""

import json
import logging
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from gmaild.config.selection import Selection
from gmaild.notes import Note
from gmaild.runtime import systemd
from gmaild.store.transaction import Sql

ROWS_PER_BATCH = 1000
REPORT_EVERY = 2.0

log = logging.getLogger(__name__)


def finish(sql: Sql) -> None:
    _record_why_events_were_filtered(sql)
    sql.execute("DROP TABLE filter_history")


def _batches(sql: Sql, table: str, key: str, columns: str) -> Iterator[list[Any]]:
    """Reads a whole table in the order of its key, and logs how far that has come."""
    (total,) = sql.execute(f"SELECT count(*) FROM {table}").fetchone()
    statement = f"SELECT {key}, {columns} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {ROWS_PER_BATCH}"
    done = after = 0
    report_at = time.monotonic() + REPORT_EVERY
    while rows := sql.execute(statement, (after,)).fetchall():
        yield rows
        done += len(rows)
        after = rows[-1][0]
        if time.monotonic() >= report_at:
            report_at = time.monotonic() + REPORT_EVERY
            log.info("migrating: %d of %d %s", done, total, table)
            systemd.notify("EXTEND_TIMEOUT_USEC=300000000", f"STATUS=migrating: {done} of {total} {table}")


def _record_why_events_were_filtered(sql: Sql) -> None:
    """Format 3 kept each destination's past filters. An event that they cover and that has no row failed one."""
    history = sql.execute("SELECT after_seq, destination, filters FROM filter_history ORDER BY 1 DESC").fetchall()
    addresses = dict(sql.execute("SELECT key, address FROM mailboxes"))
    tags = dict(sql.execute("SELECT name, settings ->> '$.table.tags' FROM registry WHERE kind = 'mailbox'"))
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
                own_tags = [tag.lower() for tag in json.loads(tags.get(addresses[mailbox]) or "[]")]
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
