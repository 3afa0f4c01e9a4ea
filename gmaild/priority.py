"""Which of a mailbox's calls go first, and how much of Gmail's quota each kind may take."""

from enum import IntEnum


class Priority(IntEnum):
    """The numbers are stored, so they never change."""

    LIVE = 0
    REPAIR = 1
    BACKFILL = 2


SHARE = {Priority.LIVE: 1.0, Priority.REPAIR: 0.85, Priority.BACKFILL: 0.7}  # the rest is reserved for those above
