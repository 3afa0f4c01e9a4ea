"""The text and the links that a reader of HTML mail would see. No tree is built: misnested tags can make a vast one."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from gmaild.mail.visibility import Look, Styles
from gmaild.mail.words import single_spaced
from gmaild.model import Link

if TYPE_CHECKING:
    from lxml import etree

MAX_CHARACTERS = 4 << 20
MAX_DEPTH = 500  # the parser looks through every open element for each end tag
MAX_ATTRIBUTE_WORDS = 20_000  # in one tag
MAX_QUOTE_DEPTH = 10
MAX_RED_ENDINGS = 20
INDENTED = "\ue001"  # follows the > of a blockquote that no mail program marked as a citation
RULE = "-" * 10
_UNSEEN = {"title", "script", "style", "template"}
_BLOCKS = {*"p div br tr li dt dd h1 h2 h3 h4 h5 h6 hr pre table blockquote section article header footer".split()}
_WITH_MEANING = {*_UNSEEN, "a", "blockquote", "br", "hr", "img", "pre"}
_BLANK_LINES = re.compile(r"\n(?:[^\S\n]*+\n){3,}+")
_NOT_DISPLAYED = re.compile(r"display\s{0,20}:\s{0,20}none", re.IGNORECASE)
_COLOUR = re.compile(r"(?<![\w-])color\s{0,20}:\s{0,20}([^;]{1,40})")
_RED = re.compile(r"red|#f00\b|#[c-f][0-9a-f](?:[0-4][0-9a-f]){2}|rgb\(\s?(?:19|2\d)\d(?:,\s?[0-7]?\d){2}\b", re.I)
_FOLLOWED = re.compile(r"(?:https?://|mailto:|tel:)\S{1,8000}", re.IGNORECASE)
_LONG_TAG = re.compile(r"<[A-Za-z][^<>]{%d,}" % (2 * MAX_ATTRIBUTE_WORDS))  # noqa: UP031
_CHUNK = 4096
_NO_ATTRIBUTES: dict[str, str] = {}  # lxml's own empty mapping is slow to ask


class Seen(NamedTuple):
    lines: list[tuple[str, str]]  # each after the marks of the blockquotes that it is in
    links: list[Link]
    is_whole: bool
    red_endings: list[str]  # of lines that turn red after a question or the like, as an answer typed into a quote does

    @property
    def text(self) -> str:
        return "\n".join(line for _, line in self.lines if line and line is not RULE)

    @property
    def text_with_quotes(self) -> str:
        return "\n".join(f"{marks} {line}" if marks else line for marks, line in self.lines)


class _Open(NamedTuple):
    is_hidden: bool = False
    keeps_lines: bool = False
    marks: str = ""
    is_red: bool = False
    look: Look = Look()


class _Effect(NamedTuple):
    """What an inline style does."""

    hides: bool = False
    is_red: bool | None = None  # None if it names no colour


def _effect_of(style: str) -> _Effect:
    colour = _COLOUR.search(style) if "color" in style else None
    hides = "none" in style.lower() and bool(_NOT_DISPLAYED.search(style))
    return _Effect(hides, bool(_RED.match(colour[1])) if colour else None)


class _Reader:
    """Hears lxml's events, in which the end tags that HTML lets a writer leave out are supplied."""

    def begin(self, shows_hidden: bool, styles: Styles | None) -> None:
        self._styles = styles
        self.lines: list[tuple[str, str]] = []
        self.links: list[Link] = []
        self.red_endings: list[str] = []
        self.has_hidden_text = False
        self._red_from = 0  # the piece of the line where its red ending begins
        self._shows_hidden = shows_hidden
        self._open = [_Open()]
        self._line: list[str] = []
        self._link: tuple[str, list[str]] | None = None
        self._effects: dict[str, _Effect] = {"": _Effect()}  # by inline style, which mail repeats on every element

    @property
    def is_too_deep(self) -> bool:
        return len(self._open) > MAX_DEPTH

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        outer = self._open[-1]
        attributes = attributes or _NO_ATTRIBUTES
        style = attributes.get("style", "")
        hides, is_red = self._effects.get(style) or self._effects.setdefault(style, _effect_of(style))
        hides = hides or "hidden" in attributes
        if is_red is None and "color" in attributes:
            is_red = bool(_RED.match(attributes["color"]))
        is_red = outer.is_red if is_red is None else is_red
        if not (hides or is_red != outer.is_red or tag in _WITH_MEANING or self._styles):  # most elements
            if self._line and not outer.is_hidden:
                self._separate(tag)
            self._open.append(outer)
            return
        self.has_hidden_text |= hides
        look = self._styles.look(outer.look, tag, attributes) if self._styles else outer.look
        is_hidden = outer.is_hidden or look.is_gone or tag in _UNSEEN or (hides and not self._shows_hidden)
        marks = outer.marks
        if not is_hidden:
            self._separate(tag, even_if_empty=tag == "br")
            if tag == "hr":
                self.lines.append((marks, RULE))
            elif tag == "a":
                self._end_link()
                url = attributes.get("href", "").strip().replace(" ", "%20")
                self._link = (url, []) if _FOLLOWED.fullmatch(url) else None
            elif tag == "img" and self._link:
                self._link[1].append(f" {attributes.get('alt', '')} ")
            elif tag == "blockquote" and len(marks) < MAX_QUOTE_DEPTH:
                marks += ">" if attributes.get("type") == "cite" else f">{INDENTED}"
        inner = (is_hidden, outer.keeps_lines or tag == "pre", marks, is_red, look)
        self._open.append(outer if inner == outer else _Open(*inner))

    def end(self, tag: str) -> None:
        if (self._line or self._link) and not self._open[-1].is_hidden:
            if tag == "a":
                self._end_link()
            self._separate(tag)
        if len(self._open) > 1:
            self._open.pop()

    def data(self, text: str) -> None:
        inside = self._open[-1]
        if inside.is_hidden or (self._styles and text.strip() and not inside.look.shows_text):
            return
        if self._link:
            self._link[1].append(text)
        if inside.keeps_lines:
            *ended, text = _BLANK_LINES.sub("\n\n\n", text).split("\n")
            for line in ended:
                self._line.append(line)
                self._separate("br", even_if_empty=True)
        self._line.append(text)
        if not inside.is_red and text.strip():
            self._red_from = len(self._line)

    def close(self) -> None:
        self._end_link()
        self._separate("br")

    def _separate(self, tag: str, even_if_empty: bool = False) -> None:
        if not (self._line or even_if_empty):
            return
        if tag in _BLOCKS:
            if 0 < self._red_from < len(self._line) and len(red := "".join(self._line[self._red_from :]).split()) > 1:
                self.red_endings += [" ".join(red)] * (not red[-1].startswith("<http"))
            self._red_from = 0
            line, self._line = single_spaced("".join(self._line)), []
            if line or (even_if_empty and any(text for _, text in self.lines[-2:])):  # two blank lines say it all
                self.lines.append((self._open[-1].marks, line))
        elif tag in ("td", "th"):
            self._line.append(" ")

    def _end_link(self) -> None:
        if self._link:
            (url, pieces), self._link = self._link, None
            shown = " ".join("".join(pieces).split())
            self.links.append(Link(url, shown))
            if url[:4].lower() == "http" and url.partition("://")[2].rstrip("/") not in shown:
                self._line.append(f" <{url}>")


def read(markup: str, *, strictly: bool = False) -> Seen:
    """`strictly` also leaves out text that is too small or faint to see, even if nothing is then left."""
    is_whole = len(markup) <= MAX_CHARACTERS
    if len(markup) > 2 * MAX_ATTRIBUTE_WORDS:
        markup = _LONG_TAG.sub(_cut_attributes, markup[:MAX_CHARACTERS])
    reader, is_read = _parse(markup, shows_hidden=False, styles=Styles(markup) if strictly else None)
    if reader.has_hidden_text and not (strictly or any(line for _, line in reader.lines)):  # a tag was never closed
        reader, is_read = _parse(markup, shows_hidden=True)
    return Seen(reader.lines, reader.links, is_whole and is_read, reader.red_endings[:MAX_RED_ENDINGS])


def _cut_attributes(tag: re.Match[str]) -> str:
    return tag[0] if tag[0].count(" ") < MAX_ATTRIBUTE_WORDS else tag[0].split(None, 1)[0]


@cache
def _parser() -> tuple[_Reader, "etree.HTMLParser"]:
    """One serves all mail, since making it costs as much as reading a short message."""
    from lxml import etree  # not at the top: the daemon imports this module, and must not load libxml2

    reader = _Reader()
    return reader, etree.HTMLParser(target=reader, huge_tree=True, no_network=True)  # type: ignore[arg-type]


def _parse(markup: str, shows_hidden: bool, styles: Styles | None = None) -> tuple[_Reader, bool]:
    (reader, parser), position, starts = _parser(), 0, 0
    reader.begin(shows_hidden, styles)
    while position < len(markup):  # where tags are left open too deep, the parser starts afresh
        starts += 1
        with suppress(SyntaxError):  # lxml's kind of it, as for a document with no element
            while position < len(markup):
                start, position = position, (markup.find("<", position + _CHUNK) + 1 or len(markup) + 1) - 1
                parser.feed(markup[start:position])
                if reader.is_too_deep:
                    break
            parser.close()
    return reader, starts <= 1
