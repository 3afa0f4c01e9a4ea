"""MIME in, a Mail out. Never raises: what cannot be read is left out, and `damage` says why."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from email.errors import MessageError
from email.header import decode_header, make_header

import webencodings
from fast_mail_parser import DecodeError, ParseError, PyAddress, PyLazyMimePart, parse_email, parse_email_tree
from msgspec.structs import asdict

from gmaild.mail import html, split_characters
from gmaild.model import Address, Attachment, Damage, Header, Message, MessageDetail, Summary

MAX_PARTS = 20_000  # counted as lines that start with "--", before parsing
MAX_LINES = 2_000_000
MAX_UNPACKED_BYTES = 160 << 20  # a message plus each message attached inside it, which the parser copies
MAX_BODY_BYTES = 4 << 20  # of each of text and HTML
MAX_LISTED = 500  # of attachments, of references and of each kind of recipient
MAX_FIELD = 2000
SNIPPET_LENGTH = 200
_ALWAYS_SAFE_BYTES = 256 << 10
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_MESSAGE_ID = re.compile(r"<[^<>\s]{1,998}>")
_END_OF_HEADERS = re.compile(rb"\r?\n\r?\n")


@dataclass
class Mail:
    summary: Summary = field(default_factory=Summary)
    headers: dict[str, list[str]] = field(default_factory=dict)
    text: str | None = None
    html: str | None = None
    attached: list[bytes] = field(default_factory=list)  # the content of each of summary.attachments


def parse(raw: bytes) -> Mail:
    raw = raw.removeprefix(b"\xef\xbb\xbf").lstrip(b" \t")
    damage: Damage | None = None
    if len(raw) > _ALWAYS_SAFE_BYTES and not _within_limits(raw):
        raw, damage = raw[:_ALWAYS_SAFE_BYTES], "too_complex"
    end = _END_OF_HEADERS.search(raw)
    mail = parse_headers(raw[: end.end()] if end else raw)
    mail.summary.damage = damage or mail.summary.damage
    try:
        _read_parts(mail, parse_email_tree(raw, mode="lazy"))
    except Exception:  # whatever one odd part does to a library, the mail is still stored and announced
        mail.summary.damage = damage or "bad_structure"
    return mail


def detail(message: Message, raw: bytes | None) -> MessageDetail:
    """Bodies are not stored twice: they are read from the raw message when they are asked for."""
    mail = Mail() if raw is None else parse(raw) if message.content == "full" else parse_headers(raw)
    headers = [Header(name, value) for name, values in mail.headers.items() for value in values]
    return MessageDetail(**asdict(message), text=mail.text, html=mail.html, headers=headers)


def header_block(headers: Iterable[tuple[str, str]]) -> bytes:
    """Gmail's `metadata` format as the head of a message."""
    return "".join(f"{name}: {' '.join(value.split())}\r\n" for name, value in headers).encode() + b"\r\n"


def _within_limits(raw: bytes) -> bool:
    """The parser has no limits of its own on width, and 20 MB of empty parts would cost it a gigabyte."""
    pending, parts, lines, size = [raw], 0, 0, 0
    while pending:
        message = pending.pop()
        parts, lines, size = parts + message.count(b"\n--"), lines + message.count(b"\n"), size + len(message)
        if parts > MAX_PARTS or lines > MAX_LINES or size > MAX_UNPACKED_BYTES:
            return False
        try:
            if any(part.mimetype == "message/rfc822" for part in parse_email(message, mode="metadata").attachments):
                attached = parse_email(message, mode="lazy").attachments
                pending += [part.content for part in attached if part.mimetype == "message/rfc822"]
        except ParseError:
            return False
    return True


def parse_headers(head: bytes) -> Mail:
    try:
        parsed = parse_email(split_characters.join_words(head), mode="metadata")
    except ParseError:
        return Mail(Summary(damage="bad_structure"))
    first = {name.lower(): values[0] for name, values in parsed.headers.items()}
    precedence = first.get("precedence", "").strip().lower()
    summary = Summary(
        subject=parsed.subject[:MAX_FIELD],
        sender=_address(parsed.from_) if parsed.from_ else None,
        to=[_address(address) for address in parsed.to[:MAX_LISTED]],
        cc=[_address(address) for address in parsed.cc[:MAX_LISTED]],
        reply_to=[_address(address) for address in parsed.reply_to[:MAX_LISTED]],
        message_id=next(iter(_MESSAGE_ID.findall(first.get("message-id", ""))), None),
        in_reply_to=next(iter(_MESSAGE_ID.findall(first.get("in-reply-to", ""))), None),
        references=_MESSAGE_ID.findall(first.get("references", ""))[-MAX_LISTED:],
        auto_reply=first.get("auto-submitted", "").strip().lower().startswith("auto-replied")
        or precedence == "auto_reply"
        or not first.keys().isdisjoint(("x-autoreply", "x-autorespond")),
        list_mail=precedence in ("list", "bulk") or not first.keys().isdisjoint(("list-id", "list-unsubscribe")),
    )
    return Mail(summary, parsed.headers)


def _address(parsed: PyAddress) -> Address:
    without_comments = re.sub(r"\([^()]*\)", "", parsed.address[:MAX_FIELD])
    return Address((parsed.display_name or "")[:MAX_FIELD], without_comments.strip())


def _read_parts(mail: Mail, root: PyLazyMimePart) -> None:
    bodies: dict[str, list[str]] = {"text/plain": [], "text/html": []}
    summary = mail.summary
    for part in _leaves(root):
        try:
            content = part.content or b""
        except DecodeError:
            content, summary.damage = b"", summary.damage or "bad_encoding"
        if part.content_type.startswith("multipart/"):  # one whose boundary never appears
            summary.damage = summary.damage or "bad_structure"
        elif part.content_type in bodies and not part.filename and part.disposition != "attachment":
            if len(content) > MAX_BODY_BYTES:
                summary.damage = summary.damage or "too_large"
            text, encoding = webencodings.decode(content[:MAX_BODY_BYTES], _charset(part))
            if encoding.name == "replacement":  # ISO-2022-KR, ISO-2022-CN and HZ, which browsers refuse too
                summary.damage = summary.damage or "bad_encoding"
            bodies[part.content_type].append(text)
        elif (index := len(mail.attached)) < MAX_LISTED:
            content_id = part.content_id and part.content_id[:MAX_FIELD]
            kind = part.content_type[:MAX_FIELD]
            summary.attachments.append(Attachment(index, _filename(part), kind, len(content), content_id))
            mail.attached.append(content)
        else:
            summary.damage = "too_complex"
    mail.html = "\n".join(bodies["text/html"])[:MAX_BODY_BYTES] or None
    mail.text = "\n".join(bodies["text/plain"])[:MAX_BODY_BYTES].replace("\r\n", "\n")
    if mail.html and not mail.text.strip():
        mail.text = html.to_text(mail.html)
    summary.snippet = " ".join(mail.text[: 5 * SNIPPET_LENGTH].split())[:SNIPPET_LENGTH]


def _leaves(part: PyLazyMimePart) -> Iterator[PyLazyMimePart]:
    """An attached message is one leaf: its text is not the sender's."""
    if part.children and not part.is_message:
        for child in part.children:
            yield from _leaves(child)
    else:
        yield part


def _header(part: PyLazyMimePart, wanted: str) -> str:
    return next((values[0] for name, values in part.headers.items() if name.lower() == wanted), "")


def _charset(part: PyLazyMimePart) -> webencodings.Encoding:
    label = _CHARSET.search(_header(part, "content-type"))
    return (webencodings.lookup(label[1]) if label else None) or webencodings.UTF8


def _filename(part: PyLazyMimePart) -> str:
    name = part.filename[:MAX_FIELD]
    if "\ufffd" in name:
        headers = (_header(part, "content-disposition"), _header(part, "content-type"))
        name = next(filter(None, map(split_characters.continued_name, headers)), name)[:MAX_FIELD]
    if "=?" in name:  # RFC 2047 forbids an encoded word here, and mailers send them anyway
        with suppress(LookupError, ValueError, MessageError):
            return str(make_header(decode_header(name))).encode().decode()
    return name
