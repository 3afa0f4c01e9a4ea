"""Judges one message that is at hand by a filter, without the search index. `search` gives the same answers in SQL."""

import operator
import re
import sqlite3
import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache

from gmaild.mail import index, query
from gmaild.mail.addresses import domain_of, own_domains
from gmaild.mail.query import All, AnyOf, Bound, Label, Not, Query, State, Term, Unknown, Words, WordsOrFiles
from gmaild.mail.unparsed import Unparsed
from gmaild.mail.words import label_key
from gmaild.model import Message, Summary
from gmaild.notes import Note
from gmaild.problems import Problem
from gmaild.store.mail import answers
from gmaild.store.mail.search_index import TOKENIZER
from gmaild.store.transaction import Sql

_DOUBTS = {
    Unparsed.TEXT: "text_unparsed",
    Unparsed.PARTS: "parts_unparsed",
    Unparsed.HEADERS: "headers_unparsed",
    Unparsed.EVERYTHING: "not_handed_over",
}
_COMPARE = {">=": operator.ge, ">": operator.gt, "<": operator.lt}


class _Scratch(threading.local):
    """An index in memory, so that a phrase is split into words exactly as a search splits it."""

    def __init__(self) -> None:
        self.sql = sqlite3.connect(":memory:", isolation_level=None)
        self.sql.execute(f"""CREATE VIRTUAL TABLE words USING fts5(text, content = '', tokenize = "{TOKENIZER}")""")
        self._columns: Sequence[str] = ()
        self._indexed: set[int] = set()

    def has_phrase(self, columns: Sequence[str], number: int, phrase: str) -> bool:
        """Indexes a message's column once, however many filters ask about it."""
        if columns is not self._columns:
            self.sql.execute("INSERT INTO words (words) VALUES ('delete-all')")
            self._columns = columns
            self._indexed.clear()
        if number not in self._indexed:
            self.sql.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (number, columns[number]))
            self._indexed.add(number)
        statement = "SELECT 1 FROM words WHERE words MATCH ? AND rowid = ?"
        return self.sql.execute(statement, (quoted(phrase), number)).fetchone() is not None


_scratch = _Scratch()


class MessageMatcher:
    """`words` are the message's columns in the index."""

    def __init__(self, sql: Sql, message: Message, words: Sequence[str], now: float) -> None:
        self._sql = sql
        self._message = message
        self._words = words
        self._now = now

    def judge(self, wanted: Query) -> bool | None:
        """Returns None for unknown."""
        match wanted:
            case All(terms):
                return _combined(map(self.judge, terms), decisive=False)
            case AnyOf(terms):
                return _combined(map(self.judge, terms), decisive=True)
            case Not(term):
                return None if (verdict := self.judge(term)) is None else not verdict
            case Unknown():
                return None
        is_met = self._meets(wanted)
        is_unread = Unparsed.of(self._message, self._message.content) >= query.unknown_from(wanted)
        return None if is_unread and (not is_met or query.may_be_undone(wanted)) else is_met

    def objection(self, clauses: Iterable[tuple[str, Query]]) -> Note | Problem | None:
        """Says why a query does not pass: a Note names a clause that is false, and a Problem one that is unknown."""
        doubt = None
        for written, clause in clauses:
            if (verdict := self.judge(clause)) is False:
                return Note.of("query_failed", clause=written)
            if verdict is None and doubt is None:
                doubt = Problem.of("cannot_judge", self.cause_of_doubt(clause), clause=written)
        return doubt

    def cause_of_doubt(self, clause: Query) -> Problem:
        unparsed = Unparsed.of(self._message, self._message.content)
        asks_for_proof = Unknown() in (*query.terms(clause), *query.terms(clause, negated=True))
        is_groups_word = asks_for_proof and self.judge(query.VOUCHED_FOR)
        return Problem("vouched_by_group" if is_groups_word else _DOUBTS[unparsed])

    def _meets(self, wanted: Term) -> bool:
        message = self._message
        match wanted:
            case Words():
                return self._has(wanted)
            case WordsOrFiles(words):
                return self._has(words)
            case Label(name):
                names = {label_key(one) for one in (*message.labels, *message.label_names.values())}
                return label_key(name) in names
            case query.Conversation(conversation):
                return message.conversation_id == conversation
            case query.Unanswered():
                return answers.waits(self._sql, message.mailbox, message.id)
            case State("deleted"):
                return message.deleted_at is not None
            case State("discarded"):
                return "SPAM" in message.labels or "TRASH" in message.labels
            case State("anywhere"):
                return True
            case State():
                others = [domain for (domain,) in self._sql.execute("SELECT domain FROM own_domains")]
                return is_internal(message, message.mailbox, others)
            case Bound(quantity, comparison, value):
                received, files = message.received_at.timestamp(), sum(not one.inline for one in message.attachments)
                actual = {"received": received, "age": self._now - received, "size": message.size, "attachments": files}
                return bool(_COMPARE[comparison](actual[quantity], value))
        return False

    def _has(self, phrase: Words) -> bool:
        columns = enumerate(self._words)
        chosen = [(number, text) for number, text in columns if text and phrase.field in (None, index.COLUMNS[number])]
        if index.is_one_mark(phrase.folded):
            return any(phrase.folded in text.split() for _, text in chosen if phrase.folded in text)
        likely = (number for number, text in chosen if all(word in text for word in _plain_words(phrase.folded)))
        return any(_scratch.has_phrase(self._words, number, phrase.folded) for number in likely)


def _combined(verdicts: Iterable[bool | None], *, decisive: bool) -> bool | None:
    """One verdict that is `decisive` settles it. Otherwise any that is unknown leaves it unknown."""
    combined: bool | None = not decisive
    for verdict in verdicts:
        if verdict is decisive:
            return decisive
        if verdict is None:
            combined = None
    return combined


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
