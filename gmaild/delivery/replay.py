"""Sends a destination the past: kept events again, or stored mail, oldest first and in a lane of its own."""

from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from gmaild.delivery.sender import Envelope, decode_envelope
from gmaild.mail import query
from gmaild.registry.entries import DestinationEntry
from gmaild.store.database import Database
from gmaild.store.delivery import claims, deliveries, destinations, events
from gmaild.store.delivery.claims import Claim
from gmaild.store.delivery.destinations import Replay
from gmaild.store.delivery.routes import Route
from gmaild.store.delivery.routing import ANNOUNCEMENTS, About
from gmaild.store.mail import messages, search
from gmaild.store.mail.search import Bookmark
from gmaild.store.readers import Readers
from gmaild.store.transaction import Logged, Transaction

MESSAGES_PER_PAGE = 100
EVENTS_PER_PAGE = 500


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
    """Gives the number that it put in line."""
    route, last, count = entry.route, db.tail.last_seq, 0
    wanted, sent = events.Filter(route.types, mailboxes, route.query), dict[str, bool]()
    while after < last:
        page = await readers.read(events.read, after, wanted, now, EVENTS_PER_PAGE)
        envelopes = ((event, decode_envelope(event.body)) for event in page.events if event.seq <= last)
        chosen = [(event, envelope) for event, envelope in envelopes if envelope.data.destination != entry.name]
        lined_up, sent = await db.write(_line_up_events, route, mailboxes, chosen, sent, dry_run)
        after, count = last if page.is_last else page.next_after, count + lined_up
    return count


def _line_up_events(
    tx: Transaction,
    route: Route,
    mailboxes: frozenset[str] | None,
    page: list[tuple[Logged, Envelope]],
    sent_before: Mapping[str, bool],
    dry_run: bool,
) -> tuple[int, dict[str, bool]]:
    """With once_per_mail, each mail goes once, as the copy that was sent before if that is still stored.

    `sent_before` and the result say, by fingerprint, whether what this replay sent of a mail announces it."""
    chosen, sent = [], dict(sent_before)
    for event, envelope in page:
        message, announces = envelope.data.message, event.type in ANNOUNCEMENTS
        if route.once_per_mail and message and (fingerprint := message.fingerprint):
            claim = claims.find(tx.sql, route.destination, fingerprint)
            claim = claim if claim and (claim.announces or not announces) else None
            is_this_copy = claim and claim[:2] == (event.mailbox, message.id)
            is_another_copy = (
                claim and not is_this_copy and search.finds(tx.sql, *claim[:2], query.EVERYTHING, mailboxes, tx.now)
            )
            if is_another_copy or (fingerprint in sent and (sent[fingerprint] or not announces)):
                continue
            sent[fingerprint] = announces
            if not (is_this_copy or dry_run):
                claims.take(tx, route.destination, fingerprint, Claim(event.mailbox, message.id, event.seq, announces))
        chosen.append(event)
    if not dry_run:
        deliveries.replay(tx, route.destination, chosen, route.needs_content)
    return len(chosen), sent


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
            mailboxes = None if replay.mailboxes == "all" else replay.mailboxes or covered_now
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
        wanted, sent = _wanted(replay.query, route), 0

        def in_replay(claim: Claim) -> bool:
            return search.finds(tx.sql, claim.mailbox, claim.message_id, wanted, mailboxes, replay.began_at)

        keys = [key for _, key in page if key <= replay.newest_key]  # later mail is announced in the usual way
        for found in filter(None, (messages.with_owner(tx.sql, key) for key in keys)):
            sent += events.append_stored(tx, route, found.owner, About(found.key, found.message), in_replay)
        self._save(tx, replace(replay, done=replay.done + sent, position=tuple(page[-1])) if page else None)

    def _save(self, tx: Transaction, replay: Replay | None) -> None:
        destinations.save_replay(tx, self._destination, replay)
        tx.on_commit(partial(setattr, self, "replay", replay))
