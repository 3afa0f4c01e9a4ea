"""Undoes what a Google Group does to the mail that it passes on, to get back what its author sent."""

import re

from gmaild.mail.headers import Headers
from gmaild.model import Address, Summary

MAX_FOOTER = 2000
_TEXT_SEPARATOR = re.compile(r"^-- ?$", re.MULTILINE)
_HTML_SEPARATOR = re.compile(r"(?:<p></p>\s{0,10})?-- <br ?/?>")
_WAY_OUT = ("groups.google.com", "+unsubscribe@")


def without_footer(headers: Headers, body: str, *, is_html: bool = False) -> str:
    """A signature has the same separator, so the footer must also speak of the group."""
    if "x-google-group-id" not in headers:
        return body
    separators = (_HTML_SEPARATOR if is_html else _TEXT_SEPARATOR).finditer(body, max(len(body) - MAX_FOOTER, 0))
    start = max((found.start() for found in separators), default=len(body))
    footer, name = body[start:].lower(), _name(headers)
    is_footer = any(sign in footer for sign in _WAY_OUT) or bool(name and f"{name} group" in footer)
    return body[:start].rstrip() if is_footer else body


def subject_as_sent(headers: Headers, subject: str) -> str:
    if "x-google-group-id" not in headers or not (name := _name(headers)):
        return subject
    return re.sub(rf"\[{re.escape(name)}\] ", "", subject, count=1, flags=re.IGNORECASE)


def author(headers: Headers, summary: Summary) -> Address | None:
    """A group puts its own address in From when the author's domain forbids others to send for it."""
    is_rewritten = "x-original-from" in headers or bool(summary.sender and " via " in summary.sender.name)
    return ("x-google-group-id" in headers and is_rewritten and summary.original_from) or summary.sender


def _name(headers: Headers) -> str:
    return headers.first("list-id").rpartition("<")[2].partition(".")[0].lower()[:100]
