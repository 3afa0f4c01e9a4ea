"""What is worked out from the raw message only when someone asks: its bodies, headers, reply and links."""

import re
from collections.abc import Callable
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import asdict

from gmaild.mail import groups, parse, reply, subject
from gmaild.mail.body import Body, Piece
from gmaild.mail.decoding import decode_words
from gmaild.mail.parse import Mail
from gmaild.mail.typed_answers import Signs
from gmaild.model import Header, Link, Message, MessageDetail

MAX_LINKS = 1000
_URL = re.compile(r"""https?://[^\s<>"\]]{1,8000}""", re.IGNORECASE)


def reply_text(mail: Mail) -> str | None:
    if mail.body is None:
        return None
    if _has_only_files(mail, mail.body):
        return ""
    own = without_history(mail, mail.body.text_with_quotes, mail.body.html_pieces) or groups.without_footer(
        mail.headers, mail.text or ""
    )
    return f"{own.rstrip()}\n\n{mail.attached_forward}".lstrip() if mail.attached_forward else own


def _has_only_files(mail: Mail, body: Body) -> bool:
    """Says whether a reply has files or pictures, and no words but those that it quotes."""
    if mail.attached_forward or not (mail.summary.attachments and mail.summary.in_reply_to):
        return False
    stand_in = "(files)"
    written = without_history(mail, f"{stand_in}\n\n{body.text_with_quotes}", body.html_pieces)
    return (written or "").strip() == stand_in


def without_history(mail: Mail, text_with_quotes: str, html_pieces: list[Piece]) -> str | None:
    """A forward keeps all of its text, since what it passes on is new to its reader."""
    summary = mail.summary
    if summary.forwarded and not mail.attached_forward:
        return None
    marks = [f"[{summary.sender.name}]"] if summary.sender and summary.sender.name else []  # Outlook can add these
    marks += [red for piece in html_pieces if "color" in piece.content for red in piece.seen.red_endings]
    cited = (piece for piece in html_pieces if "cite" in piece.content)  # by a mail program, and not by typing
    is_reply = bool(summary.in_reply_to or summary.references or subject.prefix_of(summary.subject))
    is_reply |= any(quote == ">" for piece in cited for quote, _ in piece.seen.lines)
    text = groups.without_footer(mail.headers, text_with_quotes)
    return reply.newly_written(text, Signs(marks, mail.original), is_reply=is_reply)


def links(mail: Mail) -> list[Link]:
    if mail.body is None:
        return []
    found: dict[str, Link] = {}
    for link in (link for piece in mail.body.html_pieces for link in piece.seen.links):
        if link.url not in found or not found[link.url].text:
            found[link.url] = link
    for written in _URL.finditer(mail.text or ""):
        url = written[0].rstrip(".,;:!?'*")
        url = url[:-1].rstrip(".,") if url.endswith(")") and "(" not in url else url
        if written[0] not in found:
            found.setdefault(url, Link(url, url))
    return list(islice(found.values(), MAX_LINKS))


def headers(mail: Mail) -> list[Header]:
    return [Header(name, decode_words(value)) for name, value in mail.headers.fields]


FIELDS: dict[str, Callable[[Mail], object]] = {
    "reply_text": reply_text,
    "text": lambda mail: mail.text,
    "links": links,
    "headers": headers,
    "html": lambda mail: mail.html,
}


def describe(raw: bytes | None, depth: parse.Depth, message: Message, original: str = "") -> bytes:
    """A MessageDetail, as JSON. It runs in the sandbox."""
    mail = Mail() if raw is None else parse.read(raw, message.content, depth)
    mail.original = original
    fields: dict[str, Any] = asdict(message) | {name: work_out(mail) for name, work_out in FIELDS.items()}
    if raw is not None and depth != "whole":
        fields["damage"] = "too_complex"
    return msgspec.json.encode(MessageDetail(**fields))
