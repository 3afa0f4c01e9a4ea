"""Tells a machine's answer from mail that someone should read. An alert answers nothing, so it is not one."""

import re

from gmaild.mail import subject as subjects
from gmaild.mail.headers import Headers

_VACATION_HEADERS = ("x-autoreply", "x-autorespond", "x-autoreply-from", "x-vacation-message")
_VACATION = re.compile(r"auto(?:matic|mated)?[ -]?(?:reply|response)\b|out of (?:the )?office\b", re.IGNORECASE)
_CERTAIN_VACATION = re.compile(
    r"AUTO: .{1,200}\b(?:out of the office|returning|Rückkehr|retour)\b"  # Lotus Notes
    r"|(?i:out of (?:the )?office(?: (?:auto[ -]?)?(?:reply|response|message|notification))?\s*(?:[.!]?$|:|- ))"
)
_ACKNOWLEDGEMENT = re.compile(
    r"\b(?:request|ticket|case|e-?mail|message|[ei]nquiry)\b.{0,40}\b(?:received|created|opened|logged)\b"
    r"|\b(?:received|got) your\b|\bthanks?(?: you)? for contacting\b",
    re.IGNORECASE,
)


def is_auto_reply(headers: Headers) -> bool:
    return _is_vacation(headers) or _is_receipt(headers) or _is_acknowledgement(headers)


def is_list_mail(headers: Headers) -> bool:
    """Vacation replies, Gmail's among them, call themselves bulk only so that no one answers them."""
    is_bulk = _precedence(headers) in ("list", "bulk") and not is_auto_reply(headers)
    return is_bulk or _names_a_list(headers)


def _precedence(headers: Headers) -> str:
    return headers.first("precedence").lower()


def _names_a_list(headers: Headers) -> bool:
    return "list-id" in headers or "list-unsubscribe" in headers


def _has_no_return_path(headers: Headers) -> bool:
    return headers.first("return-path").replace(" ", "") == "<>"


def is_from_a_machine(headers: Headers) -> bool:
    is_marked = headers.first("auto-submitted").lower().startswith("auto") or "x-auto-response-suppress" in headers
    return is_marked or _has_no_return_path(headers)


def _is_vacation(headers: Headers) -> bool:
    if (
        headers.first("auto-submitted").lower().startswith("auto-replied")
        or _precedence(headers) == "auto_reply"
        or any(name in headers for name in _VACATION_HEADERS)
        or headers.first("x-apple-action").lower() == "vacation"
        or _is_reply_by_exchange_rule(headers)
    ):
        return True
    subject = headers.text("subject")
    if subject.lower().startswith("out of") and " - " in subject and subject.endswith("?"):  # a person may ask
        return is_from_a_machine(headers)
    if found := _VACATION.match(subject):
        return (
            is_from_a_machine(headers) or subject.startswith(":", found.end()) or bool(_CERTAIN_VACATION.match(subject))
        )
    return bool(_CERTAIN_VACATION.match(subject))


def _is_reply_by_exchange_rule(headers: Headers) -> bool:
    """Exchange marks whatever a rule sends, forwards too. Its replies have no return path, until a group adds one."""
    if "x-ms-exchange-inbox-rules-loop" not in headers:
        return False
    is_relayed_reply = "x-google-group-id" in headers and "in-reply-to" in headers and "auto-submitted" in headers
    return _has_no_return_path(headers) or (is_relayed_reply and not subjects.prefix_of(headers.text("subject")))


def _is_receipt(headers: Headers) -> bool:
    kind = headers.first("content-type")[:500].lower()
    return kind.startswith("multipart/report") and "disposition-notification" in kind


def _is_acknowledgement(headers: Headers) -> bool:
    """Some desks mark what their agents write as automatic too, so that mark alone proves nothing."""
    is_bulk = _precedence(headers) in ("bulk", "junk")
    if not (is_bulk or is_from_a_machine(headers)) or _names_a_list(headers):
        return False
    subject = headers.text("subject")
    answers = "in-reply-to" in headers or "references" in headers or subjects.prefix_of(subject) == "reply"
    says_so = subjects.prefix_of(subject) is None and bool(_ACKNOWLEDGEMENT.search(subject))
    return answers and (says_so or (is_bulk and "x-loop" in headers))
