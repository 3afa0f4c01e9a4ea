"""Decodes Gmail's notification. One that is poison is still acknowledged: a refusal slows the whole subscription."""

from typing import Annotated

import msgspec
import pybase64

from gmaild.sync.supervisor import Supervisor

MAX_BYTES = 64 << 10
_URL_SAFE = str.maketrans("-_", "+/")


class Notification(msgspec.Struct, rename="camel"):
    email_address: str
    history_id: int | Annotated[str, msgspec.Meta(pattern=r"\A[0-9]{1,40}\Z")]  # Google sends both


class _Message(msgspec.Struct):
    data: str = ""


class _Envelope(msgspec.Struct):
    message: _Message | None = None


def decode(body: bytes) -> Notification | None:
    """Takes the notification itself, or the envelope that a push wraps it in."""
    if len(body) > MAX_BYTES:
        return None
    try:
        if wrapped := msgspec.json.decode(body, type=_Envelope).message:
            data = wrapped.data.translate(_URL_SAFE).rstrip("=")
            body = pybase64.b64decode(data + "=" * (-len(data) % 4))
        return msgspec.json.decode(body, type=Notification)
    except (ValueError, RecursionError):
        return None


def accept(supervisor: Supervisor, body: bytes) -> None:
    if notification := decode(body):
        supervisor.notify(notification.email_address, int(notification.history_id))
    else:
        supervisor.activity.poisoned(f"{len(body)} bytes that are not a Gmail notification")
