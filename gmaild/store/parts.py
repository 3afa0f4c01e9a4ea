"""Large MIME parts, stored once by their content however many messages have them.

A part is kept decoded where encoding it again gives the very same bytes, so a forward that wraps its base64 otherwise
still shares it.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pybase64
import zstandard

from gmaild.mail.mime import Part
from gmaild.mail.parse import Mail
from gmaild.store.transaction import Sql, Transaction

MIN_BYTES = 32 << 10


class Cut(NamedTuple):
    position: int
    width: int
    newline: bytes
    sha256: bytes
    packed: bytes


def cut_out(raw: bytes, mail: Mail, pack: Callable[[bytes], bytes]) -> tuple[bytes, list[Cut]]:
    """What is left of the message, and what was taken from it."""
    kept: list[bytes] = []
    cuts: list[Cut] = []
    end = position = 0
    for part in _large_parts(raw, mail):
        content, width, newline, length = _as_stored(part)
        kept.append(raw[end : part.start])
        position += len(kept[-1])
        cuts.append(Cut(position, width, newline, hashlib.sha256(content).digest(), pack(content)))
        end = part.start + length
    return b"".join([*kept, raw[end:]]) if cuts else raw, cuts


def _large_parts(raw: bytes, mail: Mail) -> Iterator[Part]:
    if len(raw) < MIN_BYTES or mail.root is None:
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


def insert(tx: Transaction, key: int, cuts: list[Cut]) -> None:
    for cut in cuts:
        found = tx.sql.execute("SELECT id FROM parts WHERE sha256 = ?", (cut.sha256,)).fetchone()
        new = "INSERT INTO parts (sha256, content) VALUES (?, ?)"
        part = found[0] if found else tx.sql.execute(new, (cut.sha256, cut.packed)).lastrowid
        tx.sql.execute(
            "INSERT INTO body_parts (key, position, part, width, newline) VALUES (?, ?, ?, ?, ?)",
            (key, cut.position, part, cut.width, cut.newline),
        )


def erase(tx: Transaction, key: int) -> None:
    """A part goes with its last message."""
    used = tx.sql.execute("SELECT part FROM body_parts WHERE key = ?", (key,)).fetchall()
    if used:
        tx.sql.execute("DELETE FROM body_parts WHERE key = ?", (key,))
        unused = "DELETE FROM parts WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM body_parts WHERE part = ?1)"
        tx.sql.executemany(unused, used)


def load(sql: Sql, key: int) -> list[Cut]:
    rows = sql.execute(
        """SELECT position, width, newline, sha256, content FROM body_parts CROSS JOIN parts ON id = part
           WHERE key = ? ORDER BY position""",
        (key,),
    )
    return [Cut(*row) for row in rows]


def put_back(rest: bytes, cuts: list[Cut]) -> bytes:
    pieces, end = [], 0
    for cut in cuts:
        pieces += [rest[end : cut.position], _encode(zstandard.decompress(cut.packed), cut.width, cut.newline)]
        end = cut.position
    return b"".join([*pieces, rest[end:]])
