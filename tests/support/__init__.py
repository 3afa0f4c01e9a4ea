"""What the tests share."""

import asyncio
import inspect
import os
from email.message import EmailMessage
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATIENCE = int(os.environ.get("PATIENCE", 120))  # only so that a broken test ends; no test passes or fails on speed
BOUNCE = b"""From: MAILER-DAEMON@example.org
Content-Type: multipart/report; report-type=delivery-status; boundary=b

--b

It could not be delivered.
--b
Content-Type: message/delivery-status

Reporting-MTA: dns; example.org

Final-Recipient: rfc822; gone@example.org
Action: failed
Status: 5.1.1
--b--
"""


def mail(subject="Hello", text="Some text.", sender="buyer@example.org", html=None, files=None, **headers):
    message = EmailMessage()
    for name, value in ({"From": sender, "To": "support@acme.com", "Subject": subject} | headers).items():
        message[name.replace("_", "-")] = value
    message.set_content(text)
    if html:
        message.add_alternative(html, subtype="html")
    for name, content in (files or {}).items():
        message.add_attachment(content, maintype="application", subtype="pdf", filename=name)
    return message.as_bytes()


async def until(check, pause=0.005):
    async with asyncio.timeout(PATIENCE):
        while True:
            result = check()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(pause)


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        is_required = os.environ.get("GMAILD_REQUIRE_TOOLS") and (ROOT.parent / "shared").exists()
        (pytest.fail if is_required else pytest.skip)(f"the public test files are not in ../shared/{name}")
    return path


def require(found, what):
    """CI installs every tool, so there a missing one is a failure."""
    if not found:
        (pytest.fail if os.environ.get("GMAILD_REQUIRE_TOOLS") else pytest.skip)(f"{what} is not installed")
    return found


def letter(key, *answers, subject="Pump", sender="pat@example.org", **more):
    """A mail whose text and Message-ID are its key, and that names the mails with the other keys."""
    names = (
        {"In_Reply_To": f"<{answers[-1]}@x>", "References": " ".join(f"<{one}@x>" for one in answers)}
        if answers
        else {}
    )
    return mail(subject, key, sender, **{"Message_ID": f"<{key}@x>"} | names | more)


def form(key, visitor, **more):
    return letter(key, sender="no-reply@acme.com", Reply_To=visitor, **more)


def answer(key, *answers, **more):
    return letter(key, *answers, **{"sender": "support@acme.com", "To": "pat@example.org"} | more)
