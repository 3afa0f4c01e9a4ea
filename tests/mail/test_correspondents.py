"""Who the person outside is, which way a mail went, and whether a machine made it."""

import pytest

from gmaild.mail.correspondent import Place
from gmaild.mail.parse import parse
from tests.support import BOUNCE, mail

SUPPORT = "support@acme.com"
FORWARD = "For you.\n\n---------- Forwarded message ---------\nFrom: Kim <kim@vendor.example>\nSubject: Pump\n\nBroken."
GROUP = {"X_Google_Group_Id": "1", "List_ID": "<help.acme.com>"}
MACHINE = {"Auto_Submitted": "auto-generated"}
ANN = {"Reply_To": "ann@example.org"}


def read(raw, is_sent=False):
    return parse(raw, Place(SUPPORT, frozenset({"acme.com"}), is_sent)).summary


@pytest.mark.parametrize(
    ("raw", "is_sent", "address", "direction"),
    [
        (mail(), False, "buyer@example.org", "incoming"),
        (mail(**ANN), False, "buyer@example.org", "incoming"),
        (mail(sender="no-reply@acme.com", **ANN), False, "ann@example.org", "incoming"),
        (mail(sender="form-submission@sites.example", **ANN), False, "ann@example.org", "incoming"),
        (mail(sender=SUPPORT, **ANN, **MACHINE), True, "ann@example.org", "incoming"),
        (
            mail(sender="help@acme.com", X_Original_From="lee@example.net", **GROUP),
            False,
            "lee@example.net",
            "incoming",
        ),
        (mail(sender="lee@example.net", Reply_To="help@acme.com", **GROUP), False, "lee@example.net", "incoming"),
        (mail("Fwd: Pump", FORWARD, "sam@acme.com"), False, "kim@vendor.example", "incoming"),
        (mail("Fwd: Pump", FORWARD), False, "buyer@example.org", "incoming"),
        (mail("Fwd: Pump", FORWARD, SUPPORT, To="sam@acme.com"), True, None, "internal"),
        (mail(sender=SUPPORT, To="sam@acme.com, jo@example.com"), True, "jo@example.com", "outgoing"),
        (mail(sender="alias@brand.example", To="jo@example.com"), True, "jo@example.com", "outgoing"),
        (mail(sender="sam@acme.com"), False, None, "internal"),
    ],
)
def test_a_persons_mail_has_its_correspondent(raw, is_sent, address, direction):
    summary = read(raw, is_sent)
    assert (summary.correspondent and summary.correspondent.address, summary.direction) == (address, direction)
    assert not summary.automatic and not summary.auto_reply


@pytest.mark.parametrize(
    ("raw", "is_auto_reply"),
    [
        (BOUNCE, True),
        (mail(sender=SUPPORT, **MACHINE), True),
        (mail(sender=SUPPORT, Reply_To="support+id13@desk.example", **MACHINE), True),
        (mail(sender=SUPPORT, X_Loop="desk", **ANN, **MACHINE), True),
        (mail(sender="desk@desk.example", X_Loop="desk", **MACHINE), True),
        (mail(sender="monitor@acme.com", **MACHINE), False),
        (mail(sender="noreply@bank.example"), False),
        (mail(List_Id="<news.shop.example>", X_Loop="news"), False),
    ],
)
def test_a_machines_mail_is_automatic_and_only_a_loop_is_a_reply(raw, is_auto_reply):
    assert (read(raw).automatic, read(raw).auto_reply) == (True, is_auto_reply)
