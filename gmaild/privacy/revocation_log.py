"""Keeps revocations and erasures in force: each goes into the revocations file, which a start carries out."""

import logging
from collections.abc import Iterable

from msgspec.structs import replace

from gmaild.notes import Note
from gmaild.privacy.eraser import Eraser
from gmaild.registry import edits
from gmaild.registry.entries import digest
from gmaild.registry.registry import Registry
from gmaild.registry.snapshot import Edit
from gmaild.runtime.clock import DAY, Clock, to_datetime
from gmaild.runtime.terminal import counted
from gmaild.store import meta
from gmaild.store.admin import audit, erasures, links, revocations
from gmaild.store.admin.registrations import DestinationRegistration, KeyRegistration, MailboxRegistration
from gmaild.store.admin.revocations import Action, Revocation
from gmaild.store.database import Database
from gmaild.store.mail import tombstones
from gmaild.store.mail.erasable import Months
from gmaild.store.sync import mailboxes
from gmaild.sync import never_store

COPY_NOTED_FOR = 7 * DAY

log = logging.getLogger(__name__)


class RevocationLog:
    def __init__(self, db: Database, clock: Clock, registry: Registry, eraser: Eraser) -> None:
        self._db = db
        self._clock = clock
        self._registry = registry
        self._file = eraser.file
        self._eraser = eraser
        self._copy = (0, 0)  # its time, and when it was noticed
        self.revoked_keys: set[str] = set()  # digests of their tokens
        self.purged_again: list[str] = []  # addresses. A purge stops a mailbox, and a later start is not on record
        self._keys = registry.snapshot.keys
        registry.listeners.append(lambda change: self._notice_revoked_keys())

    def _notice_revoked_keys(self) -> None:
        """Also those that have left the config file. Their streams then look again at who they are."""
        before, self._keys = self._keys, self._registry.snapshot.keys
        if before is not self._keys:
            self.revoked_keys |= before.keys() - self._keys.keys()
            self._db.tail.wake_all()

    @property
    def note(self) -> Note | None:
        copied_at, noticed_at = self._copy
        if not noticed_at or self._clock.now() > noticed_at + COPY_NOTED_FOR:
            return None
        return Note.of("revocations_lost", at=f"{to_datetime(copied_at):%Y-%m-%d %H:%M}", file=self._file.path.name)

    async def record(self, action: Action, subject: str) -> None:
        """Records an act that has just been done."""
        await self._file.append(Revocation(action, self._clock.now(), subject))

    async def left_in_archives(self, search: str, addresses: Iterable[str]) -> Months:
        """What earlier erasures with this digest of a search took from the store only. No query can find it now."""
        left: Months = {}
        named = {audit.pseudonym(address): address for address in addresses}
        for entry in await self._file.read():
            for name in entry.messages.keys() & named.keys() if entry.subject == search else ():
                earlier = left.pop(named[name], {})
                if not entry.archives:
                    left[named[name]] = earlier | entry.messages[name]
        return left

    async def enforce(self) -> None:
        """Carries out what the database lacks, at a start and before anything is served or sent."""
        entries = await self._file.read()
        applied = await self._db.read(revocations.applied)
        if lost := applied - {entry.id for entry in entries}:
            await self._db.write(revocations.note_loss, lost)
        if not entries:
            await self.record("begin", "")
        self.revoked_keys |= {entry.subject for entry in entries if entry.action == "key.delete"}
        for entry in (entry for entry in entries if entry.id not in applied):
            if target := await self._repeat(entry):
                log.warning(
                    "the database lacked a %s of %s, which has been carried out again",
                    entry.action,
                    to_datetime(entry.at),
                )
                address = target if entry.action.startswith("mailbox") else None
                await self._db.write(audit.record, audit.Act(entry.at, "restore", entry.action, target, address))
            await self._db.write(revocations.mark_applied, entry)
        await self._eraser.resume()
        self._copy = await self._db.read(meta.get, "copied_at"), await self._db.read(meta.get, "copy_noticed_at")

    async def _repeat(self, entry: Revocation) -> str | None:
        """Gives what it acted on, if that was there."""
        registry, snapshot = self._registry, self._registry.snapshot
        match entry.action:
            case "erase":
                is_known = await self._db.read(erasures.load, entry.id)
                await self._eraser.begin(entry)
                if not is_known and not await self._db.read(tombstones.are_all_erased, entry.messages):
                    return counted(sum(map(len, entry.messages.values())), "message")
            case "refuse":
                await self._eraser.begin(entry)
                if count := await self._db.write(never_store.refuse_again, entry):
                    return counted(count, "message")
            case "key.delete":
                for key in snapshot.all_rows(KeyRegistration):
                    if (key.source, key.digest) == ("api", entry.subject):
                        await registry.apply(Edit(delete=[key]))
                        return key.name
            case "link.delete":
                if link := await self._db.read(links.find, entry.subject, 0):
                    await self._db.write(links.use, link)
                    return link.id
            case "destination.delete":
                for row in snapshot.all_rows(DestinationRegistration):
                    if (row.source, row.removed_at, digest(row.name)) == ("api", None, entry.subject):
                        await edits.delete_destination(registry, row.name, "api", entry.at)
                        return row.name
            case "mailbox.delete":  # its grant was revoked at the time, if that was asked for
                for box in snapshot.all_rows(MailboxRegistration):
                    if (box.source, box.removed_at, audit.pseudonym(box.name)) == ("api", None, entry.subject):
                        await registry.apply(Edit([replace(box, removed_at=entry.at, keeps_grant=True)]))
                        return box.name
            case "mailbox.purge":
                for stored in await self._db.read(mailboxes.load):
                    if stored.cursor is not None and audit.pseudonym(stored.address) == entry.subject:
                        await self._db.write(mailboxes.transition, stored.key, "purge")
                        self.purged_again.append(stored.address)
                        return stored.address
        return None
