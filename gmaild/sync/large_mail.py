"""Keeps large mail from taking all the memory, or all the turns, when it comes to many mailboxes at once."""

import asyncio

from gmaild.sync.mailbox import Mailbox

LARGE_BYTES = 1 << 20
READ_ALONE_BYTES = 4 << 20
MAILBOXES_AT_ONCE = 32  # half of the turns


class NoRoom(Exception):
    """The fetch stays owed. Gmail tells a message's size only by sending it, so this costs the quota of one fetch."""


class LargeMail:
    def __init__(self) -> None:
        self._inside: set[Mailbox] = set()
        self._few_at_once = asyncio.Semaphore(4)
        self._alone = asyncio.Semaphore(1)

    def enter(self, box: Mailbox) -> bool:
        """A mailbox that is turned away must enter before its next fetch, so that no message is cut off twice."""
        if len(self._inside) < MAILBOXES_AT_ONCE:
            self._inside.add(box)
        box.waits_for_room = box not in self._inside
        return not box.waits_for_room

    def leave(self, box: Mailbox) -> None:
        self._inside.discard(box)

    def check_size(self, box: Mailbox, size: int) -> None:
        if size > LARGE_BYTES and (box.waits_for_room or not self.enter(box)):
            raise NoRoom

    def reading(self, size: int) -> asyncio.Semaphore:
        """Reading a message takes several times its size."""
        return self._alone if size > READ_ALONE_BYTES else self._few_at_once
