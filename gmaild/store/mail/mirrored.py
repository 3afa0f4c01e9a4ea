"""What a mirror reads: the stored messages that pass its filter, by id."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from gmaild.mail import query
from gmaild.mail.query import Query
from gmaild.model import Message
from gmaild.notes import Note
from gmaild.problems import Problem
from gmaild.store.delivery.routes import Route
from gmaild.store.mail import bodies, messages, search, tombstones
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


class Judged(NamedTuple):
    passing: list[Message]
    in_doubt: set[int]  # positions among those that were asked about
    fitted: int  # how many of those, from the first, the page covers


def judged(sql: Sql, places: list[tuple[int, str]], wanted: Query | None, now: float) -> Judged:
    """Judges the messages with these mailboxes and ids."""
    wanted = wanted or query.EVERYTHING
    translator = search.Translator(sql, now)

    def select(where: search.Condition) -> dict[int, int]:
        statement = f"""SELECT m.key, place.key FROM json_each(?) place
            CROSS JOIN messages m ON m.mailbox = place.value ->> 0 AND m.id = place.value ->> 1
            WHERE {search.is_visible_to(wanted)} AND {where.sql}"""
        return dict(sql.execute(statement, (json.dumps(places), *where.values)))

    with sql:
        sql.execute("BEGIN")
        numbers = select(translator.condition(wanted))
        others = search.Condition(
            "m.content != 'unavailable' AND m.key NOT IN (SELECT value FROM json_each(?))", (json.dumps(list(numbers)),)
        )
        in_doubt = select(search.joined("AND", [others, translator.is_unknown(wanted)]))
        rows = list(within_page_limit(messages.rows(sql, numbers), _cost_of_row, MAIL_BYTES_PER_PAGE))
        fitted = len(places) if len(rows) == len(numbers) else numbers[rows[-1][0]] + 1
        return Judged([messages.from_row(sql, row) for row in rows], set(in_doubt.values()), fitted)


def _cost_of_row(row: tuple[Any, ...]) -> int:
    return int(row[7]) + 3 * messages.size_of_row(row)  # the mail's size, and its summary's in memory


def why_left_out(sql: Sql, route: Route, message: Message, now: float) -> Note | Problem | None:
    own = "SELECT key FROM messages WHERE mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND id = ?"
    (key,) = sql.execute(own, (message.mailbox, message.id)).fetchone() or (0,)
    return MessageMatcher(sql, message, bodies.words(sql, key), now).objection(route.clauses)


def unknown(sql: Sql, mailbox: int, address: str, ids: list[str]) -> set[str]:
    """Picks the ids of which the store has no trace."""
    query = "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM messages WHERE mailbox = ? AND id = value)"
    absent = {one for (one,) in sql.execute(query, (json.dumps(ids), mailbox))}
    return absent - tombstones.among(sql, address, absent).keys()
