"""The meeting that a message invites to, moves or answers."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timezone
from itertools import islice
from typing import Any

import msgspec

from gmaild.mail import time_zones
from gmaild.mail.decoding import decode
from gmaild.mail.headers import MAX_FIELD
from gmaild.mail.mime import Part
from gmaild.model import Address, Invitation, Meeting
from gmaild.sandbox.faults import third_party_parser

MAX_BYTES = 1 << 20
MAX_OTHER_EVENTS = 20  # and as many skipped times
LONGEST_OF_OTHERS = 200
_EVENT = re.compile(r"^BEGIN:VEVENT", re.I | re.M)
_FOLD = re.compile(rb"\r?\n[ \t]")
_WANTED = re.compile(
    r"^(UID|SUMMARY|DTSTART|DTEND|DURATION|LOCATION|ORGANIZER|RECURRENCE-ID|DESCRIPTION)[;:].*", re.I | re.M
)
_METHOD = re.compile(r"^METHOD:([A-Z-]{1,20})", re.I | re.M)
_RULE = re.compile(r"^RRULE:(\S{1,500})", re.I | re.M)
_SKIPPED = re.compile(r"^EXDATE[;:].{1,1000}", re.I | re.M)
_ANSWER = re.compile(r'^ATTENDEE.{0,1000}?;PARTSTAT="?([A-Z-]{1,20})', re.I | re.M)


def read(part: Part | None) -> Invitation | None:
    if part is None:
        return None
    charset, method = part.parameters.get("charset", ""), part.parameters.get("method", "")[:20]
    text = text_of(part.content(), charset)
    method = (_METHOD.findall(text) or [method])[0]
    if not (first := next(events_in(text, MAX_FIELD, method), None)):
        return None
    others = islice(events_in(text, LONGEST_OF_OTHERS, method, skip=1), MAX_OTHER_EVENTS)
    return Invitation(**msgspec.structs.asdict(first), other_events=list(others))


def text_of(content: bytes, charset: str) -> str:
    """Lines are unfolded first, since a fold may fall inside a character."""
    return decode(_FOLD.sub(b"", content[:MAX_BYTES]), charset)[0]


def events_in(calendar: str, longest: int, method: str = "", skip: int = 0) -> Iterator[Meeting]:
    """`longest` is how much is kept of each text."""
    for source in _EVENT.split(calendar)[1 + skip :]:
        own_lines = re.split(r"(?im)^(?:END:VEVENT|BEGIN:VALARM)", source, maxsplit=1)[0]
        is_cancelled = skip and re.search(r"(?im)^STATUS:CANCELLED", own_lines)
        yield _describe("CANCEL" if is_cancelled else method.upper() or None, own_lines, calendar, longest)


def _value_of(line: str) -> Any:
    """Reads one line alone, so that a bad one spoils no other."""
    from icalendar import Event  # not at the top: it takes long to import, and little mail has a calendar

    with third_party_parser():
        parsed: Any = Event.from_ical(f"BEGIN:VEVENT\r\n{line.strip()}\r\nEND:VEVENT")
        return None if parsed.errors else next(iter(parsed.values()), None)
    return None


def _describe(method: str | None, source: str, calendar: str, longest: int) -> Meeting:
    lines = {found[1].upper(): found[0][: 2 * longest] for found in _WANTED.finditer(source)}
    event = {name: _value_of(line) for name, line in lines.items()}
    lists = filter(None, map(_value_of, _SKIPPED.findall(source)[:MAX_OTHER_EVENTS]))
    skipped = [_time(_in_its_zone(one, calendar, each)) for each in lists for one in each.dts][:MAX_OTHER_EVENTS]
    start, end, length, occurrence = (
        _in_its_zone(event.get(name), calendar) for name in ("DTSTART", "DTEND", "DURATION", "RECURRENCE-ID")
    )
    uid, summary, location, description = (
        str(event.get(name) or "")[:longest] or None for name in ("UID", "SUMMARY", "LOCATION", "DESCRIPTION")
    )
    organizer, answer = event.get("ORGANIZER"), _ANSWER.search(source) if method in ("REPLY", "COUNTER") else None
    address = re.sub("(?i)^mailto:", "", organizer or "")[:longest]
    name = organizer.params.get("CN", "") if organizer else ""
    with third_party_parser():
        end = end or (start + length if start and length else None)
    return Meeting(
        method=method,
        uid=uid,
        summary=summary,
        start=_time(start),
        end=_time(end),
        location=location,
        organizer=Address(_joined(name)[:longest], address) if address else None,
        recurrence=next(iter(_RULE.findall(source)), None),
        recurrence_id=_time(occurrence),
        answer=answer[1].lower() if answer else None,
        description=description,
        local_start=start.isoformat() if isinstance(start, date) else None,
        skipped=list(filter(None, skipped)),
    )


def _joined(parameter: str | list[str]) -> str:
    """The library splits a parameter at each comma that is not in quotes."""
    return parameter if isinstance(parameter, str) else ",".join(parameter)


def _in_its_zone(field: Any, calendar: str, line: Any = None) -> Any:
    """The library settles a zone that it knows by name. Any other is settled by the calendar's own rules."""
    value = None
    with third_party_parser():
        value = getattr(field, "dt", None)
        if isinstance(value, datetime) and not value.tzinfo and (name := (line or field).params.get("TZID")):
            offset = time_zones.offset(calendar, _joined(name), value)
            return value if offset is None else value.replace(tzinfo=timezone(offset))
    return value


def _time(value: object) -> str | None:
    if isinstance(value, datetime) and value.tzinfo:
        with suppress(OverflowError):
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        return None
    return value.isoformat() if isinstance(value, date) else None
