"""What a write job is given, and what it leaves for those who wait on the commit."""

import sqlite3
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from gmaild.priority import Priority
from gmaild.store.delivery.routes import Routes
from gmaild.store.sync.lifecycle import State

Sql = sqlite3.Connection
ALARM_LANE = 0  # for events about destinations, which have no mailbox
REPLAY_LANE = -1  # for stored mail, so that it holds up no new mail


class MailboxRef(NamedTuple):
    """The mailbox that a row belongs to."""

    key: int
    address: str


class LaneId(NamedTuple):
    """Deliveries are in order within a lane, and lanes do not wait for each other."""

    destination: int
    number: int  # a mailbox's key, one of the two above, or a lower number for a side lane

    @property
    def is_side_lane(self) -> bool:
        """Whether it holds one conversation that could not go on, so that others could pass."""
        return self.number < REPLAY_LANE


class Logged(NamedTuple):
    """A row of the event log."""

    seq: int
    mailbox: int
    type: str
    body: bytes


class Routed(NamedTuple):
    """A new event in the feed, with the lanes that owe it."""

    event: Logged
    address: str | None  # of its mailbox
    lanes: tuple[LaneId, ...]


@dataclass
class Commit:
    """What one commit did. Jobs fill it in, and `Database.after_commit` is given it once that is on disk."""

    last_seq: int
    events: list[Routed] = field(default_factory=list)
    rewound: set[LaneId] = field(default_factory=set)  # lanes that changed in some other way than by `events`
    rescoped: set[LaneId] = field(default_factory=set)  # lanes whose events were withheld, or released
    dead_letters: list[LaneId] = field(default_factory=list)  # the lane of each new one
    with_new_mail: set[int] = field(default_factory=set)  # mailboxes
    purged: set[int] = field(default_factory=set)  # mailboxes whose events were erased
    erased_events: dict[int, set[int]] = field(default_factory=dict)  # the seqs of single erased events, by mailbox
    owed_fetches: Counter[tuple[int, Priority]] = field(default_factory=Counter)  # the change, by mailbox
    states: dict[str, State] = field(default_factory=dict)  # the new ones, by address
    follow_ups: set[Callable[["Transaction"], None]] = field(default_factory=set)  # jobs for later commits
    erasures: list[str] = field(default_factory=list)  # the ids of those that have begun
    has_reminders: bool = False
    has_erased: bool = False
    has_logged_changes: bool = False
    has_unread_documents: bool = False
    pruned_through: int = 0


@dataclass
class Transaction:
    sql: Sql
    now: float
    routes: Routes
    commit: Commit
    callbacks: list[Callable[[], object]] = field(default_factory=list)

    def next_seq(self) -> int:
        """Follows the clock, so that a restored backup uses no number twice."""
        self.commit.last_seq = max(self.commit.last_seq + 1, int(self.now * 1e6))
        return self.commit.last_seq

    def on_commit(self, callback: Callable[[], object]) -> None:
        """Called on the loop, and only if this commits. So memory never runs ahead of the disk."""
        self.callbacks.append(callback)
