"""Takes events out of the log: by age once no destination is owed them, or at once."""

import json
from collections.abc import Collection

from gmaild.store import meta, tables
from gmaild.store.transaction import Transaction

EVENTS_PER_STEP = 1000
IS_OPEN = "+state IN ('pending', 'owed', 'withheld', 'dead')"  # of a delivery
IS_OWED = f"EXISTS (SELECT 1 FROM deliveries d WHERE d.seq = events.seq AND {IS_OPEN})"


def prune(tx: Transaction, before: float) -> bool:
    """Looks at each aged event once, and returns True while there are more. One that is owed goes in `release`."""
    aged = "SELECT seq FROM events WHERE seq > ? AND seq < ? ORDER BY seq LIMIT ?"
    seqs = [seq for (seq,) in tx.sql.execute(aged, (meta.get(tx.sql, "aged_through"), before * 1e6, EVENTS_PER_STEP))]
    if seqs:
        meta.put(tx, "aged_through", seqs[-1])
        release(tx, seqs)
    return len(seqs) == EVENTS_PER_STEP


def release(tx: Transaction, seqs: list[int]) -> None:
    """Erases those that stayed only because a destination was owed them."""
    unneeded = tx.sql.execute(
        f"""SELECT seq, type FROM events WHERE seq IN (SELECT value FROM json_each(?))
            AND (type = 'stored' OR seq <= (SELECT value FROM meta WHERE name = 'aged_through')) AND NOT {IS_OWED}""",
        (json.dumps(seqs),),
    ).fetchall()
    if not unneeded:
        return
    tx.sql.executemany("DELETE FROM events WHERE seq = ?", [(seq,) for seq, _ in unneeded])
    in_feed = [seq for seq, kind in unneeded if kind != "stored"]  # the record of stored mail outlasts its event
    erase(tx, in_feed)
    tx.commit.pruned_through = max([meta.get(tx.sql, "pruned_through"), *in_feed])
    meta.put(tx, "pruned_through", tx.commit.pruned_through)


def erase(tx: Transaction, seqs: Collection[int]) -> None:
    tables.delete_rows(tx, "event", *seqs)
    meta.put(tx, "last_seq", tx.commit.last_seq)
    tx.commit.has_erased = True
