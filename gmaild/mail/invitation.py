"""The meeting that a message invites to, moves or answers."""

import re
from datetime import UTC, date, datetime
from typing import Any

from gmaild.mail.decoding import decode
from gmaild.mail.headers import MAX_FIELD
from gmaild.mail.mime import Part
from gmaild.model import Address, Invitation
from gmaild.sandbox.budget import third_party_parser

MAX_BYTES = 1 << 20
_FOLD = re.compile(r"\r?\n[ \t]")
_WANTED = re.compile(r"^(UID|SUMMARY|DTSTART|DTEND|DURATION|LOCATION|ORGANIZER)[;:].{0,4000}", re.I | re.M)
_METHOD = re.compile(r"^METHOD:([A-Z-]{1,20})", re.I | re.M)


def read(part: Part | None) -> Invitation | None:
    if part is None:
        return None
    text = _FOLD.sub("", decode(part.content()[:MAX_BYTES], part.parameters.get("charset", ""))[0])
    event = re.split(r"(?im)^(?:BEGIN:VEVENT|END:VEVENT|BEGIN:VALARM)", text, maxsplit=2)
    if len(event) < 2:
        return None
    # The library is given these few lines only. A sender's own time zone rules can cost it without bound, and it
    # would remember them for all later mail.
    lines = {found[1].upper(): found[0].strip() for found in _WANTED.finditer(event[1])}
    method = (_METHOD.findall(text) or [part.parameters.get("method", "")[:20]])[0].upper() or None
    with third_party_parser():
        return _describe(method, "\r\n".join(["BEGIN:VEVENT", *lines.values(), "END:VEVENT"]))
    return None


def _describe(method: str | None, lines: str) -> Invitation:
    from icalendar import Event  # not at the top: it takes long to import, and little mail has a calendar

    event: Any = Event.from_ical(lines)
    start, end, length = (getattr(event.get(name), "dt", None) for name in ("DTSTART", "DTEND", "DURATION"))
    organizer = event.get("ORGANIZER")
    address = re.sub("(?i)^mailto:", "", organizer or "")[:MAX_FIELD]
    uid, summary, location = (str(event.get(name, ""))[:MAX_FIELD] or None for name in ("UID", "SUMMARY", "LOCATION"))
    return Invitation(
        method=method,
        uid=uid,
        summary=summary,
        start=_time(start),
        end=_time(end or (start + length if start and length else None)),
        location=location,
        organizer=Address(str(organizer.params.get("CN", ""))[:MAX_FIELD], address) if address else None,
    )


def _time(value: object) -> str | None:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return value.isoformat() if isinstance(value, date) else None
