"""The text that a reader of HTML mail would see. No tree is built: misnested tags can make a vast one."""

import re
from collections import Counter
from html.parser import HTMLParser

MAX_TAGS = 20_000
MAX_CHARACTERS = 1 << 20
_UNSEEN = {"title", "script", "style", "template"}
_BLOCKS = {*"p div br tr li dt dd h1 h2 h3 h4 h5 h6 hr pre table blockquote section article".split()}
_VOID = {*"area base br col embed hr img input link meta source track wbr".split()}
_NOT_DISPLAYED = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_BREAK = "\ue000"  # a private character, so that these breaks outlast the folding of white space


class _TextReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._open: list[tuple[str, bool]] = []  # each element, and whether it is hidden
        self._open_counts = Counter[str]()

    @property
    def _is_hidden(self) -> bool:
        return bool(self._open) and self._open[-1][1]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._separate(tag)
        if tag not in _VOID:
            named = dict(attrs)
            hides = tag in _UNSEEN or "hidden" in named or bool(_NOT_DISPLAYED.search(named.get("style") or ""))
            self._open.append((tag, hides or self._is_hidden))
            self._open_counts[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        still_open = self._open_counts[tag] - 1
        while self._open_counts[tag] > still_open >= 0:  # it closes whatever was left open inside it
            self._open_counts[self._open.pop()[0]] -= 1
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self.pieces.append(data)

    def _separate(self, tag: str) -> None:
        self.handle_data(_BREAK if tag in _BLOCKS else " " if tag in ("td", "th") else "")


def to_text(html: str) -> str:
    html = "<".join(html[:MAX_CHARACTERS].split("<", MAX_TAGS + 1)[: MAX_TAGS + 1])
    reader = _TextReader()
    # "<![" can make the parser raise. The last tag flushes it, since `close` is quadratic on unfinished tags.
    reader.feed(html.replace("<![", "<!-[") + "<br>")
    text = " ".join("".join(reader.pieces).split())
    return re.sub(f" ?{_BREAK}[ {_BREAK}]*", "\n", text).strip()
