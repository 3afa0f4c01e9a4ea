"""Deliveries that are pending until a time, and are then sent only if their mail is still unanswered."""

from gmaild.notes import Note
from gmaild.runtime.clock import NEVER, to_datetime
from gmaild.store.delivery import deliveries
from gmaild.store.delivery.deliveries import Delivery
from gmaild.store.mail import answers
from gmaild.store.transaction import LaneId, Sql, Transaction

SETTLED_PER_STEP = 100
_PENDING = """deliveries d INDEXED BY deliveries_pending CROSS JOIN events e USING (seq)
              CROSS JOIN mailboxes b ON b.key = e.mailbox WHERE d.state = 'pending' AND due_at <= ?"""


def postpone(tx: Transaction, delivery: Delivery, due_at: float) -> None:
    deliveries.transition(
        tx, delivery, "postpone", Note.of("reminder_pending", at=f"{to_datetime(due_at):%Y-%m-%d %H:%M}")
    )
    update = "UPDATE deliveries SET due_at = ? WHERE seq = ? AND destination = ?"
    tx.sql.execute(update, (due_at, delivery.seq, delivery.lane.destination))
    tx.commit.has_reminders = True


def due(sql: Sql, now: float) -> tuple[dict[str, float], float]:
    """Returns the earliest time that has come for each mailbox, and the next that has not."""
    overdue = dict(sql.execute(f"SELECT b.address, min(due_at) FROM {_PENDING} GROUP BY 1", (now,)))
    (later,) = sql.execute(
        "SELECT min(due_at) FROM deliveries WHERE state = 'pending' AND due_at > ?", (now,)
    ).fetchone()
    return overdue, later or NEVER


def settle(tx: Transaction, address: str, through: float) -> None:
    """Sends or ends some of a mailbox's reminders. All answers up to `through` must have been stored."""
    chosen = f"""SELECT destination, lane, seq, message_id, conversation FROM {_PENDING} AND b.address = ?
                 ORDER BY due_at, seq LIMIT {SETTLED_PER_STEP}"""
    for destination, lane, seq, message_id, conversation in tx.sql.execute(chosen, (through, address)).fetchall():
        delivery = Delivery(LaneId(destination, lane), seq)
        if not answers.waits(tx.sql, address, message_id):
            deliveries.transition(tx, delivery, "skip", Note("no_longer_waiting"))
        elif _was_told_of_this_wait(tx.sql, destination, conversation, seq):
            deliveries.transition(tx, delivery, "skip", Note("same_wait"))
        else:
            deliveries.transition(tx, delivery, "fall_due")
            if not ((route := tx.routes.by_destination.get(destination)) and tx.routes.covers(route, address)):
                deliveries.transition(tx, delivery, "withhold")


def _was_told_of_this_wait(sql: Sql, destination: int, conversation: str | None, seq: int) -> bool:
    """Says whether the last reminder of the conversation is for a mail that still has no answer."""
    last = """SELECT max(seq) FROM deliveries INDEXED BY deliveries_by_conversation WHERE conversation = ?
              AND destination = ? AND state IN ('owed', 'withheld', 'dead', 'delivered') AND seq != ?"""
    query = f"""SELECT 1 FROM events e CROSS JOIN messages m ON (m.mailbox, m.id) = (e.mailbox, e.message_id)
                WHERE e.seq = ({last}) AND NOT {answers.is_answered()}"""
    return sql.execute(query, (conversation, destination, seq)).fetchone() is not None
