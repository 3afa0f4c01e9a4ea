"""The mail that a small company gets, and what its staff do with it. Senders are roles at example domains."""

import asyncio
import html
import random
from collections.abc import Sequence
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from gmaild.simulator.mailbox import Mailbox

_TINY_PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"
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


def compose(to: str, chance: random.Random) -> bytes:
    numbers = {"n": chance.randint(1000, 9999), "code": chance.randint(100000, 999999)}
    sender, subject, text = (part.format(**numbers) for part in chance.choice(_KINDS))
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = sender, to, subject
    message["Date"], message["Message-ID"] = formatdate(usegmt=True), make_msgid(domain="mail.example")
    if "Weekly" in sender:
        message["List-Id"] = "<news.trade-weekly.example>"
    message.set_content(text)
    heading = f'<h2 style="color:#1d4f91;margin:0 0 12px">{html.escape(subject)}</h2>'
    message.add_alternative(
        f'<div style="font:15px/1.5 sans-serif">{heading}<p>{html.escape(text)}</p></div>', subtype="html"
    )
    if "Invoice" in subject:
        message.add_attachment(_TINY_PDF, maintype="application", subtype="pdf", filename=f"invoice-{numbers['n']}.pdf")
    return message.as_bytes()


async def run(boxes: Sequence[Mailbox], chance: random.Random, pause: float) -> None:
    """For ever: mostly new mail, some of which is then read, starred, archived or deleted."""
    recent: list[tuple[Mailbox, str]] = []
    while True:
        if len(recent) < 3 or chance.random() < 0.7:
            box = chance.choice(boxes)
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
