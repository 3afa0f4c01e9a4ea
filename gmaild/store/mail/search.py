"""Turns a Query into SQL. Searches, the feed and mirrors all match through `Translator`."""

import difflib
import json
from collections.abc import Collection
from typing import NamedTuple

from gmaild.mail import query
from gmaild.mail.query import All, AnyOf, Bound, Label, Not, Query, State, Term, Unknown, Words, WordsOrFiles
from gmaild.mail.unparsed import Unparsed
from gmaild.mail.words import label_key
from gmaild.model import Message
from gmaild.store.mail import answers, matching, messages, search_index
from gmaild.store.mail.messages import IS_IN_GMAIL, IS_NOT_HELD
from gmaild.store.paging import within_page_limit
from gmaild.store.transaction import Sql

_COLUMNS = {"received": "m.received_at", "size": "m.size", "attachments": "m.attachments"}
_HAS_LABEL = """(instr(m.labels, ?) > 0 OR EXISTS (
    SELECT 1 FROM labels l WHERE l.mailbox = m.mailbox AND (l.search_name = ? OR l.id = ? COLLATE NOCASE)
    AND instr(m.labels, ' ' || l.id || ' ')))"""
_STATES = {
    "internal": """is_internal(m.summary, (SELECT address FROM mailboxes WHERE key = m.mailbox),
                               (SELECT group_concat(domain, ' ') FROM own_domains))""",
    "deleted": f"NOT {IS_IN_GMAIL}",
    "discarded": "(instr(m.labels, ' SPAM ') OR instr(m.labels, ' TRASH '))",
    "anywhere": "1",
}
_IN_MAIL = search_index.matches()
_IN_DOCUMENTS = "SELECT rowid FROM document_search WHERE document_search MATCH ?"
_IN_FILES = f"SELECT key FROM message_documents WHERE document IN ({_IN_DOCUMENTS})"
_FIELD = "CAST(m.summary AS TEXT) ->>"
_UNPARSED_OR_UNSEEN = f"""max(
    m.unparsed,
    iif(m.content = 'headers', {Unparsed.PARTS:d}, 0),
    iif(m.key > (SELECT value FROM meta WHERE name = 'reread_through')
        AND m.key <= (SELECT value FROM meta WHERE name = 'reread_until'), {Unparsed.HEADERS:d}, 0))"""
_NEWEST_FIRST = "ORDER BY m.received_at DESC, m.key DESC"
FEW_MATCHES = 300  # each is a page to read, and probably from the disk
NEWEST_TRIED_FIRST = (2000, 20_000)


class Condition(NamedTuple):
    """On the messages table, named `m`. Nothing a user typed is ever in `sql`."""

    sql: str
    values: tuple[object, ...] = ()


class Lookup(NamedTuple):
    """A way to ask the indexes: the mail's own, and that of attachments as well."""

    own: str
    with_files: str

    @classmethod
    def of_all(cls, column: str = "m.key", keys: str = "") -> "Lookup":
        in_mail = search_index.matches(keys)
        return cls(f"{column} IN ({in_mail})", f"{column} IN ({in_mail} UNION ALL {_IN_FILES})")


ALL_MATCHES = Lookup.of_all()
_IS_MATCH = search_index.matches("= m.key")
_MATCHES_ALONE = Lookup(
    f"EXISTS ({_IS_MATCH})",
    f"""(EXISTS ({_IS_MATCH}) OR EXISTS (SELECT 1 FROM message_documents d WHERE d.key = m.key
         AND EXISTS ({_IN_DOCUMENTS} AND rowid = d.document)))""",
)


class Bookmark(NamedTuple):
    received_at: float
    key: int


class SearchPage(NamedTuple):
    messages: list[Message]
    next: Bookmark | None


def add_functions(sql: Sql) -> None:
    answers.add_functions(sql)
    sql.create_function("is_internal", 3, _is_internal, deterministic=True)
    sql.create_function("words_match", 2, search_index.words_match, deterministic=True)


def _is_internal(summary: bytes, mailbox: str, others: str | None) -> bool:
    return matching.is_internal(messages.decode_summary(summary), mailbox, (others or "").split())


def joined(word: str, parts: list[Condition]) -> Condition:
    text = f" {word} ".join(part.sql for part in parts) or "1"
    return Condition(f"({text})", tuple(value for part in parts for value in part.values))


def in_mailboxes(column: str, addresses: Collection[str]) -> Condition:
    if len(addresses) == 1:  # with "=", SQLite reads an index in order and need not sort
        return Condition(f"{column} = (SELECT key FROM mailboxes WHERE address = ?)", tuple(addresses))
    named = "SELECT key FROM mailboxes WHERE address IN (SELECT value FROM json_each(?))"
    return Condition(f"{column} IN ({named})", (json.dumps(list(addresses)),))


class Translator:
    def __init__(self, sql: Sql, now: float, lookup: Lookup = _MATCHES_ALONE) -> None:
        self._sql = sql
        self._now = now
        self._lookup = lookup
        self._in_files: dict[str | None, bool] = {}

    def condition(self, wanted: Query, unparsed: str = "m.unparsed") -> Condition:
        """Selects the messages of which the query is true."""
        if expression := self.full_text(wanted):
            return Condition(self._lookup.own, (expression,) * 2)
        match wanted:
            case Not(term, doubts_the_unseen):
                return self._is_false(term, _UNPARSED_OR_UNSEEN if doubts_the_unseen else unparsed)
            case AnyOf(terms):
                return joined("OR", [self.condition(term, unparsed) for term in terms])
            case All():
                words, others = self.split(wanted)
                parts = [words, *others] if words.terms else others
                return joined("AND", [self.condition(part, unparsed) for part in parts])
        if query.may_be_undone(wanted):
            return joined("AND", [self._is_met(wanted), _was_read(wanted, unparsed)])
        return self._is_met(wanted)

    def is_unknown(self, wanted: Query, *, doubts_the_unseen: bool = False) -> Condition:
        unparsed = _UNPARSED_OR_UNSEEN if doubts_the_unseen else "m.unparsed"
        is_known = joined("OR", [self.condition(wanted, unparsed), self._is_false(wanted, unparsed)])
        return Condition(f"NOT {is_known.sql}", is_known.values)

    def _is_false(self, wanted: Query, unparsed: str) -> Condition:
        match wanted:
            case Not(term):
                return self.condition(term, unparsed)
            case All(terms):
                return joined("OR", [self._is_false(term, unparsed) for term in terms]) if terms else Condition("0")
            case AnyOf(terms):
                return joined("AND", [self._is_false(term, unparsed) for term in terms])
            case Unknown():
                return Condition("0")
        is_met = self._is_met(wanted)
        return joined("AND", [_was_read(wanted, unparsed), Condition(f"NOT ({is_met.sql})", is_met.values)])

    def _is_met(self, term: Term) -> Condition:
        """Selects the messages that meet the term in what was read of them."""
        if expression := self.full_text(term):
            return Condition(self._lookup.own, (expression,) * 2)
        match term:
            case WordsOrFiles(phrase):
                return Condition(self._lookup.with_files, (self.full_text(phrase),) * 3)
            case Label(name):
                return Condition(_HAS_LABEL, (f" {name.upper()} ", label_key(name), name))
            case query.Conversation(conversation):
                return Condition("m.conversation IS ? AND m.conversation IS NOT NULL", (conversation,))
            case query.Unanswered(mailboxes, limit):
                parts = [] if mailboxes is None else [in_mailboxes("+m.mailbox", mailboxes)]
                parts += [Translator(self._sql, self._now).condition(limit)] if limit else []
                is_seen = joined("AND", parts)
                return Condition(answers.is_unanswered(is_seen.sql), is_seen.values)
            case State(name):
                return Condition(_STATES[name])
            case Bound("age", comparison, value):
                return Condition(f"? {comparison} m.received_at", (self._now - value,))  # less age is a later time
            case Bound(quantity, comparison, value):
                return Condition(f"{_COLUMNS[quantity]} {comparison} ?", (value,))
        return Condition("0")

    def split(self, wanted: Query) -> tuple[All, list[Query]]:
        """The terms that every match must have and the index can answer together, and the rest."""
        terms = _conjuncts(wanted)
        return All(tuple(filter(self.full_text, terms))), [term for term in terms if not self.full_text(term)]

    def full_text(self, wanted: Query) -> str | None:
        """The query as one FTS5 expression, if it is all words."""
        if isinstance(wanted, Words):
            phrase = matching.quoted(wanted.folded)
            return f'"{wanted.field}" : {phrase}' if wanted.field else phrase
        if isinstance(wanted, WordsOrFiles):
            return None if self._is_in_files(wanted.words) else self.full_text(wanted.words)
        if isinstance(wanted, AnyOf):  # an alternative that cannot be true adds no match
            wanted = AnyOf(tuple(term for term in wanted.terms if Unknown() not in _conjuncts(term)))
        if isinstance(wanted, All | AnyOf):
            parts = list(map(self.full_text, wanted.terms))
            if parts and all(parts):
                return "(" + (" AND " if isinstance(wanted, All) else " OR ").join(map(str, parts)) + ")"
        return None

    def required(self, wanted: Query) -> list[Condition]:
        """Selections of keys, each of which holds every match."""
        words, others = self.split(wanted)
        in_files = [self.full_text(term.words) for term in others if isinstance(term, WordsOrFiles)]
        found = [Condition(_IN_MAIL, (self.full_text(words),) * 2)] if words.terms else []
        return found + [Condition(f"{_IN_MAIL} UNION ALL {_IN_FILES}", (phrase,) * 3) for phrase in in_files]

    def _is_in_files(self, words: Words) -> bool:
        if (phrase := self.full_text(words)) not in self._in_files:
            self._in_files[phrase] = bool(self._sql.execute(f"{_IN_DOCUMENTS} LIMIT 1", (phrase,)).fetchone())
        return self._in_files[phrase]

    def where(self, wanted: Query, mailboxes: Collection[str] | None) -> Condition:
        column = "m.mailbox" if mailboxes and len(mailboxes) == 1 else "+m.mailbox"
        own = [] if mailboxes is None else [in_mailboxes(column, mailboxes)]
        return joined("AND", [self.condition(wanted), *own, Condition(is_visible_to(wanted))])


def _was_read(term: Term, unparsed: str) -> Condition:
    return Condition(f"{unparsed} < {query.unknown_from(term):d}")


def is_visible_to(wanted: Query) -> str:
    return IS_NOT_HELD if query.asks_for_deleted(wanted) else IS_IN_GMAIL


def _conjuncts(wanted: Query) -> list[Query]:
    return [one for term in wanted.terms for one in _conjuncts(term)] if isinstance(wanted, All) else [wanted]


def matching_ids(sql: Sql, mailbox: str, ids: list[str], wanted: Query, now: float) -> set[str]:
    where = Translator(sql, now).condition(wanted)
    chosen = "m.mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND m.id IN (SELECT value FROM json_each(?))"
    rows = sql.execute(
        f"SELECT m.id FROM messages m WHERE {chosen} AND {where.sql}", (mailbox, json.dumps(ids), *where.values)
    )
    return {message_id for (message_id,) in rows}


def find(
    sql: Sql, wanted: Query, mailboxes: Collection[str] | None, now: float, limit: int, after: Bookmark | None = None
) -> SearchPage:
    """Newest first."""
    with sql:
        sql.execute("BEGIN")
        keys = _newest_matches(sql, wanted, mailboxes, now, limit + 1, after or Bookmark(float("inf"), 0))
        rows = list(within_page_limit(messages.rows(sql, keys[:limit]), messages.size_of_row))
        last = Bookmark(rows[-1][6], rows[-1][0]) if len(keys) > len(rows) else None
        return SearchPage([messages.from_row(sql, row) for row in rows], last)


def _newest_matches(
    sql: Sql, wanted: Query, mailboxes: Collection[str] | None, now: float, limit: int, after: Bookmark
) -> list[int]:
    """SQLite cannot tell a rare word from a common one. So few matches are looked up and sorted. For many, the walk
    is from the newest, and first only so far: reading all of a common word's matches is what takes the time."""
    older = Condition("(m.received_at, m.key) < (?, ?)", after)
    own = [in_mailboxes("m.mailbox", mailboxes)] if mailboxes and len(mailboxes) == 1 else []
    by_time = f"messages m INDEXED BY messages_by_{'mailbox' if own else 'time'}"

    def keys(source: str, lookup: Lookup, *more: Condition) -> list[int]:
        where = joined("AND", [Translator(sql, now, lookup).where(wanted, mailboxes), older, *more])
        statement = f"SELECT m.key FROM {source} WHERE {where.sql} {_NEWEST_FIRST} LIMIT ?"
        return [key for (key,) in sql.execute(statement, (*where.values, limit))]

    required = Translator(sql, now).required(wanted)
    if not all(sql.execute(f"{one.sql} LIMIT 1 OFFSET {FEW_MATCHES}", one.values).fetchone() for one in required):
        return keys("messages m NOT INDEXED", ALL_MATCHES)
    for count in NEWEST_TRIED_FIRST if required else ():
        among = joined("AND", [older, *own])
        newest = f"SELECT m.key, m.received_at FROM {by_time} WHERE {among.sql} {_NEWEST_FIRST} LIMIT ?"
        extent = sql.execute(
            f"SELECT min(key), max(key), min(received_at), count(*) FROM ({newest})", (*among.values, count)
        )
        lowest, highest, oldest, found = extent.fetchone()
        if found < count:
            break
        in_range = Lookup.of_all("+m.key", f"BETWEEN {lowest:d} AND {highest:d}")
        if len(recent := keys(by_time, in_range, Condition("m.received_at > ?", (oldest,)))) == limit:
            return recent
    return keys(by_time, Lookup.of_all("+m.key"))


def oldest_first(
    sql: Sql,
    wanted: Query,
    mailboxes: Collection[str] | None,
    now: float,
    after: tuple[float, int] | None = None,
    limit: int = -1,
) -> list[Bookmark]:
    where = Translator(sql, now, ALL_MATCHES).where(wanted, mailboxes)
    if after:
        where = joined("AND", [where, Condition("(m.received_at, m.key) > (?, ?)", after)])
    statement = f"SELECT m.received_at, m.key FROM messages m WHERE {where.sql} ORDER BY m.received_at, m.key LIMIT ?"
    return [Bookmark(*row) for row in sql.execute(statement, (*where.values, limit))]


def count(
    sql: Sql, wanted: Query, mailboxes: Collection[str] | None, now: float, *, copies_as_one: bool = False
) -> tuple[int, int]:
    """How many match, and the highest key among them."""
    counted = f"DISTINCT coalesce({_FIELD} 'fingerprint', m.key)" if copies_as_one else "*"
    where = Translator(sql, now, ALL_MATCHES).where(wanted, mailboxes)
    found, highest = sql.execute(
        f"SELECT count({counted}), max(m.key) FROM messages m WHERE {where.sql}", where.values
    ).fetchone()
    return found, highest or 0


def unknown(
    sql: Sql, wanted: Query, mailboxes: Collection[str] | None, now: float, listed: int
) -> tuple[int, list[tuple[str, str]]]:
    """Counts the stored messages on which the query cannot be judged, and gives the address and id of the newest."""
    where = Translator(sql, now, ALL_MATCHES).is_unknown(wanted)
    own = Condition("1") if mailboxes is None else in_mailboxes("+m.mailbox", mailboxes)
    rows = sql.execute(
        f"""SELECT count(*) OVER (), (SELECT address FROM mailboxes WHERE key = m.mailbox), m.id FROM messages m
            WHERE {own.sql} AND m.content != 'unavailable' AND {where.sql} ORDER BY +m.key DESC LIMIT ?""",
        (*own.values, *where.values, listed),
    ).fetchall()
    return rows[0][0] if rows else 0, [(address, message_id) for _, address, message_id in rows]


def finds(
    sql: Sql, mailbox: int, message_id: str, wanted: Query, mailboxes: Collection[str] | None, now: float
) -> bool:
    where = Translator(sql, now).where(wanted, mailboxes)
    statement = f"SELECT m.key FROM messages m WHERE m.mailbox = ? AND m.id = ? AND {where.sql}"
    return sql.execute(statement, (mailbox, message_id, *where.values)).fetchone() is not None


def is_met_only_in_files(sql: Sql, mailbox: int, message_id: str, clause: str, now: float) -> bool:
    try:
        wanted = query.parse(clause)
    except query.QueryError:  # the clause is as it was stored, which may be from before an upgrade
        return False
    found = [finds(sql, mailbox, message_id, one, None, now) for one in (wanted, query.with_files(wanted))]
    return found == [False, True]


def matching_files(sql: Sql, wanted: Query, found: list[Message]) -> dict[str, list[int]]:
    """For each "mailbox/id", the indexes of the attachments whose text has one of the query's phrases."""
    phrases = [matching.quoted(term.words.folded) for term in query.terms(wanted) if isinstance(term, WordsOrFiles)]
    statement = f"""SELECT position FROM messages m CROSS JOIN message_documents d USING (key)
        WHERE m.mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND m.id = ?
        AND EXISTS ({_IN_DOCUMENTS} AND rowid = d.document)"""
    places = ((message.mailbox, message.id) for message in found if phrases and message.attachments)
    each = {"/".join(place): sql.execute(statement, (*place, " OR ".join(phrases))).fetchall() for place in places}
    return {name: [index for (index,) in rows] for name, rows in each.items() if rows}


def unknown_labels(sql: Sql, asked: Query, addresses: Collection[str] | None) -> list[str]:
    """A sentence for each label in the query that none of these mailboxes has."""
    wanted, sentences = dict.fromkeys(query.labels_in(asked)), []
    rows = sql.execute(
        """SELECT DISTINCT l.search_name, lower(l.id) FROM labels l JOIN mailboxes b ON b.key = l.mailbox
           WHERE ?1 AND (?2 IS NULL OR b.address IN (SELECT value FROM json_each(?2)))""",
        (bool(wanted), None if addresses is None else json.dumps(list(addresses))),
    )
    known = {name for row in rows for name in row} | set(query.SYSTEM_LABELS)
    for name in wanted:
        if label_key(name) not in known and name.lower() not in known and not name.startswith("category_"):
            nearest = difflib.get_close_matches(label_key(name), known, 1)
            sentences.append(f'There is no label "{name}".' + "".join(f' The nearest is "{one}".' for one in nearest))
    return sentences
