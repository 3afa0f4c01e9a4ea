"""Makes the registry's entries from its rows. A row that no longer passes its checks is a problem of its own."""

from pathlib import Path
from typing import Any

import msgspec

from gmaild.config import Config, schema
from gmaild.config.reader import from_json
from gmaild.config.secret_keys import keys_to_hide, without_secrets
from gmaild.config.selection import Selection
from gmaild.config.values import as_written
from gmaild.errors import GmaildError
from gmaild.google.credentials import Credentials
from gmaild.mail import query
from gmaild.problems import Problem
from gmaild.registry.entries import DestinationEntry, KeyEntry, MailboxEntry, MailboxSecrets
from gmaild.registry.from_config import FromConfig
from gmaild.registry.sealing import Sealer
from gmaild.runtime.clock import MINUTE, NEVER
from gmaild.store.admin import directories, registrations
from gmaild.store.admin.registrations import DestinationRegistration, KeyRegistration, MailboxRegistration
from gmaild.store.delivery.routes import Route
from gmaild.store.transaction import Sql

GRACE = 10 * MINUTE  # a reload may catch the file half written, so what leaves it still collects events for this long


class EntryMaker:
    """For one state of the config."""

    def __init__(self, declared: FromConfig) -> None:
        self.declared = declared
        self.sealer = Sealer(declared.config.key_path)

    def mailbox(self, address: str, rows: list[MailboxRegistration]) -> MailboxEntry | None:
        """The config overrides the API, which overrides a directory."""
        declared = self.declared.mailboxes.get(address)
        added = next((row for row in rows if row.source == "api"), None)
        if added and (added.removed_at or not declared or declared.source != "config"):
            return self._added_mailbox(added)
        if declared:
            return MailboxEntry("present", declared)
        if not rows:
            return None
        file, table = rows[0].credentials_file, schema.Overrides(tags=rows[0].table.get("tags", []))
        credentials = Credentials(Path(file) if file else None)
        return MailboxEntry("removed", self.declared.settings(address, rows[0].source, table, credentials))

    def secrets_of(self, row: MailboxRegistration) -> MailboxSecrets | None:
        """None without the right key."""
        opened = self.sealer.open(row.sealed) if row.sealed else {}
        return None if opened is None else msgspec.convert(opened, MailboxSecrets)

    def _added_mailbox(self, row: MailboxRegistration) -> MailboxEntry:
        secrets, table = self.secrets_of(row), schema.Overrides()
        if secrets is None:
            credentials = Credentials(problem=self.key_missing(row.name))
        else:
            credentials = Credentials(stamp=(row.sealed or b"")[-32:].decode(), grant=secrets.credentials)
        try:
            table = from_json(dict(row.table), schema.Mailbox)
        except GmaildError as error:
            if not row.removed_at:
                credentials = Credentials(problem=Problem.of("bad_settings", name=row.name, said=str(error)))
        must_revoke = bool(row.removed_at and not row.keeps_grant)
        own = [secrets.credentials] if secrets and secrets.credentials and secrets.link and must_revoke else []
        return MailboxEntry(
            presence="deleted" if row.removed_at else "present",
            settings=self.declared.settings(row.name, "api", table, credentials),
            grants_to_revoke=(*own, *(secrets.retired if secrets else ())),
            is_locked=must_revoke and secrets is None,
        )

    def destination(self, row: DestinationRegistration) -> tuple[DestinationEntry | None, Route | None]:
        if row.removed_at and not (row.source == "config" and row.digest):
            return None, None
        table, problem = None, None
        route = Route(row.id, frozenset(), None, None, False, False)  # a filter that cannot be read lets nothing by
        try:
            route = route_of(row)
            table = None if row.removed_at else self._table(row)
        except GmaildError as error:
            problem = Problem.of("bad_settings", name=row.name, said=str(error))
        if row.removed_at:
            return None, route
        shown = _shown(table) if table else row.table
        if table and row.source == "api":  # as they were given, with the inner tables that are sealed whole
            shown = row.table | {key: shown[key] for key in keys_to_hide(type(table)) if key in shown}
        problem = problem or (None if table else self.key_missing(row.name))
        table_type = self.declared.config.kinds[row.kind]
        return DestinationEntry(row.id, row.name, table_type, row.source, route, shown, table, problem), route

    def _table(self, row: DestinationRegistration) -> schema.Destination | None:
        if row.source == "config":
            return self.declared.destinations[row.name]
        secrets = self.sealer.open(row.sealed) if row.sealed else {}
        return None if secrets is None else from_json(row.table | secrets, self.declared.config.kinds[row.kind])

    def key(self, row: KeyRegistration) -> KeyEntry:
        try:
            wanted, mailboxes = query.parse(row.query) if row.query.strip() else None, row.mailboxes
        except GmaildError:  # a filter that cannot be read lets nothing by
            wanted, mailboxes = None, []
        return KeyEntry(row.name, row.source, Selection.of(mailboxes), row.query, wanted, row.expires_at)

    def key_missing(self, name: str) -> Problem:
        return Problem.of("key_missing", name=name, path=str(self.sealer.path))


def _shown(table: schema.Destination) -> dict[str, Any]:
    """As the file would have them."""
    return dict(msgspec.to_builtins(without_secrets(table), enc_hook=as_written))


def route_of(row: DestinationRegistration) -> Route:
    return Route(
        destination=row.id,
        types=frozenset(["message.added"] if row.events is None else row.events),
        selection=None if row.mailboxes is None else Selection.of(row.mailboxes),
        query=query.parse(row.query) if row.query.strip() else None,
        once_per_mail=row.once_per_mail,
        needs_content=row.needs_content,
        until=row.removed_at + GRACE if row.removed_at else NEVER,
        query_text=row.query,
        sends_each_mail_once=row.events is None,
        remembers=row.remembers,
        reminder=row.reminder,
    )


def stored_mailboxes(sql: Sql, config: Config) -> dict[str, MailboxEntry]:
    """For a command, while the daemon may be down."""
    maker, rows = EntryMaker(FromConfig(config, directories.load(sql))), dict[str, list[MailboxRegistration]]()
    for row in registrations.load(sql):
        if isinstance(row, MailboxRegistration):
            rows.setdefault(row.name, []).append(row)
    return {address: entry for address, own in rows.items() if (entry := maker.mailbox(address, own))}
