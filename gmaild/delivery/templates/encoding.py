"""Turns a rendered request into bytes: JSON, a form, a multipart form, or a file's own. It runs in the sandbox."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from gmaild.delivery.templates.engine import as_text
from gmaild.delivery.templates.request import Rendered, Template
from gmaild.mail import content
from gmaild.model import Attachment

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}", re.ASCII)


class Encoded(NamedTuple):
    content_type: str
    body: bytes


def encode(raw: bytes, template: Template, rendered: Rendered, boundary: str) -> Encoded | None:
    """`raw` is the mail, if a file is wanted. Returns None if it has no such file."""
    if rendered.file is None:
        return Encoded("application/x-www-form-urlencoded", urlencode(list(_fields(rendered.body))).encode())
    if not (found := content.attachment(raw, rendered.file.index)):
        return None
    file, data = found
    if not template.file_field:
        return Encoded(_media_type(file), data)
    pieces = []
    for name, value in _fields(rendered.body):
        pieces += [_head(boundary, f'name="{_quoted(name)}"'), value.encode(), b"\r\n"]
    described = f'name="{_quoted(template.file_field)}"; filename="{_quoted(file.save_as)}"'
    pieces += [
        _head(boundary, f"{described}\r\nContent-Type: {_media_type(file)}"),
        data,
        f"\r\n--{boundary}--\r\n".encode(),
    ]
    return Encoded(f"multipart/form-data; boundary={boundary}", b"".join(pieces))


def _fields(body: bytes) -> Iterator[tuple[str, str]]:
    """A list repeats its name, and an inner table is written as JSON."""
    for name, value in msgspec.json.decode(body or b"{}").items():
        yield from ((name, as_text(one)) for one in (value if isinstance(value, list) else [value]))


def _head(boundary: str, described: str) -> bytes:
    return f"--{boundary}\r\nContent-Disposition: form-data; {described}\r\n\r\n".encode()


def _quoted(name: str) -> str:
    return re.sub(r'["\\\r\n]', "_", name)


def _media_type(file: Attachment) -> str:
    kind = file.detected_type or file.content_type
    return kind if _MEDIA_TYPE.fullmatch(kind) else "application/octet-stream"
