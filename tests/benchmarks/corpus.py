"""Multipart mail of about 10 KB, in words whose frequencies fall off as those of real text do."""

import base64
import itertools
import quopri
import random
import string

TEXTS = 3000
_chance = random.Random(7)
VOCABULARY = ["".join(_chance.choices(string.ascii_lowercase, k=2 + len(str(n)) + n % 3)) for n in range(30_000)]
_WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))
_STYLE = "margin:0 0 12px;font:15px/1.5 Helvetica,Arial,sans-serif;color:#222222"


def _words(count):
    return " ".join(_chance.choices(VOCABULARY, cum_weights=_WEIGHTS, k=count))


def _compose(number):
    domain, paragraphs = f"sender{number % 500}.example", [f"{_words(50)}." for _ in range(10)]
    hops = "".join(
        f"Received: from mx{hop}.{domain} ([192.0.2.{hop}]) by mx.acme.com\n"
        f"\twith ESMTPS id {_chance.getrandbits(64):x}; Fri, 25 Dec 2026 09:00:00 +0000\n"
        for hop in range(3)
    )
    html = "".join(f'<tr><td style="padding:0 24px"><p style="{_STYLE}">{text}</p></td></tr>' for text in paragraphs)
    text, html = (quopri.encodestring(body.encode()).decode() for body in ("\n\n".join(paragraphs), html))
    part = "--b\nContent-Type: text/{}; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n\n{}\n"
    signature = base64.b64encode(_chance.randbytes(256)).decode()
    return f"""{hops}DKIM-Signature: v=1; a=rsa-sha256; d={domain}; b={signature}
From: {_words(2).title()} <{_words(1)}@{domain}>
To: team@acme.com
Subject: {_words(6)} ref@NUMBER@
Date: Fri, 25 Dec 2026 09:00:00 +0000
Message-ID: <@NUMBER@@{domain}>
MIME-Version: 1.0
Content-Type: multipart/alternative; boundary=b

{part.format("plain", text)}{part.format("html", html)}--b--
""".replace("\n", "\r\n").encode()


def messages():
    """Endless. Each has a number of its own in its subject, and the texts repeat after 3,000."""
    templates = [_compose(number) for number in range(TEXTS)]  # now, and not inside the first timed span
    return (template.replace(b"@NUMBER@", b"%d" % number) for number, template in enumerate(itertools.cycle(templates)))
