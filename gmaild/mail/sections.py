"""A message's body, part by part, for showing to a person."""

from datetime import datetime

import msgspec
from msgspec import Struct

from gmaild.mail import detail, parse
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
    """`within` is set if it is part of an attached message. `reply_text` is null where nothing in it is quoted.
    `images` gives, for each Content-ID in lower case that its HTML may use, the index of that attachment."""

    text: str
    html: str | None
    reply_text: str | None
    within: AttachedMessage | None
    images: dict[str, int] = {}


class SectionList(Struct):
    sections: list[Section]


def as_json(raw: bytes, original: str) -> bytes:
    """A SectionList. It runs in the sandbox."""
    return msgspec.json.encode(SectionList(of(raw, original)))


def of(raw: bytes, original: str = "") -> list[Section]:
    mail = parse.parse(raw)
    mail.original = original
    indexes = {file.sha256: file.index for file in reversed(mail.summary.attachments)}
    found = _sections(mail, None, indexes)
    for index, part in [pair for pair in enumerate(mail.files) if pair[1].is_message][:MAX_ATTACHED_MESSAGES]:
        inner = parse.parse(part.content())
        within = AttachedMessage(index, inner.summary.sender, inner.summary.subject, inner.summary.date)
        found += _sections(inner, within, indexes) or [Section("", None, None, within)]
    return found


def _sections(mail: Mail, within: AttachedMessage | None, indexes: dict[str | None, int]) -> list[Section]:
    """`indexes` are those of the outermost message's attachments, by digest."""
    files = [file for file in reversed(mail.summary.attachments) if file.sha256 in indexes]  # so that its own win
    images = {file.content_id.lower(): indexes[file.sha256] for file in files if file.content_id}
    found = []
    for piece in mail.body.drawn(mail.root) if mail.body and mail.root else ():
        if piece.is_html:
            written = detail.without_history(mail, piece.seen.text_with_quotes, [piece])
        else:
            written = detail.without_history(mail, piece.content, [])
        reply_text = written if written and written.split() != piece.text.split() else None
        html = piece.content if piece.is_html else None
        found.append(Section(piece.text, html, reply_text, within, images if html else {}))
    return found
