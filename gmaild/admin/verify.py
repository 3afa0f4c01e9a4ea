"""Reports how the store differs from Gmail, with the listings of a resync. It changes nothing."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator

from msgspec import Struct

from gmaild.clock import Clock
from gmaild.config import Config
from gmaild.errors import GmaildError
from gmaild.google.client import Google
from gmaild.google.errors import GoogleError
from gmaild.google.gmail import Gmail
from gmaild.google.quota import OverBudget
from gmaild.store import directories, fetches, listings, mailboxes, messages
from gmaild.store.mailboxes import ALL_MAIL, Listing, MailboxRow
from gmaild.store.readers import Readers, open_readers
from gmaild.sync import members, scan


class Differences(Struct):
    address: str
    stored: int = 0
    missing: list[str] = []  # in Gmail and in scope, and neither stored nor waiting to be fetched
    deleted: list[str] = []  # stored, and gone from Gmail
    relabelled: list[str] = []
    error: str | None = None

    @property
    def differs(self) -> bool:
        return bool(self.missing or self.deleted or self.relabelled)


async def compare_all(config: Config, addresses: list[str]) -> AsyncIterator[Differences]:
    """With no addresses, every mailbox that is syncing."""
    async with open_readers(config.store.path) as readers, Google(config, Clock()) as google:
        wanted = members.wanted(config, await readers.read(directories.load))
        rows = {
            row.address: row
            for row in await readers.read(mailboxes.load)
            if row.address in wanted and row.cursor is not None
        }
        for address in addresses or [address for address, row in rows.items() if not row.stopped]:
            if address not in rows:
                not_yet = f"{address} is not enrolled yet. `gmaild status` says why."
                raise GmaildError(not_yet if address in wanted else config.no_such_mailbox(address))
            try:
                yield await _compare(readers, google.gmail(wanted[address]), rows[address])
            except GoogleError as error:
                yield Differences(address, error=str(error))


async def _compare(readers: Readers, gmail: Gmail, row: MailboxRow) -> Differences:
    before = await readers.read(listings.stored_labels, row.key)
    walks = scan.resync_listings(row.coverage, await readers.read(listings.extent, row.key), await gmail.labels())
    for label, covered in row.coverage.items():
        if covered.backfilled_from is not None:
            walks.append(Listing("missed", label, covered.backfilled_from))
    expected, in_gmail = set[str](), defaultdict[str, set[str]](set)
    for walk in walks:
        # Listings begin a little early; one second of doubt must not be reported as missing mail.
        for message_id in await _ids(
            gmail, Listing(walk.purpose, walk.label, walk.after + 2 * (walk.purpose == "missed"))
        ):
            if walk.purpose == "missed":
                expected.add(message_id)
            else:
                in_gmail[message_id].add(walk.label)
    if ALL_MAIL in row.coverage:
        expected -= set(await _ids(gmail, Listing("missed", "DRAFT", 0)))
    expected -= await readers.read(fetches.owed_ids, row.key)
    after = await readers.read(listings.stored_labels, row.key)
    expected -= after.keys() | before.keys()
    steady = {key: labels for key, labels in after.items() if before.get(key) == labels}  # the daemon may be running
    return Differences(
        address=row.address,
        stored=len(after),
        missing=sorted(expected - await readers.read(messages.tombstoned, row.key, expected)),
        deleted=sorted(steady.keys() - in_gmail.keys()),
        relabelled=sorted(
            key for key, labels in steady.items() if key in in_gmail and labels != in_gmail[key] - {ALL_MAIL}
        ),
    )


async def _ids(gmail: Gmail, listing: Listing) -> list[str]:
    ids: list[str] = []
    token = None
    while True:
        try:
            page = await scan.list_page(gmail, listing, token)
        except OverBudget:
            await asyncio.sleep(5)
            continue
        ids += [stub.id for stub in page.messages]
        if not (token := page.next_page_token):
            return ids
