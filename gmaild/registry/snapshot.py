"""All that the registry holds at one moment, and the pure plan that takes it through an edit.

A plan looks only at the names that the edit touches, so the last tenant costs what the first did.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from gmaild.config.selection import Selection, selectors_of
from gmaild.registry.entries import DestinationEntry, KeyEntry, MailboxEntry
from gmaild.registry.from_rows import EntryMaker
from gmaild.store.admin.registrations import (
    DestinationRegistration,
    KeyRegistration,
    MailboxRegistration,
    Noun,
    Registration,
)
from gmaild.store.delivery.routes import Route, Routes, updated
from gmaild.store.transaction import Transaction

Row = TypeVar("Row", bound=Registration)
Named = tuple[Noun, str]


class Edit(NamedTuple):
    save: Iterable[Registration] = ()
    delete: Iterable[Registration] = ()
    then: Callable[[Transaction], object] | None = None  # in the same transaction, under the new routes


@dataclass(frozen=True)
class Snapshot:
    last_id: int = 0
    rows: Mapping[Named, tuple[Registration, ...]] = field(default_factory=dict)
    mailboxes: Mapping[str, MailboxEntry] = field(default_factory=dict)  # by address
    destinations: Mapping[int, DestinationEntry] = field(default_factory=dict)
    keys: Mapping[str, KeyEntry] = field(default_factory=dict)  # by the digest of the token
    routes: Routes = field(default_factory=Routes)
    _by_selector: Mapping[str, frozenset[str]] = field(default_factory=dict)  # addresses
    _selected: dict[Selection, frozenset[str]] = field(default_factory=dict)  # a cache

    @classmethod
    def of_rows(cls, rows: Iterable[Registration], last_id: int) -> "Snapshot":
        """It has no entries until a plan touches all of them."""
        named: dict[Named, tuple[Registration, ...]] = {}
        for row in rows:
            named[row.noun, row.name] = (*named.get((row.noun, row.name), ()), row)
        return cls(last_id, named)

    def all_rows(self, kind: type[Row]) -> list[Row]:
        return [row for rows in self.rows.values() for row in rows if isinstance(row, kind)]

    def named(self, kind: type[Row], name: str) -> list[Row]:
        return [row for row in self.rows.get((kind.noun, name), ()) if isinstance(row, kind)]

    def destination(self, name: str) -> DestinationEntry | None:
        entries = (self.destinations.get(row.id) for row in self.named(DestinationRegistration, name))
        return next(filter(None, entries), None)

    def addresses(self, selection: Selection) -> frozenset[str]:
        if selection not in self._selected:
            if selection.patterns:
                chosen = {address for address, tags in self.routes.tags.items() if selection.covers(address, tags)}
            else:
                chosen = {address for entry in selection.entries for address in self._by_selector.get(entry, ())}
            self._selected[selection] = frozenset(chosen)
        return self._selected[selection]

    def covered_by(self, selection: Selection | None) -> frozenset[str] | None:
        """None stands for every mailbox, in the answer too."""
        return self.addresses(selection) if selection else None


class Plan(NamedTuple):
    """The difference that an edit makes. None is an entry that has gone."""

    after: Snapshot
    saved: list[Registration]
    deleted: list[Registration]
    mailboxes: dict[str, MailboxEntry | None]
    destinations: dict[int, DestinationEntry | None]
    rescoped: list[Route]  # those that may cover other mailboxes than before


def plan(before: Snapshot, edit: Edit, maker: EntryMaker, *, touches_all: bool = False) -> Plan:
    last_id, saved, deleted = before.last_id, [], list(edit.delete)
    for row in edit.save:
        last_id += not row.id
        saved.append(row if row.id else replace(row, id=last_id))
    touched = _touched_rows(before, saved, deleted, touches_all)
    mailboxes: dict[str, MailboxEntry | None] = {}
    destinations: dict[int, DestinationEntry | None] = {}
    keys: dict[str, KeyEntry | None] = {}
    routes: dict[int, Route | None] = {}
    for (noun, name), rows in touched.items():
        for old in before.rows.get((noun, name), ()):
            if isinstance(old, DestinationRegistration):
                destinations[old.id] = routes[old.id] = None
            elif isinstance(old, KeyRegistration):
                keys.setdefault(str(old.digest), None)
        for row in rows:
            if isinstance(row, DestinationRegistration):
                destinations[row.id], routes[row.id] = maker.destination(row)
            elif isinstance(row, KeyRegistration):
                keys[str(row.digest)] = maker.key(row)
        if noun == "mailbox":
            mailboxes[name] = maker.mailbox(name, [row for row in rows if isinstance(row, MailboxRegistration)])
    mailboxes = {name: entry for name, entry in mailboxes.items() if entry != before.mailboxes.get(name)}
    destinations = {key: entry for key, entry in destinations.items() if entry != before.destinations.get(key)}
    tags = {address: entry.settings.tags if entry else None for address, entry in mailboxes.items()}
    after = Snapshot(
        last_id,
        updated(before.rows, {name: rows or None for name, rows in touched.items()}),
        updated(before.mailboxes, mailboxes),
        updated(before.destinations, destinations),
        updated(before.keys, keys),
        before.routes.changed(routes, tags),
        updated(before._by_selector, _reindexed(before, tags)),
    )
    rescoped = {destination for destination, entry in destinations.items() if entry}
    for address, entry in mailboxes.items():
        if entry and address in before.mailboxes:
            was, now = ({route.destination for route in one.routes.of_mailbox(address)} for one in (before, after))
            rescoped |= was ^ now
    still_routed = filter(None, map(after.routes.by_destination.get, rescoped))
    return Plan(after, saved, deleted, mailboxes, destinations, list(still_routed))


def _touched_rows(
    before: Snapshot, saved: list[Registration], deleted: list[Registration], touches_all: bool
) -> dict[Named, tuple[Registration, ...]]:
    """All the rows of each name that the edit touches, as they will be."""
    touched = dict(before.rows) if touches_all else {}
    for row, is_kept in [*((row, False) for row in deleted), *((row, True) for row in saved)]:
        name = row.noun, row.name
        others = (other for other in touched.get(name, before.rows.get(name, ())) if other.id != row.id)
        touched[name] = (*others, *[row] * is_kept)
    return touched


def _reindexed(before: Snapshot, tags: Mapping[str, frozenset[str] | None]) -> dict[str, frozenset[str] | None]:
    changed: dict[str, set[str]] = {}

    def members(selector: str) -> set[str]:
        if selector not in changed:
            changed[selector] = set(before._by_selector.get(selector, ()))
        return changed[selector]

    for address, new in tags.items():
        for selector in selectors_of(address, before.routes.tags.get(address, ())):
            members(selector).discard(address)
        for selector in () if new is None else selectors_of(address, new):
            members(selector).add(address)
    return {selector: frozenset(addresses) or None for selector, addresses in changed.items()}
