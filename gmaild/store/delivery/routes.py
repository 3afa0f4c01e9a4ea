"""Which destinations want a mailbox's events. The registry makes a new Routes for each change."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gmaild.config.selection import Selection
from gmaild.mail.query import Query
from gmaild.runtime.clock import NEVER


@dataclass(frozen=True)
class Route:
    destination: int
    types: frozenset[str]
    selection: Selection | None  # None is every mailbox
    query: Query | None
    once_per_mail: bool
    needs_content: bool
    until: float = NEVER


class Routes:
    def __init__(self, routes: Iterable[Route] = (), tags: Mapping[str, frozenset[str]] | None = None) -> None:
        self.all = list(routes)
        self._tags = tags or {}
        self._by_address: dict[str, list[Route]] = {}

    def covers(self, route: Route, address: str) -> bool:
        return route.selection is None or route.selection.covers(address, self._tags.get(address, frozenset()))

    def of_mailbox(self, address: str) -> list[Route]:
        if address not in self._by_address:
            self._by_address[address] = [route for route in self.all if self.covers(route, address)]
        return self._by_address[address]
