"""Chooses, from a message's text and HTML parts, what a reader would see."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gmaild.mail import html
from gmaild.mail.decoding import decode
from gmaild.mail.mime import Part
from gmaild.mail.unparsed import Unparsed
from gmaild.model import Damage

MAX_BODY_BYTES = 4 << 20  # of each of text and HTML, without pasted pictures
MAX_PIECES = 200
STUB_CHARACTERS = 1000  # a longer plain part is believed, unless the HTML dwarfs it
COMPARED_CHARACTERS = 100_000
_WORD = re.compile(r"\w+")
_PADDING = re.compile("[\\s\u00ad\u034f\u180e\u200b-\u200f\u2060\u2800\ufeff]{2,}")  # one alone may join letters
_SHOWN_LINK = re.compile(r" ?<https?://[^\s<>]*>?")
_PASTED_PICTURE = re.compile(rb";base64,(?:\s{0,20}[A-Za-z0-9+/=]{40,})++")  # no word is so long


@dataclass
class Piece:
    """One part, decoded."""

    content: str
    is_html: bool
    without_pictures: str | None = None  # of HTML, if that differs

    @property
    def markup(self) -> str:
        return self.content if self.without_pictures is None else self.without_pictures

    @cached_property
    def seen(self) -> html.Seen:
        return html.read(self.markup)

    @property
    def text(self) -> str:
        return self.seen.text if self.is_html else self.content

    def opening(self, length: int) -> str:
        """Without the addresses of links, or the invisible padding of newsletters, which would fill a snippet."""
        text = self.text[: 50 * length]
        text = _SHOWN_LINK.sub("", text) if self.is_html else text
        return (text if text.isascii() else _PADDING.sub(" ", text))[:length]


class Body:
    def __init__(self, root: Part) -> None:
        self.damage: Damage | None = None
        self.unparsed = Unparsed.NOTHING
        self.parts: set[Part] = set()  # those that are shown as text
        self._decoded: dict[Part, list[Piece]] = {}
        self.html_pieces: list[Piece] = []
        self._room = {True: MAX_BODY_BYTES, False: MAX_BODY_BYTES}
        self._room_as_sent = MAX_BODY_BYTES
        has_unnamed = any(_is_text(part) and not part.filename and part.end > part.start for part in root.leaves())
        self._takes_named = not has_unnamed
        self.pieces = self._shown(root)
        if not all(piece.seen.is_whole for piece in self.pieces if piece.is_html):
            self.damage = self.damage or "too_complex"

    @property
    def text(self) -> str:
        return "\n".join(piece.text for piece in self.pieces)[:MAX_BODY_BYTES]

    @property
    def text_with_quotes(self) -> str:
        """With ">" before the lines of HTML's blockquotes too."""
        return "\n".join(piece.seen.text_with_quotes if piece.is_html else piece.content for piece in self.pieces)

    @property
    def html(self) -> str | None:
        return "\n".join(piece.content for piece in self.html_pieces) or None

    def versions(self) -> Iterator[str]:
        """Yields all the text that any mail program could show. The address of each link comes last, so that it
        splits no phrase."""
        links: dict[str, None] = {}
        for piece in (piece for pieces in self._decoded.values() for piece in pieces):
            text = piece.text
            if "<http" in text:  # which is far quicker to find than the pattern
                links |= dict.fromkeys(_SHOWN_LINK.findall(text))
                text = _SHOWN_LINK.sub(" ", text)
            yield text
        yield "".join(links)

    def adds_to(self, text: str) -> bool:
        """Whether it says much that `text` does not. winmail.dat usually repeats the mail's plain part."""
        said, shown = (set(_WORD.findall(one[:COMPARED_CHARACTERS].lower())) for one in (text, self.text))
        return len(shown - said) > len(shown) / 5

    def drawn(self, part: Part) -> list[Piece]:
        """As a mail program shows them: of alternatives, the HTML."""
        versions = [pieces for child in part.children if (pieces := self.drawn(child))]
        if versions and part.content_type == "multipart/alternative":
            return next(filter(_has_html, reversed(versions)), versions[0])
        return self._decoded.get(part) or [piece for pieces in versions for piece in pieces]

    def _shown(self, part: Part) -> list[Piece]:
        if not part.children:
            is_body = _is_text(part) and (self._takes_named or not part.filename)
            return self._decoded.setdefault(part, self._decode(part) if is_body else [])
        versions = [pieces for child in part.children if (pieces := self._shown(child))]
        if part.content_type != "multipart/alternative":
            return [piece for pieces in versions for piece in pieces]
        plain = [piece for pieces in versions if not _has_html(pieces) for piece in pieces]
        return _choose(plain, next(filter(_has_html, reversed(versions)), []))

    def _decode(self, part: Part) -> list[Piece]:
        is_html = part.content_type == "text/html"
        if len(self.parts) >= MAX_PIECES:
            self.damage = "too_complex"
            self.unparsed = Unparsed.TEXT
            return []
        self.parts.add(part)
        charset = part.parameters.get("charset", "")
        content, is_unpacked = part.decode()
        readable = _PASTED_PICTURE.sub(b";base64,", content) if is_html else content
        room = self._room[is_html]
        self._room[is_html] = max(room - len(readable), 0)
        text, is_decoded = decode(readable[:room], charset)
        if len(readable) > room or not is_unpacked:
            self.unparsed = Unparsed.TEXT
        if len(readable) > room or (is_html and len(content) > self._room_as_sent):
            self.damage = self.damage or "too_large"
        elif not (is_unpacked and is_decoded):
            self.damage = self.damage or "bad_encoding"
        if is_html:
            as_sent = content[: self._room_as_sent]
            self._room_as_sent -= len(as_sent)
            is_plain_markup = as_sent == readable[:room]
            self.html_pieces.append(
                Piece(text, True) if is_plain_markup else Piece(decode(as_sent, charset)[0], True, text)
            )
            return self.html_pieces[-1:]
        text = text.replace("\r\n", "\n")
        if part.parameters.get("format", "").lower() == "flowed":
            text = _unflow(text, part.parameters.get("delsp", "").lower() == "yes")
        return [Piece(text, False)] if text else []


def _is_text(part: Part) -> bool:
    """A multipart among the leaves is one whose boundary never appears."""
    is_text = part.content_type in ("text/plain", "text/html") or part.content_type.startswith("multipart/")
    return is_text and not part.is_attached


def _has_html(pieces: list[Piece]) -> bool:
    return any(piece.is_html for piece in pieces)


def _choose(plain: list[Piece], rich: list[Piece]) -> list[Piece]:
    """The plain version, unless it leaves out most of what the HTML says."""
    text = " ".join(piece.content for piece in plain).strip()
    if not text:
        return rich or plain
    if not rich or len(text) >= max(STUB_CHARACTERS, sum(len(piece.markup) for piece in rich) // 25):
        return plain
    said = set(_WORD.findall(text.lower()))
    shown = set(_WORD.findall(" ".join(piece.opening(20 * STUB_CHARACTERS) for piece in rich).lower()))
    if len(shown - said) < max(2, len(shown) / 2):
        return plain
    is_stub = "html" in said and len(text) < STUB_CHARACTERS / 4 and "\n" not in text
    return rich if is_stub else rich + plain  # which may say something of its own


def _unflow(text: str, deletes_space: bool) -> str:
    """RFC 3676: a line that ends in a space goes on in the next, if that is quoted as deeply."""
    out: list[str] = []
    flowing_at = -1
    for line in text.split("\n"):
        content = line.lstrip(">")
        depth = len(line) - len(content)
        content = content.removeprefix(" ")
        if depth != flowing_at or content == "-- ":
            out.append("\n" + ">" * depth + " " * bool(depth and content))
        flowing_at = depth if content.endswith(" ") and content != "-- " else -1
        out.append(content[:-1] if deletes_space and flowing_at >= 0 else content)
    return "".join(out)[1:]
