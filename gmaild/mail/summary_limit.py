"""Keeps a message's summary to a size, since every event and every page repeats it."""

from typing import Any

import msgspec

from gmaild.mail.unparsed import Unparsed
from gmaild.model import Address, Summary

MAX_BYTES = 256 << 10  # its single values cannot reach this, so shortening its lists is always enough
SHORT_NAME = 100


def shorten(summary: Summary) -> None:
    """Long names of files go first, and then the end of the longest list. An address is never cut: it could then
    read as someone else's."""
    if _size(summary) <= MAX_BYTES:
        return
    summary.damage = "too_complex"
    for file in summary.attachments:
        if len(file.filename) > SHORT_NAME:
            Unparsed.PARTS.note_in(summary)
        file.filename, file.content_type = file.filename[:SHORT_NAME], file.content_type[:SHORT_NAME]
        file.detected_type = file.detected_type and file.detected_type[:SHORT_NAME]
        file.content_id = file.content_id and file.content_id[:SHORT_NAME]
    lists: list[list[Any]] = [value for value in msgspec.structs.astuple(summary) if isinstance(value, list)]
    lists += [summary.bounce.recipients] if summary.bounce else []
    lists += [summary.invitation.other_events] if summary.invitation else []
    while _size(summary) > MAX_BYTES and any(lists):
        longest = max(lists, key=lambda items: _size(items) * bool(items))
        if any(isinstance(item, Address) for item in longest[:1]):
            Unparsed.HEADERS.note_in(summary)
        elif longest is summary.attachments:
            Unparsed.PARTS.note_in(summary)
        del longest[len(longest) * 3 // 4 :]


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))
