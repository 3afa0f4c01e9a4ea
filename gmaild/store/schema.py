"""Which files gmaild will open, and how it brings them to the current version."""

import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from gmaild.errors import GmaildError

APPLICATION_ID = 0x676D6C64  # "gmld"
MIGRATIONS = ("schema.sql",)  # each takes a database from one version to the next; released ones never change
VERSION = len(MIGRATIONS)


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
    for number, name in enumerate(MIGRATIONS[version:], start=version + 1):
        script = files(__package__).joinpath(name).read_text(encoding="utf-8")
        stamp = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number};"
        connection.executescript(f"BEGIN IMMEDIATE; {script} {stamp} COMMIT;")
