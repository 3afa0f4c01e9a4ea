"""What a mirror reads: the stored messages that pass its filter, by id."""

import json
from collections.abc import Iterable
from typing import Any

from gmaild.mail import query
from gmaild.mail.query import Query
from gmaild.model import Message
from gmaild.notes import Note
from gmaild.store.delivery.routes import Route
from gmaild.store.mail import bodies, messages, search
from gmaild.store.mail.matching import MessageMatcher
from gmaild.store.paging import within_page_limit
from gmaild.store.transaction import Sql

MAIL_BYTES_PER_PAGE = 16 << 20


def ids_after(sql: Sql, mailbox: int, after: str, limit: int) -> list[str]:
    rows = sql.execute(
        "SELECT id FROM messages WHERE mailbox = ? AND id > ? ORDER BY id LIMIT ?", (mailbox, after, limit)
    )
    return [message_id for (message_id,) in rows]


def count_after(sql: Sql, places: Iterable[tuple[int, str]]) -> int:
    statement = "SELECT count(*) FROM messages WHERE mailbox = ? AND id > ?"
    return sum(sql.execute(statement, place).fetchone()[0] for place in places)


def passing(sql: Sql, places: list[tuple[int, str]], wanted: Query | None, now: float) -> tuple[list[Message], int]:
    """Of these mailboxes and ids. With how many of them, from the first, fitted in a page."""
    where = search.Translator(sql, now).filter(wanted) if wanted else search.Condition("1")
    statement = f"""SELECT m.key, place.key FROM json_each(?) place
        CROSS JOIN messages m ON m.mailbox = place.value ->> 0 AND m.id = place.value ->> 1
        WHERE {search.is_visible_to(wanted or query.EVERYTHING)} AND {where.sql}"""
    with sql:
        sql.execute("BEGIN")
        numbers = dict(sql.execute(statement, (json.dumps(places), *where.values)).fetchall())
        rows = list(within_page_limit(messages.rows(sql, numbers), _cost_of_row, MAIL_BYTES_PER_PAGE))
        fitted = len(places) if len(rows) == len(numbers) else numbers[rows[-1][0]] + 1
        return [messages.from_row(sql, row) for row in rows], fitted


def _cost_of_row(row: tuple[Any, ...]) -> int:
    return int(row[7]) + 3 * messages.size_of_row(row)  # the mail's size, and its summary's in memory


def raw_of_each(sql: Sql, chosen: list[Message]) -> list[bytes | None]:
    return [bodies.raw(sql, message.mailbox, message.id) for message in chosen]


def why_left_out(sql: Sql, route: Route, message: Message, now: float) -> Note | None:
    own = "SELECT key FROM messages WHERE mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND id = ?"
    (key,) = sql.execute(own, (message.mailbox, message.id)).fetchone() or (0,)
    matcher = MessageMatcher(sql, message, bodies.words(sql, key), now)
    failing = (written for written, clause in route.clauses if not matcher.passes(clause))
    return next((Note.of("query_failed", clause=written) for written in failing), None)
