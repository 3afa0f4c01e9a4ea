"""What gmaild makes of a message: its text, its reply, a bounce, and who really sent it."""

import json

import pytest

from gmaild.mail import detail
from gmaild.mail.parse import parse
from tests.support import BOUNCE, mail, shared


def flat(text):
    return " ".join(text.split())


def labelled(kind):
    folder = shared(f"labelled/{kind}")
    return [
        (parse((folder / name).read_bytes()), right)
        for name, right in json.loads((folder / "expected.json").read_text()).items()
    ]


def test_public_replies_lose_no_word_and_nearly_all_lose_their_quotes():
    replies = [(flat(detail.reply_text(read)), right) for read, right in labelled("replies")]
    assert [kept for text, right in replies for kept in right["keeps"] if flat(kept) not in text] == []
    clean = sum(not any(flat(quote) in text for quote in right.get("drops", [])) for text, right in replies)
    assert clean >= 0.95 * len(replies)


def test_public_bounces_are_all_known_and_nothing_else_is_taken_for_one():
    for read, right in labelled("bounces"):
        bounce = read.summary.bounce
        found = {"bounce": bool(bounce), "permanent": bool(bounce and bounce.permanent)}
        found["recipients"] = sorted({one.address.lower() for one in bounce.recipients}) if bounce else []
        assert found | {key: right[key] for key in found.keys() & right} == found, read.summary.subject


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (
            mail(text="This needs an HTML viewer.", html="<p>Your order of ten pallets has shipped"),
            "Your order of ten pallets has shipped",
        ),
        (b"Content-Type: text/html\n\n<a href='https://a.example/in'>Sign in</a>", "Sign in <https://a.example/in>"),
        (b"Content-Type: text/plain; format=flowed; delsp=yes\n\nhttps://a.example/lo \nng", "https://a.example/long"),
        (
            (
                "Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n\nGrüße, 50 €"
            ).encode(),
            "Grüße, 50 €",
        ),
        ("Content-Type: text/plain; charset=us-ascii\n\nGrüße".encode(), "Grüße"),
        (b"Content-Type: text/plain; name=body.txt\n\nHello", "Hello"),
    ],
    ids=range(6),
)
def test_the_text_is_what_a_reader_sees(raw, text):
    assert parse(raw).text.strip() == text


def test_one_odd_header_spoils_nothing_beside_it():
    head = b'Message-ID: <1@x>\nmessage-id: <2@x>\nTo: staff, a@x.org\nContent-Type: a/b; name="a;b.pdf"\n\nx'
    summary = parse(head).summary
    assert (summary.message_id, summary.to[-1].address, summary.attachments[0].filename) == (
        "<1@x>",
        "a@x.org",
        "a;b.pdf",
    )


@pytest.mark.parametrize(
    ("verdicts", "verified"),
    [
        (["mx.google.com; dmarc=pass header.from=vendor.example"], True),
        (["mx.google.com; dkim=pass header.i=@vendor.example"], True),
        (["mx.google.com; dkim=pass header.i=@evil.example"], False),
        (["mx.google.com; spf=fail (a; dmarc=pass header.from=vendor.example) smtp.mailfrom=a@evil.example"], False),
        (['mx.google.com; spf=pass smtp.mailfrom="a; dmarc=pass header.from=vendor.example"@evil.example'], False),
        (
            [
                "mx.google.com; dmarc=fail header.from=vendor.example",
                "mx.google.com; dmarc=pass header.from=vendor.example",
            ],
            False,
        ),
        (["mx.evil.example; dmarc=pass header.from=vendor.example"], None),
    ],
    ids=range(7),
)
def test_only_gmails_own_topmost_verdict_counts(verdicts, verified):
    raw = "".join(f"Authentication-Results: {one}\n" for one in verdicts) + "From: a@vendor.example\n\n"
    proof = parse(raw.encode()).summary.authentication
    assert (proof and proof.verified) is verified


async def test_an_address_in_a_query_means_that_address(world):
    box = world.add()
    await world.start()
    senders = [
        "pat@big.example",
        "jo.pat@big.example",
        "a@eu.big.example",
        "a@not-big.example",
        '"pat@big.example" <a@evil.example>',
    ]
    sent = [box.deliver(mail(sender=sender)) for sender in senders]
    hidden, bounce = box.deliver(mail(sender="boss@acme.com", Bcc="pat@big.example")), box.deliver(BOUNCE)
    internal = box.deliver(mail(sender="boss@acme.com"))
    await world.advance(5)
    wanted = {
        "from:pat@big.example": sent[:1],
        "from:@big.example": sent[:3],
        "with:pat@big.example": [sent[0], hidden],
    }
    wanted |= {"is:bounce is:auto-reply": [bounce], "is:internal": [internal]}
    assert {query: await world.found(query) for query in wanted} == wanted
