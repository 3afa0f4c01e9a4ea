"""The one writer of what exists. A change is one transaction, and listeners hear of it only once it is on disk."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from gmaild.config import Config
from gmaild.registry.entries import Contents
from gmaild.registry.from_config import FromConfig
from gmaild.registry.snapshot import GRACE, Builder
from gmaild.store.admin import audit, directories, registrations
from gmaild.store.admin.directories import Members
from gmaild.store.admin.registrations import Kind, Registration
from gmaild.store.database import Database
from gmaild.store.delivery import deliveries
from gmaild.store.sync import mailboxes, spending
from gmaild.store.sync.mailboxes import MailboxRow
from gmaild.store.transaction import Transaction

log = logging.getLogger(__name__)


class RegistryChange(NamedTuple):
    before: Contents
    after: Contents
    joined: dict[int, MailboxRow]  # the stored state of each mailbox that `before` lacks


class Edit(NamedTuple):
    save: Iterable[Registration] = ()
    delete: Iterable[Registration] = ()
    then: Callable[[Transaction], object] | None = None  # in the same transaction, under the new routes


class Registry:
    builder: Builder

    def __init__(self, db: Database) -> None:
        self.contents = Contents()
        self.listeners: list[Callable[[RegistryChange], None]] = []
        self.lock = asyncio.Lock()  # held from looking at `contents` until `apply` has ended
        self._db = db
        self._rows: dict[int, Registration] = {}

    @property
    def config(self) -> Config:
        return self.builder.declared.config

    def rows(self, kind: Kind, name: str, *, by_api: bool = True) -> list[Registration]:
        return [row for row in self._rows.values() if (row.kind, row.name, row.source == "api") == (kind, name, by_api)]

    def row(self, kind: Kind, name: str, *, by_api: bool = True) -> Registration | None:
        """One that is not removed comes first."""
        return min(self.rows(kind, name, by_api=by_api), key=lambda row: bool(row.removed_at), default=None)

    async def import_config(self, config: Config, now: float) -> None:
        async with self.lock:
            self._rows = self._rows or await self._db.read(registrations.load)
            await self._import(config, await self._db.read(directories.load), now)
        owed = await self._db.read(deliveries.counts)
        for row in self._rows.values():
            if row.kind == "destination" and row.source == "config" and row.removed_at and row.id in owed:
                log.warning(
                    "%s is not in the config, and is still owed events. Put it back before they age out.", row.name
                )

    async def import_directory(self, name: str, members: Members, now: float) -> None:
        async with self.lock:
            if name in self.builder.declared.listed:
                await self._import(self.config, self.builder.declared.listed | {name: members}, now, name)

    async def _import(
        self, config: Config, listed: dict[str, Members], now: float, relisted: str | None = None
    ) -> None:
        declared = await asyncio.to_thread(FromConfig, config, listed)
        wanted = list(declared.rows(self._rows, now))
        kept = {row.id for row in wanted}
        changed = [row for row in wanted if row != self._rows.get(row.id)]
        before = [self._rows[row.id] for row in changed if row.id]

        def then(tx: Transaction) -> None:
            registrations.save_own_domains(tx, config.sync.own_domains)
            if not self.contents.mailboxes:  # at a start only, since a reload may be of a half-written file
                directories.keep_only(tx, set(declared.listed))
            if relisted:
                directories.save(tx, relisted, listed[relisted])
            keys = mailboxes.keys(tx.sql)
            for row in (row for row in before if row.removed_at):  # so it has returned
                if row.kind == "mailbox":
                    mailboxes.unstop_if_empty(tx, keys[row.name])
                elif now > (row.removed_at or 0) + GRACE:  # its removal was meant
                    deliveries.withdraw_after(tx, row.id, int((row.removed_at or 0) * 1e6))

        gone = [row for row in self._rows.values() if row.source != "api" and row.id not in kept]
        await self.apply(Edit(changed, gone, then), Builder(declared))

    async def apply(self, edit: Edit, builder: Builder | None = None) -> None:
        await self._db.write(self._write, edit, builder or self.builder)

    def _write(self, tx: Transaction, edit: Edit, builder: Builder) -> None:
        rows, keys = dict(self._rows), mailboxes.keys(tx.sql)
        for row in edit.delete:
            registrations.delete(tx, rows.pop(row.id))
        for row in edit.save:
            stored = registrations.save(tx, row)
            rows[stored.id] = stored
            if row.kind == "mailbox" and row.name not in keys:
                keys[row.name] = mailboxes.create(tx, row.name)
        after = builder.contents(rows, keys)
        tx.routes = after.routes
        if edit.then:
            edit.then(tx)
        joined = [entry.key for address, entry in after.mailboxes.items() if address not in self.contents.mailboxes]
        change = RegistryChange(
            self.contents, after, {row.key: row for row in mailboxes.load(tx.sql, joined)} if joined else {}
        )
        tx.on_commit(partial(self._adopt, rows, builder, change))

    def _adopt(self, rows: dict[int, Registration], builder: Builder, change: RegistryChange) -> None:
        self._rows, self.builder, self.contents = rows, builder, change.after
        for listener in self.listeners:
            listener(change)

    async def forget_mailbox(self, address: str) -> None:
        """Once nothing is left of one that was removed or deleted: then not even its address stays."""
        async with self.lock:
            entry = self.contents.mailboxes.get(address)
            if entry is None or entry.state == "present":
                return
            rows = [row for row in self._rows.values() if (row.kind, row.name) == ("mailbox", address)]

            def erase(tx: Transaction) -> None:
                if (
                    address in self.builder.declared.mailboxes
                ):  # a directory or the file lists it too, so it starts afresh
                    return mailboxes.unstop_if_empty(tx, entry.key)
                mailboxes.delete(tx, entry.key)
                for forget in (spending.forget_address, audit.forget_address, registrations.drop_links_of):
                    forget(tx, address)
                return None

            await self.apply(Edit(delete=[row for row in rows if row.removed_at], then=erase))

    async def forget_destinations(self, removed_before: float) -> None:
        """With all that they were owed. One that was deleted through the API goes at once."""
        async with self.lock:
            for row in list(self._rows.values()):
                if (
                    row.kind == "destination"
                    and row.removed_at
                    and (row.source == "api" or row.removed_at < removed_before)
                ):
                    while await self._db.write(deliveries.drop_some, row.id):
                        pass
                    await self.apply(Edit(delete=[row]))
