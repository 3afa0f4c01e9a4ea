"""Splits a structured header as RFC 5322 does, so that nothing in quotes or in a comment is taken for syntax."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

MAX_CHARACTERS = 192 << 10
_TOKEN = re.compile(
    r"""(?P<space>\s+) | "(?P<quoted>(?:[^"\\]|\\.)*)["\\]? | (?P<special>[<>,;:=(]) |
    (?P<atom>[^\s"<>,;:=(]+)""",
    re.VERBOSE | re.DOTALL,
)
_IN_COMMENT = re.compile(r"\\.|[()]", re.DOTALL)
_ESCAPED = re.compile(r'\\(["\\])')  # only these, since mailers leave the backslashes of a Windows path bare


class Token(NamedTuple):
    kind: Literal["space", "quoted", "special", "atom", "comment"]
    text: str

    def is_(self, specials: str) -> bool:
        return self.kind == "special" and self.text in specials


def scan(value: str) -> Iterator[Token]:
    value, position = value[:MAX_CHARACTERS], 0
    while found := _TOKEN.match(value, position):
        position = found.end()
        if found[0] == "(":
            position = _end_of_comment(value, position)
            yield Token("comment", value[found.end() : position].removesuffix(")"))
        elif found.lastgroup == "quoted":
            yield Token("quoted", _ESCAPED.sub(r"\1", found["quoted"]))
        else:
            yield Token(found.lastgroup, found[0])  # type: ignore[arg-type]


def _end_of_comment(value: str, start: int) -> int:
    depth = 1
    for found in _IN_COMMENT.finditer(value, start):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        if not depth:
            return found.end()
    return len(value)


def split(tokens: Iterable[Token], specials: str) -> list[list[Token]]:
    groups: list[list[Token]] = [[]]
    for token in tokens:
        if token.is_(specials):
            groups.append([])
        else:
            groups[-1].append(token)
    return groups


def text(tokens: Iterable[Token]) -> str:
    """Without comments."""
    return "".join(token.text for token in tokens if token.kind != "comment").strip()
