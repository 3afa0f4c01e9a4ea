"""Ten times the mail costs about ten times the work, whatever its shape. `make growth` runs this at length."""

import contextlib
import os
import random
import time
import tracemalloc

import msgspec
import pytest

from gmaild.mail import detail, parse, query, sections, visible_text
from gmaild.mail.packing import pack
from tests.support import BOUNCE, mail

AT_LENGTH = bool(os.environ.get("AT_LENGTH"))
SIZE = 30_000 if AT_LENGTH else 6_000
MARGIN = 40  # linear growth gives 10, and quadratic 100
PLACES = {
    "subject": "Subject: {}\n\n",
    "addresses": "From: {0}\nTo: {0}\nReferences: {0}\nDate: {0}\nList-Id: {0}\n\n",
    "verdict": "From: a@a.example\nAuthentication-Results: mx.google.com; {}\n\n",
    "file name": "Content-Type: a/b; {0}\nContent-Disposition: attachment; filename={0}\n\n",
    "headers": "{}\n\n",
    "text": "Content-Type: text/plain; charset=utf-8; format=flowed\n\n{}",
    "html": "Content-Type: text/html; charset=utf-8\n\n{}",
    "quoted-printable": "Content-Transfer-Encoding: quoted-printable\n\n{}",
    "parts": "Content-Type: multipart/mixed; boundary=b\n\n{}",
    "bounce": "From: MAILER-DAEMON@a.example\nSubject: failure notice\n\n{}",
    "bounce type": 'From: MAILER-DAEMON@a.example\nContent-Type: multipart/report; a="{folded}\n\nx',
    "bounce headers": "From: MAILER-DAEMON@a.example\n{}\n\nx",
    "bounce parts": "From: MAILER-DAEMON@a.example\nContent-Type: multipart/report; boundary=b\n\n{}",
    "event fields": "Content-Type: text/calendar\n\nBEGIN:VEVENT\nORGANIZER;CN={0}:a\nDTSTART;TZID={0}:20260101\n",
    "preformatted": "Content-Type: text/html\n\n" + "<blockquote>" * 10 + "<pre>&#128512;{}x",
    "styles": 'Content-Type: text/html\n\n<style>@media {0}</style><p class="{0}" style="color:{0}">a',
    "forward": "Subject: Fwd: a\n\n---- Forwarded message ----\nFrom: {0}\n{0}",
    "reply": "Subject: Re: a\nX-Google-Group-Id: 1\n\nAnswers below\n\nFrom: a@a.example\nSent: 2026 10:00\n\n{}",
    "zone": "Content-Type: text/calendar\n\nBEGIN:VTIMEZONE\nTZID:a\nBEGIN:STANDARD\nTZOFFSETTO:+0100\nRRULE:{0}\n{0}"
    "\nBEGIN:VEVENT\nDTSTART;TZID=a:20260101T000000\nATTENDEE{0}\n",
    "report": BOUNCE.decode().replace("Status: 5.1.1", "{}"),
    "invitation": (
        "Content-Type: text/calendar; charset=utf-8\n\nBEGIN:VCALENDAR\nBEGIN:VEVENT\n{}\nEND:VEVENT\nEND:VCALENDAR"
    ),
}
UNITS = [
    *(
        "\u0f73",
        "\u0301\u0316",
        "ﷺ",
        "請",
        "a",
        " ",
        "\n",
        "a ",
        "a.",
        "a@",
        "a@b.c, ",
        "<",
        ">",
        "(",
        "()",
        '"',
        "\\",
        ";",
    ),
    *(
        "=?utf-8?q?a ",
        "=?utf-8?q?a?= ",
        "=",
        "a*0*=%41; ",
        "a: b\n",
        " a\n",
        "dkim=pass header.d=a.example; ",
        "> ",
        "> a\n",
    ),
    *(
        "On a wrote:\n",
        "From: a\n",
        "-",
        "_",
        "http://a",
        "cid:",
        "&amp",
        "<b>",
        "</b>",
        "<a href=http://a>",
        "<table><td>",
    ),
    *("<blockquote>", "<!--", " a{n}", "<p a{n}=b>", "--b\n\n", "--b\nContent-Type: message/rfc822\n\n", "--b"),
    *("--b{n}\nContent-Type: multipart/mixed; boundary=b{n}\n\n", "BEGIN:VEVENT\n", "X;A=b", "<a{n}@b.example>:\n"),
    "Final-Recipient: rfc822; a{n}@b.example\nAction: failed\n\n",
]
NOT_TEXT = [b"\0", b"=00", b"&#0;", b"&#xD800;", b"=?utf-7?q?+2AA-?=", b"=?utf-8?q?=00?=", b"a*=''%00", b"\xed\xa0\x80"]
CHOSEN = [("text", "\u0f73"), ("text", "\u0301\u0316"), ("subject", "=?utf-8?q?a "), ("html", " a{n}")]
CHOSEN += [("bounce type", ";"), ("preformatted", "\n"), ("text", "Name: 1a 1a 1a\n")]
EVERY = [(place, unit) for place in PLACES for unit in UNITS]


def read_whole(raw):
    visible_text.read(raw, "whole", "full", True)
    read = parse.parse(raw)
    pack(raw, read, "support@acme.com")
    fields = {name: work_out(read) for name, work_out in detail.FIELDS.items()}
    return {"summary": read.summary, "sections": sections.of(raw), **fields}


def shaped(place, unit, size):
    filling = "".join(unit.format(n=number) for number in range(size // len(unit)))
    filling = "<a " * (place == "html" and unit == " a{n}") + "\u0f40" * (unit == "\u0f73") + filling
    folded = "\n ".join(filling[start : start + 400] for start in range(0, len(filling), 400))
    return PLACES[place].format(filling, folded=folded).encode()


def cpu_seconds(work, raw):
    began = time.thread_time()
    work(raw)
    return time.thread_time() - began


def grows_in_proportion(work, small, large):
    """Noise only adds time, so the best of a few tries is compared. No slack is added: it could hide the growth."""
    work(small)  # imports, and caches
    allowed = MARGIN * min(cpu_seconds(work, small) for _ in range(2))
    return any(cpu_seconds(work, large) < allowed for _ in range(8))


def test_quadratic_growth_is_caught_even_when_it_is_quick():
    def quadratic(raw):
        return [raw.count(b"x") for _ in raw]

    assert not grows_in_proportion(quadratic, b"x" * 600, b"x" * 12_000)


@pytest.mark.parametrize(
    ("place", "unit"), EVERY if AT_LENGTH else CHOSEN + random.Random(1).sample(EVERY, 80), ids=ascii
)
def test_work_and_memory_grow_no_faster_than_the_mail(place, unit):
    small, large = shaped(place, unit, SIZE), shaped(place, unit, 10 * SIZE)
    assert grows_in_proportion(read_whole, small, large)
    tracemalloc.start()
    read_whole(small)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * len(small) + (2 << 20)


def test_no_parser_raises_on_mangled_input_or_gives_text_that_cannot_be_stored():
    chance = random.Random(None if AT_LENGTH else 1)
    samples = [
        BOUNCE,
        mail("Grüße", html="<p>x", files={"é.pdf": b"x"}),
        *(form.format("a", folded="a").encode() for form in PLACES.values()),
    ]
    for _ in range(30_000 if AT_LENGTH else 1500):
        raw = bytearray(chance.choice(samples))
        for _ in range(chance.randint(1, 6)):
            place, unit = chance.randrange(len(raw) + 1), chance.choice(UNITS).format(n=1).encode()
            raw[place : place + chance.randrange(4)] = chance.choice(
                [unit, unit, chance.randbytes(2), chance.choice(NOT_TEXT)]
            )
        given = msgspec.json.encode(read_whole(bytes(raw)))  # which refuses a lone surrogate
        assert rb"\u0000" not in given.replace(rb"\\", b""), raw
        with contextlib.suppress(query.QueryError):
            query.parse(raw[:300].decode(errors="replace"))
