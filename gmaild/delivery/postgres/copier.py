"""Brings PostgreSQL's rows in line with the store, one batch at a time, over one connection.

It follows the log of changes, and keeps its position in the transaction of the rows. Whenever that position cannot be
trusted, or what decides a mailbox's rows has changed, it compares that mailbox's ids and digests instead.
"""

from collections.abc import Mapping
from contextlib import aclosing
from typing import NamedTuple

from gmaild.delivery.destination import DeliveryResources
from gmaild.delivery.kinds.database import Postgres
from gmaild.delivery.postgres import ownership
from gmaild.delivery.postgres.refused_rows import RefusedRows
from gmaild.delivery.postgres.rows import RowMaker
from gmaild.delivery.postgres.tables import Mark, Row, RowKey, Tables
from gmaild.mail import query
from gmaild.model import Message
from gmaild.registry.entries import digest
from gmaild.registry.snapshot import Snapshot
from gmaild.runtime.clock import DAY, HOUR
from gmaild.store.delivery.routes import Route, updated
from gmaild.store.mail import change_log, mirrored
from gmaild.store.sync import mailboxes
from gmaild.sync.scans.verify import CopyDifferences

MESSAGES_PER_STEP = 400
COMPARED_EVERY = DAY  # which mends what someone has deleted by hand
COMPARED_EVERY_IF_MAIL_AGES = HOUR
NOT_COVERED = ""
COMPARE_AGAIN_SOON = 0.0  # as the time of the last comparison


class OutOfStep(Exception):
    """One of the two databases is not as the copier left it."""


class _Page(NamedTuple):
    places: list[RowKey]
    stored: dict[RowKey, Message]
    copied: dict[RowKey, str]  # digests
    in_doubt: set[RowKey]  # the query cannot be judged on these, so they neither gain a row nor lose one
    is_last: bool = False

    def is_unwanted(self, place: RowKey) -> bool:
        return place not in self.stored and place not in self.in_doubt


class Copier:
    def __init__(
        self, shared: DeliveryResources, table: Postgres, route: Route, tables: Tables, refused: RefusedRows
    ) -> None:
        self._shared = shared
        self._table = table
        self._route = route
        self._refused = refused
        self._clock = shared.clients.clock
        self._read = shared.readers.read
        self.tables = tables
        self._maker = RowMaker(shared.clients, shared.readers, frozenset(table.include), table.full_text)
        ages = query.has_age(route.query) if route.query else False
        self._compared_every = COMPARED_EVERY_IF_MAIL_AGES if ages else COMPARED_EVERY
        self._marks: dict[str, Mark] = {}  # of the mailboxes that this shard owns
        self._keys: dict[str, int] = {}  # of those that it covers
        self._planned_for: Snapshot | None = None
        self._plan_again_at = 0.0
        self.awaited: set[str] = set()  # mailboxes to compare again once they have caught up
        self.position = 0
        self.done, self.total = 0, 0  # messages, in the comparisons that are under way

    async def resume(self, *, takes_over: bool) -> None:
        owns = self._shared.registry.config.owns
        async with self.tables.transaction():
            await self.tables.prepare()
        async with self.tables.transaction():
            await ownership.claim(self._shared, self._table, self.tables, takes_over=takes_over)
            position = await self.tables.position()
            marks = await self.tables.marks()
        self._marks = {address: mark for address, mark in marks.items() if owns(address)}
        if position is None or await self._read(change_log.after, position, 0) is None:
            position = await self._shared.db.write(change_log.begin)
            async with self.tables.transaction():
                await self.tables.start_at(position)
                addresses = filter(owns, {*await self.tables.mailboxes(), *marks})
                self._marks = dict.fromkeys(addresses, Mark(NOT_COVERED, "", 0))
                await self.tables.save_marks(dict(self._marks))
        self.position = position

    async def step(self) -> bool:
        """True if there may be more to do. New changes go first, so that a long comparison does not delay them."""
        if caught_up := {address for address in self.awaited if not self._shared.is_catching_up(address)}:
            self.awaited -= caught_up
            self._plan_again_at = 0
        await self._plan()
        has_more = await self.follow_log()
        if refused := self._refused.take_due(MESSAGES_PER_STEP):
            page = await self._page(refused, {})
            for place in page.in_doubt:
                del self._refused.reasons[place]
            await self._write(page, [place for place in page.places if page.is_unwanted(place)], self.position, {})
        address = min((one for one, mark in self._marks.items() if mark.compared_through is not None), default=None)
        if address:
            await self._compare_some(address)
        else:
            self.done = self.total = 0
        return has_more or address is not None

    async def check(self) -> None:
        async with self.tables.transaction():
            if await self.tables.position() != self.position:
                raise OutOfStep

    async def delete(self, places: list[RowKey]) -> None:
        """Deletes the rows of mail that has been erased, without waiting for the log or a comparison to reach them."""
        for start in range(0, len(places), 10 * MESSAGES_PER_STEP):
            await self._commit([], places[start : start + 10 * MESSAGES_PER_STEP], self.position, {})

    async def _plan(self) -> None:
        """Begins a comparison of each mailbox whose settings have changed, or whose turn it is."""
        snapshot, config, now = self._shared.registry.snapshot, self._shared.registry.config, self._clock.now()
        if snapshot is self._planned_for and self._clock.monotonic() < self._plan_again_at:
            return
        self._keys = {
            address: key
            for address, key in (await self._read(mailboxes.keys)).items()
            if config.owns(address) and snapshot.routes.covers(self._route, address)
        }
        common = f"{self._maker.settings} {self._table.query} {config.sync.own_domains} {config.shard}"
        wanted = dict.fromkeys(self._marks, NOT_COVERED) | {
            one: digest(f"{key} {common}") for one, key in self._keys.items()
        }
        begun = {}
        for address, settings in wanted.items():
            mark = self._marks.get(address)
            is_due = mark and mark.compared_through is None and not 0 <= now - mark.compared_at < self._compared_every
            if not mark or mark.settings != settings or is_due:
                begun[address] = Mark(settings, "", now)
        if begun:
            await self._commit([], [], self.position, begun)
        if begun or not self._planned_for:
            under_way = ((self._keys.get(one, 0), mark.compared_through) for one, mark in self._marks.items())
            left = await self._read(
                mirrored.count_after, [(key, after) for key, after in under_way if after is not None]
            )
            self.total = self.done + left
        self._planned_for, self._plan_again_at = snapshot, self._clock.monotonic() + self._compared_every / 24

    async def follow_log(self) -> bool:
        """True if there may be more."""
        if (changes := await self._read(change_log.after, self.position, MESSAGES_PER_STEP)) is None:
            raise OutOfStep
        if not changes:
            return False
        if self._planned_for is not self._shared.registry.snapshot:  # so that a new mailbox's changes are not skipped
            await self._plan()
        addresses = {key: address for address, key in self._keys.items()}
        first_seqs: dict[RowKey, int] = {}
        for seq, key, message_id in changes:
            if key in addresses and message_id:
                first_seqs.setdefault((addresses[key], message_id), seq)
        page = await self._page(list(first_seqs), {})
        gone = [place for place in page.places if page.is_unwanted(place)]
        left_from = min(list(first_seqs.values())[len(page.places) :], default=changes[-1].seq + 1)
        taken = [change for change in changes if change.seq < left_from]
        whole = (addresses[key] for _, key, message_id in taken if message_id is None and key in addresses)
        await self._write(
            page, gone, taken[-1].seq, {one: self._marks[one]._replace(compared_through="") for one in whole}
        )
        return len(taken) < len(changes) or len(changes) == MESSAGES_PER_STEP

    async def _compare_some(self, address: str) -> None:
        mark = self._marks[address]
        is_catching_up = address in self._keys and self._shared.is_catching_up(address)
        page = await self._page_after(address, mark.compared_through or "")
        gone = [place for place in page.places if place in page.copied and page.is_unwanted(place)]
        if gone and is_catching_up:  # a restored store is about to fetch such mail again
            unknown = await self._read(mirrored.unknown, self._keys[address], address, [one for _, one in gone])
            gone = [place for place in gone if place[1] not in unknown]
            if unknown:
                mark = mark._replace(compared_at=COMPARE_AGAIN_SOON)
                self.awaited.add(address)
        after: Mark | None = mark._replace(compared_through=None) if address in self._keys else None
        if not page.is_last:
            after = mark._replace(compared_through=page.places[-1][1])
        await self._write(page, gone, self.position, {address: after})
        self.done = min(self.done + len(page.places), self.total)

    async def differences(self, address: str, after: str, found: CopyDifferences) -> str | None:
        """Adds one page's to `found`, and has them mended. Gives where to go on."""
        await self._plan()
        while await self.follow_log():
            pass
        async with self.tables.transaction():
            await self.tables.flag_edited(address, after, MESSAGES_PER_STEP)
        page = await self._page_after(address, after)
        in_flight = await self._read(change_log.after, self.position, 10 * MESSAGES_PER_STEP) or []
        changing = {change.message_id for change in in_flight}
        for place in (place for place in page.places if place[1] not in changing and place not in page.in_doubt):
            message, copied = page.stored.get(place), page.copied.get(place)
            if copied != (message and self._maker.digest(message)):
                (found.extra if message is None else found.outdated if copied else found.missing).append(place[1])
        if page.is_last and found.differs:
            mark = self._marks.get(address, Mark(NOT_COVERED, "", 0))
            await self._commit([], [], self.position, {address: mark._replace(compared_through="")})
        return None if page.is_last else page.places[-1][1]

    async def _page_after(self, address: str, after: str) -> _Page:
        """The next ids that either side has."""
        async with self.tables.transaction():
            copied = await self.tables.digests_after(address, after, MESSAGES_PER_STEP)
        ids = await self._read(mirrored.ids_after, self._keys.get(address, 0), after, MESSAGES_PER_STEP)
        places = sorted({*copied, *((address, one) for one in ids)})
        page = await self._page(places[:MESSAGES_PER_STEP], copied)
        return page._replace(is_last=len(page.places) == len(places) < MESSAGES_PER_STEP)

    async def _page(self, places: list[RowKey], copied: dict[RowKey, str]) -> _Page:
        by_key = [(self._keys.get(address, 0), message_id) for address, message_id in places]
        found = await self._read(mirrored.judged, by_key, self._route.query, self._clock.now())
        stored = {(message.mailbox, message.id): message for message in found.passing}
        return _Page(places[: found.fitted], stored, copied, {places[number] for number in found.in_doubt})

    async def _write(self, page: _Page, gone: list[RowKey], position: int, marks: Mapping[str, Mark | None]) -> None:
        """The progress commits with the last batch of rows. An earlier one may be written twice, which does no harm."""
        differing = [one for place, one in page.stored.items() if page.copied.get(place) != self._maker.digest(one)]
        left, last = len(differing), list[Row]()
        async with aclosing(self._maker.batches(differing)) as batches:
            async for rows in batches:
                if left := left - len(rows):
                    await self._commit(rows, [], self.position, {})
                else:
                    last += rows
        await self._commit(last, gone, position, marks)

    async def _commit(
        self, rows: list[Row], gone: list[RowKey], position: int, marks: Mapping[str, Mark | None]
    ) -> None:
        async with self.tables.transaction():
            if not await self.tables.move(self.position, position):
                raise OutOfStep
            refused = await self._change_rows({row.place: row for row in rows}, gone)
            for address in {address for address, _ in refused}:  # so that a restart finds them again
                mark = marks.get(address) or self._marks.get(address) or Mark(NOT_COVERED, None, 0)
                marks = {**marks, address: mark._replace(compared_at=COMPARE_AGAIN_SOON)}
            if marks:
                await self.tables.save_marks(dict(marks))
        self.position = position
        self._marks = dict(updated(self._marks, marks))

    async def _change_rows(self, rows: dict[RowKey, Row], gone: list[RowKey]) -> list[RowKey]:
        """Returns those that PostgreSQL refused."""

        async def upsert(places: list[RowKey]) -> None:
            await self.tables.upsert([rows[place] for place in places])

        unwritten = await self._refused.attempt(self.tables, list(rows), upsert) if rows else []
        undeleted = await self._refused.attempt(self.tables, gone, self.tables.delete) if gone else []
        return unwritten + undeleted
