"""Rewrites the search indexes in short steps, which is what drops the words of erased mail from them."""

import time

from gmaild.store import meta
from gmaild.store.transaction import Sql, Transaction

STEP_SECONDS = 0.02
USUAL_AUTOMERGE = 8  # as the schema sets it
_INDEXES = ("search", "document_search")


def index_exceeds(sql: Sql, pages: int) -> bool:
    return any(sql.execute(f"SELECT 1 FROM {name}_data LIMIT 1 OFFSET ?", (pages,)).fetchone() for name in _INDEXES)


def is_under_way(sql: Sql) -> bool:
    """Automerge is off from `begin` to the last `step`, even across a restart."""
    return sql.execute("SELECT 1 FROM search_config WHERE k = 'automerge' AND v = 0").fetchone() is not None


def begin(tx: Transaction) -> None:
    meta.put(tx, "erased_since_merge", 0)
    _tell_indexes(tx, "automerge", 0)  # or one new mail could take on all the rest of the work, in its own commit
    _tell_indexes(tx, "merge", -1)


def step(tx: Transaction) -> bool:
    """True while there is more. FTS5 counts pages written, and after a purge it may read thousands to write one."""
    deadline, pages = time.monotonic() + STEP_SECONDS, 1
    while _merge(tx, pages):
        if time.monotonic() > deadline:
            return True
        pages *= 2
    _tell_indexes(tx, "automerge", USUAL_AUTOMERGE)
    meta.put(tx, "merged_at", int(tx.now))
    return False


def _merge(tx: Transaction, pages: int) -> bool:
    before = tx.sql.total_changes
    _tell_indexes(tx, "merge", pages)
    return tx.sql.total_changes - before > len(_INDEXES)


def _tell_indexes(tx: Transaction, command: str, value: int) -> None:
    for name in _INDEXES:
        tx.sql.execute(f"INSERT INTO {name} ({name}, rank) VALUES (?, ?)", (command, value))
