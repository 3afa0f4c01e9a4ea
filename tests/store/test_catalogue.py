"""The catalogue knows every table, and every column that names a row's owner."""

import sqlite3
from contextlib import closing

import pytest

from gmaild.store import schema
from gmaild.store.tables import TABLES
from tests.support.files import with_files

OWNER_COLUMNS = {"mailbox", "address", "key", "message", "seq", "destination"}


@pytest.fixture
def sql():
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        schema.migrate(connection, 0)
        yield connection


def test_it_has_exactly_the_tables_of_the_schema(sql):
    listed = "SELECT name FROM pragma_table_list WHERE type != 'shadow' AND name NOT LIKE 'sqlite_%'"
    assert {name for (name,) in sql.execute(listed)} == TABLES.keys()


@pytest.mark.parametrize("name", TABLES)
def test_it_says_what_becomes_of_a_row_when_its_owner_goes(sql, name):
    table = TABLES[name]
    columns = {column for (column,) in sql.execute("SELECT name FROM pragma_table_info(?)", (name,))}
    owners = {table.mailbox, table.address, table.message, table.event, table.destination, *table.only_refers_by}
    assert columns & OWNER_COLUMNS == owners - {None}
    assert columns.issuperset(table.compressed)


@pytest.mark.parametrize(
    ("name", "column"), [(name, one) for name, table in TABLES.items() for one in table.compressed]
)
async def test_a_backup_refuses_a_flipped_bit_in_any_compressed_value(world, name, column):
    box = world.add()
    await world.start()
    box.deliver(with_files({"ledger.txt": b"".join(b"entry %d\n" % number for number in range(9000))}))
    await world.advance(5)
    await world.stop()
    with closing(sqlite3.connect(world.folder / "gmaild.db")) as sql, sql:
        [(packed,)] = sql.execute(f"SELECT {column} FROM {name}")
        sql.execute(f"UPDATE {name} SET {column} = ?", (packed[:-9] + bytes([packed[-9] ^ 1]) + packed[-8:],))
    assert "damaged" in await world.command("backup", world.folder / "copy", expect=1)
