"""MIME in, a Mail out. What cannot be read is left out, and `damage` says why. Call it only through the sandbox."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal

from gmaild.mail import (
    authentication,
    automatic,
    bounce,
    correspondent,
    envelopes,
    fingerprint,
    forward,
    invitation,
    subject,
    summary_limit,
)
from gmaild.mail.addresses import domain_of
from gmaild.mail.attachments import Attachments
from gmaild.mail.body import Body
from gmaild.mail.correspondent import Place
from gmaild.mail.decoding import UNDECODED
from gmaild.mail.headers import MAX_LISTED, Headers
from gmaild.mail.mime import Part, Splitter
from gmaild.mail.unparsed import Unparsed
from gmaild.model import Address, Content, Forwarded, Summary

VERSION = 4  # raise it whenever a Summary or the index would come out differently: stored mail is then read again
SNIPPET_LENGTH = 200

Depth = Literal["whole", "headers", "nothing"]  # how much to parse: each is tried when the one before has failed


NOWHERE = Place()


@dataclass
class Mail:
    summary: Summary = field(default_factory=Summary)
    headers: Headers = field(default_factory=lambda: Headers(b""))
    body: Body | None = None
    text: str | None = None
    files: list[Part] = field(default_factory=list)  # one for each of summary.attachments
    root: Part | None = None
    has_all_files: bool = False
    attached_message: Part | None = None  # a mail that this one forwards as a file
    attached_forward: str = ""  # and its text
    bodies: list[Body] = field(default_factory=list)  # all that a person can see, whichever of them gave `text`
    original: str = ""  # the words of the mail that it answers, for whoever wants its reply_text

    @property
    def html(self) -> str | None:
        return self.body.html if self.body else None


def read(raw: bytes, content: Content, depth: Depth, place: Place = NOWHERE) -> Mail:
    if depth == "nothing":
        return Mail(Summary(damage="too_complex", unparsed="headers"))
    if depth == "whole" and content == "full":
        return parse(raw, place)
    headers, body_start = Splitter().headers(raw)
    summary = _summarise(headers, place)
    if content == "full":  # the unread body still tells this mail from another with the same headers
        summary.damage = "too_complex"
        Unparsed.PARTS.note_in(summary)
        summary.fingerprint = fingerprint.of(
            headers, summary, [], hashlib.sha256(memoryview(raw)[body_start:]).hexdigest()
        )
    else:
        summary.fingerprint = fingerprint.of(headers, summary, [])
    correspondent.note_in(summary, headers, place)
    summary_limit.shorten(summary)
    return Mail(summary, headers)


def parse(raw: bytes, place: Place = NOWHERE) -> Mail:
    splitter = Splitter()
    root = splitter.message(raw)
    headers, summary, body = root.headers, _summarise(root.headers, place), Body(root)
    own_damage = splitter.damage or (None if headers.fields or not raw.strip() else "bad_structure")
    files, text = Attachments(splitter, root, body), body.text
    summary.attachments = files.listed
    summary.fingerprint = fingerprint.of_whole(headers, summary, files.listed[: files.outer_count], text, body.html)
    summary.bounce = bounce.read(root, summary.sender, text, summary.auto_reply)
    summary.auto_reply |= summary.bounce is not None
    summary.encrypted = files.is_encrypted or envelopes.is_pgp_encrypted(root, text)
    shown = root
    bodies = [body, *map(Body, files.unwrapped)]
    if unwrapped := [part for part, inner in zip(files.unwrapped, bodies[1:], strict=True) if inner.adds_to(text)]:
        shown = Part.holding([root, *unwrapped])
        body = Body(shown)
        text = body.text
    opening = " ".join(piece.opening(5 * SNIPPET_LENGTH) for piece in body.pieces[:5])
    summary.snippet = " ".join(opening.split())[:SNIPPET_LENGTH]
    summary.damage = files.damage or body.damage or own_damage or summary.damage
    summary.invitation = invitation.read(files.own_calendar)
    summary.forwarded, attached = _forwarded(summary, root, body, files.first_message)
    correspondent.note_in(summary, headers, place)
    attached_forward = ""
    if attached:
        bodies.append(Body(attached))
        attached_forward = forward.as_text(attached.headers, bodies[-1].text)
    max(one.unparsed for one in bodies).note_in(summary)
    if splitter.damage == "too_complex" or not files.is_whole:
        Unparsed.PARTS.note_in(summary)
    summary_limit.shorten(summary)
    parts = files.parts[: len(summary.attachments)]
    has_all_files = "too_complex" not in (files.damage, splitter.damage) and parts == files.parts
    return Mail(summary, headers, body, text, parts, shown, has_all_files, attached, attached_forward, bodies)


def _forwarded(summary: Summary, root: Part, body: Body, attached: Part | None) -> tuple[Forwarded | None, Part | None]:
    """With the forwarded mail, if it is attached."""
    if summary.auto_reply or root.content_type in ("multipart/report", "multipart/digest"):
        return None, None
    found = forward.inline(summary, body.text_with_quotes)
    if attached is None or (found and found.sender) or subject.prefix_of(summary.subject) == "reply":
        return found, None
    return forward.attached(attached.headers), attached


def header_block(headers: Iterable[tuple[str, str]]) -> bytes:
    """Gmail's `metadata` format as the head of a message."""
    return "".join(f"{name}: {' '.join(value.split())}\r\n" for name, value in headers).encode() + b"\r\n"


def _summarise(headers: Headers, place: Place) -> Summary:
    authors = headers.addresses("from")
    sender = authors[0] if authors else Address(headers.text("from"), "") if headers.first("from") else None
    summary = Summary(
        subject=headers.text("subject"),
        sender=sender,
        original_from=_original_sender(headers, sender, place.own_domains),
        to=headers.addresses("to"),
        cc=headers.addresses("cc"),
        bcc=headers.addresses("bcc"),
        reply_to=headers.addresses("reply-to"),
        delivered_to=headers.addresses("delivered-to"),
        date=headers.date(),
        message_id=next(iter(headers.message_ids("message-id")), None),
        in_reply_to=next(iter(headers.message_ids("in-reply-to")), None),
        references=headers.message_ids("references")[-MAX_LISTED:],
        auto_reply=automatic.is_auto_reply(headers),
        list_mail=automatic.is_list_mail(headers),
        authentication=None if place.is_sent else authentication.read(headers, authors),
    )
    if not headers.is_whole:
        summary.damage = "too_complex"
        summary.unparsed = "headers"
    elif UNDECODED in summary.subject or (sender and UNDECODED in sender.name):
        summary.damage = "bad_encoding"
    return summary


def _original_sender(headers: Headers, sender: Address | None, own_domains: Collection[str]) -> Address | None:
    """Anyone can write these headers, so they are believed only of the team's own groups."""
    if not sender or domain_of(sender.address) not in own_domains:
        return None
    named = headers.addresses("x-original-from") or headers.addresses("x-original-sender")
    return named[0] if named and named[0].address.lower() != sender.address.lower() else None
