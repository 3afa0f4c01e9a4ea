"""Lets a few mailboxes at a time fetch a burst of new mail, in wide waves that take fewer turns and commits.

The others wait here and not in the turns, so a burst in many mailboxes neither fills the memory nor holds up lone mail.
"""

import asyncio
from collections.abc import Callable

MAILBOXES_AT_ONCE = 16
HELD_AT_MOST = 1.0  # so that a mailbox whose calls hang, or which has stopped, keeps no other waiting

Wake = Callable[[], None]


class Bursts:
    """It knows each mailbox by the function that wakes it."""

    def __init__(self) -> None:
        self._waiting: dict[Wake, None] = {}
        self._admitted: set[Wake] = set()  # they may go, even if their turn comes after their place has lapsed
        self._places: dict[Wake, asyncio.TimerHandle] = {}

    def is_waiting(self, who: Wake) -> bool:
        return who in self._waiting

    def enter(self, who: Wake) -> bool:
        """If it returns False, the mailbox is woken when it may ask again."""
        if who not in self._admitted:
            if len(self._places) < MAILBOXES_AT_ONCE:
                self._admit(who)
            else:
                self._waiting[who] = None
        return who in self._admitted

    def leave(self, who: Wake) -> None:
        self._waiting.pop(who, None)
        self._admitted.discard(who)
        self._free_place(who)

    def _admit(self, who: Wake) -> None:
        self._waiting.pop(who, None)
        self._admitted.add(who)
        self._places[who] = asyncio.get_running_loop().call_later(HELD_AT_MOST, self._free_place, who)

    def _free_place(self, who: Wake) -> None:
        if lapse := self._places.pop(who, None):
            lapse.cancel()
            if wake := next(iter(self._waiting), None):
                self._admit(wake)
                wake()
