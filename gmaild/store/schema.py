"""Which files gmaild will open, and how it brings them to the current version."""

import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from gmaild.errors import GmaildError
from gmaild.store.admin.audit import pseudonym
from gmaild.store.failures import Unavailable, failure_of
from gmaild.store.migrations import format_4
from gmaild.store.migrations.progress import reporting

APPLICATION_ID = 0x676D6C64  # "gmld"
VERSION = 4


def read_only_uri(path: Path) -> str:
    return f"{path.absolute().as_uri()}?mode=ro"


def version_of(path: Path) -> int:
    """0 for an empty file. Reads only, so that a file that is refused is untouched."""
    try:
        with closing(sqlite3.connect(read_only_uri(path), uri=True)) as connection:
            application, version, tables = connection.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
            ).fetchone()
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT:
            raise Unavailable(failure_of(error, path)) from None
        raise GmaildError(
            f"cannot open {path}: {error}. Check the path and who may read it, or restore a backup."
        ) from None
    if tables and application != APPLICATION_ID:
        raise GmaildError(f"{path} is another program's database. Set store.path to a file of gmaild's own.")
    if version > VERSION:
        raise GmaildError(
            f"{path} was written by a newer gmaild (format {version}; this one reads {VERSION}). "
            "Upgrade gmaild, or restore a backup that this version made."
        )
    return int(version)


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Migrates in one transaction, so a kill leaves the old version. Parsing mail is left to maintenance/reparse.py."""
    if version < VERSION:
        scripts = (files(__package__) / "migrations" / f"{number}.sql" for number in range(version + 1, VERSION + 1))
        steps = "".join(script.read_text(encoding="utf-8") for script in scripts)
        stamp = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};"
        connection.create_function("pseudonym", 1, pseudonym, deterministic=True)
        with connection:
            with reporting(connection, "changing the tables and their indexes"):
                connection.executescript(f"BEGIN IMMEDIATE; {steps} {stamp}")
            format_4.finish(connection)
