"""The filters that each destination had over time: one row for each change, and none for each mail.

With these, the reason why an event was filtered out can be worked out later, as it was decided then.
"""

import msgspec

from gmaild.store import meta
from gmaild.store.transaction import Sql, Transaction


class Filters(msgspec.Struct, frozen=True):
    events: list[str]
    mailboxes: list[str] | None
    query: str


def record(tx: Transaction, destination: int, filters: Filters | None) -> None:
    """They hold for every later event. None means that the destination has left the config."""
    newest = "SELECT filters FROM filter_history WHERE destination = ? ORDER BY after_seq DESC LIMIT 1"
    encoded = msgspec.json.encode(filters)
    if tx.sql.execute(newest, (destination,)).fetchone() != (encoded,):
        insert = "INSERT OR REPLACE INTO filter_history VALUES (?, ?, ?)"
        tx.sql.execute(insert, (destination, tx.commit.last_seq, encoded))


def in_force(sql: Sql, seq: int) -> dict[int, Filters | None]:
    """For that event, by destination. One that came later is left out."""
    query = "SELECT destination, filters, max(after_seq) FROM filter_history WHERE after_seq < ? GROUP BY destination"
    return {number: msgspec.json.decode(text, type=Filters | None) for number, text, _ in sql.execute(query, (seq,))}


def prune(tx: Transaction) -> None:
    """Those that were replaced before the oldest event that is kept."""
    oldest = tx.sql.execute("SELECT min(seq) FROM events").fetchone()[0] or meta.get(tx.sql, "last_seq")
    tx.sql.execute(
        """DELETE FROM filter_history AS old WHERE EXISTS (SELECT 1 FROM filter_history new
           WHERE new.destination = old.destination AND new.after_seq > old.after_seq AND new.after_seq < ?)""",
        (oldest,),
    )
