"""A block of headers, in its order, and the values of the structured ones."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import islice
from urllib.parse import unquote_to_bytes

from gmaild.mail import tokens
from gmaild.mail.decoding import decode, decode_words, utf8
from gmaild.mail.tokens import Token
from gmaild.model import Address

MAX_FIELDS = 5000
MAX_LISTED = 500  # of attachments, and of references
MAX_RECIPIENTS = 2000  # of each kind. Gmail sends to no more
MAX_FIELD = 2000  # characters kept of a subject, a name or an address
MAX_PARAMETERS = 64 << 10  # characters
_FOLD = re.compile(r"\r?\n[ \t]+")
_FIELD = re.compile(r"^([!-9;-~]{1,200})[ \t]{0,20}:(.*)", re.MULTILINE)
_MESSAGE_ID = re.compile(r"<[^<>\s]{1,998}>")
_FOLDED_ID = re.compile(r"<[^<>]{1,998}>")
_BARE_ID = re.compile(r"(?<![^\s,;<])[^\s,;<>@]{1,500}@[^\s,;<>]{1,255}")
_PARAMETER = re.compile(r'[;\s]([^\s;="]{1,100})\s{0,20}=\s{0,20}(?:"((?:[^"\\]|\\.)*)["\\]?|([^;]*))')
_CONTINUED = re.compile(r"([^*]+)(?:\*([0-9]{1,3}))?(\*?)")


class Headers:
    def __init__(self, block: bytes) -> None:
        unfolded = _FOLD.sub(" ", utf8(block))
        self.fields = [(found[1], found[2].strip()) for found in islice(_FIELD.finditer(unfolded), MAX_FIELDS)]
        self.is_whole = len(self.fields) < MAX_FIELDS  # and False once a list of addresses has been cut
        self._values: dict[str, list[str]] = {}
        for name, value in self.fields:
            self._values.setdefault(name.lower(), []).append(value)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def first(self, name: str) -> str:
        return self._values[name][0] if name in self._values else ""

    def all(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def text(self, name: str) -> str:
        return decode_words(self.first(name))[:MAX_FIELD]

    def well_formed_ids(self, name: str) -> list[str]:
        return _MESSAGE_ID.findall(self.first(name))

    def message_ids(self, name: str) -> list[str]:
        """Mailers also fold an id in the middle, encode it as a word, or leave its brackets out."""
        value = decode_words(self.first(name))
        bracketed = ["".join(found.split()) for found in _FOLDED_ID.findall(value)]
        return [found for found in bracketed if found != "<>"] or [f"<{found}>" for found in _BARE_ID.findall(value)]

    def date(self) -> datetime | None:
        with suppress(ValueError, OverflowError, IndexError):
            when = parsedate_to_datetime(self.first("date")[:200])
            return (when if when.tzinfo else when.replace(tzinfo=UTC)).astimezone(UTC)
        return None

    def addresses(self, name: str) -> list[Address]:
        if name not in self._values:
            return []
        written = ", ".join(self._values[name])
        found = list(islice(parse_addresses(written), MAX_RECIPIENTS + 1))
        if len(written) > tokens.MAX_CHARACTERS:
            found = found[:-1]  # which may have been cut, and so read as someone else's
        self.is_whole &= len(found) <= MAX_RECIPIENTS and len(written) <= tokens.MAX_CHARACTERS
        return found[:MAX_RECIPIENTS]

    def with_parameters(self, name: str) -> tuple[str, dict[str, str]]:
        """As of Content-Type: the value in lower case, and its parameters, with those of RFC 2231 put together."""
        value = self.first(name)[:MAX_PARAMETERS]
        plain: dict[str, str] = {}
        continued: dict[str, dict[int, tuple[str, bool]]] = {}
        for key, quoted, bare in _PARAMETER.findall(value):
            text = quoted.replace('\\"', '"').replace("\\\\", "\\") or bare.strip()
            if "*" not in key:
                plain.setdefault(key.lower(), text)
            elif piece := _CONTINUED.fullmatch(key.lower()):
                continued.setdefault(piece[1], {})[int(piece[2] or 0)] = (text, bool(piece[3]))
        joined = {key: _join([piece for _, piece in sorted(pieces.items())]) for key, pieces in continued.items()}
        return (value.partition(";")[0].split() or [""])[0].lower()[:MAX_FIELD], plain | joined


def _join(pieces: list[tuple[str, bool]]) -> str:
    charset, (first, is_encoded) = "", pieces[0]
    if is_encoded and first.count("'") >= 2:
        charset, _, rest = first.split("'", 2)
        pieces[0] = rest, True
    content = b"".join(unquote_to_bytes(text) if is_encoded else text.encode() for text, is_encoded in pieces)
    return decode(content, charset)[0]


def parse_addresses(value: str) -> Iterator[Address]:
    """An entry that is no address is left out, and spoils no other."""
    name: list[Token] = []
    bracketed: list[Token] | None = None
    is_open = False
    surname = ""  # of an unquoted `Doe, Jo <jo@example.org>`
    for token in (*tokens.scan(value), Token("special", ">"), Token("special", ",")):
        if token.is_("<"):
            bracketed, is_open = [], True
        elif token.is_(">"):
            is_open = False
        elif is_open and token.is_(":"):
            bracketed = []  # what came before was a route, or "mailto"
        elif is_open and bracketed is not None:
            bracketed.append(token)
        elif token.is_(":") and bracketed is None:
            name = []  # a group's
        elif token.is_(",;"):
            if entry := _entry(name, bracketed, surname):
                yield entry
            surname = "" if entry or token.is_(";") else tokens.text(name)
            name, bracketed = [], None
        elif bracketed is None:
            name.append(token)


def _entry(name: list[Token], bracketed: list[Token] | None, surname: str) -> Address | None:
    if bracketed is None:
        address, shown = _address(name), " ".join(token.text for token in name if token.kind == "comment")
    else:
        address = _address(bracketed)
        shown = "".join(f"({token.text})" if token.kind == "comment" else token.text for token in name).strip()
        shown = f"{surname}, {shown}" if surname and shown else shown
    if "@" not in address and not (bracketed is not None and (address or shown)):
        return None
    return Address(decode_words(shown)[:MAX_FIELD], address[:MAX_FIELD])


def _address(written: list[Token]) -> str:
    """Quotes stay, so that an @ inside them is not taken for the one before the domain."""
    text = "".join(
        f'"{token.text}"' if token.kind == "quoted" else token.text for token in written if token.kind != "comment"
    )
    words = text.split()
    whole = [word for word in words if "@" in word.strip("@")]
    return (
        whole[-1].strip("'")
        if len(whole) == 1 and '"' not in text
        else " ".join(words).replace(" @", "@").replace("@ ", "@")
    )
