"""How each event ended at a destination that wanted it. An event that was filtered out has no row here."""

import json
from collections.abc import Collection
from typing import Literal

from gmaild.store.transaction import REPLAY_LANE, LaneId, Sql, Transaction

Ending = Literal["delivered", "nothing_to_send", "duplicate", "discarded"]
PRUNED_PER_STEP = 2000
_STORED_MESSAGE = """SELECT m.key FROM events e CROSS JOIN messages m ON m.mailbox = e.mailbox AND m.id = e.message_id
                     WHERE e.seq = ?"""


def record(
    tx: Transaction, lane: LaneId, seq: int, ending: Ending, detail: str | None = None, at: float | None = None
) -> None:
    """Call it while the event is there. Giving up on a repeat does not undo an earlier delivery."""
    replayed = tx.sql.execute(_STORED_MESSAGE, (seq,)).fetchone() if lane.number == REPLAY_LANE else None
    if tx.sql.execute("SELECT 1 FROM events WHERE seq = ?", (seq,)).fetchone():  # it may have been erased meanwhile
        tx.sql.execute(
            f"INSERT OR {'IGNORE' if ending == 'discarded' else 'REPLACE'} INTO outcomes VALUES (?, ?, ?, ?, ?, ?)",
            (seq, lane.destination, ending, at or tx.now, detail, replayed and replayed[0]),
        )


def record_copy_in_replay(tx: Transaction, destination: int, message_key: int, detail: str) -> None:
    """A copy that a replay of stored mail leaves out has no event."""
    values = (tx.next_seq(), destination, tx.now, detail, message_key)
    tx.sql.execute("INSERT INTO outcomes VALUES (?, ?, 'duplicate', ?, ?, ?)", values)


def destinations_sent_mail_of(sql: Sql, addresses: Collection[str]) -> set[int]:
    query = """SELECT DISTINCT o.destination FROM mailboxes b CROSS JOIN events e ON e.mailbox = b.key
               CROSS JOIN outcomes o USING (seq)
               WHERE b.address IN (SELECT value FROM json_each(?)) AND o.state = 'delivered'"""
    return {number for (number,) in sql.execute(query, (json.dumps(list(addresses)),))}


def prune_replayed(tx: Transaction, before: float) -> bool:
    """The others go with their events. True while there is more."""
    chosen = "SELECT seq, destination FROM outcomes WHERE seq < ? AND replayed IS NOT NULL LIMIT ?"
    delete = f"DELETE FROM outcomes WHERE (seq, destination) IN ({chosen})"
    return tx.sql.execute(delete, (before * 1e6, PRUNED_PER_STEP)).rowcount == PRUNED_PER_STEP
