"""Made-up events, so that a receiver or a template can be tried before any mail comes."""

import secrets
from email.message import EmailMessage
from email.utils import format_datetime
from typing import Any, get_args, get_type_hints

import msgspec

from gmaild import model
from gmaild.delivery.sender import OutgoingEvent, decode_envelope
from gmaild.mail import parse
from gmaild.mail.content import Wanted, with_content
from gmaild.mail.correspondent import Place
from gmaild.runtime.clock import to_datetime
from gmaild.sandbox.scheduler import Source

MAILBOX = "test@gmaild.example"
_TEXT = """This is a test from gmaild. Invoice 4821 is attached, and is also at https://vendor.example/invoices/4821

On Friday, 25 December 2026 at 09:00, Support <test@gmaild.example> wrote:
> Could you send the invoice again?
"""
_OTHER_FIELDS = {"reason": "arrived", "added": ["STARRED"], "removed": ["UNREAD"], "count": 1}
_OTHER_FIELDS |= {"error": "This is a test from gmaild.", "error_code": "fault"}
_PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"


def full_event(event_type: str, include: frozenset[str]) -> dict[str, Any]:
    """One of any type, in which no field is null or empty."""
    outgoing, raw = _test_event("test", 0)
    event = msgspec.json.decode(outgoing.body)
    message, person = event["data"]["message"], model.Address("Pat", "pat@vendor.example")
    recipient = model.FailedRecipient(person.address, "5.1.1", "No such user")
    start = message["received_at"]
    meeting = model.Meeting(
        "REQUEST", "1", "Review", start, start, "Room", person, "-", start, "-", "-", start, [start]
    )
    message |= dict.fromkeys(("cc", "bcc", "reply_to", "delivered_to"), (person,)) | {
        "original_from": person,
        "forwarded": model.Forwarded(person, "Invoice"),
        "bounce": model.Bounce(True, [recipient], message["message_id"]),
        "invitation": model.Invitation(**msgspec.structs.asdict(meeting), other_events=[meeting]),
        "in_reply_to": message["message_id"],
        "references": [message["message_id"]],
    }
    body, texts = msgspec.json.encode(event), [model.AttachmentText("Invoice 4821", "read")]
    body = with_content(raw, "whole", body, Wanted(include, float("inf")), texts) if include else body
    return dict(msgspec.json.decode(sample_of_type(event_type, body)))


def sample_of_type(event_type: str, test_event_json: bytes) -> bytes:
    """The test event, with the type and the fields of another."""
    event = msgspec.json.decode(test_event_json)
    kind = next(one for one in get_args(model.Event) if one.__struct_config__.tag == event_type)
    fields = {field.name: field.type for field in msgspec.structs.fields(get_type_hints(kind)["data"])}
    known = event["data"] | _OTHER_FIELDS
    if fields.get("message") is model.MessageReference:
        known["message"] = {name: known["message"][name] for name in model.MessageReference.__struct_fields__}
    return msgspec.json.encode(event | {"type": event_type, "data": {name: known[name] for name in fields}})


def test_event(destination: str, now: float) -> OutgoingEvent:
    return _test_event(destination, now)[0]


def _test_event(destination: str, now: float) -> tuple[OutgoingEvent, bytes]:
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
        **msgspec.structs.asdict(parse.parse(raw, Place(MAILBOX)).summary),
        mailbox=MAILBOX,
        id=mark,
        thread_id=mark,
        labels=["INBOX", "UNREAD"],
        label_names={},
        received_at=when,
        size=len(raw),
        content="full",
        conversation_id=mark,
    )
    event = model.DestinationTest(
        f"evt_{secrets.token_hex(16)}", int(now * 1e6), when, model.TestData(destination, MAILBOX, message)
    )
    body = msgspec.json.encode(event)
    return OutgoingEvent(decode_envelope(body), body, Source.of(raw)), raw
