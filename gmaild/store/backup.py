"""Makes a backup, and opens one that has been put in the database's place."""

import sqlite3
from contextlib import closing
from pathlib import Path

from gmaild.errors import GmaildError
from gmaild.store.transaction import Sql

_JOURNAL_MODE_OFFSET, _WITHOUT_LOG = 18, b"\x01"  # in SQLite's file header


def write(sql: Sql, target: Path) -> None:
    """One consistent file, with no log beside it."""
    try:
        with closing(sqlite3.connect(target)) as copy:
            sql.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.Error as error:
        raise GmaildError(f"the backup failed: {error}. Check the free space in {target.parent}.") from None


def discard_foreign_log(path: Path) -> None:
    """A log beside a backup was left by the database that it replaced. SQLite would apply it, and corrupt the file."""
    with path.open("rb") as file:
        is_backup = file.read(_JOURNAL_MODE_OFFSET + 1)[_JOURNAL_MODE_OFFSET:] == _WITHOUT_LOG
    if is_backup:
        for suffix in ("-wal", "-shm"):
            Path(f"{path.resolve()}{suffix}").unlink(missing_ok=True)
