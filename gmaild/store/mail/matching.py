"""Judges one message that is at hand by a filter, without the search index. `search` gives the same answers in SQL."""

import operator
import re
import sqlite3
import threading
from collections.abc import Sequence
from functools import lru_cache

from gmaild.mail import index, query
from gmaild.mail.addresses import domain_of, own_domains
from gmaild.mail.query import All, AnyOf, Bound, Exact, Label, Not, Query, State, Surely, Words, WordsOrFiles
from gmaild.mail.words import label_key
from gmaild.model import PAST_A_LIMIT, Message, Summary
from gmaild.store.mail.search_index import TOKENIZER
from gmaild.store.transaction import Sql

_COMPARE = {">=": operator.ge, ">": operator.gt, "<": operator.lt}


class _Scratch(threading.local):
    """An index in memory, so that a phrase is split into words exactly as a search splits it."""

    def __init__(self) -> None:
        self.sql = sqlite3.connect(":memory:", isolation_level=None)
        self.sql.execute(f"""CREATE VIRTUAL TABLE words USING fts5(text, content = '', tokenize = "{TOKENIZER}")""")

    def has_phrase(self, text: str, phrase: str) -> bool:
        self.sql.execute("BEGIN")
        try:
            self.sql.execute("INSERT INTO words (rowid, text) VALUES (1, ?)", (text,))
            return self.sql.execute("SELECT 1 FROM words WHERE words MATCH ?", (quoted(phrase),)).fetchone() is not None
        finally:
            self.sql.execute("ROLLBACK")


_scratch = _Scratch()


class MessageMatcher:
    """`words` are the message's columns in the index."""

    def __init__(self, sql: Sql, message: Message, words: Sequence[str], now: float) -> None:
        self._sql = sql
        self._message = message
        self._words = words
        self._now = now

    def passes(self, wanted: Query) -> bool:
        """A filter must not hide mail only because gmaild could not read it."""
        message = self._message
        if message.damage in PAST_A_LIMIT:
            has_headers = message.fingerprint is not None or message.damage != "too_complex"
            wanted = query.with_benefit_of_doubt(wanted, has_headers=has_headers)
        return message.content == "unavailable" or self.matches(wanted)

    def matches(self, wanted: Query) -> bool:
        message = self._message
        match wanted:
            case All(terms):
                return all(map(self.matches, terms))
            case AnyOf(terms):
                return any(map(self.matches, terms))
            case Not(term):
                return not self.matches(term)
            case Surely(term) if message.content == "headers":
                return not self.passes(query.with_benefit_of_doubt(Not(term), has_headers=True))
            case Surely(term):
                return not self.passes(Not(term))
            case Words():
                return self._has(wanted)
            case WordsOrFiles(words):
                return self._has(words)
            case Exact(mark, words):
                return self._has(mark if self._has(Words(None, index.HAS_MARKS)) else words)
            case Label(name):
                names = {label_key(one) for one in (*message.labels, *message.label_names.values())}
                return label_key(name) in names
            case State("deleted"):
                return message.deleted_at is not None
            case State():
                others = [domain for (domain,) in self._sql.execute("SELECT domain FROM own_domains")]
                return is_internal(message, message.mailbox, others)
            case Bound(quantity, comparison, value):
                received, files = message.received_at.timestamp(), sum(not one.inline for one in message.attachments)
                actual = {"received": received, "age": self._now - received, "size": message.size, "attachments": files}
                return bool(_COMPARE[comparison](actual[quantity], value))

    def _has(self, phrase: Words) -> bool:
        columns = self._words[index.COLUMNS.index(phrase.field) :][:1] if phrase.field else self._words
        likely = (column for column in columns if all(word in column for word in _plain_words(phrase.folded)))
        if index.is_one_mark(phrase.folded):
            return any(phrase.folded in column.split() for column in likely if phrase.folded in column)
        return any(_scratch.has_phrase(column, phrase.folded) for column in likely if column)


def is_internal(summary: Summary, mailbox: str, other_domains: list[str]) -> bool:
    by_role = index.participants(summary)
    domains = {domain_of(one.address) for role, people in by_role.items() if role != "deliveredto" for one in people}
    return bool(by_role["from"]) and domains <= own_domains(mailbox, other_domains)


def quoted(phrase: str) -> str:
    return '"' + phrase.replace('"', '""') + '"'


@lru_cache(maxsize=4096)
def _plain_words(folded: str) -> list[str]:
    """A quick first test. Only ASCII, since SQLite folds a few other letters in ways of its own."""
    return re.findall("[a-z0-9]+", folded)
