"""Makes the registry's Contents from its rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from gmaild.config import Config, schema
from gmaild.config.reader import from_json
from gmaild.config.secret_keys import keys_to_hide
from gmaild.config.selection import Selection
from gmaild.config.values import as_written
from gmaild.google.credentials import Credentials, UserGrant
from gmaild.mail import query
from gmaild.problems import Problem
from gmaild.registry.entries import Contents, DestinationEntry, KeyEntry, MailboxEntry, MailboxSettings
from gmaild.registry.from_config import FromConfig
from gmaild.registry.sealing import Sealer
from gmaild.runtime.clock import MINUTE
from gmaild.store.admin import directories, registrations
from gmaild.store.admin.registrations import Registration
from gmaild.store.delivery.events import MAILBOX_EVENTS
from gmaild.store.delivery.routes import Route, Routes
from gmaild.store.sync import mailboxes
from gmaild.store.transaction import Sql

GRACE = 10 * MINUTE  # a half-written file cannot be told from a meant one, so what leaves it is routed to for this long

T = TypeVar("T")


class Builder:
    """For one state of the config. What it has made of a row it does not make again."""

    def __init__(self, declared: FromConfig) -> None:
        self.declared = declared
        self.sealer = Sealer(declared.config.key_path)
        self._made: dict[int, tuple[Registration, object]] = {}

    def contents(self, rows: Mapping[int, Registration], keys: Mapping[str, int]) -> Contents:
        self._made = {number: made for number, made in self._made.items() if rows.get(number) is made[0]}
        found = self._mailboxes([row for row in rows.values() if row.kind == "mailbox"], keys)
        named = [row for row in rows.values() if row.kind == "destination"]
        destinations = {row.id: self._once(self._destination, row) for row in named if not row.removed_at}
        leaving = [self._once(_route, row) for row in named if row.removed_at and row.source == "config" and row.digest]
        tokens = {str(row.digest): self._once(_key, row) for row in rows.values() if row.kind == "key"}
        tags = {address: entry.settings.tags for address, entry in found.items()}
        return Contents(
            found, destinations, tokens, Routes([*(entry.route for entry in destinations.values()), *leaving], tags)
        )

    def _once(self, make: Callable[[Registration], T], row: Registration) -> T:
        if row.id not in self._made:
            self._made[row.id] = row, make(row)
        return cast(T, self._made[row.id][1])

    def _mailboxes(self, rows: list[Registration], keys: Mapping[str, int]) -> dict[str, MailboxEntry]:
        """The config overrides the API, which overrides a directory."""
        declared = self.declared.mailboxes
        found = {
            row.name: MailboxEntry(keys[row.name], "removed", self._once(self._removed, row))
            for row in rows
            if row.source != "api" and row.name not in declared
        }
        found |= {
            name: MailboxEntry(keys[name], "present", settings) for name, settings in declared.items() if name in keys
        }
        for row in rows:
            if row.source == "api" and (
                row.removed_at or row.name not in declared or declared[row.name].source != "config"
            ):
                found[row.name] = MailboxEntry(
                    keys[row.name], "deleted" if row.removed_at else "present", self._once(self._added, row)
                )
        return found

    def _removed(self, row: Registration) -> MailboxSettings:
        file, table = row.settings.get("credentials_file"), schema.Overrides(tags=row.settings.get("tags", []))
        return self.declared.settings(row.name, row.source, table, Credentials(Path(file) if file else None))

    def _added(self, row: Registration) -> MailboxSettings:
        credentials = Credentials()
        if row.sealed and (secrets := self.sealer.open(row.sealed)):
            grant = msgspec.convert(secrets["credentials"], UserGrant)
            credentials = Credentials(
                stamp=row.sealed[-32:].decode(), grant=grant, is_from_link=secrets.get("link", False)
            )
        elif row.sealed:
            credentials = Credentials(problem=self._key_missing(row))
        return self.declared.settings(row.name, "api", from_json(dict(row.settings), schema.Mailbox), credentials)

    def _destination(self, row: Registration) -> DestinationEntry:
        kind, given = row.settings["kind"], row.settings.get("table", {})
        table: schema.Destination | None = None
        if row.source == "config":
            table = self.declared.destinations.get(row.name)
            given = _shown(table) if table else {}
        elif (secrets := self.sealer.open(row.sealed) if row.sealed else {}) is not None:
            table = from_json(given | secrets, self.declared.config.kinds[kind])
        problem = None if table else self._key_missing(row)
        return DestinationEntry(row.id, row.name, kind, row.source, _route(row), given, table, problem)

    def _key_missing(self, row: Registration) -> Problem:
        return Problem.of("key_missing", name=row.name, path=str(self.sealer.path))


def _shown(table: schema.Destination) -> dict[str, Any]:
    """The keys that are no secret and not at their default, as the file would have them."""
    hidden = keys_to_hide(type(table))
    values = ((field, getattr(table, field.name)) for field in msgspec.structs.fields(table))
    chosen = {
        field.name: value
        for field, value in values
        if value and field.name not in hidden and (value != field.default or isinstance(value, str))
    }
    return dict(msgspec.to_builtins(chosen, enc_hook=as_written))


def _route(row: Registration) -> Route:
    filters = row.settings
    route = Route(
        destination=row.id,
        types=frozenset(filters["events"] or MAILBOX_EVENTS),
        selection=Selection(filters["mailboxes"]) if filters["mailboxes"] else None,
        query=query.parse(filters["query"]) if filters["query"].strip() else None,
        once_per_mail=filters["once_per_mail"],
        needs_content=filters["needs_content"],
    )
    return replace(route, until=row.removed_at + GRACE) if row.removed_at else route


def _key(row: Registration) -> KeyEntry:
    return KeyEntry(row.name, row.source, Selection(row.settings["mailboxes"]))


def stored_mailboxes(sql: Sql, config: Config) -> Mapping[str, MailboxEntry]:
    """For a command, while the daemon may be down."""
    builder = Builder(FromConfig(config, directories.load(sql)))
    return builder.contents(registrations.load(sql, "mailbox"), mailboxes.keys(sql)).mailboxes
