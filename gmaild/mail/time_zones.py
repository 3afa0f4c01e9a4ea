"""Reads the offset of one local time from a calendar's own VTIMEZONE.

The calendar library could do this, but it would follow a sender's rules from the year 1601, and remember them for all
later mail. Here only yearly rules count, and only from the year before.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

MAX_OBSERVANCES = 400
_UTC_NAMES = ("tzone://microsoft/utc", "utc", "gmt", "z", "(utc) coordinated universal time")
_YEARLY = re.compile(r"(?:(?:FREQ=YEARLY|(?:INTERVAL|BYDAY|BYMONTH|BYMONTHDAY|UNTIL|WKST)=[\w,+-]{1,30})(?:;|\Z)){2,7}")
_STAMP = re.compile(r"\d{8}T\d{6}")
_OFFSET = re.compile(r"^TZOFFSETTO:([+-])(\d\d)(\d\d)", re.MULTILINE)


def offset(calendar: str, zone_name: str, local: datetime) -> timedelta | None:
    if zone_name.lower() in _UTC_NAMES:
        return timedelta()
    zones = (zone.partition("END:VTIMEZONE")[0] for zone in calendar.split("BEGIN:VTIMEZONE")[1:])
    zone = next((zone for zone in zones if _plain(_value("TZID", zone)) == _plain(zone_name)), "")
    began = []
    for observance in re.split("BEGIN:(?:STANDARD|DAYLIGHT)", zone)[1:MAX_OBSERVANCES]:
        if found := _OFFSET.search(observance):
            shift = timedelta(hours=int(found[2]), minutes=int(found[3])) * (-1 if found[1] == "-" else 1)
            began += [(onset, shift) for onset in _onsets(observance, local) if onset <= local]
    return max(began)[1] if began else None


def _onsets(observance: str, local: datetime) -> Iterator[datetime]:
    from dateutil.rrule import rrulestr

    listed = " ".join(re.findall(r"^(?:DTSTART|RDATE)[;:].*", observance, re.MULTILINE))
    yield from map(datetime.fromisoformat, _STAMP.findall(listed)[:MAX_OBSERVANCES])
    rule, first = _value("RRULE", observance), _STAMP.search(_value("DTSTART", observance))
    if first and "FREQ=YEARLY" in rule and _YEARLY.fullmatch(rule):
        start = datetime.fromisoformat(first[0])
        last_year = min([local.year, *map(int, re.findall(r"UNTIL=(\d{4})", rule))])
        recent = start.replace(year=max(start.year, last_year - 1))
        if onset := rrulestr(rule, dtstart=recent, ignoretz=True).before(local, inc=True):
            yield onset


def _value(name: str, component: str) -> str:
    found = re.search(rf"^{name}(?:;[^:\n]*)?:(.*)", component, re.MULTILINE)
    return found[1].strip() if found else ""


def _plain(zone_name: str) -> str:
    return zone_name.replace("\\", "").strip('"')
