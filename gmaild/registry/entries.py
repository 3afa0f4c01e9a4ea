"""What the registry holds, as the rest of the daemon sees it. All of it is frozen: a change makes a new Snapshot."""

import hashlib
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct, structs

from gmaild.config import schema
from gmaild.config.selection import Selection
from gmaild.google.credentials import Credentials, UserGrant
from gmaild.mail import query
from gmaild.mail.query import Query
from gmaild.problems import Problem
from gmaild.store.admin.registrations import Source
from gmaild.store.delivery.routes import Route
from gmaild.store.sync.lifecycle import Act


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
    never_store: tuple[str, str]  # the general rule, and its own
    keeps_deleted: bool
    poll_interval: float
    renew_interval: float
    sweep_interval: float
    narrow_watch: bool
    take_over_watch: bool

    @property
    def refused(self) -> Query | None:
        return _any_of(self.never_store)


@lru_cache(maxsize=1024)
def _any_of(rules: tuple[str, ...]) -> Query | None:
    """An empty rule refuses nothing, though an empty query would match all."""
    return query.AnyOf(tuple(query.parse(rule) for rule in rules if rule)) if any(rules) else None


class MailboxEntry(Struct, frozen=True):
    """One that is `removed` keeps its mail. One that is `deleted` is being erased."""

    presence: Literal["present", "removed", "deleted"]
    settings: MailboxSettings
    grants_to_revoke: tuple[UserGrant, ...] = ()
    is_locked: bool = False  # it is being deleted, and its grant cannot be decrypted

    @property
    def act(self) -> Act:
        """What brings the mailbox's stored state in line with this entry."""
        return "join" if self.presence == "present" else "leave" if self.presence == "removed" else "delete"


class MailboxSecrets(Struct, frozen=True, omit_defaults=True):
    """As they are sealed."""

    credentials: UserGrant | None = None
    link: bool = False  # whether they came by a connect link, and so are gmaild's to revoke
    retired: tuple[UserGrant, ...] = ()  # replaced, and not revoked yet


class DestinationEntry(Struct, frozen=True):
    id: int
    name: str
    table_type: type[schema.Destination]
    source: Source
    route: Route
    shown: dict[str, Any]  # its settings, without the secrets
    table: schema.Destination | None
    problem: Problem | None = None  # why there is no table

    @property
    def kind(self) -> str:
        return self.table_type.kind

    @property
    def copies(self) -> schema.Copies:
        return self.table_type.copies

    @property
    def judges_on_arrival(self) -> bool:
        return self.table_type.judges_on_arrival


def changed_settings(before: schema.Destination | None, after: schema.Destination | None) -> list[str]:
    old, new = (structs.asdict(table) if table else {} for table in (before, after))
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


class KeyEntry(Struct, frozen=True):
    name: str
    source: Source
    selection: Selection
    query_text: str = ""
    query: Query | None = None
    expires_at: float | None = None
