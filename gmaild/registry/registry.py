"""The one writer of what exists. A change is one transaction, and listeners hear of it only once it is on disk."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from gmaild.config import Config
from gmaild.errors import ConfigError
from gmaild.registry.entries import DestinationEntry, MailboxEntry, changed_settings
from gmaild.registry.from_config import FromConfig
from gmaild.registry.from_rows import GRACE, EntryMaker
from gmaild.registry.snapshot import Edit, Plan, Snapshot, plan
from gmaild.store import tables
from gmaild.store.admin import audit, directories, registrations
from gmaild.store.admin.directories import Members
from gmaild.store.admin.registrations import DestinationRegistration, MailboxRegistration, Registration
from gmaild.store.database import Database
from gmaild.store.delivery import deliveries, destinations, events
from gmaild.store.sync import mailboxes
from gmaild.store.sync.mailboxes import MailboxRow
from gmaild.store.transaction import Transaction

log = logging.getLogger(__name__)


class RegistryChange(NamedTuple):
    """Only the entries that differ. None is one that has gone."""

    mailboxes: dict[str, MailboxEntry | None]
    destinations: dict[int, DestinationEntry | None]
    joined: dict[str, MailboxRow]  # the stored state of each mailbox that had no entry


class Registry:
    maker: EntryMaker

    def __init__(self, db: Database) -> None:
        self.snapshot = Snapshot()
        self.listeners: list[Callable[[RegistryChange], None]] = []
        self.lock = asyncio.Lock()  # held from looking at `snapshot` until `apply` has ended
        self._db = db
        self._is_loaded = False

    @property
    def config(self) -> Config:
        return self.maker.declared.config

    async def import_config(self, config: Config, now: float) -> None:
        async with self.lock:
            if not self._is_loaded:
                rows, last_id = await self._db.read(registrations.load), await self._db.read(registrations.last_id)
                self.snapshot = Snapshot.of_rows(rows, last_id)
            await self._import(config, await self._db.read(directories.load), now)
            self._is_loaded = True
        owed = await self._db.read(deliveries.counts)
        for row in self.snapshot.all_rows(DestinationRegistration):
            if row.source == "config" and row.removed_at and row.id in owed:
                log.warning(
                    "%s is not in the config, and is still owed events. Put it back before they age out.", row.name
                )

    async def import_directory(self, name: str, members: Members, now: float) -> None:
        async with self.lock:
            if name in self.maker.declared.listed:
                await self._import(self.config, self.maker.declared.listed | {name: members}, now, name)

    async def _import(
        self, config: Config, listed: dict[str, Members], now: float, relisted: str | None = None
    ) -> None:
        before = self.snapshot
        maker, planned = await asyncio.to_thread(_plan_import, before, config, listed, now)
        removed_at = {row.id: row.removed_at for row in before.all_rows(DestinationRegistration) if row.removed_at}

        def then(tx: Transaction) -> None:
            registrations.save_own_domains(tx, config.sync.own_domains)
            if not self._is_loaded:  # at a start only, since a reload may be of a half-written file
                directories.keep_only(tx, set(maker.declared.listed))
            for act in _changes_by_the_file(before, planned, now):
                audit.record(tx, act)
            if relisted:
                directories.save(tx, relisted, listed[relisted])
            for row in planned.saved:
                if not row.removed_at and now > removed_at.get(row.id, now) + GRACE:  # so its removal was meant
                    deliveries.discard_after(tx, row.id, int(removed_at[row.id] * 1e6))
                    destinations.note_added(tx, row.id)

        await self._db.write(self._write, planned, maker, then)

    async def apply(self, edit: Edit) -> None:
        await self._db.write(self._write, plan(self.snapshot, edit, self.maker), self.maker, edit.then)

    def _write(
        self, tx: Transaction, planned: Plan, maker: EntryMaker, then: Callable[[Transaction], object] | None
    ) -> None:
        for row in planned.deleted:
            registrations.delete(tx, row)
        for row in planned.saved:
            registrations.save(tx, row)
            if row.noun == "destination" and row.id > self.snapshot.last_id:
                destinations.note_added(tx, row.id)
        tx.routes, joined = planned.after.routes, []
        for address, entry in planned.mailboxes.items():
            key = mailboxes.key_of(tx.sql, address) or mailboxes.create(tx, address)
            if entry is None:
                _forget(tx, key, address)
            else:
                mailboxes.transition(tx, key, entry.act)
                joined += [key] * (address not in self.snapshot.mailboxes)
        for route in planned.rescoped:
            deliveries.rescope(tx, route)
        if then:
            then(tx)
        rows = {row.address: row for row in mailboxes.load(tx.sql, joined)} if joined else {}
        tx.on_commit(partial(self._adopt, planned, maker, rows))

    def _adopt(self, planned: Plan, maker: EntryMaker, joined: dict[str, MailboxRow]) -> None:
        self.snapshot, self.maker = planned.after, maker
        for listener in self.listeners:
            listener(RegistryChange(planned.mailboxes, planned.destinations, joined))

    async def forget_mailbox(self, address: str) -> None:
        """Once nothing is left of one that was removed or deleted. If another source lists it, it starts afresh."""
        async with self.lock:
            rows = self.snapshot.named(MailboxRegistration, address)
            await self.apply(Edit(delete=[row for row in rows if row.removed_at]))

    async def forget_destinations(self, removed_before: float) -> None:
        """With all that they were owed. One that was deleted through the API goes at once."""
        async with self.lock:
            for row in self.snapshot.all_rows(DestinationRegistration):
                if row.removed_at and (row.source == "api" or row.removed_at < removed_before):
                    while await self._db.write(deliveries.forget_destination, row.id):
                        pass
                    await self.apply(Edit(delete=[row]))


def _plan_import(before: Snapshot, config: Config, listed: dict[str, Members], now: float) -> tuple[EntryMaker, Plan]:
    """It reads files and touches every row, so it runs off the loop."""
    maker, stored = EntryMaker(FromConfig(config, listed)), {row.id: row for row in before.all_rows(Registration)}
    wanted = list(maker.declared.rows(list(stored.values()), now))
    # Sealing again under the first key is what lets an old key be retired.
    wanted += [replace(row, sealed=maker.sealer.under_first_key(row.sealed)) for row in stored.values() if row.sealed]
    kept = {row.id for row in wanted}
    changed = [row for row in wanted if row != stored.get(row.id)]
    gone = [row for row in stored.values() if row.source != "api" and row.id not in kept]
    planned = plan(before, Edit(changed, gone), maker, touches_all=True)
    for entry in planned.after.destinations.values():
        if entry.source == "api" and entry.table and entry.table.has_exclusive_target:
            try:
                entry.table.check_against(config)
            except ValueError as error:
                raise ConfigError(f"{error}. {entry.name} was made through the API.") from None
    return maker, planned


def _changes_by_the_file(before: Snapshot, planned: Plan, now: float) -> Iterator[audit.Act]:
    """To destinations. After a restart the old table is gone, so only what its row kept can be compared."""
    rows = {row.id: row for row in before.all_rows(DestinationRegistration)}
    for row in planned.after.all_rows(DestinationRegistration) if before.rows else ():
        was, old, new = rows.get(row.id), before.destinations.get(row.id), planned.after.destinations.get(row.id)
        if row.source != "config":
            continue
        if was is None or bool(was.removed_at) != bool(row.removed_at):
            yield audit.Act(now, "config", "destination.delete" if row.removed_at else "destination.add", row.name)
            continue
        kept = {"url": "digest", **{name: name for name in ("events", "mailboxes", "query", "once_per_mail")}}
        changed = [name for name, field in kept.items() if getattr(was, field) != getattr(row, field) and was.digest]
        if changed := changed_settings(old.table, new.table) if old and new else changed:
            yield audit.Act(now, "config", "destination.change", row.name, changed=changed)


def _forget(tx: Transaction, key: int, address: str) -> None:
    """Forgets a mailbox. Not even its address stays."""
    events.forget_address(tx, key, address)
    audit.forget_address(tx, address)
    tables.delete_rows(tx, "mailbox", key, sparing="events")
    tables.delete_rows(tx, "address", address)
