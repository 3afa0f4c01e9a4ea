"""Makes a backup, and opens one that has been put in the database's place."""

import sqlite3
from contextlib import closing
from pathlib import Path

import zstandard

from gmaild.errors import GmaildError
from gmaild.store.failures import failure_of
from gmaild.store.schema import read_only_uri
from gmaild.store.tables import TABLES
from gmaild.store.transaction import Sql

_JOURNAL_MODE_OFFSET, _WITHOUT_LOG = 18, b"\x01"  # in SQLite's file header


def write(source: Path, target: Path) -> None:
    """One consistent file, with no log beside it, and checked. The source may be in any format."""
    try:
        with closing(sqlite3.connect(read_only_uri(source), uri=True)) as sql, closing(sqlite3.connect(target)) as copy:
            sql.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
            _check(copy)
    except (sqlite3.Error, zstandard.ZstdError) as error:
        if (problem := failure_of(error, source)) and problem.code == "database_damaged":
            raise GmaildError(f"no backup was made, and an earlier one is untouched. {problem}") from None
        raise GmaildError(f"the backup failed: {error}. Check the free space in {target.parent}.") from None


def _check(sql: Sql) -> None:
    """SQLite knows only its own structure, so each compressed value is unpacked too."""
    if (found := sql.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        error = sqlite3.DatabaseError(" ".join(found.split()))
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error
    unpack = zstandard.ZstdDecompressor().decompress
    for name, table in TABLES.items():
        has_table = sql.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (name,)).fetchone()
        for column in table.compressed if has_table else ():
            for (packed,) in sql.execute(f"SELECT {column} FROM {name} WHERE {column} IS NOT NULL"):
                unpack(packed)


def discard_foreign_log(path: Path) -> None:
    """A log beside a backup was left by the database that it replaced. SQLite would apply it, and corrupt the file."""
    with path.open("rb") as file:
        is_backup = file.read(_JOURNAL_MODE_OFFSET + 1)[_JOURNAL_MODE_OFFSET:] == _WITHOUT_LOG
    if is_backup:
        for suffix in ("-wal", "-shm"):
            Path(f"{path.resolve()}{suffix}").unlink(missing_ok=True)
