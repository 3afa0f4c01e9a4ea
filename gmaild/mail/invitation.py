"""The meeting that a message invites to, moves or answers."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any

from gmaild.mail import time_zones
from gmaild.mail.decoding import decode
from gmaild.mail.headers import MAX_FIELD
from gmaild.mail.mime import Part
from gmaild.model import Address, Invitation
from gmaild.sandbox.faults import third_party_parser

MAX_BYTES = 1 << 20
_EVENT = re.compile(r"^BEGIN:VEVENT", re.I | re.M)
_FOLD = re.compile(rb"\r?\n[ \t]")
_WANTED = re.compile(
    r"^(UID|SUMMARY|DTSTART|DTEND|DURATION|LOCATION|ORGANIZER|RECURRENCE-ID|DESCRIPTION)[;:].*", re.I | re.M
)
_METHOD = re.compile(r"^METHOD:([A-Z-]{1,20})", re.I | re.M)
_RULE = re.compile(r"^RRULE:(\S{1,500})", re.I | re.M)
_ANSWER = re.compile(r'^ATTENDEE.{0,1000}?;PARTSTAT="?([A-Z-]{1,20})', re.I | re.M)


def read(part: Part | None) -> Invitation | None:
    if part is None:
        return None
    charset, method = part.parameters.get("charset", ""), part.parameters.get("method", "")[:20]
    return of_calendar(text_of(part.content(), charset), method)


def text_of(content: bytes, charset: str) -> str:
    """Lines are unfolded first, since a fold may fall inside a character."""
    return decode(_FOLD.sub(b"", content[:MAX_BYTES]), charset)[0]


def events_in(text: str, longest: int) -> Iterator[Invitation]:
    return filter(None, (of_calendar(f"BEGIN:VEVENT{one}", longest=longest) for one in _EVENT.split(text)[1:]))


def of_calendar(text: str, method: str = "", longest: int = MAX_FIELD) -> Invitation | None:
    """Its first event. `longest` is how much is kept of each text."""
    events = re.split(r"(?im)^(?:BEGIN:VEVENT|END:VEVENT|BEGIN:VALARM)", text, maxsplit=2)
    if len(events) < 2:
        return None
    with third_party_parser():
        return _describe((_METHOD.findall(text) or [method])[0].upper() or None, events[1], text, longest)
    return None


def _describe(method: str | None, source: str, calendar: str, longest: int) -> Invitation:
    from icalendar import Event  # not at the top: it takes long to import, and little mail has a calendar

    lines = {found[1].upper(): found[0][: 2 * longest].strip() for found in _WANTED.finditer(source)}
    event: Any = Event.from_ical("\r\n".join(["BEGIN:VEVENT", *lines.values(), "END:VEVENT"]))
    start, end, length, occurrence = (
        _in_its_zone(event.get(name), calendar) for name in ("DTSTART", "DTEND", "DURATION", "RECURRENCE-ID")
    )
    uid, summary, location, description = (
        str(event.get(name, ""))[:longest] or None for name in ("UID", "SUMMARY", "LOCATION", "DESCRIPTION")
    )
    organizer, answer = event.get("ORGANIZER"), _ANSWER.search(source) if method in ("REPLY", "COUNTER") else None
    address = re.sub("(?i)^mailto:", "", organizer or "")[:MAX_FIELD]
    return Invitation(
        method=method,
        uid=uid,
        summary=summary,
        start=_time(start),
        end=_time(end or (start + length if start and length else None)),
        location=location,
        organizer=Address(str(organizer.params.get("CN", ""))[:MAX_FIELD], address) if address else None,
        recurrence=next(iter(_RULE.findall(source)), None),
        recurrence_id=_time(occurrence),
        answer=answer[1].lower() if answer else None,
        description=description,
    )


def _in_its_zone(field: Any, calendar: str) -> Any:
    """The library settles a zone that it knows by name. Any other is settled by the calendar's own rules."""
    value = getattr(field, "dt", None)
    if isinstance(value, datetime) and not value.tzinfo and (name := field.params.get("TZID")):
        offset = time_zones.offset(calendar, name if isinstance(name, str) else ",".join(name), value)
        return value if offset is None else (value - offset).replace(tzinfo=UTC)
    return value


def _time(value: object) -> str | None:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return value.isoformat() if isinstance(value, date) else None
