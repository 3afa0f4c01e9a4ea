"""Reads stored mail again once the parser has changed: in the background, resumably, with no fetch and no event."""

import logging
import time
from functools import partial

from gmaild.mail import best_effort, parse
from gmaild.mail.addresses import own_domains
from gmaild.mail.correspondent import Place
from gmaild.mail.packing import Packed, parse_and_pack
from gmaild.mail.unparsed import Unparsed
from gmaild.model import Message, Summary
from gmaild.registry.registry import Registry
from gmaild.runtime.clock import MINUTE, NEVER, Clock
from gmaild.runtime.workqueue import WorkQueue
from gmaild.sandbox.process import ReaderDown, Unreadable
from gmaild.sandbox.scheduler import Sandbox
from gmaild.store import meta
from gmaild.store.database import Database
from gmaild.store.failures import Unavailable
from gmaild.store.mail import messages
from gmaild.store.mail.mail_loader import NotStored, stored_mail
from gmaild.store.transaction import Sql, Transaction
from gmaild.sync.mailbox import STORAGE_RETRY

MESSAGES_PER_STEP = 50
BYTES_PER_STEP = 4 << 20

log = logging.getLogger(__name__)

_Read = tuple[int, Message, Summary, Packed]


def progress(sql: Sql) -> tuple[int, int] | None:
    """How far it has come and where it ends, in message keys. None if there is nothing to do."""
    through, until = meta.get(sql, "reread_through"), meta.get(sql, "reread_until")
    return (through, until) if through < until else None


class Reparser:
    def __init__(self, db: Database, clock: Clock, sandbox: Sandbox, registry: Registry) -> None:
        self._sandbox = sandbox
        self._db = db
        self._clock = clock
        self._registry = registry
        self.progress: tuple[int, int] | None = None
        self.queue = WorkQueue(clock, self._step, workers=1)

    def plan(self, tx: Transaction) -> None:
        """Before any mail is stored by this run."""
        if meta.get(tx.sql, "parser_version") != parse.VERSION:
            meta.put(tx, "parser_version", parse.VERSION)
            meta.put(tx, "reread_through", 0)
            meta.put(tx, "reread_until", messages.highest_key(tx.sql))
        tx.on_commit(partial(setattr, self, "progress", progress(tx.sql)))
        tx.on_commit(partial(self.queue.wake, None))

    async def _step(self, _: None) -> float:
        if self.progress is None or self._db.is_damaged:
            return NEVER
        began, (through, until) = time.monotonic(), self.progress
        try:
            read, size = [], 0
            batch = await self._db.read(messages.keys_after, through, until, MESSAGES_PER_STEP)
            for through, length in batch:
                read += await self._read(through)
                if (size := size + length) > BYTES_PER_STEP:
                    break
            await self._db.write(self._write, read, through if batch else until)
        except Unavailable:
            return self._clock.monotonic() + STORAGE_RETRY
        except ReaderDown:
            return self._clock.monotonic() + MINUTE
        if self.progress is None:
            log.info("stored mail has been read again")
        return self._clock.monotonic() + time.monotonic() - began  # half of the time is left to new mail

    async def _read(self, key: int) -> list[_Read]:
        found = await self._db.read(messages.with_owner, key)
        if found is None:
            return []
        address, message = found.owner.address, found.message
        source = stored_mail(self._db.read, address, message.id, message.content, message.size)
        domains = own_domains(address, self._registry.config.sync.own_domains)
        settings = (message.content, Place(address, domains, is_sent="SENT" in message.labels))
        try:
            if message.fingerprint is None and message.damage == "too_complex":  # any reading is better than none
                name = f"{address}, message {message.id}"
                reading = best_effort.read(self._sandbox, name, parse_and_pack, source, *settings, background=True)
            else:
                reading = self._sandbox.read(parse_and_pack, source, "whole", *settings, background=True)
            summary, body = await reading
        except (NotStored, Unreadable):  # the old reading stays
            return []
        if (message.content, message.damage) == ("headers", "too_large"):
            summary.damage = "too_large"
            Unparsed.PARTS.note_in(summary)
        return [(key, message, summary, body)]

    def _write(self, tx: Transaction, read: list[_Read], through: int) -> None:
        messages.replace_readings(tx, read)
        meta.put(tx, "reread_through", through)
        tx.on_commit(partial(setattr, self, "progress", progress(tx.sql)))
