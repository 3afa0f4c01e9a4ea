"""A message's text as a person sees it, for a model to read. Where there is HTML, no one sees the plain part."""

import re

from gmaild.mail import detail, forward, html, parse
from gmaild.mail.body import Body
from gmaild.mail.mime import Part
from gmaild.model import Content

_INVISIBLE = re.compile(  # Unicode's tags and variation selectors can spell out whole sentences
    "[\0-\x08\x0b-\x1f\x7f\u00ad\u034f\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e0fff]"
    "|[\u200c\u200d\ufe00-\ufe0f]{3,}"
)


def without_invisible(text: str) -> str:
    return text if text.isascii() and text.isprintable() else _INVISIBLE.sub("", text)


def read(raw: bytes, depth: parse.Depth, content: Content, only_new: bool, original: str = "") -> str | None:
    """It runs in the sandbox. None if the body is not stored, or cannot be read."""
    mail = parse.read(raw, content, depth)
    if not (mail.body and mail.root):
        return None
    mail.text = of(mail)
    mail.original = original
    if attached := mail.attached_message:
        mail.attached_forward = forward.as_text(attached.headers, _keep_what_is_seen(Body(attached), attached))
    text = detail.reply_text(mail) if only_new else f"{mail.text}\n\n{mail.attached_forward}"
    return without_invisible(text or "").strip()


def of(mail: parse.Mail) -> str:
    return _keep_what_is_seen(mail.body, mail.root) if mail.body and mail.root else ""


def _keep_what_is_seen(body: Body, root: Part) -> str:
    body.pieces = body.drawn(root)
    for piece in body.pieces:
        if piece.is_html:
            piece.seen = html.read(piece.markup, strictly=True)
    return body.text
