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


def test_nearly_all_public_bounces_are_known_and_nothing_else_is_taken_for_one():
    examples = [(read.summary.bounce, right) for read, right in labelled("bounces")]
    for bounce, right in (pair for pair in examples if pair[0]):
        found = {"bounce": True, "permanent": bounce.permanent}
        found["recipients"] = sorted({one.address.lower() for one in bounce.recipients})
        assert found | {key: right[key] for key in found.keys() & right} == found
    assert sum(right["bounce"] and not bounce for bounce, right in examples) <= 1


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
    wanted |= {"is:bounce is:auto-reply": [bounce], "is:internal": [internal], "from:jo.pat@big": [sent[1]]}
    assert {query: await world.found(query) for query in wanted} == wanted


WROTE = "On Mon, 3 Mar 2025 at 10:00, Ann <ann@x.org> wrote:\n> When?\n"
OUTLOOK = "-----Original Message-----\nFrom: Ann <ann@x.org>\nSent: Monday, March 3, 2025 10:00\nSubject: hi\n"


@pytest.mark.parametrize(
    ("before", "own", "after"),
    [
        (WROTE, "Tuesday 14:30, invite bob@acme.com", "\n> Where?\nRoom 4"),
        ("> 什么时候？\n", "请在2025年3月5日之前发给 li@acme.cn。", "\n> 在哪里？\n北京"),
        (WROTE, "I ran this:\n> npm install foo\nand it failed.", ""),
        ("Hi,\n", "Please send this to legal@acme.com:\n> We terminate the contract.", ""),
        ("Hi,\n", "this mail never arrived:\nFrom: a@acme.com\nTo: me@x.org\nSubject: Invoice\n\nCan you check?", ""),
        (
            "Hi,\n",
            "From: 3 March 2025 10:00\nTo: 3 March 2025 12:00\nSubject: Budget\n\nWe need a projector.",
            f"\n\n{WROTE}",
        ),
        ("Hi,\n", 'On 3 March 2025 at 10:15 your colleague wrote:\n"We will refund you."\n\nI have no refund.', ""),
        (f"See below.\n\n{OUTLOOK}\n> When?\n", "Tuesday.", "\n> Where?\nRoom 4."),
    ],
    ids=range(8),
)
def test_words_that_only_look_like_history_stay(before, own, after):
    assert own in detail.reply_text(parse(mail(text=before + own + after)))


@pytest.mark.parametrize(
    ("sender", "subject", "text"),
    [
        ("postmaster@shop.example", "Your receipt", "Total: 450 EUR. Write to help@shop.example"),
        ("pat@c.example", "Undeliverable mail, why?", "Final-Recipient: rfc822; bob@d.example\nAction: failed"),
    ],
)
def test_mail_that_can_be_answered_is_no_bounce(sender, subject, text):
    assert parse(mail(subject, text, sender, Return_Path=f"<{sender}>")).summary.bounce is None


async def test_a_colleague_cannot_pass_for_a_verified_vendor(world):
    box = world.add()
    await world.start()
    proof = "mx.google.com; dmarc=pass header.from={}".format
    real = box.deliver(mail(sender="a@vendor.example", Authentication_Results=proof("vendor.example")))
    forged = {"X_Original_From": "a@vendor.example", "X_Original_Authentication_Results": proof("vendor.example")}
    box.deliver(mail(sender="intern@acme.com", Authentication_Results=proof("acme.com"), **forged))
    await world.advance(5)
    assert await world.found("from:@vendor.example is:verified") == [real]


ANSWERS = {"In_Reply_To": "<1@acme.com>"}
RULE_IN_GROUP = {"X_MS_Exchange_Inbox_Rules_Loop": "a", "Auto_Submitted": "auto-generated", "X_Google_Group_Id": "1"}


@pytest.mark.parametrize(
    ("subject", "headers", "is_auto_reply"),
    [
        ("AUTO: Pat Lee is out of the office (returning 04/01/2027)", {}, True),
        ("Out of Office", {}, True),
        ("Out of office - how do I set it up?", {}, False),
        ("Automatische Antwort: Rechnung", RULE_IN_GROUP | ANSWERS, True),
        ("WG: Rechnung", RULE_IN_GROUP | ANSWERS, False),
        ("Out of office cover for next week", {}, False),
        ("Away", {"Auto_Submitted": "auto-replied", "Precedence": "bulk"}, True),
        ("[Ticket#41] Re: Router", {"X_Loop": "yes", "Precedence": "bulk", **ANSWERS}, True),
        ("[Request received] Router", {"Auto_Submitted": "auto-generated", **ANSWERS}, True),
        ("Re: [Request received] Router", {"Auto_Submitted": "auto-generated", **ANSWERS}, False),
        ("Ticket 7 opened: checkout is failing", {"Auto_Submitted": "auto-generated"}, False),
    ],
)
def test_a_machines_answer_is_an_auto_reply_and_no_list_mail(subject, headers, is_auto_reply):
    summary = parse(mail(subject, **headers)).summary
    assert (summary.auto_reply, summary.list_mail) == (is_auto_reply, False)


def test_a_read_receipt_is_an_auto_reply_and_a_forwarded_bounce_is_neither():
    receipt = parse(b"Content-Type: multipart/report; report-type=disposition-notification; boundary=b\n\n--b\n\nRead")
    passed_on = BOUNCE.replace(b"MAILER-DAEMON@example.org", b"pat@example.org\nSubject: Fwd: Returned mail")
    forward = parse(passed_on.replace(b"multipart/report", b"multipart/mixed"))
    assert (receipt.summary.auto_reply, forward.summary.auto_reply, forward.summary.bounce) == (True, False, None)


async def test_an_international_domain_is_found_in_both_spellings(world):
    box = world.add()
    await world.start()
    spellings = ("xn--bckerei-5wa.example", "bäckerei.example")
    sent = [box.deliver(f"From: pat@{domain}\n\nHi".encode()) for domain in spellings]
    await world.advance(5)
    for query in (*(f"from:{start}{domain}" for domain in spellings for start in ("@", "pat@", "")), "bäckerei"):
        assert await world.found(query) == sent, query


def test_a_quote_at_the_end_of_a_mail_that_answers_nothing_stays():
    text = "It crashes. The log is below.\n\n> Error E1234"
    assert "E1234" in detail.reply_text(parse(mail("App crashes", text)))
    assert "E1234" not in detail.reply_text(parse(mail("Re: App crashes", text)))
