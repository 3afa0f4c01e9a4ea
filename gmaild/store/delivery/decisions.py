"""Decides whether a destination gets an event: for new mail, for both kinds of replay, and for a preview.

It only reads. `events.record` writes what follows from a decision.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gmaild.model import Message
from gmaild.notes import Note
from gmaild.problems import Problem
from gmaild.store.delivery import claims
from gmaild.store.delivery.claims import Claim
from gmaild.store.delivery.routes import Route
from gmaild.store.mail import bodies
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

    def matcher(self, sql: Sql, now: float) -> MessageMatcher:
        if self.words is None:
            self.words = bodies.words(sql, self.key)
        return MessageMatcher(sql, self.message, self.words, now)


class Decision(NamedTuple):
    verdict: Literal["send", "doubt", "filtered", "duplicate"]  # what is in doubt becomes a dead letter
    why: Note | Problem | None = None
    claim_key: str | None = None  # under which the destination gets this mail only once
    claim: Claim | None = None  # of the copy that was sent before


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
    if event_type not in route.types:
        return Decision("filtered", Note.of("type_not_listed", type=event_type))
    if about is None:
        return Decision("send")
    if route.query and about.message.content == "unavailable":
        return Decision("filtered", Note("content_to_come"))
    objection = about.matcher(sql, now).objection(route.clauses) if route.query else None
    if isinstance(objection, Note):
        return Decision("filtered", objection)
    key = about.message.fingerprint if route.once_per_mail else None
    claim = claims.find(sql, route.destination, key) if key else None
    if claim and _stands_for(claim, event_type) and counts_as_duplicate(claim):
        return Decision("duplicate", claim.as_note, key, claim)
    return Decision("doubt" if objection else "send", objection, key, claim)


def _stands_for(claim: Claim, event_type: str) -> bool:
    """Says whether the claim makes this event needless. One that is withheld may never go, and a change to one copy's
    labels does not stand for the arrival of another."""
    return claim.state != "withheld" and (claim.announces or event_type not in ANNOUNCEMENTS)
