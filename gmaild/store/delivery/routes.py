"""Which destinations want a mailbox's events. A change makes a new Routes, and leaves the old one as it was."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from gmaild.config.business_hours import Reminder
from gmaild.config.selection import Selection, selectors_of
from gmaild.mail.query import Query, clauses, labels_in
from gmaild.runtime.clock import NEVER

_ANY = "*"

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Route:
    destination: int
    types: frozenset[str]
    selection: Selection | None  # None is every mailbox
    query: Query | None
    once_per_mail: bool
    needs_content: bool
    until: float = NEVER
    query_text: str = ""
    sends_each_mail_once: bool = False  # it lists no events
    remembers: bool = False  # something for each conversation
    reminder: Reminder | None = None

    @cached_property
    def follows_labels(self) -> bool:
        """Whether it is to be sent mail that a later label makes match."""
        return self.sends_each_mail_once and self.query is not None and bool(labels_in(self.query))

    @property
    def waits_for_content(self) -> bool:
        """Whether mail that Gmail has not handed over is judged only when it comes."""
        return bool(self.query or self.sends_each_mail_once or self.reminder)

    @cached_property
    def clauses(self) -> list[tuple[str, Query]]:
        return clauses(self.query_text)


@dataclass(frozen=True)
class Routes:
    by_destination: Mapping[int, Route] = field(default_factory=dict)
    tags: Mapping[str, frozenset[str]] = field(default_factory=dict)  # by address
    _by_selector: Mapping[str, frozenset[int]] = field(default_factory=dict)  # those with a pattern are under _ANY
    _of_mailbox: dict[str, list[Route]] = field(default_factory=dict)  # a cache

    def changed(self, routes: Mapping[int, Route | None], tags: Mapping[str, frozenset[str] | None]) -> "Routes":
        """None takes one away."""
        index = dict(self._by_selector)
        for destination, route in routes.items():
            for selector in _selectors(self.by_destination.get(destination)):
                index[selector] -= {destination}
                if not index[selector]:
                    del index[selector]
            for selector in _selectors(route):
                index[selector] = index.get(selector, frozenset()) | {destination}
        return Routes(updated(self.by_destination, routes), updated(self.tags, tags), index)

    def covers(self, route: Route, address: str) -> bool:
        return route.selection is None or route.selection.covers(address, self.tags.get(address, ()))

    def of_mailbox(self, address: str) -> list[Route]:
        if address not in self._of_mailbox:
            selectors = [_ANY, *selectors_of(address, self.tags.get(address, ()))]
            candidates = sorted({one for selector in selectors for one in self._by_selector.get(selector, ())})
            routes = map(self.by_destination.__getitem__, candidates)
            self._of_mailbox[address] = [route for route in routes if self.covers(route, address)]
        return self._of_mailbox[address]


def _selectors(route: Route | None) -> Iterable[str]:
    if route is None:
        return ()
    return [_ANY] if route.selection is None or route.selection.patterns else route.selection.entries


def updated(before: Mapping[Key, Value], changes: Mapping[Key, Value | None]) -> Mapping[Key, Value]:
    """A copy with these changes, in which None takes a key away. Copying costs microseconds, even for thousands."""
    if not changes:
        return before
    after = dict(before)
    for key, value in changes.items():
        if value is None:
            after.pop(key, None)
        else:
            after[key] = value
    return after
