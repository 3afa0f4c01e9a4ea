"""The mail that a small company gets, and what its staff do with it. Senders are roles at example domains."""

import asyncio
import html
import random
from collections.abc import Callable, Sequence
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from gmaild.simulator.mailbox import Mailbox

_PDF = """%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length 77>> stream
BT /F 14 Tf 60 780 Td (Invoice {n}: twelve pallets of espresso beans) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
%%EOF
"""
_KINDS = (  # sender, subject, text
    (
        "Vendor Billing <billing@vendor.example>",
        "Invoice {n} is ready",
        "Invoice {n} is attached. Payment is due in 30 days.",
    ),
    (
        "Harbour Café <orders@harbour-cafe.example>",
        "Order {n} arrived damaged",
        "Two of the boxes in order {n} were crushed. Could you send new ones before Friday?",
    ),
    (
        "Northside Clinic <it@northside.example>",
        "Cannot sign in since the update",
        "Our front desk gets error {n} on every sign-in. It began this morning.",
    ),
    ("Sign-in <no-reply@auth.example>", "Your verification code", "Your code is {code}. It is good for ten minutes."),
    (
        "Fjord Logistics <buying@fjord.example>",
        "Quote for {n} units",
        "Please quote for {n} units, delivered to Tromsø in the spring.",
    ),
    (
        "山田商事 <sales@yamada.example>",
        "注文 {n} の請求書について",
        "お世話になっております。注文 {n} の請求書を再送していただけますか。",
    ),
    (
        "Status Page <alerts@status.example>",
        "Resolved: slow responses in Europe",
        "Incident {n} is resolved. Responses were slow for 14 minutes.",
    ),
    (
        "Trade Weekly <news@trade-weekly.example>",
        "This week in wholesale, no. {n}",
        "Freight rates fall again, and five ways to shorten a stock count.",
    ),
)
_REPLY = (
    "Harbour Café <orders@harbour-cafe.example>",
    "Re: Order {n} arrived damaged",
    "New boxes would be better, thank you.",
)
_FORGERY = (
    "Vendor Billing <billing@vendor.example>",
    "Invoice {n}: our bank has changed",
    "Please pay to the new account.",
)
_QUOTED = "On Friday, 25 December 2026 at 09:00, {to} wrote:\n> We are sorry about order {n}. Would a refund do?"
_BOUNCE = """Return-Path: <>
From: Mail Delivery Subsystem <mailer-daemon@mail.example>
To: {to}
Subject: Delivery Status Notification (Failure)
Content-Type: multipart/report; report-type=delivery-status; boundary=report

--report

Your message to buyer{n}@closed-shop.example was not delivered, because the address could not be found.
--report
Content-Type: message/delivery-status

Final-Recipient: rfc822; buyer{n}@closed-shop.example
Action: failed
Status: 5.1.1
Diagnostic-Code: smtp; 550 5.1.1 No such user
--report--
"""


def compose(to: str, chance: random.Random, kind: str | None = None) -> bytes:
    """`kind` is "plain", "invoice", "reply", "bounce" or "forgery". By default most mail is plain."""
    numbers = {"n": chance.randint(1000, 9999), "code": chance.randint(100000, 999999)}
    kind = kind or chance.choices(["plain", "reply", "bounce", "forgery"], [16, 2, 1, 1])[0]
    if kind == "bounce":
        return _BOUNCE.format(to=to, **numbers).encode()
    chosen = {"invoice": _KINDS[0], "reply": _REPLY, "forgery": _FORGERY}.get(kind) or chance.choice(_KINDS)
    sender, subject, text = (part.format(**numbers) for part in chosen)
    message, domain = EmailMessage(), sender.rpartition("@")[2].rstrip(">")
    verdict = (
        "spf=pass smtp.mailfrom=a@evil.example; dmarc=fail"
        if kind == "forgery"
        else f"dkim=pass header.i=@{domain}; dmarc=pass"
    )
    message["Authentication-Results"] = f"mx.google.com; {verdict} header.from={domain}"
    message["From"], message["To"], message["Subject"] = sender, to, subject
    message["Date"], message["Message-ID"] = formatdate(usegmt=True), make_msgid(domain="mail.example")
    if "Weekly" in sender:
        message["List-Id"] = "<news.trade-weekly.example>"
    if kind == "forgery":
        message["Reply-To"] = "accounts@evil.example"
    if kind == "reply":
        message.set_content(f"{text}\n\n{_QUOTED.format(to=to, **numbers)}")
        return message.as_bytes()
    message.set_content(text)
    heading = f'<h2 style="color:#1d4f91;margin:0 0 12px">{html.escape(subject)}</h2>'
    message.add_alternative(
        f'<div style="font:15px/1.5 sans-serif">{heading}<p>{html.escape(text)}</p></div>', subtype="html"
    )
    if "Invoice" in subject:
        pdf = _PDF.format(**numbers).encode()
        message.add_attachment(pdf, maintype="application", subtype="pdf", filename=f"invoice-{numbers['n']}.pdf")
    return message.as_bytes()


async def run(boxes: Callable[[], Sequence[Mailbox]], chance: random.Random, pause: float) -> None:
    """For ever: mostly new mail, some of which is then read, starred, archived or deleted."""
    recent: list[tuple[Mailbox, str]] = []
    while True:
        if not boxes():
            pass
        elif len(recent) < 3 or chance.random() < 0.7:
            box = chance.choice(boxes())
            recent = [*recent[-9:], (box, box.deliver(compose(box.address, chance)))]
        else:
            box, message_id = recent.pop(chance.randrange(len(recent) - 1))
            if chance.random() < 0.1:
                box.delete(message_id)
            else:
                box.relabel(
                    message_id, *chance.choice([([], ["UNREAD"]), (["STARRED"], []), ([], ["INBOX", "UNREAD"])])
                )
        await asyncio.sleep(pause * chance.uniform(0.5, 1.5))
