"""A made-up event, so that a receiver can be built and tried before any mail comes."""

import secrets
from email.message import EmailMessage
from email.utils import format_datetime

import msgspec

from gmaild import model
from gmaild.delivery.sender import Parcel, decode_envelope
from gmaild.mail import parse
from gmaild.runtime.clock import to_datetime
from gmaild.sandbox.scheduler import Source

MAILBOX = "test@gmaild.example"
_TEXT = """This is a test from gmaild. Invoice 4821 is attached, and is also at https://vendor.example/invoices/4821

On Friday, 25 December 2026 at 09:00, Support <test@gmaild.example> wrote:
> Could you send the invoice again?
"""
_PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"


def test_event(destination: str, now: float) -> Parcel:
    when, mark = to_datetime(now), secrets.token_hex(8)
    mail = EmailMessage()
    mail["Authentication-Results"] = (
        "mx.google.com; dkim=pass header.i=@vendor.example; dmarc=pass header.from=vendor.example"
    )
    mail["From"], mail["To"], mail["Subject"] = (
        "Vendor Billing <billing@vendor.example>",
        MAILBOX,
        "Re: Invoice 4821 (a test)",
    )
    mail["Date"], mail["Message-ID"] = format_datetime(when), f"<{mark}@vendor.example>"
    mail.set_content(_TEXT)
    mail.add_alternative("<p>This is a test from gmaild. Invoice 4821 is attached.</p>", subtype="html")
    mail.add_attachment(_PDF, maintype="application", subtype="pdf", filename="invoice-4821.pdf")
    raw = mail.as_bytes()
    message = model.Message(
        **msgspec.structs.asdict(parse.parse(raw).summary),
        mailbox=MAILBOX,
        id=mark,
        thread_id=mark,
        labels=["INBOX", "UNREAD"],
        label_names={},
        received_at=when,
        size=len(raw),
        content="full",
    )
    event = model.DestinationTest(
        f"evt_{secrets.token_hex(16)}", int(now * 1e6), when, model.TestData(destination, MAILBOX, message)
    )
    body = msgspec.json.encode(event)
    return Parcel(decode_envelope(body), body, Source.of(raw))
