"""What an erasure cannot search or cannot touch, in sentences for its receipt."""

from collections.abc import Collection, Iterator

from gmaild.delivery.kinds.archive import Archive
from gmaild.mail import query
from gmaild.mail.query import Query
from gmaild.runtime.terminal import counted
from gmaild.store.delivery import deliveries
from gmaild.store.mail import search
from gmaild.web import filter_warnings
from gmaild.web.services import Services

MAX_NAMED = 10


async def unsearched(services: Services, wanted: Query, chosen: frozenset[str] | None) -> list[str]:
    """Places where more mail may match."""
    found, mailboxes = [], services.supervisor.mailboxes
    if (shard := services.config.shard) and shard.count > 1:
        found.append("The mailboxes of the other shards. Run the same erasure on each, with --shard.")
    keys = {one.context.owner.key for address, one in mailboxes.items() if chosen is None or address in chosen}
    if owed := sum(count for (key, _), count in services.db.owed.items() if key in keys):
        found.append(f"{counted(owed, 'message')} that gmaild has yet to download. Erase again later.")
    count, newest = await services.readers.read(search.unknown, wanted, chosen, services.clock.now(), MAX_NAMED)
    if count:
        named = ", ".join(f"{message_id} in {address}" for address, message_id in newest)
        found.append(
            f"{counted(count, 'message')} that gmaild could not wholly read or prove, and that may match: {named}."
        )
    if services.reparser.progress:
        found.append("Stored mail that is yet to be read again after an upgrade. Erase again when that has ended.")
    if query.looks_at_body(wanted):
        found += filter_warnings.of_missing_bodies(services, chosen)
        if not services.config.sync.read_attachments:
            found.append("The words inside attachments, because read_attachments is off.")
        elif unread := await services.attachment_indexer.waiting():
            found.append(
                f"The words in {counted(unread, 'attachment')} that gmaild has yet to read. Erase again later."
            )
    return found


async def out_of_reach(services: Services, addresses: Collection[str], *, archives: bool) -> list[str]:
    """Places that may have a copy of these mailboxes' mail."""
    snapshot = services.registry.snapshot
    covering = {route.destination for address in addresses for route in snapshot.routes.of_mailbox(address)}
    covering |= await services.readers.read(deliveries.destinations_sent_mail_of, addresses)  # since narrowed, perhaps
    entries = [entry for _, entry in sorted(snapshot.destinations.items())]
    sent_to = [entry.name for entry in entries if entry.id in covering and not entry.copies]
    found = list(_sentences(sent_to, [entry.name for entry in entries if entry.copies == "files"], archives))
    buckets = [entry.name for entry in entries if isinstance(entry.table, Archive) and not entry.table.is_folder]
    if buckets and archives:
        found.insert(-1, f"Old versions of the files, if the bucket keeps versions: {', '.join(buckets)}.")
    return found


def _sentences(sent_to: list[str], archive_names: list[str], clears_archives: bool) -> Iterator[str]:
    if sent_to:
        yield f"What these destinations may already have been sent: {', '.join(sent_to)}."
    if (names := ", ".join(archive_names)) and clears_archives:
        yield f"Files of mail that gmaild no longer has, in these archives: {names}."
    elif names:
        yield f"Files in these archives: {names}. To delete them, erase with the very same search and ask for archives."
    yield (
        "Gmail itself, backups and replicas of any database, exports, whatever was read through the API, and any "
        "table, "
        "archive or receiver that a destination used before it was removed or its url or schema changed."
    )
