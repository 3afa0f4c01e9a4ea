import pytest

from gmaild.mail.parse import parse
from tests.support.files import with_files

ZONE = """BEGIN:VTIMEZONE
TZID:Our time\\, east
BEGIN:STANDARD
DTSTART:16010101T020000
TZOFFSETTO:-0500
RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY=1SU;BYMONTH=11
END:STANDARD
BEGIN:DAYLIGHT
DTSTART:16010101T020000
TZOFFSETTO:-0400
RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY=2SU;BYMONTH=3
END:DAYLIGHT
END:VTIMEZONE"""


def invitation(*lines, zone=ZONE, method="REQUEST"):
    text = "\n".join(["BEGIN:VCALENDAR", f"METHOD:{method}", zone, "BEGIN:VEVENT", *lines, "END:VEVENT"])
    return parse(with_files({"meeting": text.replace("\n", "\r\n").encode()})).summary.invitation


@pytest.mark.parametrize(
    ("written", "start"),
    [
        ('"Our time, east":20270313T090000', "2027-03-13T14:00:00Z"),
        ('"Our time, east":20270314T090000', "2027-03-14T13:00:00Z"),
        ('"tzone://Microsoft/Utc":20270314T090000', "2027-03-14T09:00:00Z"),
        ("W. Europe Standard Time:20270706T090000", "2027-07-06T07:00:00Z"),
        ("Nowhere:20270314T090000", "2027-03-14T09:00:00"),
    ],
)
def test_a_time_is_an_instant_wherever_its_zone_can_be_settled(written, start):
    assert invitation(f"DTSTART;TZID={written}").start == start


def test_a_zones_rule_that_is_not_yearly_is_not_followed():
    endless = ZONE.replace("FREQ=YEARLY", "FREQ=SECONDLY")
    assert invitation('DTSTART;TZID="Our time, east":20270314T090000', zone=endless).start.endswith(":00:00Z")


def test_an_answer_names_its_occurrence_and_a_series_its_rule():
    attendee = "ATTENDEE;CN=Pat;PARTSTAT=DECLINED:mailto:pat@example.org"
    answer = invitation(attendee, "RECURRENCE-ID:20270706T090000Z", method="REPLY")
    assert (answer.answer, answer.recurrence_id) == ("declined", "2027-07-06T09:00:00Z")
    series = invitation(attendee, "RRULE:FREQ=WEEKLY", "DESCRIPTION:Bring\\nfigures")
    assert (series.answer, series.recurrence, series.description) == (None, "FREQ=WEEKLY", "Bring\nfigures")


@pytest.mark.parametrize(
    "bad", ["DTEND:", "DTEND:20271345T000000Z", "DURATION:soon", "EXDATE:never", "DURATION:P9999999D"]
)
def test_one_bad_line_spoils_no_other(bad):
    found = invitation("SUMMARY:Review", "DTSTART:20270706T090000Z", "ORGANIZER;CN=Doe, Jo:mailto:jo@example.org", bad)
    assert (found.summary, found.start, found.end, found.organizer.name) == (
        "Review",
        "2027-07-06T09:00:00Z",
        None,
        "Doe, Jo",
    )


def test_a_series_has_its_local_start_its_gaps_and_its_changed_occurrences():
    series = ['DTSTART;TZID="Our time, east":20270104T210000', 'EXDATE;TZID="Our time, east":20270111T210000']
    found = invitation(*series, "END:VEVENT", "BEGIN:VEVENT", "RECURRENCE-ID:20270119T020000Z", "STATUS:CANCELLED")
    assert (found.local_start, found.skipped) == ("2027-01-04T21:00:00-05:00", ["2027-01-12T02:00:00Z"])
    assert [(one.method, one.recurrence_id) for one in found.other_events] == [("CANCEL", "2027-01-19T02:00:00Z")]
