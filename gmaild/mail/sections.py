"""A message's body, part by part, for showing to a person."""

from datetime import datetime

import msgspec
from msgspec import Struct

from gmaild.mail import parse, reply
from gmaild.mail.parse import Mail
from gmaild.model import Address

MAX_ATTACHED_MESSAGES = 20


class AttachedMessage(Struct):
    """What it says of itself. Nothing has verified it."""

    index: int
    author: Address | None
    subject: str
    date: datetime | None


class Section(Struct):
    """`within` is set if it is part of an attached message. `reply_text` is null where nothing in it is quoted."""

    text: str
    html: str | None
    reply_text: str | None
    within: AttachedMessage | None


class SectionList(Struct):
    sections: list[Section]


def as_json(raw: bytes) -> bytes:
    """A SectionList. It runs in the sandbox."""
    return msgspec.json.encode(SectionList(of(raw)))


def of(raw: bytes) -> list[Section]:
    mail = parse.parse(raw)
    found = _sections(mail, None)
    for index, part in [pair for pair in enumerate(mail.files) if pair[1].is_message][:MAX_ATTACHED_MESSAGES]:
        inner = parse.parse(part.content())
        within = AttachedMessage(index, inner.summary.sender, inner.summary.subject, inner.summary.date)
        found += _sections(inner, within) or [Section("", None, None, within)]
    return found


def _sections(mail: Mail, within: AttachedMessage | None) -> list[Section]:
    found = []
    for piece in mail.body.drawn(mail.root) if mail.body and mail.root else ():
        written = reply.newly_written(piece.seen.text_with_quotes if piece.is_html else piece.content)
        has_quote = not mail.summary.forwarded and written and written.split() != piece.text.split()
        found.append(
            Section(piece.text, piece.content if piece.is_html else None, written if has_quote else None, within)
        )
    return found
