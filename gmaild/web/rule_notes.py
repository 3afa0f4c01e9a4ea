"""Counts stored mail that nothing else shows: what a never_store rule matches, and what a table cannot judge."""

import shlex
from collections import defaultdict
from contextlib import suppress

from gmaild.errors import GmaildError
from gmaild.mail import query
from gmaild.notes import Note
from gmaild.registry.registry import Registry
from gmaild.runtime.clock import MINUTE
from gmaild.runtime.terminal import counted
from gmaild.store.database import Database
from gmaild.store.mail import search
from gmaild.store.readers import Readers
from gmaild.store.transaction import Commit

COUNTED_EVERY = 5 * MINUTE
MAX_RULES = 20


class RuleNotes:
    def __init__(self, db: Database, searchers: Readers, registry: Registry) -> None:
        self._searchers = searchers
        self._registry = registry
        self._notes: list[Note] = []
        self._count_again_at = 0.0
        db.after_commit.append(self._committed)
        registry.listeners.append(lambda change: setattr(self, "_count_again_at", 0.0))

    def _committed(self, commit: Commit) -> None:
        if self._notes and commit.has_erased:
            self._count_again_at = 0.0

    async def current(self, now: float) -> list[Note]:
        if now >= self._count_again_at:
            self._count_again_at, notes = now + COUNTED_EVERY, []
            for rule, addresses in self._rules()[:MAX_RULES]:
                with suppress(GmaildError):
                    wanted = query.parse(rule)
                    count, _ = await self._searchers.read(search.count, wanted, addresses, now)
                    if count:
                        found, _ = await self._searchers.read(search.count, query.with_files(wanted), addresses, now)
                        notes.append(_note(count, found, rule, addresses))
            with suppress(GmaildError):
                notes += await self._of_tables(now)
            self._notes = notes
        return self._notes

    async def _of_tables(self, now: float) -> list[Note]:
        notes = []
        snapshot = self._registry.snapshot
        for entry in snapshot.destinations.values():
            if entry.route.query and not entry.judges_on_arrival:
                covered = snapshot.covered_by(entry.route.selection)
                count, newest = await self._searchers.read(search.unknown, entry.route.query, covered, now, 1)
                for address, message_id in newest:
                    amount = counted(count, "stored message")
                    notes.append(
                        Note.of(
                            "rows_in_doubt", name=entry.name, messages=amount, address=address, message_id=message_id
                        )
                    )
        return notes

    def _rules(self) -> list[tuple[str, list[str] | None]]:
        own, general = defaultdict[str, list[str]](list), self._registry.config.sync.never_store.strip()
        for address, entry in self._registry.snapshot.mailboxes.items():
            if rule := entry.settings.never_store[1]:
                own[rule].append(address)
        return [*([(general, None)] if general else []), *own.items()]


def _note(count: int, found_by_search: int, rule: str, addresses: list[str] | None) -> Note:
    flags = [part for address in addresses or () for part in ("--mailbox", address)]
    differs = f"An erasure also looks inside attachments, and so finds {found_by_search:,}. "
    return Note.of(
        "stored_under_rule",
        rule=rule,
        matches=counted(count, "stored message matches", "stored messages match"),
        differs=differs if found_by_search != count else "",
        command=shlex.join(["gmaild", "erase", rule, *flags]),
    )
