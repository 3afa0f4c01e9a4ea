"""Ten times the mail costs about ten times the work, whatever its shape. `make growth` runs this at length."""

import contextlib
import os
import random
import time
import tracemalloc

import pytest

from gmaild.mail import detail, parse, query, sections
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
CHOSEN = [("text", "\u0f73"), ("text", "\u0301\u0316"), ("subject", "=?utf-8?q?a "), ("html", " a{n}")]
EVERY = [(place, unit) for place in PLACES for unit in UNITS]


def read_whole(raw):
    read = parse.parse(raw)
    pack(raw, read, "support@acme.com")
    return [work_out(read) for work_out in detail.FIELDS.values()], sections.of(raw)


def shaped(place, unit, size):
    filling = "".join(unit.format(n=number) for number in range(size // len(unit)))
    return (
        PLACES[place]
        .format("<a " * (place == "html" and unit == " a{n}") + "\u0f40" * (unit == "\u0f73") + filling)
        .encode()
    )


def cpu_seconds(raw):
    began = time.thread_time()
    read_whole(raw)
    return time.thread_time() - began


@pytest.mark.parametrize(
    ("place", "unit"), EVERY if AT_LENGTH else CHOSEN + random.Random(1).sample(EVERY, 80), ids=ascii
)
def test_work_and_memory_grow_no_faster_than_the_mail(place, unit):
    small, large = shaped(place, unit, SIZE), shaped(place, unit, 10 * SIZE)
    cpu_seconds(small)  # imports, and caches
    assert any(cpu_seconds(large) < MARGIN * cpu_seconds(small) + 0.1 for _ in range(3))
    tracemalloc.start()
    read_whole(small)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * len(small) + (2 << 20)


def test_no_parser_raises_on_mangled_input():
    chance = random.Random(None if AT_LENGTH else 1)
    samples = [
        BOUNCE,
        mail("Grüße", html="<p>x", files={"é.pdf": b"x"}),
        *(form.format("a").encode() for form in PLACES.values()),
    ]
    for _ in range(30_000 if AT_LENGTH else 1500):
        raw = bytearray(chance.choice(samples))
        for _ in range(chance.randint(1, 6)):
            place, unit = chance.randrange(len(raw) + 1), chance.choice(UNITS).format(n=1).encode()
            raw[place : place + chance.randrange(4)] = chance.choice([unit, unit, chance.randbytes(2)])
        assert read_whole(bytes(raw)), raw
        with contextlib.suppress(query.QueryError):
            query.parse(raw[:300].decode(errors="replace"))
