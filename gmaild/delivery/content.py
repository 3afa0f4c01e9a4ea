"""Adds a message's content to its event, as far as it fits."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import msgspec
import pybase64

from gmaild.config import schema
from gmaild.delivery.sender import WITH_CONTENT, Opened, Outcome, Sender
from gmaild.mail import detail
from gmaild.mail.mime import Part
from gmaild.problems import Problem

MAX_TEXT_CHARACTERS = 100_000  # of `include_text`
_NULL = len(b"null")

Json = dict[str, Any]


def with_content(
    body: bytes, opened: Opened | None, include: Collection[str], max_bytes: float, max_text: int | None = None
) -> bytes:
    """The most useful fields get the room first."""
    event = msgspec.json.decode(body)
    message = event["data"]["message"]
    names = [name for name in (*detail.FIELDS, "attachments", "raw") if name in include]
    message |= {name: None for name in names if name != "attachments"} | {"omitted": names}
    for attachment in message["attachments"] if "attachments" in include else ():
        attachment["content"] = None
    room, omitted = max_bytes - len(msgspec.json.encode(event)), dict[str, None]()
    for name, holder, key, value, size in _candidates(message, opened, names, max_text):
        if value is None or size - _NULL > room:
            omitted[name] = None
        else:
            holder[key], room = msgspec.Raw(value()), room - (size - _NULL)
    message["omitted"] = list(omitted)
    return msgspec.json.encode(event)


def _candidates(
    message: Json, opened: Opened | None, names: list[str], max_text: int | None
) -> Iterator[tuple[str, Json, str, Any, int]]:
    """Each value is made only if it fits. None is one that is not to be had."""
    for name in names:
        if opened is None or (opened.raw is None and name != "headers"):
            yield name, message, name, None, 0
        elif name == "attachments":
            for listed, file, part in zip(
                message["attachments"], opened.mail.summary.attachments, opened.mail.files, strict=False
            ):
                yield name, listed, "content", partial(_file, part), _base64_length(file.size)
        elif name == "raw":
            yield name, message, name, partial(_base64, opened.raw or b""), _base64_length(len(opened.raw or b""))
        else:
            value = (opened.mail.text or "")[:max_text] if name == "text" else detail.FIELDS[name](opened.mail)
            encoded = msgspec.json.encode(value)
            yield name, message, name, partial(bytes, encoded), len(encoded)


def _file(part: Part) -> bytes:
    return _base64(part.content())


def _base64(content: bytes) -> bytes:
    return b'"%b"' % pybase64.b64encode(content)


def _base64_length(size: int) -> int:
    return -(-size // 3) * 4 + 2


class JsonSender(Sender[bytes]):
    """For the kinds that send the event itself."""

    def __init__(self, table: schema.EventDestination, most_bytes: int, default_bytes: int) -> None:
        self._include = {*table.include, *["text"] * table.include_text}
        self._max_text = None if "text" in table.include else MAX_TEXT_CHARACTERS
        self._types = [name for name in WITH_CONTENT if table.include or name != "message.changed"]
        self._max_bytes = min(table.max_bytes or default_bytes, most_bytes)
        self.carries_files = not self._include.isdisjoint(("attachments", "raw"))

    def needs_mail(self, event_type: str) -> bool:
        return bool(self._include) and event_type in self._types

    def prepare(self, body: bytes, opened: Opened | None) -> bytes | Outcome:
        if self._include and self.needs_mail(msgspec.json.decode(body)["type"]):
            body = with_content(body, opened, self._include, self._max_bytes, self._max_text)
        return (
            body
            if len(body) <= self._max_bytes
            else Outcome(Problem.of("too_large", limit=self._max_bytes), blames_event=True)
        )
