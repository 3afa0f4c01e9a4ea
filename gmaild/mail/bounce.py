"""Tells a report of failed or delayed delivery from other mail, and reads whom it is about."""

import email
import re
from email.policy import Compat32
from itertools import islice

from gmaild.mail import subject
from gmaild.mail.decoding import utf8
from gmaild.mail.headers import MAX_FIELD, MAX_LISTED, Headers
from gmaild.mail.mime import Part
from gmaild.model import Address, Bounce, FailedRecipient
from gmaild.sandbox.faults import third_party_parser

MAX_REPORT_BYTES = 64 << 10
MAX_LINES_SEARCHED = 500
MAX_DIAGNOSTIC = 500
_DAEMON = re.compile(r"\bm(?:ail(?:er)?)?[ _.-]?daemon|post_?master|mail delivery|^$", re.IGNORECASE)
_STATUS = re.compile(r"(?<![\d.])[45]\.\d{1,3}\.\d{1,3}(?!\.?\d)")
_SMTP_REPLY = re.compile(r"(?:^|[\s:(\[<])([45])[0-7]\d[ :-]", re.MULTILINE)
_ADDRESS = re.compile(r"(?<![\w.+=-])[\w.+=-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
_ORIGINAL = re.compile(r"^(?:> ?)?(?:Received|Return-Path|DKIM-Signature|Message-ID|MIME-Version): ", re.I | re.M)
_ORIGINAL_TO = re.compile(r"^To: .{1,500}", re.MULTILINE)
_MESSAGE_ID = re.compile(r"^(?:> ?)?Message-ID:\s{0,20}(<[^<>\s]{1,998}>)", re.IGNORECASE | re.MULTILINE)
_STILL_TRYING = re.compile(
    r"\bdelay|warning (?:message )?only|only a warning|will (?:be )?(?:retr|keep tr|continue)", re.I
)
_SUBJECT = re.compile(r"undeliver|returned mail|(?:mail )?delivery (?:fail|status)|failure notice", re.IGNORECASE)
_REPORT_FIELD = re.compile(r"^Final-Recipient:", re.IGNORECASE | re.MULTILINE)
_LONG_LINE = re.compile(rb"(?m)^(.{500}).+")


def read(root: Part, sender: Address | None, text: str, is_vacation: bool) -> Bounce | None:
    headers, leaves = root.headers, list(root.leaves())
    reports = [part for part in leaves if part.content_type.endswith("delivery-status")]
    is_from_daemon = "from" in headers and bool(
        _DAEMON.search(f"{sender.name} {sender.address}".strip() if sender else "")
    )
    has_no_return_path = (
        headers.first("return-path").strip("<> ").lower() in ("", "mailer-daemon") and "return-path" in headers
    )
    is_report = root.content_type == "multipart/report" or "x-failed-recipients" in headers
    says_so = not root.headers.first("in-reply-to") and bool(_SUBJECT.match(headers.text("subject")))
    if not (is_report or is_from_daemon or has_no_return_path or reports or says_so):
        return None
    is_automatic = has_no_return_path or "return-path" not in headers or "auto-submitted" in headers
    is_automatic |= "daemon" in headers.first("from").lower()
    if not (is_automatic or is_report or reports or (is_from_daemon and (says_so or _returns_original(root)))):
        return None  # a person who asks about a bounce, or a postmaster's ordinary mail
    is_passed_on = subject.prefix_of(headers.text("subject")) or not (is_automatic or says_so)
    if is_passed_on and not (is_report or is_from_daemon or has_no_return_path):
        return None  # a person who sends a report along
    if any(part.content_type.endswith(("feedback-report", "disposition-notification")) for part in leaves):
        return None
    text = text[:MAX_REPORT_BYTES]
    report = "\n\n".join(utf8(part.content()[:MAX_REPORT_BYTES]) for part in reports[:5])
    if fields := _per_recipient(report or (text if _REPORT_FIELD.search(text) else "")):
        recipients, is_permanent = _from_report(fields)
    elif is_vacation and not (is_from_daemon or is_report):
        return None
    else:
        recipients, is_permanent = _from_prose(root, text, is_from_daemon or is_report)
    return Bounce(is_permanent, recipients, _original_id(root, leaves, text)) if recipients else None


def _per_recipient(report: str) -> list[Headers]:
    """RFC 3464."""
    blocks = (Headers(block.encode()) for block in re.split(r"\n\r?\n", report[:MAX_REPORT_BYTES]))
    return list(
        islice((block for block in blocks if "final-recipient" in block or "original-recipient" in block), MAX_LISTED)
    )


def _from_report(blocks: list[Headers]) -> tuple[list[FailedRecipient], bool]:
    recipients, is_permanent = [], False
    for block in blocks:
        action = block.first("action").lower()
        if action.startswith(("deliver", "relayed", "expanded", "success")):
            continue
        named = [
            block.first(field).rpartition(";")[2].strip(" <>") for field in ("final-recipient", "original-recipient")
        ]
        address = next((found for name in named for found in _ADDRESS.findall(name)), named[0] or named[1])
        diagnostic = block.first("diagnostic-code").partition(";")[2].strip() or block.first("diagnostic-code")
        status = next(iter(_STATUS.findall(f"{block.first('status')} {diagnostic}")), None)
        recipients.append(FailedRecipient(address[:320], status, diagnostic[:MAX_DIAGNOSTIC] or None))
        is_permanent |= action.startswith("fail") or (not action.startswith("delay") and (status or "5")[0] == "5")
    return recipients, is_permanent


def _from_prose(root: Part, text: str, is_surely_from_a_server: bool) -> tuple[list[FailedRecipient], bool]:
    notice = _ORIGINAL.split(text, maxsplit=1)[0]
    addresses = [entry.address for entry in root.headers.addresses("x-failed-recipients")] or _known_formats(root)
    code = _STATUS.search(notice) or _SMTP_REPLY.search(notice)
    if not addresses and is_surely_from_a_server and (code or len(notice) < len(text) or _returns_original(root)):
        own = " ".join(root.headers.first(name) for name in ("to", "from")).lower()
        addresses = [found for found in _ADDRESS.findall(notice) if found.lower() not in own][:1]
        addresses = addresses or _ADDRESS.findall(" ".join(_ORIGINAL_TO.findall(text, len(notice))[:1]))[:1]
    status = next(iter(_STATUS.findall(notice)), None)
    line = notice[notice.rfind("\n", 0, code.end() - 1) + 1 :].partition("\n")[0].strip() if code else ""
    is_warning = bool(_STILL_TRYING.search(f"{root.headers.text('subject')} {notice}")) and not (
        status or ""
    ).startswith("5")
    return [FailedRecipient(address, status, line[:MAX_DIAGNOSTIC] or None) for address in addresses], not is_warning


def _returns_original(root: Part) -> bool:
    return any(part.is_message or part.content_type == "text/rfc822-headers" for part in root.leaves())


class _ShortHeaders(Compat32):
    """The standard library takes the square of a header's length to find its parameters."""

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, value = super().header_source_parse(sourcelines)
        return name, value[:MAX_FIELD]


def _known_formats(root: Part) -> list[str]:
    opening = _LONG_LINE.sub(rb"\1", root.source[:MAX_REPORT_BYTES])  # its patterns are slow on long lines
    opening = b"\n".join(opening.split(b"\n", MAX_LINES_SEARCHED)[:MAX_LINES_SEARCHED])  # and each reads every line
    failures: list[bytes | str] = []
    with third_party_parser():
        from flufl.bounce import all_failures  # not at the top: it loads some twenty detectors

        temporary, permanent = all_failures(email.message_from_bytes(opening, policy=_ShortHeaders()))
        failures = [*temporary, *permanent]
    found = (one.decode(errors="replace") if isinstance(one, bytes) else one for one in failures)
    return sorted({address for one in found for address in _ADDRESS.findall(one)})[:MAX_LISTED]


def _original_id(root: Part, leaves: list[Part], text: str) -> str | None:
    returned = next((part for part in leaves if part.is_message or part.content_type.endswith("-headers")), None)
    source = utf8(returned.content()[:MAX_REPORT_BYTES]) if returned else text
    return next(iter(_MESSAGE_ID.findall(source) or root.headers.message_ids("in-reply-to")), None)
