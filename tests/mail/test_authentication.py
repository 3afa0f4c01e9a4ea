"""Who counts as verified, in the ways that mail really reaches a mailbox."""

import pytest

from gmaild.mail.parse import Place, parse
from tests.support import shared

VERDICT = "Authentication-Results: mx.google.com; "
PASSED = f"{VERDICT}dkim=pass header.i=@acme.com; spf=pass smtp.mail=a@acme.com; dmarc=pass header.from=acme.com\n"
FAILED = f"{VERDICT}spf=softfail smtp.mailfrom=ceo@acme.com; dmarc=fail header.from=acme.com\n"
FORWARDED = f'{VERDICT}spf=pass smtp.mailfrom="pat+caf_=ap=acme.com@acme.com"; dmarc=pass header.from=acme.com'
SIGNED = "; dkim=pass header.i=@acme.com\n"
GROUP, BY_GMAIL = "X-Google-Group-Id: 1\n", "Received: from a.example (a.example) by mx.google.com with ESMTPS id 1\n"


def verdict(head, sender="ceo@acme.com", **place):
    return parse(f"{head}From: {sender}\n\nHi".encode(), Place(**place)).summary.authentication


@pytest.mark.parametrize(
    ("head", "is_verified"),
    [
        (BY_GMAIL + PASSED, True),
        (f"{PASSED}{GROUP}X-Original-{PASSED}", True),
        (f"{PASSED}{GROUP}X-Original-{FAILED}", False),
        (f"{PASSED}{GROUP}X-Original-{PASSED}X-Original-{FAILED}", False),  # the sender wrote the first
        (f"{PASSED}{GROUP}X-Original-{VERDICT}spf=neutral smtp.mailfrom=x@evil.example\n", False),
        (PASSED + GROUP, False),
        (f"{FAILED}{GROUP}X-Original-{PASSED}", False),
        (f"{FORWARDED}\n", False),
        (FORWARDED + SIGNED, True),
        (FORWARDED + SIGNED + FAILED, False),
        (FORWARDED.replace("+caf_=ap=acme.com", "+SRS=Ab12c=XY=evil.example=x") + "\n", False),  # Microsoft 365
        (f"{FORWARDED}{SIGNED}Authentication-Results: mail.acme.com; dmarc=fail header.from=acme.com\n", False),
        (f"{FORWARDED}{SIGNED}Authentication-Results: dkim=none; dmarc=none action=none\n", True),
        (f"{PASSED}X-Forwarded-For: sales@acme.com ap@acme.com\n{FAILED}", False),
        (f"{PASSED}X-Forwarded-For: sales@acme.com ap@acme.com\n{PASSED}", True),
    ],
)
def test_a_relay_lowers_the_verdict_and_never_raises_it(head, is_verified):
    assert verdict(head).verified == is_verified


def test_a_failure_from_before_a_group_is_shown():
    assert verdict(f"{PASSED}{GROUP}X-Original-{FAILED}").dmarc == "fail"


@pytest.mark.parametrize(
    ("above", "is_sent"),
    [
        ("", True),
        (f"Received: from 1 named unknown by gmailapi.google.com with HTTPREST\n{BY_GMAIL}", False),
        ("Received: by 2002:a05:1 with SMTP id x\n", False),
        ("Received: from x (by mx.google.com) by relay.example\n", False),
    ],
)
def test_a_writers_own_verdict_on_sent_inserted_or_internal_mail_is_none(above, is_sent):
    assert verdict(above + PASSED, is_sent=is_sent) is None


def test_dmarc_for_a_parent_proves_a_subdomain_and_not_the_other_way():
    assert verdict(f"{VERDICT}dmarc=pass header.from=vendor.com\n", "a@billing.vendor.com").verified
    assert not verdict(f"{VERDICT}dmarc=pass header.from=shop.vendor.com\n", "a@vendor.com").verified


def test_every_verdict_in_mail_that_gmail_stored_is_read():
    files = sorted(shared("google/stored-mail").glob("*.eml"))
    for file in files:
        read = parse(file.read_bytes())
        topmost, found = read.headers.first("authentication-results"), read.summary.authentication
        assert (found is not None) == topmost.startswith("mx.google.com"), file.name
        if "dmarc=pass" in topmost:
            assert found.verified, file.name
    assert len(files) >= 45
