"""Packs a message for the store: compressed, with its words for the index, and with its large parts cut out.

A large part is stored once, however many messages have it. It is kept decoded where encoding it again gives the very
same bytes, so a forward that wraps its base64 otherwise still shares it.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import msgspec
import pybase64
import zstandard

from gmaild.mail import index, parse
from gmaild.mail.correspondent import Place
from gmaild.mail.mime import Part
from gmaild.mail.parse import Mail
from gmaild.model import Content, Summary

MIN_BYTES = 32 << 10


class Cut(NamedTuple):
    position: int
    width: int
    newline: bytes
    sha256: bytes
    packed: bytes


class Packed(NamedTuple):
    """As the store has it: compressed."""

    words: list[str]
    packed_words: bytes
    packed_raw: bytes
    cuts: list[Cut]


class Fetched(NamedTuple):
    """A message on its way in."""

    id: str
    thread_id: str
    labels: frozenset[str]
    history_id: str  # as text, since a worker's reply cannot hold a number of over 64 bits
    received_at: float
    size: int
    content: Content
    summary: Summary
    body: Packed | None

    @property
    def version(self) -> int:
        return int(self.history_id)


@cache
def _compressor() -> zstandard.ZstdCompressor:
    return zstandard.ZstdCompressor(level=1, write_checksum=True)


def pack(raw: bytes, mail: Mail, mailbox: str) -> Packed:
    words = index.columns(mail, mailbox)
    compress = _compressor().compress
    rest, cuts = _cut_out(raw, mail, compress) if len(raw) >= MIN_BYTES else (raw, [])
    return Packed(words, compress(msgspec.json.encode(words)), compress(rest), cuts)


def parse_and_pack(raw: bytes, depth: parse.Depth, content: Content, place: Place) -> tuple[Summary, Packed]:
    mail = parse.read(raw, content, depth, place)
    return mail.summary, pack(raw, mail, place.mailbox)


def _cut_out(raw: bytes, mail: Mail, compress: Callable[[bytes], bytes]) -> tuple[bytes, list[Cut]]:
    """What is left of the message, and what was taken from it."""
    kept: list[bytes] = []
    cuts: list[Cut] = []
    end = position = 0
    for part in _large_parts(raw, mail):
        content, width, newline, length = _as_stored(part)
        kept.append(raw[end : part.start])
        position += len(kept[-1])
        cuts.append(Cut(position, width, newline, hashlib.sha256(content).digest(), compress(content)))
        end = part.start + length
    return b"".join([*kept, raw[end:]]) if cuts else raw, cuts


def _large_parts(raw: bytes, mail: Mail) -> Iterator[Part]:
    if mail.root is None:
        return
    end = 0
    for part in sorted({*mail.root.leaves(), *mail.files}, key=lambda part: part.start):
        has_parts_in_place = part.is_message and part.encoding != "base64"
        if part.source is raw and part.start > end and part.end - part.start >= MIN_BYTES and not has_parts_in_place:
            end = part.end
            yield part


def _as_stored(part: Part) -> tuple[bytes, int, bytes, int]:
    if part.encoding == "base64":
        line = part.source[part.start : part.start + 1000].partition(b"\n")[0]
        content, width, newline = part.content(), len(line.rstrip(b"\r")), b"\r\n" if line.endswith(b"\r") else b"\n"
        if width >= 16 and width % 4 == 0 and len(content) >= MIN_BYTES // 2:
            encoded = _encode(content, width, newline)
            if part.source.startswith(encoded, part.start, part.end):
                return content, width, newline, len(encoded)
    return part.source[part.start : part.end], 0, b"", part.end - part.start


def _encode(content: bytes, width: int, newline: bytes) -> bytes:
    return pybase64.b64encode(content, wrapcol=width).replace(b"\n", newline) if width else content


def put_back(rest: bytes, cuts: list[Cut]) -> bytes:
    pieces, end = [], 0
    for cut in cuts:
        pieces += [rest[end : cut.position], _encode(zstandard.decompress(cut.packed), cut.width, cut.newline)]
        end = cut.position
    return b"".join([*pieces, rest[end:]])
