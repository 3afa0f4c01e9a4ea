"""For once_per_mail: the copy of a mail that stands for the others, at one destination.

A claim names its delivery, and ends if that is given up unsent. Otherwise it lasts while its copy is stored, and for
`store.keep_events` more, since another copy can come late. A purge ends it at once.
"""

from typing import NamedTuple

from gmaild.store.transaction import Sql, Transaction

UNKNOWN_COPY = 0
PRUNED_PER_STEP = 2000


class Claim(NamedTuple):
    mailbox: int
    message_id: str
    seq: int
    announces: bool

    @property
    def copy(self) -> str:
        """As an outcome names it."""
        return f"{self.mailbox} {self.message_id}"


def find(sql: Sql, destination: int, fingerprint: str) -> Claim | None:
    """One whose delivery is withheld stands for nothing, since it may never go."""
    row = sql.execute(
        """SELECT mailbox, message_id, seq, announces FROM claims c WHERE fingerprint = ? AND destination = ?
           AND NOT EXISTS (SELECT 1 FROM deliveries d INDEXED BY deliveries_by_seq
                           WHERE d.seq = c.seq AND d.destination = c.destination AND withheld_at IS NOT NULL)""",
        (fingerprint, destination),
    ).fetchone()
    return Claim(*row) if row else None


def take(tx: Transaction, destination: int, fingerprint: str, claim: Claim) -> None:
    insert = "INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?, ?, ?, NULL)"
    tx.sql.execute(insert, (fingerprint, destination, *claim))


def release(tx: Transaction, destination: int, seq: int) -> None:
    """Call it while the event is still there."""
    tx.sql.execute(
        """DELETE FROM claims WHERE (mailbox, message_id) = (SELECT mailbox, message_id FROM events WHERE seq = ?1)
           AND seq = ?1 AND destination = ?2""",
        (seq, destination),
    )


def orphan(tx: Transaction, message_key: int) -> None:
    copy = "(SELECT mailbox, id FROM messages WHERE key = ?)"
    tx.sql.execute(f"UPDATE claims SET orphaned_at = ? WHERE (mailbox, message_id) = {copy}", (tx.now, message_key))


def prune(tx: Transaction, orphaned_before: float) -> bool:
    """True while there is more."""
    chosen = "SELECT fingerprint, destination FROM claims WHERE orphaned_at < ? LIMIT ?"
    query = f"DELETE FROM claims WHERE (fingerprint, destination) IN ({chosen})"
    return tx.sql.execute(query, (orphaned_before, PRUNED_PER_STEP)).rowcount == PRUNED_PER_STEP


def learn_copy(tx: Transaction, fingerprint: str, message_key: int) -> None:
    """Format 2 did not store which copy was sent. The oldest is taken for it."""
    tx.sql.execute(
        f"""UPDATE claims SET (mailbox, message_id) = (SELECT mailbox, id FROM messages WHERE key = ?),
            orphaned_at = NULL WHERE fingerprint = ? AND +mailbox = {UNKNOWN_COPY}""",
        (message_key, fingerprint),
    )


def extend_to(tx: Transaction, fingerprint: str, corrected: str) -> None:
    """So that a mail which was sent under its old fingerprint is not sent again under the new one."""
    tx.sql.execute(
        """INSERT OR IGNORE INTO claims SELECT ?, destination, mailbox, message_id, seq, announces, orphaned_at
           FROM claims WHERE fingerprint = ?""",
        (corrected, fingerprint),
    )


def orphan_unknown(tx: Transaction) -> None:
    tx.sql.execute(
        f"UPDATE claims SET orphaned_at = coalesce(orphaned_at, ?) WHERE mailbox = {UNKNOWN_COPY}", (tx.now,)
    )
