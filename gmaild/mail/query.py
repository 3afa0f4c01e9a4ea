"""Gmail's search syntax, parsed into a tree. As in Gmail, OR binds tighter than the space that means AND.

A term is true, false or unknown. It is unknown if it is not met, and the part of the mail that could meet it was not
read. Only a query that is true passes, for a search, a destination, a key and a rule alike.
"""

import difflib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal, NamedTuple

from gmaild.errors import GmaildError
from gmaild.mail import index
from gmaild.mail.addresses import may_be_local_part, written_in
from gmaild.mail.unparsed import Unparsed
from gmaild.mail.words import fold
from gmaild.runtime.clock import DAY, HOUR

MAX_LENGTH = 2000
MAX_TERMS = 100
MAX_DEPTH = 10
TEXT_FIELDS = index.COLUMNS[:-1]


@dataclass(frozen=True)
class Words:
    """A phrase, in one of TEXT_FIELDS or anywhere."""

    field: str | None
    folded: str
    unknown_from: Unparsed = Unparsed.HEADERS


@dataclass(frozen=True)
class WordsOrFiles:
    """A phrase, in the mail or in the text of its attachments."""

    words: Words


@dataclass(frozen=True)
class State:
    name: Literal["internal", "deleted", "discarded", "anywhere"]


@dataclass(frozen=True)
class Label:
    name: str


@dataclass(frozen=True)
class Conversation:
    id: str


@dataclass(frozen=True)
class Unanswered:
    """For an API key, only an answer in one of its mailboxes that meets its limit counts."""

    mailboxes: frozenset[str] | None = None
    limit: "Query | None" = None


@dataclass(frozen=True)
class Bound:
    quantity: Literal["received", "age", "size", "attachments"]
    comparison: Literal[">=", ">", "<"]
    value: float


@dataclass(frozen=True)
class Unknown:
    """A term that is neither true nor false of any mail."""


@dataclass(frozen=True)
class Not:
    """With `doubts_the_unseen`, a body that is not stored is unknown, and so is mail that waits to be read again.
    Otherwise they are taken as they are."""

    term: "Query"
    doubts_the_unseen: bool = False


@dataclass(frozen=True)
class All:
    terms: tuple["Query", ...]


@dataclass(frozen=True)
class AnyOf:
    terms: tuple["Query", ...]


Term = Words | WordsOrFiles | State | Label | Conversation | Unanswered | Bound | Unknown
Query = Term | Not | All | AnyOf
EVERYTHING = All(())
VOUCHED_FOR = Words(None, index.fact("vouched"))  # by a Google Group, whose word is no proof

SYSTEM_LABELS = ("inbox", "sent", "spam", "trash", "unread", "starred", "important")
_FOLDERS: dict[str, Query] = {
    **{name: Label(name) for name in ("inbox", "sent", "spam", "trash")},
    "archive": Not(AnyOf((Label("inbox"), Label("spam"), Label("trash")))),
    "anywhere": State("anywhere"),
}
_CHOICES: dict[str, dict[str, Query]] = {
    "is": {
        **{name: Label(name) for name in ("unread", "starred", "important")},
        "read": Not(Label("unread")),
        "bounce": Words(None, index.fact("bounce"), Unparsed.PARTS),
        "forward": Words(None, index.fact("forward"), Unparsed.PARTS),
        "auto-reply": Words(None, index.fact("autoreply")),
        "list": Words(None, index.fact("list")),
        "verified": AnyOf((Words(None, index.fact("verified")), All((VOUCHED_FOR, Unknown())))),
        "internal": State("internal"),
        "deleted": State("deleted"),
        "unanswered": Unanswered(),
    },
    "has": {
        "attachment": Bound("attachments", ">", 0),
        "invitation": Words(None, index.fact("invitation"), Unparsed.PARTS),
    },
    "category": {
        "primary": Label("category_personal"),
        **{name: Label(f"category_{name}") for name in ("social", "promotions", "updates", "forums")},
    },
}
_OPERATORS = (
    *TEXT_FIELDS,
    *_CHOICES,
    "with",
    "bcc",
    "list",
    "rfc822msgid",
    "conversation",
    "in",
    "label",
    "after",
    "before",
    "newer_than",
    "older_than",
    "larger",
    "smaller",
)
_SECONDS_PER = {"h": HOUR, "d": DAY, "m": 30 * DAY, "y": 365 * DAY}
_BYTES_PER = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_CLOSERS = {"(": ")", "{": "}"}
_TOKEN = re.compile(
    r"""(?P<bracket>[(){}]) | (?P<minus>-(?=[^\s)}-])) | (?P<operator>[A-Za-z_][A-Za-z0-9_]*:(?!//))
    | (?P<phrase>["“”][^"“”]*["“”]?) | (?P<word>[^\s(){}"“”]+)""",
    re.VERBOSE,
)


class QueryError(GmaildError):
    exit_status = 2

    def __init__(self, problem: str, position: int) -> None:
        super().__init__(f"at character {position + 1} of the query: {problem}")
        self.position = position


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def parse(text: str) -> Query:
    if len(text) > MAX_LENGTH:
        raise QueryError(f"a query may have {MAX_LENGTH} characters. Shorten it.", MAX_LENGTH)
    if odd := re.search("[\0\ud800-\udfff]", text):
        raise QueryError("this is not a character. Remove it.", odd.start())
    if error := empty_operator(text):
        raise error
    return _Parser(text).query() if text.strip() else EVERYTHING


def clauses(text: str) -> list[tuple[str, Query]]:
    """The parts of a valid query that must all hold, each with its own text."""
    return _Parser(text).clauses(text) if text.strip() else []


def empty_operator(text: str) -> QueryError | None:
    """Finds an operator with no value, as in `from: is:unread`."""
    for first, second in pairwise(_TOKEN.finditer(text[:MAX_LENGTH])):
        if all(token.lastgroup == "operator" and token[0][:-1].lower() in _OPERATORS for token in (first, second)):
            return QueryError(f"{first[0]} has no value. Give it one, or remove it.", first.start())
    return None


def parse_search(text: str) -> Query:
    """A search also looks inside attachments. A filter cannot, since it is judged before they have been read."""
    return with_files(parse(text))


def with_files(query: Query) -> Query:
    return _with_each_term(query, _also_in_files)


def _also_in_files(term: Query) -> Query:
    if isinstance(term, Words) and term.unknown_from == Unparsed.TEXT:
        return WordsOrFiles(term)
    return term


def _with_each_term(query: Query, rewrite: Callable[[Query], Query]) -> Query:
    if isinstance(query, Not):
        return replace(query, term=_with_each_term(query.term, rewrite))
    if isinstance(query, All | AnyOf):
        return type(query)(tuple(_with_each_term(term, rewrite) for term in query.terms))
    return rewrite(query)


class _Parser:
    def __init__(self, text: str) -> None:
        tokens = (_Token(match.lastgroup or "", match[0], match.start()) for match in _TOKEN.finditer(text))
        # Stray punctuation, as in "R & D", is not indexed, so it cannot narrow a search.
        self._tokens = [
            token for token in tokens if token.kind != "word" or token.text == "|" or _has_words(token.text)
        ]
        self._tokens = [_Token("end", "", len(text)), *reversed(self._tokens)]
        self._terms = 0

    @property
    def _next(self) -> _Token:
        return self._tokens[-1]

    def query(self) -> Query:
        terms = self._sequence(None, 0)
        if self._next.kind != "end":
            raise QueryError(f"this {self._next.text} closes nothing. Remove it.", self._next.position)
        return terms[0] if len(terms) == 1 else All(terms)

    def clauses(self, text: str) -> list[tuple[str, Query]]:
        found = []
        while self._next.kind != "end":
            if self._next.text == "AND":
                self._tokens.pop()
            start, clause = self._next.position, self._alternatives(None, 0)
            found.append((text[start : self._next.position].strip(), clause))
        return found

    def _sequence(self, operator: str | None, depth: int) -> tuple[Query, ...]:
        terms = [self._alternatives(operator, depth)]
        while self._next.text not in ("", ")", "}"):
            if self._next.text == "AND":
                self._tokens.pop()
            terms.append(self._alternatives(operator, depth))
        return tuple(terms)

    def _alternatives(self, operator: str | None, depth: int) -> Query:
        terms = [self._term(operator, depth)]
        while self._next.text in ("OR", "|"):
            self._tokens.pop()
            terms.append(self._term(operator, depth))
        return terms[0] if len(terms) == 1 else AnyOf(tuple(terms))

    def _term(self, operator: str | None, depth: int) -> Query:
        token = self._next
        if token.text in ("", ")", "}", "OR", "|", "AND"):
            raise QueryError("expected a word, a phrase or an operator here.", token.position)
        if depth > MAX_DEPTH:
            raise QueryError(f"a query may nest {MAX_DEPTH} deep. Flatten it.", token.position)
        self._tokens.pop()
        if token.kind == "minus":
            return Not(self._term(operator, depth + 1))
        if token.kind == "bracket":
            return self._group(token, operator, depth)
        if token.kind == "operator" and self._is_operator(token):
            return self._term(token.text[:-1].lower(), depth + 1)
        return self._leaf(token, operator)

    def _is_operator(self, token: _Token) -> bool:
        name = token.text[:-1].lower()
        touches_value = self._next.kind != "end" and self._next.position == token.position + len(token.text)
        if name not in _OPERATORS and touches_value:
            choices = " ".join(f"{n}:" for n in difflib.get_close_matches(name, _OPERATORS, 1, 0.7) or _OPERATORS)
            raise QueryError(f"unknown operator {token.text} Try {choices} or put it in quotes.", token.position)
        return name in _OPERATORS  # otherwise it is a word, such as "Re:"

    def _group(self, opener: _Token, operator: str | None, depth: int) -> Query:
        terms = self._sequence(operator, depth + 1)
        if self._next.text != _CLOSERS[opener.text]:
            raise QueryError(f"this {opener.text} is never closed. Add {_CLOSERS[opener.text]}", opener.position)
        self._tokens.pop()
        return All(terms) if opener.text == "(" else AnyOf(terms)

    def _leaf(self, token: _Token, operator: str | None) -> Query:
        self._terms += 1
        if self._terms > MAX_TERMS:
            raise QueryError(f"a query may have {MAX_TERMS} terms. Shorten it.", token.position)
        value = token.text
        if token.kind == "phrase":
            if len(value) < 2 or value[-1] not in '"“”':
                raise QueryError('this quote is never closed. Add "', token.position)
            value = value[1:-1]
        try:
            return _condition(operator, value)
        except ValueError as error:
            raise QueryError(str(error), token.position) from None


def _has_words(text: str) -> bool:
    return any(character.isalnum() for character in fold(text))


def _condition(operator: str | None, value: str) -> Query:
    lower = value.lower()
    match operator:
        case "label":
            return Label(value)
        case "conversation":
            return Conversation(lower)
        case "in":
            return _FOLDERS.get(lower, Label(value))
        case "is" | "has" | "category":
            if lower not in _CHOICES[operator]:
                raise ValueError(f"{operator}: takes {', '.join(_CHOICES[operator])}.")
            return _CHOICES[operator][lower]
        case "after" | "before":
            return Bound("received", ">=" if operator == "after" else "<", _date(value))
        case "newer_than" | "older_than":
            if not (age := re.fullmatch(r"([0-9]{1,6})([hdmy])", lower)):
                raise ValueError("expected an age such as 12h, 7d, 3m (months) or 1y.")
            return Bound("age", "<" if operator == "newer_than" else ">", int(age[1]) * _SECONDS_PER[age[2]])
        case "larger" | "smaller":
            if not (size := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)([kmg]?)b?", lower)):
                raise ValueError("expected a size such as 5000, 200K or 10M.")
            return Bound("size", ">" if operator == "larger" else "<", float(size[1]) * _BYTES_PER[size[2]])
    if not _has_words(value):
        raise ValueError("there is no letter or digit to search for here.")
    if operator == "with":
        return AnyOf(tuple(_participant(role, value) for role in index.ROLES))
    if operator == "to":
        return AnyOf(tuple(_participant(role, value) for role in ("to", "cc", "bcc")))
    if operator is None and list(written_in(address := fold(value).strip("<>,; "))) == [address]:
        mention = Words(None, index.exact("mention", address), Unparsed.TEXT)
        return AnyOf((mention, *(_participant(role, value.strip(",;")) for role in index.ROLES)))
    if operator in index.ROLES:
        return _participant(operator, value)
    if operator == "rfc822msgid":
        return Words(None, index.exact(operator, value.strip("<>")))
    if operator == "list":
        return Words(None, index.words_of(operator, value))
    return Words(
        operator, fold(value), {None: Unparsed.TEXT, "filename": Unparsed.PARTS}.get(operator, Unparsed.HEADERS)
    )


def _participant(role: str, value: str) -> Query:
    """A value with a dot is matched against addresses only, since anyone can choose a name."""

    def exactly(written: str) -> Words:
        return Words(None, index.exact(role, written))

    words = Words(role, fold(value)) if role in TEXT_FIELDS else Words(None, index.words_of(role, value))
    address = value.rpartition("<")[2].strip("> ").removeprefix("*").rstrip(".")
    local, at, domain = address.rpartition("@")
    if address.lower() == "me" or (at and "." in domain):
        return exactly(address)
    if " " in address or "." not in address:
        return words
    if at:
        return All((exactly(f"{local}@"), words))
    in_domain = exactly(f"@{address.lstrip('.')}")
    return AnyOf((in_domain, exactly(f"{address}@"))) if may_be_local_part(address) else in_domain


def terms(query: Query, *, negated: bool = False) -> Iterator[Term]:
    """The terms that it asks for, leaving out those that it asks against."""
    if isinstance(query, Not):
        yield from terms(query.term, negated=not negated)
    elif isinstance(query, All | AnyOf):
        for term in query.terms:
            yield from terms(term, negated=negated)
    elif not negated:
        yield query


def asks_for_deleted(query: Query) -> bool:
    """Mail that Gmail has deleted is found only by such a query."""
    return State("deleted") in terms(query)


def as_a_search(query: Query) -> Query:
    """Leaves out spam and trash, unless the query asks for a place that they are in."""
    for term in terms(query):
        names_one = isinstance(term, Label) and term.name.lower() in ("spam", "trash")
        if names_one or term in (State("anywhere"), State("deleted")):
            return query
    return All((query, Not(State("discarded"))))


def labels_in(query: Query) -> list[str]:
    return [term.name for term in (*terms(query), *terms(query, negated=True)) if isinstance(term, Label)]


def as_if_labelled(query: Query) -> Query:
    """Takes each label of the user's own that it asks for as met. Those that it asks against still count."""
    if isinstance(query, All | AnyOf):
        return type(query)(tuple(map(as_if_labelled, query.terms)))
    is_own = (
        isinstance(query, Label)
        and not query.name.lower().startswith("category_")
        and query.name.lower() not in SYSTEM_LABELS
    )
    return EVERYTHING if is_own else query


def has_age(query: Query) -> bool:
    """Whether a message can come to match it, or stop matching, with no change to the message itself."""
    every_term = (*terms(query), *terms(query, negated=True))
    return any(
        isinstance(term, Unanswered) or (isinstance(term, Bound) and term.quantity == "age") for term in every_term
    )


def as_seen_by(query: Query, mailboxes: frozenset[str] | None, limit: Query | None) -> Query:
    """Keeps a key's own search from telling of mail that the key may not see."""
    return _with_each_term(query, lambda term: Unanswered(mailboxes, limit) if isinstance(term, Unanswered) else term)


def on_arrival(query: Query) -> Query:
    """As it judges mail that has only just come."""
    return _with_each_term(query, _at_age_zero)


def _at_age_zero(term: Query) -> Query:
    if isinstance(term, Bound) and term.quantity == "age":
        return EVERYTHING if term.comparison == "<" else Not(EVERYTHING)
    return term


def needs_body(query: Query) -> bool:
    """Whether it asks for something that mail which is stored as headers only cannot show."""
    return any(unknown_from(term) <= Unparsed.PARTS for term in terms(query))


def looks_at_body(query: Query) -> bool:
    """Whether it asks for or against such a thing."""
    return needs_body(query) or needs_body(Not(query))


def _date(value: str) -> float:
    if re.fullmatch(r"[0-9]{9,11}", value):
        return int(value)
    try:
        return datetime.strptime(value.replace("-", "/"), "%Y/%m/%d").replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise ValueError("expected a date with the year first, such as 2026/12/25, or seconds since 1970.") from None


def unknown_from(term: Term) -> int:
    """Says how much of a mail must be unread for the term to be unknown."""
    match term:
        case Words(unknown_from=level) | WordsOrFiles(Words(unknown_from=level)):
            return level
        case Bound("attachments"):
            return Unparsed.PARTS
        case State("internal"):
            return Unparsed.HEADERS
        case State():
            return Unparsed.EVERYTHING + 1  # gmaild knows these of itself
    return Unparsed.EVERYTHING


def may_be_undone(term: Term) -> bool:
    """Says whether the unread part of a mail could make a term false that the rest makes true."""
    return term == State("internal") or (isinstance(term, Bound) and term.quantity != "attachments")


def doubting_the_unseen(query: Query) -> Query:
    """Makes the query fit for a key, which can ask Gmail for a body that gmaild never judged."""
    if isinstance(query, Not):
        return Not(query.term, doubts_the_unseen=True)
    if isinstance(query, All | AnyOf):
        return type(query)(tuple(map(doubting_the_unseen, query.terms)))
    return query


def limit_of_key(query: Query) -> Query:
    """Turns a key's query into all that the key may see. That is no deleted mail, unless the query asks for it."""
    return doubting_the_unseen(query if asks_for_deleted(query) else All((query, Not(State("deleted")))))
