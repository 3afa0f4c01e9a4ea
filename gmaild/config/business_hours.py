"""The hours in which a wait counts."""

import re
from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct, field

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
MAX_DAYS = 3660  # that a wait may take


class BusinessHours(Struct, kw_only=True):
    days: Annotated[list[Day], Meta(min_length=1)]
    opens: str = field(name="from")
    closes: str = field(name="to")
    zone: str
    holidays: list[date] = []

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"(?:[01]?[0-9]|2[0-3]):[0-5][0-9]|24:00", one) for one in (self.opens, self.closes)):
            raise ValueError('write `from` and `to` as times of day, such as "09:00" and "17:30"')
        if _since_midnight(self.opens) == _since_midnight(self.closes):
            raise ValueError('`from` and `to` are the same. For whole days, write "00:00" and "24:00"')
        try:
            ZoneInfo(self.zone)
        except (KeyError, ValueError, OSError):
            raise ValueError('zone must be the name of a time zone, such as "Europe/Berlin"') from None

    def after(self, start: float, seconds: float) -> float:
        """Returns when that many seconds of these hours have passed. A shift belongs to the day on which it begins."""
        zone = ZoneInfo(self.zone)
        opens = _since_midnight(self.opens)
        closes = _since_midnight(self.closes)
        closes += timedelta(days=closes < opens)
        first = datetime.fromtimestamp(start, zone).date()
        for day in (first + timedelta(days=number) for number in range(-1, MAX_DAYS)):
            if get_args(Day)[day.weekday()] in self.days and day not in self.holidays:
                midnight = datetime.combine(day, time(), zone)
                begins = max((midnight + opens).timestamp(), start)
                length = max((midnight + closes).timestamp() - begins, 0)
                if seconds <= length:
                    return begins + seconds
                seconds -= length
        return start + timedelta(days=MAX_DAYS).total_seconds()


class Reminder(Struct):
    seconds: float
    hours: BusinessHours | None = None

    def due_at(self, received_at: float) -> float:
        return self.hours.after(received_at, self.seconds) if self.hours else received_at + self.seconds


def _since_midnight(written: str) -> timedelta:
    hours, minutes = map(int, written.split(":"))
    return timedelta(hours=hours, minutes=minutes)
