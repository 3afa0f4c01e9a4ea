"""Reports how the store differs from Gmail, with the listings of a resync. It changes nothing."""

import asyncio
from collections import defaultdict

from msgspec import Struct

from gmaild.google.errors import GoogleError
from gmaild.google.gmail import Gmail
from gmaild.google.quota import OverBudget
from gmaild.store.mail import tombstones
from gmaild.store.readers import Readers
from gmaild.store.sync import fetches, listings
from gmaild.store.sync.mailboxes import ALL_MAIL, Listing, MailboxRow
from gmaild.sync.scans import resync
from gmaild.sync.scans.listing import list_page
from gmaild.sync.scope import NEVER_IN_SCOPE


class CopyDifferences(Struct):
    """How a database's rows differ from the store, for one mailbox. Each list holds message ids."""

    name: str
    missing: list[str] = []
    extra: list[str] = []
    outdated: list[str] = []
    error: str | None = None

    @property
    def differs(self) -> bool:
        return bool(self.missing or self.extra or self.outdated)


class Differences(Struct):
    """Each list holds message ids."""

    address: str
    stored: int = 0
    missing: list[str] = []  # in Gmail and in scope, and neither stored nor waiting to be fetched
    deleted: list[str] = []  # stored, and gone from Gmail
    relabelled: list[str] = []
    error: str | None = None
    databases: list[CopyDifferences] = []

    @property
    def differs(self) -> bool:
        return bool(self.missing or self.deleted or self.relabelled)


async def compare(readers: Readers, gmail: Gmail, row: MailboxRow) -> Differences:
    try:
        return await _compare(readers, gmail, row)
    except GoogleError as error:
        return Differences(row.address, error=str(error))


async def _compare(readers: Readers, gmail: Gmail, row: MailboxRow) -> Differences:
    before = await readers.read(listings.stored_labels, row.key)
    expected, in_gmail = set[str](), defaultdict[str, set[str]](set)
    for walk in resync.walks(row.coverage, await readers.read(listings.extent, row.key), await gmail.labels()):
        if walk.purpose == "compare":
            for message_id in await _ids(gmail, walk):
                in_gmail[message_id].add(walk.label)
        else:  # listings begin a little early; one second of doubt must not be reported as missing mail
            expected.update(await _ids(gmail, Listing(walk.purpose, walk.label, walk.after + 2)))
    for label in sorted(NEVER_IN_SCOPE) if expected - before.keys() else ():
        expected -= set(await _ids(gmail, Listing("missed", label, 0)))
    expected -= await readers.read(fetches.owed_ids, row.key)
    after = await readers.read(listings.stored_labels, row.key)
    expected -= after.keys() | before.keys()
    steady = {key: labels for key, labels in after.items() if before.get(key) == labels}  # the daemon may be running
    return Differences(
        address=row.address,
        stored=len(after),
        missing=sorted(expected.difference(await readers.read(tombstones.among, row.address, expected))),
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
            page = await list_page(gmail, listing, token)
        except OverBudget:
            await asyncio.sleep(5)
            continue
        ids += [stub.id for stub in page.messages]
        if not (token := page.next_page_token):
            return ids
