"""Decides whether a destination gets an event: for new mail, for both kinds of replay, and for a preview.

It only reads. `events.record` writes what follows from a decision.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gmaild.mail import query
from gmaild.model import Message
from gmaild.notes import Note
from gmaild.problems import Problem
from gmaild.store.delivery import claims, deliveries, remembered
from gmaild.store.delivery.claims import Claim
from gmaild.store.delivery.routes import Route
from gmaild.store.mail import bodies, conversations
from gmaild.store.mail.matching import MessageMatcher
from gmaild.store.transaction import Sql

ANNOUNCEMENTS = ("message.added", "message.fetched")


@dataclass
class EventSubject:
    """The message that an event is about."""

    key: int
    mailbox: int
    message: Message
    change: str = ""  # tells one of its changes from another
    words: Sequence[str] | None = None  # its columns in the index, if they are at hand
    before: Message | None = None  # as it was, if its labels have changed

    def matcher(self, sql: Sql, now: float, version: Message | None = None) -> MessageMatcher:
        if self.words is None:
            self.words = bodies.words(sql, self.key)
        return MessageMatcher(sql, version or self.message, self.words, now)


class Decision(NamedTuple):
    verdict: Literal["send", "doubt", "filtered", "duplicate"]  # what is in doubt becomes a dead letter
    why: Note | Problem | None = None
    claim_key: str | None = None  # under which the destination gets this mail only once
    claim: Claim | None = None  # of the copy that was sent before
    is_late_arrival: bool = False  # in place of this event, the destination gets a message.added of its own

    @property
    def is_wanted(self) -> bool:
        return self.verdict in ("send", "doubt")


def decide(
    sql: Sql,
    route: Route,
    event_type: str,
    about: EventSubject | None,
    now: float,
    counts_as_duplicate: Callable[[Claim], bool] = lambda claim: True,
) -> Decision:
    """Decides for a route that covers the event's mailbox. A replay narrows `counts_as_duplicate`."""
    if now >= route.until:
        return Decision("filtered", Note("discarded_removed"))
    is_late = about is not None and _may_be_late_arrival(sql, route, event_type, about)
    if not (is_late or event_type in route.types or (route.sends_each_mail_once and event_type == "message.fetched")):
        return Decision("filtered", Note.of("type_not_listed", type=event_type))
    if about is None:
        return Decision("send")
    if about.message.content == "unavailable" and route.waits_for_content:
        return Decision("filtered", Note("content_to_come"))
    if route.reminder and conversations.role_of(about.message) != conversations.Role.ASKS:
        return Decision("filtered", Note("waits_for_nothing"))
    objection = about.matcher(sql, now).objection(route.clauses) if route.query else None
    if objection and _is_later_mail(sql, route, event_type, about):
        clauses = [(text, query.as_if_labelled(clause)) for text, clause in route.clauses]
        objection = about.matcher(sql, now).objection(clauses)
    if isinstance(objection, Note):
        return Decision("filtered", objection)
    if is_late and about.before and route.query:
        was_met = about.matcher(sql, now, about.before).judge(route.query)
        if was_met or (was_met is None and objection):  # the label has changed nothing
            return Decision("filtered")
    key = _claim_key(route, about)
    claim = claims.find(sql, route.destination, key) if key else None
    announces = is_late or event_type in ANNOUNCEMENTS
    if claim and _stands_for(claim, announces=announces, is_sure=not objection) and counts_as_duplicate(claim):
        return Decision("duplicate", objection, key, claim, is_late)
    return Decision("doubt" if objection else "send", objection, key, claim, is_late)


def _is_later_mail(sql: Sql, route: Route, event_type: str, about: EventSubject) -> bool:
    """Gmail gives a later reply none of its thread's labels, and it must still reach its ticket."""
    conversation = about.message.conversation_id if route.remembers and event_type in ANNOUNCEMENTS else None
    return conversation is not None and remembered.is_known(sql, conversation, route.destination)


def _may_be_late_arrival(sql: Sql, route: Route, event_type: str, about: EventSubject) -> bool:
    if event_type == "message.changed":
        return route.follows_labels
    if event_type != "message.fetched" or "message.added" not in route.types:
        return False
    return route.waits_for_content and not deliveries.was_sent_placeholder(
        sql, route.destination, about.mailbox, about.message.id
    )


def _claim_key(route: Route, about: EventSubject) -> str | None:
    """Names the mail, if the destination could otherwise get it twice: as another copy, or by another label."""
    if route.once_per_mail and about.message.fingerprint:
        return about.message.fingerprint
    if route.follows_labels:
        return hashlib.sha256(f"{about.message.mailbox} {about.message.id}".encode()).hexdigest()[:32]
    return None


def _stands_for(claim: Claim, *, announces: bool, is_sure: bool) -> bool:
    """Says whether the claim makes this event needless. One that is withheld may never go, one in doubt gives way to a
    sure match, and a change to one copy's labels does not stand for the arrival of another."""
    gives_way = claim.state == "withheld" or (claim.is_in_doubt and is_sure)
    return not gives_way and (claim.announces or not announces)
