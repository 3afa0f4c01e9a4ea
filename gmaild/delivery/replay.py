"""Sends a destination the mail that is already stored: oldest first, a page at a time, in a lane of its own."""

from functools import partial

from msgspec.structs import replace

from gmaild.mail import query
from gmaild.store.database import Database
from gmaild.store.delivery import destinations, events
from gmaild.store.delivery.destinations import Replay
from gmaild.store.delivery.events import About
from gmaild.store.delivery.routes import Route
from gmaild.store.mail import messages, search
from gmaild.store.mail.search import Bookmark
from gmaild.store.readers import Readers
from gmaild.store.transaction import Transaction

MESSAGES_PER_PAGE = 100


def _wanted(text: str, route: Route) -> query.Query:
    return query.All((query.parse(text), route.query or query.EVERYTHING))


class StoredMail:
    def __init__(self, db: Database, readers: Readers, destination: int) -> None:
        self._db = db
        self._readers = readers
        self._destination = destination
        self.replay: Replay | None = None

    async def begin(self, text: str, route: Route, mailboxes: frozenset[str] | None, now: float) -> int:
        """Takes the place of one under way. Gives the number of messages that match."""
        total, newest_key = await self._readers.read(search.count, _wanted(text, route), mailboxes, now)
        await self._db.write(self._save, Replay(text, now, newest_key, total) if total else None)
        return total

    async def line_up_more(self, route: Route, mailboxes: frozenset[str] | None) -> None:
        if replay := self.replay:
            wanted = _wanted(replay.query, route)
            page = await self._readers.read(
                search.oldest_first, wanted, mailboxes, replay.began_at, replay.position, MESSAGES_PER_PAGE
            )
            await self._db.write(self._line_up, replay, route, page)

    def _line_up(self, tx: Transaction, replay: Replay, route: Route, page: list[Bookmark]) -> None:
        if destinations.load(tx.sql, self._destination)[1] != replay:  # another has begun meanwhile
            return
        keys = [key for _, key in page if key <= replay.newest_key]  # later mail is announced in the usual way
        for found in filter(None, (messages.with_owner(tx.sql, key) for key in keys)):
            events.append_stored(tx, route, found.owner, About(found.key, found.message))
        self._save(tx, replace(replay, done=replay.done + len(keys), position=tuple(page[-1])) if page else None)

    def _save(self, tx: Transaction, replay: Replay | None) -> None:
        destinations.save_replay(tx, self._destination, replay)
        tx.on_commit(partial(setattr, self, "replay", replay))
