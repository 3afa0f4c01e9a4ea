"""Finds the parts of a message, as places in its bytes. Nothing is copied or decoded until it is asked for."""

import binascii
import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import pybase64

from gmaild.mail.decoding import decode_words
from gmaild.mail.headers import MAX_FIELD, Headers
from gmaild.model import Damage

MAX_PARTS = 20_000
MAX_DEPTH = 50  # each level reads its content once more
MAX_HEADER_BYTES = 2 << 20  # of all parts together
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_AFTER_BOUNDARY = re.compile(rb"(--)|[ \t]{0,200}(?:\r?\n|\Z)")
_BEFORE_HEADERS = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t]\s{0,200})?")
_BASE64 = re.compile(rb"[A-Za-z0-9+/]*")
_UUENCODED = ("uuencode", "x-uuencode", "uue", "x-uue")
_ENCODINGS = ("base64", "quoted-printable", *_UUENCODED)


@dataclass(eq=False, slots=True)
class Part:
    source: bytes
    start: int  # of its content, after its headers
    end: int
    headers: Headers
    content_type: str
    parameters: dict[str, str]
    parent_type: str = ""
    children: list["Part"] = field(default_factory=list)  # an attached message has none: its parts are not the sender's

    @classmethod
    def of(cls, content: bytes, content_type: str, headers: str = "", **parameters: str) -> "Part":
        """For what came out of a container that is not MIME."""
        return cls(content, 0, len(content), Headers(headers.encode()), content_type, parameters)

    @classmethod
    def holding(cls, children: list["Part"]) -> "Part":
        return cls(b"", 0, 0, Headers(b""), "multipart/mixed", {}, children=children)

    @property
    def encoding(self) -> str:
        return self.headers.first("content-transfer-encoding").lower()

    @property
    def is_message(self) -> bool:
        return self.content_type in ("message/rfc822", "message/global")

    @property
    def is_attached(self) -> bool:
        return self.headers.first("content-disposition").lower().startswith("attachment")

    @property
    def filename(self) -> str:
        given = "content-disposition" in self.headers and self.headers.with_parameters("content-disposition")[1]
        return decode_words((given and given.get("filename")) or self.parameters.get("name", ""))[:MAX_FIELD]

    def leaves(self) -> Iterator["Part"]:
        pending = [self]
        while pending:
            part = pending.pop()
            pending += reversed(part.children)
            if not part.children:
                yield part

    def decode(self) -> tuple[bytes, bool]:
        """The content, and whether all of it decoded."""
        content = self.source[self.start : self.end]
        if self.encoding == "base64":
            content = content.translate(None, b" \t\r\n").rstrip(b"=")
            try:
                return pybase64.b64decode(content + b"=" * (-len(content) % 4), validate=True), True
            except ValueError:
                readable = _BASE64.match(content)[0]  # type: ignore[index]
                return binascii.a2b_base64(readable[: len(readable) - (len(readable) % 4 == 1)] + b"=="), False
        if self.encoding in _UUENCODED:
            try:
                return codecs.decode(content.replace(b"\r", b"") + b"\n", "uu"), True
            except ValueError:
                return content, False
        return binascii.a2b_qp(content) if self.encoding == "quoted-printable" else content, True

    def content(self) -> bytes:
        return self.decode()[0]


class Splitter:
    """Its limits cover one message together with those attached to it."""

    def __init__(self) -> None:
        self.damage: Damage | None = None
        self._parts_left = MAX_PARTS
        self._header_bytes_left = MAX_HEADER_BYTES

    def message(self, raw: bytes) -> Part:
        return self._part(raw, _BEFORE_HEADERS.match(raw).end(), len(raw), "text/plain", 0)  # type: ignore[union-attr]

    def headers(self, raw: bytes) -> tuple[Headers, int]:
        """With the place where the body starts, which is not looked at."""
        return self._headers(raw, _BEFORE_HEADERS.match(raw).end(), len(raw))  # type: ignore[union-attr]

    def attached(self, part: Part) -> Part:
        if part.encoding in _ENCODINGS:
            return self.message(part.content())
        return self._part(part.source, part.start, part.end, "text/plain", 0)

    def _part(self, source: bytes, start: int, end: int, default_type: str, depth: int) -> Part:
        headers, body = self._headers(source, start, end)
        content_type, parameters = headers.with_parameters("content-type")
        part = Part(source, body, end, headers, content_type or default_type, parameters)
        if content_type.startswith("multipart/"):
            inner_type = "message/rfc822" if content_type == "multipart/digest" else "text/plain"
            if depth < MAX_DEPTH:
                part.children = [self._part(source, *span, inner_type, depth + 1) for span in self._spans(part)]
                for child in part.children:
                    child.parent_type = content_type
            else:
                self.damage = "too_complex"
            if not part.children:
                self.damage = self.damage or "bad_structure"
        return part

    def _headers(self, source: bytes, start: int, end: int) -> tuple[Headers, int]:
        if source.startswith((b"\n", b"\r\n"), start, end):
            return Headers(b""), source.index(b"\n", start) + 1
        blank_line = _END_OF_HEADERS.search(source, start, end)
        body = blank_line.end() if blank_line else end
        size = min(body - start, self._header_bytes_left)
        self._header_bytes_left -= size
        headers = Headers(source[start : start + size])
        if size < body - start:
            self.damage = "too_complex"
            headers.is_whole = False
        return headers, body if headers.fields else start

    def _spans(self, part: Part) -> list[tuple[int, int]]:
        if not (boundary := part.parameters.get("boundary", "")[:200]):
            return []
        source, delimiter = part.source, b"\n--" + boundary.encode()
        spans: list[tuple[int, int]] = []
        position, begun = max(part.start - 1, 0), None
        while (position := source.find(delimiter, position, part.end)) >= 0:
            if self._parts_left <= 0:
                self.damage = "too_complex"
                return spans
            self._parts_left -= 1
            if after := _AFTER_BOUNDARY.match(source, position + len(delimiter), part.end):
                if begun is not None:
                    spans.append((begun, max(begun, position - source.endswith(b"\r", 0, position))))
                if after[1]:
                    return spans
                begun = after.end()
            position += len(delimiter)
        return spans if begun is None or begun == part.end else [*spans, (begun, part.end)]
