"""Decides whether a table's rows are this destination's to change. It must not delete what another has written."""

from gmaild.delivery.destination import DeliveryResources
from gmaild.delivery.kinds.database import Postgres
from gmaild.delivery.postgres.tables import Tables, Writer
from gmaild.errors import GmaildError
from gmaild.problems import Problem
from gmaild.registry.entries import digest
from gmaild.store import identity
from gmaild.store.mail import change_log
from gmaild.store.sync import mailboxes


async def claim(shared: DeliveryResources, table: Postgres, tables: Tables, *, takes_over: bool) -> None:
    """Records this destination as the writer, or raises. Call it inside a transaction."""
    store = await shared.readers.read(identity.load)
    writers = await tables.writers()
    writer = writers.get(tables.shard)
    wanted = Writer(sorted(store.ids), digest(table.target))
    if writer and store.ids.intersection(writer.stores):
        _refuse_a_second_destination(shared, table, writer)
    elif takes_over:
        await tables.forget_position()
    elif writer or not await _are_unclaimed_rows_ours(shared, tables, store, writers):
        raise GmaildError(Problem.of("postgres_not_ours", name=table.name, schema=table.schema))
    await tables.save_writer(wanted)


def _refuse_a_second_destination(shared: DeliveryResources, table: Postgres, writer: Writer) -> None:
    for entry in shared.registry.snapshot.destinations.values():
        if entry.name != table.name and entry.table and digest(entry.table.target) == writer.target:
            raise GmaildError(
                Problem.of(
                    "postgres_unsuitable", said=f"{entry.name} writes to the same table. Give each its own schema"
                )
            )


async def _are_unclaimed_rows_ours(
    shared: DeliveryResources, tables: Tables, store: identity.Identity, writers: dict[int, Writer]
) -> bool:
    """Judges a table with no writer for this shard: it is new, or the shard is, or format 3 wrote it."""
    if any(store.ids.intersection(writer.stores) for writer in writers.values()):
        return True
    addresses = set(filter(shared.registry.config.owns, await tables.mailboxes()))
    position = await tables.position()
    if not addresses or (position is not None and await shared.readers.read(change_log.after, position, 0) is not None):
        return True
    return store.predates_ids and addresses <= (await shared.readers.read(mailboxes.keys)).keys()
