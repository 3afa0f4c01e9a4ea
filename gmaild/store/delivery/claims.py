"""For a destination that must get a mail only once: the delivery that stands for other copies and later labels.

A claim names its delivery, and ends if that is given up unsent. Otherwise it lasts while its copy is stored, and for
`store.keep_events` more, since another copy can come late. A purge ends it at once.
"""

from typing import NamedTuple

from gmaild.notes import Note
from gmaild.store.transaction import Sql, Transaction

ON_ANOTHER_SHARD = 0  # as the mailbox of a claim
PRUNED_PER_STEP = 2000


class Claim(NamedTuple):
    mailbox: int
    message_id: str
    seq: int
    announces: bool
    state: str | None = None  # of its delivery, while that is on record
    is_in_doubt: bool = False  # that is a dead letter, because the query could not be judged

    @property
    def as_note(self) -> Note:
        return Note.of("copy", mailbox=self.mailbox, message_id=self.message_id)

    def is_of(self, mailbox: int, message_id: str) -> bool:
        return (self.mailbox, self.message_id) == (mailbox, message_id)


def find(sql: Sql, destination: int, fingerprint: str) -> Claim | None:
    row = sql.execute(
        """SELECT mailbox, message_id, seq, announces, state,
               CAST(detail AS TEXT) ->> 'code' IS 'cannot_judge'
           FROM claims LEFT JOIN deliveries USING (seq, destination)
           WHERE fingerprint = ? AND claims.destination = ?""",
        (fingerprint, destination),
    ).fetchone()
    return Claim(*row) if row else None


def take(tx: Transaction, destination: int, fingerprint: str, claim: Claim) -> None:
    insert = "INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?, ?, ?, NULL, NULL)"
    tx.sql.execute(insert, (fingerprint, destination, *claim[:4]))


def note_spare(tx: Transaction, destination: int, fingerprint: str, seq: int) -> None:
    tx.sql.execute(
        "UPDATE claims SET spare = ? WHERE fingerprint = ? AND destination = ?", (seq, fingerprint, destination)
    )


def pass_to_spare(tx: Transaction, destination: int, seq: int) -> tuple[int, int] | None:
    """Gives a delivery's claim to a duplicate, and returns that one's mailbox and seq."""
    found = tx.sql.execute(
        """SELECT c.fingerprint, spare.mailbox, spare.message_id, spare.seq FROM events e
           CROSS JOIN claims c ON (c.mailbox, c.message_id, c.seq) = (e.mailbox, e.message_id, e.seq)
           CROSS JOIN events spare ON spare.seq = c.spare WHERE e.seq = ? AND c.destination = ?""",
        (seq, destination),
    ).fetchone()
    if found:
        take(tx, destination, found[0], Claim(found[1], found[2], found[3], announces=True))
    return found and (found[1], found[3])


def release(tx: Transaction, destination: int, seq: int) -> None:
    """Ends the claim of a delivery that never went. Call it while the event is still there."""
    tx.sql.execute(
        """DELETE FROM claims WHERE (mailbox, message_id) = (SELECT mailbox, message_id FROM events WHERE seq = ?1)
           AND seq = ?1 AND destination = ?2
           AND (SELECT delivered_at FROM deliveries d WHERE d.seq = ?1 AND d.destination = ?2) IS NULL""",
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


def extend_to(tx: Transaction, fingerprint: str, corrected: str) -> None:
    """So that a mail which was sent under its old fingerprint is not sent again under the new one."""
    tx.sql.execute(
        """INSERT OR IGNORE INTO claims SELECT ?, destination, mailbox, message_id, seq, announces, orphaned_at, spare
           FROM claims WHERE fingerprint = ?""",
        (corrected, fingerprint),
    )
