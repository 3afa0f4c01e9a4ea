"""Sends a destination the past: kept events again, or stored mail, oldest first and in a lane of its own."""

from collections.abc import Mapping
from functools import partial

import msgspec
from msgspec.structs import replace

from gmaild.delivery.sender import WITH_CONTENT, decode_envelope
from gmaild.mail import query
from gmaild.model import Message
from gmaild.registry.entries import DestinationEntry
from gmaild.store.database import Database
from gmaild.store.delivery import deliveries, destinations, events
from gmaild.store.delivery.claims import Claim
from gmaild.store.delivery.decisions import ANNOUNCEMENTS, Decision, EventSubject, decide
from gmaild.store.delivery.destinations import Replay
from gmaild.store.delivery.routes import Route
from gmaild.store.mail import messages, search
from gmaild.store.mail.search import Bookmark
from gmaild.store.readers import Readers
from gmaild.store.transaction import Logged, MailboxRef, Sql, Transaction

MESSAGES_PER_PAGE = 100
EVENTS_PER_PAGE = 500


class _MessageData(msgspec.Struct):
    message: Message
    added: set[str] = set()
    removed: set[str] = set()


class _MessageEvent(msgspec.Struct):
    data: _MessageData


def _wanted(text: str, route: Route) -> query.Query:
    return query.All((query.parse(text), route.query or query.EVERYTHING))


async def replay_events(
    db: Database,
    readers: Readers,
    entry: DestinationEntry,
    mailboxes: frozenset[str] | None,
    after: int,
    now: float,
    *,
    dry_run: bool,
) -> int:
    """Returns the number of events that it put in line."""
    last = db.tail.last_seq
    count = 0
    sent: dict[str, bool] = {}
    may_lead_to_a_late_arrival = (
        ["message.fetched", "message.changed"] if entry.route.follows_labels else ["message.fetched"]
    )
    wanted = events.Filter(entry.route.types.union(may_lead_to_a_late_arrival), mailboxes)
    while after < last:
        page = await readers.read(events.read, after, wanted, now, EVENTS_PER_PAGE)
        kept = [
            one for one in page.events if one.seq <= last and decode_envelope(one.body).data.destination != entry.name
        ]
        lined_up, sent = await db.write(_line_up_events, entry.route, mailboxes, kept, sent, dry_run)
        count += lined_up
        after = last if page.is_last else page.next_after
    return count


def _line_up_events(
    tx: Transaction,
    route: Route,
    mailboxes: frozenset[str] | None,
    page: list[Logged],
    sent_before: Mapping[str, bool],
    dry_run: bool,
) -> tuple[int, dict[str, bool]]:
    """Puts in line those that the destination wants now. A mail that goes once goes as the copy that was sent before.

    `sent_before` and the result say, for each such mail, whether what this replay sent of it announces it."""
    count = 0
    sent = dict(sent_before)
    for event in page:
        about = _subject_of(tx.sql, event)
        decision = _decide_again(tx, route, mailboxes, event, about)
        announces = decision.is_late_arrival or event.type in ANNOUNCEMENTS
        key = decision.claim_key
        if not decision.is_wanted or (key in sent and (sent[key] or not announces)):
            continue
        if key:
            sent[key] = announces
        count += 1
        if dry_run:
            continue
        if about and decision.is_late_arrival:
            events.append_late_arrival(tx, MailboxRef(event.mailbox, about.message.mailbox), about, [(route, decision)])
        elif lane := events.record(tx, route, event.mailbox, event, about, decision):
            tx.commit.rewound.add(lane)
    return count, sent


def _subject_of(sql: Sql, event: Logged) -> EventSubject | None:
    """Finds an event's message as it is stored now, or else as the event has it, with the key 0."""
    if event.type not in WITH_CONTENT:
        return None
    told = msgspec.json.decode(event.body, type=_MessageEvent).data
    found = messages.locate(sql, event.mailbox, told.message.id)
    if not found or told.message.content == "unavailable":
        return EventSubject(found.key if found else 0, event.mailbox, told.message)
    about = EventSubject(found.key, event.mailbox, found.message)
    if event.type == "message.changed":
        labels = (set(found.message.labels) - told.added) | told.removed
        about.before = messages.with_labels(sql, event.mailbox, found.message, labels)
    return about


def _decide_again(
    tx: Transaction, route: Route, mailboxes: frozenset[str] | None, event: Logged, about: EventSubject | None
) -> Decision:
    def is_another_copy(claim: Claim) -> bool:
        is_this_copy = about and claim.is_of(event.mailbox, about.message.id)
        return not is_this_copy and search.finds(tx.sql, *claim[:2], query.EVERYTHING, mailboxes, tx.now)

    if route.query and about and not about.key:  # its words are gone, so no query can be judged
        return Decision("filtered")
    if route.query and event.type == "message.deleted":  # likewise, but this was decided while they were there
        was_wanted = deliveries.state_of(tx.sql, route.destination, event.seq) not in (None, "duplicate")
        return Decision("send" if was_wanted else "filtered")
    return decide(tx.sql, route, event.type, about, tx.now, is_another_copy)


class StoredMail:
    def __init__(self, db: Database, readers: Readers, destination: int) -> None:
        self._db = db
        self._readers = readers
        self._destination = destination
        self.replay: Replay | None = None

    async def plan(self, text: str, route: Route, mailboxes: frozenset[str] | None, now: float) -> Replay:
        total, newest_key = await self._readers.read(
            search.count, _wanted(text, route), mailboxes, now, copies_as_one=route.once_per_mail
        )
        return Replay(text, now, newest_key, total, mailboxes="all" if mailboxes is None else mailboxes)

    async def begin(self, replay: Replay) -> None:
        """It takes the place of one under way."""
        await self._db.write(self._save, replay if replay.total else None)

    async def line_up_more(self, route: Route, covered_now: frozenset[str] | None) -> None:
        """The mail of a mailbox that has left the destination meanwhile is lined up too, as withheld."""
        if replay := self.replay:
            mailboxes = None if replay.mailboxes == "all" else replay.mailboxes
            wanted = _wanted(replay.query, route)
            page = await self._readers.read(
                search.oldest_first, wanted, mailboxes, replay.began_at, replay.position, MESSAGES_PER_PAGE
            )
            await self._db.write(self._line_up, replay, route, mailboxes, page)

    def _line_up(
        self, tx: Transaction, replay: Replay, route: Route, mailboxes: frozenset[str] | None, page: list[Bookmark]
    ) -> None:
        if destinations.load(tx.sql, self._destination)[1] != replay:  # another has begun meanwhile
            return
        wanted = _wanted(replay.query, route)
        sent = 0

        def is_another_copy(about: EventSubject, claim: Claim) -> bool:
            is_this_copy = claim.is_of(about.mailbox, about.message.id)
            return not is_this_copy and search.finds(tx.sql, *claim[:2], wanted, mailboxes, replay.began_at)

        keys = [key for _, key in page if key <= replay.newest_key]  # later mail is announced in the usual way
        for found in filter(None, (messages.with_owner(tx.sql, key) for key in keys)):
            about = EventSubject(found.key, found.owner.key, found.message)
            decision = decide(tx.sql, route, "message.added", about, tx.now, partial(is_another_copy, about))
            events.append_stored(tx, route, found.owner, about, decision)
            sent += decision.is_wanted
        self._save(tx, replace(replay, done=replay.done + sent, position=tuple(page[-1])) if page else None)

    def _save(self, tx: Transaction, replay: Replay | None) -> None:
        destinations.save_replay(tx, self._destination, replay)
        tx.on_commit(partial(setattr, self, "replay", replay))
