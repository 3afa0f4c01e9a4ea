"""What the registry holds, as the rest of the daemon sees it. All of it is frozen: a change makes a new Contents."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from gmaild.config import schema
from gmaild.config.selection import Selection
from gmaild.google.credentials import Credentials
from gmaild.problems import Problem
from gmaild.store.admin.registrations import Source
from gmaild.store.delivery.routes import Route, Routes


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class MailboxSettings(Struct, frozen=True, kw_only=True):
    """One mailbox's settings, with those of [sync] filled in."""

    address: str
    source: Source
    credentials: Credentials
    labels: tuple[str, ...]
    content: Literal["full", "headers"]
    backfill: float
    tags: frozenset[str]
    renamed_to: str | None
    own_domains: frozenset[str]
    keeps_deleted: bool
    poll_interval: float
    renew_interval: float
    sweep_interval: float
    narrow_watch: bool
    take_over_watch: bool


class MailboxEntry(Struct, frozen=True):
    """One that is `removed` keeps its mail. One that is `deleted` is being erased."""

    key: int
    state: Literal["present", "removed", "deleted"]
    settings: MailboxSettings


class DestinationEntry(Struct, frozen=True):
    id: int
    name: str
    kind: str
    source: Source
    route: Route
    shown: dict[str, Any]  # its settings, without the secrets
    table: schema.Destination | None
    problem: Problem | None = None  # why there is no table


@dataclass(frozen=True, eq=False)
class KeyEntry:
    name: str
    source: Source
    selection: Selection


@dataclass(frozen=True)
class Contents:
    mailboxes: Mapping[str, MailboxEntry] = field(default_factory=dict)  # by address
    destinations: Mapping[int, DestinationEntry] = field(default_factory=dict)
    keys: Mapping[str, KeyEntry] = field(default_factory=dict)  # by the digest of the token
    routes: Routes = field(default_factory=Routes)

    def destination(self, name: str) -> DestinationEntry | None:
        return next((entry for entry in self.destinations.values() if entry.name == name), None)

    def addresses(self, selection: Selection) -> frozenset[str]:
        if selection not in self._selected:
            mailboxes = self.mailboxes.items()
            chosen = (address for address, entry in mailboxes if selection.covers(address, entry.settings.tags))
            self._selected[selection] = frozenset(chosen)
        return self._selected[selection]

    @cached_property
    def _selected(self) -> dict[Selection, frozenset[str]]:
        return {}
