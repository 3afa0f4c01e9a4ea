"""Decides whether a destination gets an event. It only reads: `events` writes what follows from a decision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gmaild.model import Message
from gmaild.store.delivery import claims
from gmaild.store.delivery.claims import Claim
from gmaild.store.delivery.routes import Route
from gmaild.store.mail import bodies
from gmaild.store.mail.matching import Candidate
from gmaild.store.transaction import Sql

ANNOUNCEMENTS = ("message.added", "message.fetched")


@dataclass
class About:
    """The message that an event is about."""

    key: int
    message: Message
    change: str = ""  # tells one of its changes from another
    words: Sequence[str] | None = None  # its columns in the index, if they are at hand

    def candidate(self, sql: Sql, now: float) -> Candidate:
        if self.words is None:
            self.words = bodies.words(sql, self.key)
        return Candidate(sql, self.message, self.words, now)


class Decision(NamedTuple):
    verdict: Literal["send", "filtered", "duplicate"]
    claim: Claim | None = None  # of the copy that was sent before


def decide(
    sql: Sql,
    route: Route,
    event_type: str,
    about: About | None,
    now: float,
    stands_for_it: Callable[[Claim], bool] = lambda claim: True,
) -> Decision:
    """For a route that covers the event's mailbox. A replay narrows `stands_for_it`, so as to send a mail again."""
    if event_type not in route.types or now >= route.until:
        return Decision("filtered")
    if about is None:
        return Decision("send")
    if route.query is not None and not about.candidate(sql, now).passes(route.query):
        return Decision("filtered")
    fingerprint = about.message.fingerprint if route.once_per_mail else None
    claim = claims.find(sql, route.destination, fingerprint) if fingerprint else None
    # A change to one copy's labels does not stand for the arrival of another.
    is_duplicate = claim and (claim.announces or event_type not in ANNOUNCEMENTS) and stands_for_it(claim)
    return Decision("duplicate" if is_duplicate else "send", claim)
