"""Finds the person outside the team that a mail is from or to. All of it is only the mail's word."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gmaild.mail import automatic
from gmaild.mail.addresses import canonical, domain_of, without_plus
from gmaild.mail.headers import Headers
from gmaild.model import Address, Direction, Summary

_UNATTENDED = re.compile(r"no[-_.]?reply|do[-_.]?not[-_.]?reply|^(?:mailer-daemon|postmaster|notifications?)@")
_SENDS_FORMS = re.compile(r"(?:web|contact)?forms?(?:[-_.]\w+)?@|submissions?@|website@|wordpress@|www(?:-data)?@")


class Place(NamedTuple):
    """What reading a message needs to know of where it is."""

    mailbox: str = ""
    own_domains: frozenset[str] = frozenset()
    is_sent: bool = False

    def is_mailbox(self, person: Address) -> bool:
        return canonical(without_plus(person.address)) == canonical(self.mailbox)

    def is_ours(self, person: Address) -> bool:
        return domain_of(person.address) in self.own_domains or self.is_mailbox(person)

    def first_outsider(self, people: Iterable[Address | None]) -> Address | None:
        return next((one for one in people if one and "@" in one.address and not self.is_ours(one)), None)


def find(summary: Summary, place: Place, *, is_from_a_machine: bool = False) -> tuple[Address | None, Direction]:
    author = summary.original_from or summary.sender
    recipients = [*summary.to, *summary.cc, *summary.bcc]
    was_only_sent = place.is_sent and not any(map(place.is_mailbox, recipients))
    is_ours = place.is_sent or bool(author and place.is_ours(author))
    if not was_only_sent and not summary.original_from and (visitor := place.first_outsider(summary.reply_to)):
        address = author.address.lower() if author else ""
        if is_ours or is_from_a_machine or _UNATTENDED.search(address) or _SENDS_FORMS.match(address):
            return visitor, "incoming"
    if not is_ours:
        return place.first_outsider([author]), "incoming"
    if recipient := place.first_outsider(recipients):
        return recipient, "outgoing"
    passed_on = place.first_outsider([summary.forwarded.sender]) if summary.forwarded and not was_only_sent else None
    return passed_on, "incoming" if passed_on else "internal"


def note_in(summary: Summary, headers: Headers, place: Place) -> None:
    """Sets the correspondent, and whether the mail is automatic. Call it once all else has been read."""
    is_from_a_machine = automatic.is_from_a_machine(headers)
    person, summary.direction = find(summary, place, is_from_a_machine=is_from_a_machine)
    summary.correspondent = person
    author = summary.original_from or summary.sender
    is_form = summary.direction == "incoming" and person is not author and person in summary.reply_to
    is_machines_own = is_from_a_machine and (not is_form or "x-loop" in headers or _is_for_a_ticket(person, place))
    if is_machines_own and ("x-loop" in headers or bool(summary.sender and place.is_mailbox(summary.sender))):
        summary.auto_reply = True
    writer = person if summary.direction == "incoming" else author
    is_unattended = bool(writer and _UNATTENDED.search(writer.address.lower()))
    is_newsletter = summary.list_mail and not _came_through_own_group(headers, place)
    summary.automatic = summary.auto_reply or is_machines_own or is_unattended or is_newsletter


def _is_for_a_ticket(reply_to: Address | None, place: Place) -> bool:
    """A desk asks for replies at an address such as support+id13@ its own domain."""
    return bool(reply_to and reply_to.address.lower().startswith(f"{place.mailbox.partition('@')[0]}+"))


def _came_through_own_group(headers: Headers, place: Place) -> bool:
    domain = headers.first("list-id").rpartition("<")[2].rstrip("> ").partition(".")[2].lower()
    return "x-google-group-id" in headers and domain in place.own_domains
