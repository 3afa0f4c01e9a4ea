"""Takes from a message what a destination or a reader of the feed asks for. These functions run in the sandbox."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
import pybase64

from gmaild.mail import detail, parse
from gmaild.mail.mime import Part
from gmaild.mail.parse import Mail
from gmaild.model import Attachment, AttachmentText

_NULL = len(b"null")
_OF_EACH_FILE = ("attachment_text", "attachments")

Json = dict[str, Any]


class Wanted(NamedTuple):
    include: frozenset[str]
    max_bytes: float
    original: str = ""


class _Field(NamedTuple):
    """A value that is made only if it fits."""

    holder: Json
    key: str
    size: int
    encode: Callable[[], bytes]


def with_content(
    raw: bytes | None, depth: parse.Depth, event_json: bytes, wanted: Wanted, texts: Sequence[AttachmentText] = ()
) -> bytes:
    """The event, with its message's content as far as it fits. The most useful fields get the room first.

    Whatever is missing, for any reason, is named in `omitted`. `texts` are those of its first attachments."""
    event = msgspec.json.decode(event_json)
    message = event["data"]["message"]
    mail = Mail() if raw is None else parse.read(raw, message["content"], depth)
    mail.original = wanted.original
    names = [name for name in (*detail.FIELDS, *_OF_EACH_FILE, "raw") if name in wanted.include]
    message |= {name: None for name in names if name not in _OF_EACH_FILE} | {"omitted": names}
    if "attachments" in names:
        # The event may be from before gmaild could read this message, or all of its files.
        message["attachments"] += msgspec.to_builtins(mail.summary.attachments[len(message["attachments"]) :])
        for attachment in message["attachments"]:
            attachment["content"] = None
    for attachment, found in zip_longest(message["attachments"], texts) if "attachment_text" in names else ():
        attachment |= {"text": None, "text_state": found and found.state}
    room, omitted = wanted.max_bytes - len(msgspec.json.encode(event)), dict[str, None]()
    for name in names:
        is_text = name == "attachment_text"
        for candidate in _texts(message, texts) if is_text else _candidates(name, message, raw, mail):
            if candidate is None or candidate.size - _NULL > room:
                omitted[name] = None
            else:
                candidate.holder[candidate.key] = msgspec.Raw(candidate.encode())
                room -= candidate.size - _NULL
    message["omitted"] = list(omitted)
    return msgspec.json.encode(event)


def _candidates(name: str, message: Json, raw: bytes | None, mail: Mail) -> Iterator[_Field | None]:
    """None stands for a value that cannot be had."""
    if name == "raw":
        is_whole = raw is not None and message["content"] == "full"
        yield _Field(message, name, _base64_length(len(raw)), partial(_base64, raw)) if raw and is_whole else None
    elif name == "attachments":
        for listed, file, part in zip(message["attachments"], mail.summary.attachments, mail.files, strict=False):
            yield _Field(listed, "content", _base64_length(file.size), partial(_base64_of_part, part))
        if not mail.has_all_files or len(message["attachments"]) > len(mail.files):
            yield None
    elif mail.body or (name == "headers" and mail.summary.fingerprint):
        value = (mail.text or "") if name == "text" else detail.FIELDS[name](mail)
        encoded = msgspec.json.encode(value)
        yield _Field(message, name, len(encoded), partial(bytes, encoded))
    else:
        yield None


def _texts(message: Json, texts: Sequence[AttachmentText]) -> Iterator[_Field | None]:
    for listed, found in zip(message["attachments"], texts, strict=False):
        encoded = msgspec.json.encode(found.text)
        yield _Field(listed, "text", len(encoded), partial(bytes, encoded))
    if len(texts) < len(message["attachments"]) or message["content"] != "full":
        yield None


def _base64_of_part(part: Part) -> bytes:
    return _base64(part.content())


def _base64(content: bytes) -> bytes:
    return b'"%b"' % pybase64.b64encode(content)


def _base64_length(size: int) -> int:
    return -(-size // 3) * 4 + 2


def start_of_reply(raw: bytes, characters: int, original: str) -> str:
    mail = parse.parse(raw)
    mail.original = original
    return (detail.reply_text(mail) or "")[:characters]


def attachments(raw: bytes) -> list[Attachment]:
    return parse.parse(raw).summary.attachments


def attachment(raw: bytes, index: int) -> tuple[Attachment, bytes] | None:
    mail = parse.parse(raw)
    return (mail.summary.attachments[index], mail.files[index].content()) if index < len(mail.files) else None
