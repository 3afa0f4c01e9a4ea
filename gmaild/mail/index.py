"""What the search index holds for a message.

Beside its words it holds marks: words that no mail can contain, for an exact address, a domain, or a fact such as being
a bounce. So the new operators need no new column, and no rebuilding of the index.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator

from gmaild.mail import authentication, forward
from gmaild.mail.addresses import canonical, domain_of, in_ascii, other_spellings, without_plus, written_in
from gmaild.mail.decoding import decode_words
from gmaild.mail.headers import Headers
from gmaild.mail.parse import Mail
from gmaild.mail.unparsed import Unparsed
from gmaild.mail.words import MARK, fold, single_spaced
from gmaild.model import Address, Summary

COLUMNS = ("from", "to", "cc", "deliveredto", "subject", "filename", "body")
ROLES = ("from", "to", "cc", "bcc", "deliveredto", "replyto", "forwarded")
MAX_HEADER_CHARACTERS = 200_000  # of each column but the body
MAX_BODY_CHARACTERS = 2_000_000
MAX_DOMAIN_LABELS = 8
MAX_MENTIONS = 20_000
_WORD = re.compile(r"[^\W_]+")


def exact(field: str, value: str) -> str:
    return MARK + hashlib.blake2b(f"{field} {in_ascii(value)}".encode(), digest_size=10).hexdigest()


def fact(name: str) -> str:
    return f"{MARK}is{name}"


def is_one_mark(folded: str) -> bool:
    return folded.startswith(MARK) and folded[1:].isascii() and folded[1:].isalnum()


def words_of(field: str, text: str) -> str:
    """For a field that has no column."""
    return " ".join(f"{MARK}{field}{word}" for word in _WORD.findall(fold(text)))


def mentions(folded: str) -> list[str]:
    """Makes a mark for each address that is written in a text. It stops at one more than MAX_MENTIONS."""
    found: dict[str, None] = {}
    for address in written_in(folded):
        found |= dict.fromkeys((address, without_plus(address)))
        if len(found) > MAX_MENTIONS:
            break
    return [exact("mention", address) for address in found]


def participants(summary: Summary) -> dict[str, list[Address]]:
    senders = [entry for entry in (summary.sender, summary.original_from) if entry]
    forwarded = [summary.forwarded.sender] if summary.forwarded and summary.forwarded.sender else []
    forwarded = [entry for entry in forwarded if entry.address]
    each = (senders, summary.to, summary.cc, summary.bcc, summary.delivered_to, summary.reply_to, forwarded)
    return dict(zip(ROLES, each, strict=True))


def columns(mail: Mail, mailbox: str) -> list[str]:
    """Makes the words of each of COLUMNS. What does not fit is noted in the mail's summary."""
    summary = mail.summary

    def within(limit: int, text: str, beyond: Unparsed) -> str:
        if len(text) > limit:
            beyond.note_in(summary)
        return text[:limit]

    def header(name: str) -> str:
        return decode_words(within(MAX_HEADER_CHARACTERS, " ".join(mail.headers.all(name)), Unparsed.HEADERS))

    def people(name: str, entries: list[Address]) -> str:
        return " ".join([header(name), *(other for entry in entries for other in other_spellings(entry.address))])

    def folded(text: str, limit: int = MAX_HEADER_CHARACTERS, beyond: Unparsed = Unparsed.HEADERS) -> str:
        return within(2 * limit, fold(within(limit, text, beyond)), beyond)  # one character can fold into eighteen

    original = f" {summary.original_from.name} {summary.original_from.address}" if summary.original_from else ""
    failed = [one.address for one in summary.bounce.recipients] if summary.bounce else []
    body = "\n".join(filter(None, (header("reply-to"), header("bcc"), *failed, *_texts(mail))))
    words = [
        folded(people("from", [summary.sender] if summary.sender else []) + original),
        folded(people("to", summary.to)),
        folded(people("cc", summary.cc)),
        folded(header("delivered-to")),
        folded(header("subject")),
        folded(" ".join(file.filename or file.save_as for file in summary.attachments), beyond=Unparsed.PARTS),
        folded(body, MAX_BODY_CHARACTERS, Unparsed.TEXT),
    ]
    without_column = (("bcc", "bcc"), ("replyto", "reply-to"), ("list", "list-id"))
    marks = [words_of(field, header(name)) for field, name in without_column if name in mail.headers]
    marks += [words_of("forwarded", f"{one.name} {one.address}") for one in participants(summary)["forwarded"]]
    mentioned = mentions(" ".join(words))
    if len(mentioned) > MAX_MENTIONS:
        Unparsed.TEXT.note_in(summary)
    marks += mentioned
    marks += dict.fromkeys(_marks(mail, canonical(mailbox)))
    words[COLUMNS.index("deliveredto")] += f" {' '.join(marks)}"
    return words


def _texts(mail: Mail) -> Iterable[str]:
    """Lists each version of the body once, however its lines are broken."""
    if not mail.bodies:
        return [mail.text or ""]
    head = forward.as_text(mail.attached_message.headers, "") if mail.attached_message else ""
    versions = [head, *(text for body in mail.bodies for text in body.versions())]
    return dict.fromkeys(map(single_spaced, versions))


def columns_of_summary(summary: Summary, mailbox: str) -> list[str]:
    """For mail that is left only in an event, where its snippet stands in for its text."""
    people = {
        "from": [summary.sender] if summary.sender else [],
        "to": summary.to,
        "cc": summary.cc,
        "bcc": summary.bcc,
    }
    lines = [f"{name}: {', '.join(f'{one.name} {one.address}' for one in each)}" for name, each in people.items()]
    headers = Headers("\n".join([*lines, f"subject: {summary.subject}"]).encode())
    return columns(Mail(summary, headers, text=summary.snippet), mailbox)


def _marks(mail: Mail, mailbox: str) -> Iterator[str]:
    summary = mail.summary
    for role, entries in participants(summary).items():
        for entry in entries:
            for address in dict.fromkeys((entry.address, without_plus(entry.address))):
                yield exact(role, address)
                if "." in (local := address.rpartition("@")[0]):
                    yield exact(role, f"{local}@")
            if canonical(without_plus(entry.address)) == mailbox:
                yield exact(role, "me")
        for labels in {tuple(domain_of(entry.address).split(".")[-MAX_DOMAIN_LABELS:]) for entry in entries}:
            yield from (exact(role, "@" + ".".join(labels[start:])) for start in range(len(labels)))
    if summary.message_id:
        yield exact("rfc822msgid", summary.message_id.strip("<>"))
    facts: dict[str, object] = {
        "bounce": summary.bounce,
        "autoreply": summary.auto_reply,
        "list": summary.list_mail,
        "forward": summary.forwarded,
        "invitation": summary.invitation,
        "verified": is_verified(summary),
        "vouched": authentication.is_vouched_for_by_a_group(mail.headers, summary),
    }
    yield from (fact(name) for name, holds in facts.items() if holds)


def is_verified(summary: Summary) -> bool:
    """`from:` matches `original_from` too, of whom Gmail's verdict says nothing: a colleague could write it."""
    is_proved = summary.authentication and summary.authentication.verified and summary.unparsed != "headers"
    return bool(is_proved and not summary.original_from)
