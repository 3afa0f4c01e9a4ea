"""Turns a Query into SQL. Search, the feed and the filters of destinations all match through `condition`."""

import json
from collections.abc import Collection
from typing import NamedTuple

from gmaild.mail.query import All, AnyOf, Bound, Label, Not, Query, Words
from gmaild.mail.words import label_key
from gmaild.model import Message
from gmaild.store import messages
from gmaild.store.transaction import Sql

_COLUMNS = {"received": "m.received_at", "size": "m.size", "attachments": "m.attachments"}
_HAS_LABEL = """(instr(m.labels, ?) > 0 OR EXISTS (
    SELECT 1 FROM labels l WHERE l.mailbox = m.mailbox AND (l.search_name = ? OR l.id = ? COLLATE NOCASE)
    AND instr(m.labels, ' ' || l.id || ' ')))"""
_IN_ALL_MATCHES = "m.key IN (SELECT rowid FROM search WHERE search MATCH ?)"
_MATCHES_ALONE = "EXISTS (SELECT 1 FROM search WHERE search MATCH ? AND rowid = m.key)"
FEW_MATCHES = 300  # each is a page to read, and probably from the disk


class Condition(NamedTuple):
    """On the messages table, named `m`. Nothing a user typed is ever in `sql`."""

    sql: str
    values: tuple[object, ...] = ()


class Bookmark(NamedTuple):
    received_at: float
    key: int


class Page(NamedTuple):
    messages: list[Message]
    next: Bookmark | None


def joined(word: str, parts: list[Condition]) -> Condition:
    text = f" {word} ".join(part.sql for part in parts) or "1"
    return Condition(f"({text})", tuple(value for part in parts for value in part.values))


def in_mailboxes(column: str, addresses: Collection[str]) -> Condition:
    if len(addresses) == 1:  # with "=", SQLite reads an index in order and need not sort
        return Condition(f"{column} = (SELECT key FROM mailboxes WHERE address = ?)", tuple(addresses))
    named = "SELECT key FROM mailboxes WHERE address IN (SELECT value FROM json_each(?))"
    return Condition(f"+{column} IN ({named})", (json.dumps(list(addresses)),))


def condition(query: Query, now: float, words_match: str = _MATCHES_ALONE) -> Condition:
    if expression := _full_text(query):
        return Condition(words_match, (expression,))
    match query:
        case Label(name):
            return Condition(_HAS_LABEL, (f" {name.upper()} ", label_key(name), name))
        case Bound("age", comparison, value):
            return Condition(f"? {comparison} m.received_at", (now - value,))  # less age is a later time
        case Bound(quantity, comparison, value):
            return Condition(f"{_COLUMNS[quantity]} {comparison} ?", (value,))
        case Not(term):
            inner = condition(term, now, words_match)
            return Condition(f"NOT ({inner.sql})", inner.values)
        case AnyOf(terms):
            return joined("OR", [condition(term, now, words_match) for term in terms])
        case _:
            words, others = _split(query)
            return joined(
                "AND", [condition(term, now, words_match) for term in ([words] if words.terms else []) + others]
            )


def _split(query: Query) -> tuple[All, list[Query]]:
    """The terms that every match must have and the index can answer together, and the rest."""
    terms = query.terms if isinstance(query, All) else (query,)
    return All(tuple(filter(_full_text, terms))), [term for term in terms if not _full_text(term)]


def _full_text(query: Query) -> str | None:
    """The query as one FTS5 expression, if it is all words."""
    if isinstance(query, Words):
        phrase = '"' + query.folded.replace('"', '""') + '"'
        return f'"{query.field}" : {phrase}' if query.field else phrase
    if isinstance(query, All | AnyOf):
        parts = [_full_text(term) for term in query.terms]
        if parts and all(parts):
            return "(" + (" AND " if isinstance(query, All) else " OR ").join(map(str, parts)) + ")"
    return None


def matches(sql: Sql, key: int, query: Query, now: float) -> bool:
    """Mail that could not be fetched matches everything, so that no filter hides it."""
    where = condition(query, now)
    statement = f"SELECT 1 FROM messages m WHERE m.key = ? AND (m.content = 'unavailable' OR {where.sql})"
    return sql.execute(statement, (key, *where.values)).fetchone() is not None


def find(
    sql: Sql, query: Query, mailboxes: Collection[str] | None, now: float, limit: int, after: Bookmark | None = None
) -> Page:
    """Newest first."""
    where = _where(query, mailboxes, now)
    if after:
        where = joined("AND", [where, Condition("(m.received_at, m.key) < (?, ?)", after)])
    # SQLite cannot tell a rare word from a common one. Look up and sort few matches; for many, walk from the newest.
    if _has_few_matches(sql, _split(query)[0]):
        index = "NOT INDEXED"
    else:
        index = "INDEXED BY messages_by_" + ("mailbox" if mailboxes and len(mailboxes) == 1 else "time")
        where = Condition(where.sql.replace(_IN_ALL_MATCHES, f"+{_IN_ALL_MATCHES}"), where.values)
    newest_first = "ORDER BY m.received_at DESC, m.key DESC"
    chosen = f"SELECT m.key FROM messages m {index} WHERE {where.sql} {newest_first} LIMIT ?"
    rows = sql.execute(
        f"{messages.SELECT} WHERE m.key IN ({chosen}) {newest_first}", (*where.values, limit + 1)
    ).fetchall()
    last = Bookmark(rows[limit - 1][6], rows[limit - 1][0]) if len(rows) > limit else None
    return Page([messages.from_row(sql, row) for row in rows[:limit]], last)


def _has_few_matches(sql: Sql, words: All) -> bool:
    probe = "SELECT 1 FROM search WHERE search MATCH ? LIMIT 1 OFFSET ?"
    return bool(words.terms) and not sql.execute(probe, (_full_text(words), FEW_MATCHES)).fetchone()


def keys(sql: Sql, query: Query, mailboxes: Collection[str] | None, now: float) -> list[int]:
    """Every match, oldest first."""
    where = _where(query, mailboxes, now)
    statement = f"SELECT m.key FROM messages m WHERE {where.sql} ORDER BY m.received_at, m.key"
    return [key for (key,) in sql.execute(statement, where.values)]


def _where(query: Query, mailboxes: Collection[str] | None, now: float) -> Condition:
    words = condition(query, now, _IN_ALL_MATCHES)
    return words if mailboxes is None else joined("AND", [words, in_mailboxes("m.mailbox", mailboxes)])
