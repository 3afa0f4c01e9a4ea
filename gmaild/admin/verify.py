"""Compares mailboxes with Gmail: through the daemon if it runs, so that the quota is counted once."""

from collections.abc import AsyncIterator

import msgspec

from gmaild.admin.api_client import DaemonDown, connect, route
from gmaild.config import Config
from gmaild.errors import GmaildError
from gmaild.google.client import Google
from gmaild.registry.from_rows import stored_mailboxes
from gmaild.runtime.clock import Clock
from gmaild.store.readers import open_readers
from gmaild.store.sync import mailboxes
from gmaild.sync import quota_ledger
from gmaild.sync.scans import verify
from gmaild.sync.scans.verify import CopyDifferences, Differences


async def compare_all(config: Config, addresses: list[str]) -> AsyncIterator[Differences]:
    """With no addresses, every mailbox that is syncing."""
    async with open_readers(config.store.path) as readers, Google(config, Clock()) as google, connect(config) as daemon:
        entries = await readers.read(stored_mailboxes, config)
        wanted = {address: entry.settings for address, entry in entries.items() if entry.presence == "present"}
        rows = {
            row.address: row
            for row in await readers.read(mailboxes.load)
            if row.address in wanted and row.cursor is not None
        }
        await readers.read(quota_ledger.restore, google.quota, google.http.clock.now())
        for address in addresses or [address for address, row in rows.items() if row.state == "syncing"]:
            if address not in rows:
                not_yet = f"{address} is not enrolled yet. `gmaild status` says why."
                raise GmaildError(not_yet if address in wanted else config.no_such_mailbox(address))
            try:
                yield msgspec.convert(await daemon.post(route("mailboxes", address, "verify")), Differences)
            except DaemonDown:
                gmail = google.gmail(wanted[address].renamed_to or address, wanted[address].credentials)
                found = await verify.compare(readers, gmail, rows[address])
                names = [table.name for table in config.destinations if table.copies == "rows"]
                found.databases = [
                    CopyDifferences(name, error="it is compared only while gmaild runs") for name in names
                ]
                yield found
