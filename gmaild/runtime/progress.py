"""The one rule for when work is late, whatever the cause. Mailboxes and destinations are both judged by it."""

from gmaild.runtime.clock import MINUTE

STALLED_AFTER = MINUTE
OLD_AFTER = 10 * MINUTE


def late_from(owed_since: float, moved_at: float) -> float:
    """Returns when work is late: once none of it has moved for a while, or the oldest of it is old."""
    return min(max(owed_since, moved_at) + STALLED_AFTER, owed_since + OLD_AFTER)
