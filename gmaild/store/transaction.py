"""What a write job is given, and what it leaves for those who wait on the commit."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gmaild.mail.query import Query

Sql = sqlite3.Connection


class Owner(NamedTuple):
    """The mailbox that a row belongs to."""

    key: int
    address: str


class Lane(NamedTuple):
    """Deliveries are in order within a lane, and lanes do not wait for each other."""

    destination: str
    mailbox: int


@dataclass(frozen=True)
class Filter:
    """Which events someone wants. None means any."""

    types: frozenset[str] | None = None
    mailboxes: frozenset[str] | None = None
    query: Query | None = None


@dataclass
class Transaction:
    sql: Sql
    now: float
    routes: Sequence[tuple[str, Filter]]  # destinations by name
    last_seq: int
    event_types: list[str] = field(default_factory=list)
    lanes: set[Lane] = field(default_factory=set)

    def next_seq(self) -> int:
        """Follows the clock, so that a restored backup uses no number twice."""
        self.last_seq = max(self.last_seq + 1, int(self.now * 1e6))
        return self.last_seq
