"""A small file beside the database, of the acts that restoring an older backup must not undo.

It holds digests and Gmail's ids, and no address or content. The database notes which entries it has carried out, so a
backup lacks exactly those that came after it.
"""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from gmaild.runtime import files
from gmaild.store import meta
from gmaild.store.transaction import Sql, Transaction

Action = Literal[
    "begin", "key.delete", "link.delete", "destination.delete", "mailbox.delete", "mailbox.purge", "erase", "refuse"
]


class Revocation(msgspec.Struct, frozen=True, omit_defaults=True):
    action: Action
    at: float
    subject: str = ""  # the digest of a token, a link, a destination's name or a search, or a mailbox's pseudonym
    messages: dict[str, dict[str, str]] = {}  # by pseudonym, each id with the month that it was received in
    archives: bool = False
    labels: list[str] = []  # for "refuse", the ids of the labels that keep the rest of the thread out
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))


def path_beside(database: Path) -> Path:
    return Path(f"{database}.revocations")


def append(path: Path, entry: Revocation) -> None:
    line = msgspec.json.encode(entry)
    if not path.exists():
        return files.write_private(path, line.decode())
    with path.open("ab") as file:
        file.write(b"\n" + line)  # the break comes first, so a line that a crash cut short spoils no other
        file.flush()
        return os.fsync(file.fileno())


def read(path: Path) -> list[Revocation]:
    entries = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            entries.append(msgspec.json.decode(line, type=Revocation))
    return entries


def applied(sql: Sql) -> set[str]:
    return {one for (one,) in sql.execute("SELECT id FROM revocations_applied")}


def mark_applied(tx: Transaction, entry: Revocation) -> None:
    tx.sql.execute("INSERT OR IGNORE INTO revocations_applied VALUES (?)", (entry.id,))


def note_loss(tx: Transaction, lost: set[str]) -> None:
    """The database knows entries that the file lacks, so it is a copy that has come here without the file."""
    tx.sql.executemany("DELETE FROM revocations_applied WHERE id = ?", [(one,) for one in lost])
    last_written = tx.sql.execute("SELECT max(synced_at) FROM mailboxes").fetchone()[0] or 0
    last_logged = tx.sql.execute("SELECT at FROM audit ORDER BY id DESC LIMIT 1").fetchone() or (0,)
    meta.put(tx, "copied_at", int(max(last_written, last_logged[0], tx.commit.last_seq / 1e6)))
    meta.put(tx, "copy_noticed_at", int(tx.now))


def is_applied(sql: Sql, entry: Revocation) -> bool:
    return sql.execute("SELECT 1 FROM revocations_applied WHERE id = ?", (entry.id,)).fetchone() is not None
