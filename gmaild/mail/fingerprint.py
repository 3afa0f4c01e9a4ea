"""Names one mail the same in every mailbox that got it. It is public, so it must not change for ordinary mail."""

import hashlib

import msgspec

from gmaild.mail import groups
from gmaild.mail.headers import Headers
from gmaild.model import Attachment, Summary


def of_whole(headers: Headers, summary: Summary, files: list[Attachment], text: str, html: str | None) -> str:
    html = groups.without_footer(headers, (html or "").replace("\r", ""), is_html=True)
    return of(headers, summary, files, groups.without_footer(headers, text).strip(), html.strip())


def of(headers: Headers, summary: Summary, files: list[Attachment], *bodies: str) -> str:
    """Of what every copy shares: not Bcc, and nothing that servers or a group add on the way."""
    author = groups.author(headers, summary)
    people = [[one.address.lower() for one in role] for role in ([author] if author else [], summary.to, summary.cc)]
    message_id = next(iter(headers.well_formed_ids("message-id")), None)
    subject = groups.subject_as_sent(headers, summary.subject)
    facts = (message_id, summary.date, subject, people, [file.sha256 for file in files], bodies)
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:32]
