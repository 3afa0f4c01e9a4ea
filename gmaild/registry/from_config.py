"""What the config file and its directories ask for, and the rows that bring the registry in line with that."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from gmaild.config import Config, schema
from gmaild.config.reader import read_text
from gmaild.errors import ConfigError
from gmaild.google.credentials import Credentials
from gmaild.mail.addresses import own_domains
from gmaild.registry.entries import MailboxSettings, digest
from gmaild.store.admin.directories import Members
from gmaild.store.admin.registrations import (
    DestinationRegistration,
    KeyRegistration,
    MailboxRegistration,
    Registration,
    Source,
)


class FromConfig:
    """Reads the credentials files, so make it off the loop."""

    def __init__(self, config: Config, listed: Mapping[str, Members]) -> None:
        self.config = config
        self.listed = {source.name: listed.get(source.name, {}) for source in config.directory}
        named = {
            table.address: self.settings(table.address, "config", table, _from_file(table.credentials_file))
            for table in config.mailbox
            if config.owns(table.address)
        }
        # A [[mailbox]] overrides a directory, and an earlier directory overrides a later one.
        overridden = {table.address for table in config.mailbox}
        found = {
            address: self.settings(
                address, "directory", source, Credentials(), None if listed_as == address else listed_as
            )
            for source in reversed(config.directory)
            for address, listed_as in self.listed[source.name].values()
            if listed_as not in overridden
            and config.owns(address)
            and not any(fnmatchcase(listed_as, pattern.lower()) for pattern in source.exclude)
        }
        self.mailboxes = found | named
        self.destinations = {table.name: table for table in config.destinations}

    def settings(
        self,
        address: str,
        source: Source,
        table: schema.Overrides,
        credentials: Credentials,
        renamed_to: str | None = None,
    ) -> MailboxSettings:
        sync, store = self.config.sync, self.config.store
        return MailboxSettings(
            address=address,
            source=source,
            credentials=credentials,
            labels=tuple(sync.labels if table.labels is None else table.labels),
            content=table.content or sync.content,
            backfill=float(min(sync.backfill if table.backfill is None else table.backfill, store.keep_mail)),
            tags=frozenset(tag.lower() for tag in table.tags),
            renamed_to=renamed_to,
            own_domains=own_domains(address, sync.own_domains),
            never_store=(sync.never_store.strip(), table.never_store.strip()),
            keeps_deleted=store.keep_deleted is not None,
            poll_interval=float(sync.poll_interval),
            renew_interval=float(sync.renew_interval),
            sweep_interval=float(sync.sweep_interval),
            narrow_watch=sync.narrow_watch,
            take_over_watch=sync.take_over_watch,
        )

    def rows(self, stored: list[Registration], now: float) -> Iterator[Registration]:
        """Every row that is not the API's, as it should now be. A key that is left out is to be deleted."""
        own = [row for row in stored if row.source != "api"]
        yield from self._mailbox_rows({row.name: row for row in own if row.noun == "mailbox"}, now)
        for row in stored:
            if (row.noun, row.source, row.removed_at) == ("destination", "api", None) and row.name in self.destinations:
                raise ConfigError(
                    f'the destination "{row.name}" was made through the API. Give the one in the file another name.'
                )
        yield from self._destination_rows([row for row in own if isinstance(row, DestinationRegistration)], now)
        ids = {(row.name, row.digest): row.id for row in own if row.noun == "key"}
        for key in self.config.api.key:
            token = digest(key.token)
            row = KeyRegistration(
                name=key.name, source="config", digest=token, mailboxes=key.mailboxes, query=key.query
            )
            yield replace(row, id=ids.get((key.name, token), 0))

    def _mailbox_rows(self, before: dict[str, Registration], now: float) -> Iterator[Registration]:
        for address, settings in self.mailboxes.items():
            file, row = settings.credentials.file, before.pop(address, None)
            yield MailboxRegistration(
                id=row.id if row else 0,
                name=address,
                source=settings.source,
                table={"tags": sorted(settings.tags)},
                credentials_file=str(file) if file else None,
            )
        yield from (replace(row, removed_at=row.removed_at or now) for row in before.values())

    def _destination_rows(self, before: list[DestinationRegistration], now: float) -> Iterator[Registration]:
        """A destination stays itself while its name stays in the file. Once gone, it takes the same URL to return.
        A database has no backlog to take over or to pass on, so it never stays the same as another kind."""
        for name, table in self.destinations.items():
            target = digest(table.target)
            same = [row for row in before if row.name == name and (not row.removed_at or row.digest in (target, None))]
            same = [row for row in same if self.config.kinds[row.kind].judges_on_arrival == table.judges_on_arrival]
            row = min(same, key=lambda row: bool(row.removed_at), default=None)
            if row:
                before.remove(row)
            yield replace(registration_of(table, "config"), digest=target, id=row.id if row else 0)
        yield from (replace(row, removed_at=row.removed_at or now) for row in before)


def registration_of(table: schema.Destination, source: Source) -> DestinationRegistration:
    table = table.in_full
    return DestinationRegistration(
        name=table.name,
        source=source,
        kind=table.kind,
        events=table.event_types,
        mailboxes=table.mailboxes,
        query=table.query,
        once_per_mail=table.sends_once,
        needs_content=table.needs_content,
        remembers=table.remembers,
        reminder=table.reminder,
    )


def _from_file(path: Path | None) -> Credentials:
    with suppress(ConfigError):  # which fails that mailbox, when it first needs a token
        return Credentials(path, digest(read_text(path)) if path else "")
    return Credentials(path)
