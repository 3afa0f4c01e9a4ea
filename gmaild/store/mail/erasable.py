"""Finds the mail that an erasure is for: all that is stored in any state, and all that is left only in events."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec

from gmaild.mail import index
from gmaild.mail.query import Query
from gmaild.model import Message
from gmaild.runtime.clock import to_datetime
from gmaild.store.mail import messages, search
from gmaild.store.mail.matching import MessageMatcher
from gmaild.store.transaction import Sql

EXAMPLES = 5

Months = dict[str, dict[str, str]]  # by address, each id with the month that it was received in


class Found(NamedTuple):
    months: Months
    examples: list[Message]
    senders: Counter[str]

    @property
    def total(self) -> int:
        return sum(map(len, self.months.values()))


def find(sql: Sql, wanted: Query, mailboxes: Collection[str] | None, now: float, limit: int) -> Found:
    """It stops once it has more than `limit`."""
    where = search.Translator(sql, now, search.ALL_MATCHES).condition(wanted)
    own = search.Condition("1") if mailboxes is None else search.in_mailboxes("m.mailbox", mailboxes)
    rows = sql.execute(
        f"""SELECT m.key, (SELECT address FROM mailboxes WHERE key = m.mailbox), m.id, m.received_at,
                CAST(m.summary AS TEXT) ->> '$.from.address' FROM messages m
            WHERE {where.sql} AND {own.sql} AND m.content != 'unavailable' ORDER BY m.received_at DESC LIMIT ?""",
        (*where.values, *own.values, limit + 1),
    ).fetchall()
    examples = [messages.from_row(sql, row) for row in messages.rows(sql, [row[0] for row in rows[:EXAMPLES]])]
    found = Found({}, examples, Counter(row[4].lower() for row in rows if row[4]))
    for _, address, message_id, received_at, _ in rows:
        found.months.setdefault(address, {})[message_id] = f"{to_datetime(received_at):%Y-%m}"
    for message in _only_in_events(sql, mailboxes, now) if len(rows) <= limit else ():
        if message.id in found.months.get(message.mailbox, ()):
            continue
        if MessageMatcher(sql, message, index.columns_of_summary(message, message.mailbox), now).judge(wanted):
            found.months.setdefault(message.mailbox, {})[message.id] = f"{message.received_at:%Y-%m}"
            if message.sender:
                found.senders[message.sender.address.lower()] += 1
            if len(found.examples) < EXAMPLES:
                found.examples.append(message)
    return found


def _only_in_events(sql: Sql, mailboxes: Collection[str] | None, now: float) -> Iterator[Message]:
    own = search.Condition("1") if mailboxes is None else search.in_mailboxes("e.mailbox", mailboxes)
    rows = sql.execute(
        f"""SELECT CAST(body AS TEXT) -> '$.data.message' FROM events e WHERE message_id IS NOT NULL AND {own.sql}
            AND type != 'message.deleted'
            AND NOT EXISTS (SELECT 1 FROM messages m WHERE m.mailbox = e.mailbox AND m.id = e.message_id)""",
        own.values,
    )
    for (json,) in rows:
        message = msgspec.json.decode(json, type=Message)
        if message.content != "unavailable":
            message.deleted_at = to_datetime(now)
            yield message
