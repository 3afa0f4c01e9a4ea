"""Keeps large mail from taking all the memory, or all the turns, when it comes to many mailboxes at once."""

import asyncio

LARGE_BYTES = 1 << 20
READ_ALONE_BYTES = 4 << 20
MAILBOXES_AT_ONCE = 32  # half of the turns


class NoRoom(Exception):
    """The fetch stays owed. Gmail tells a message's size only by sending it, so this costs the quota of one fetch."""


def is_large(size: int) -> bool:
    return size > LARGE_BYTES


class LargeMail:
    def __init__(self) -> None:
        self._inside: set[object] = set()
        self._few_at_once = asyncio.Semaphore(4)
        self._alone = asyncio.Semaphore(1)

    def enter(self, who: object) -> bool:
        if len(self._inside) < MAILBOXES_AT_ONCE:
            self._inside.add(who)
        return who in self._inside

    def leave(self, who: object) -> None:
        self._inside.discard(who)

    def reading(self, size: int) -> asyncio.Semaphore:
        """Reading a message takes several times its size."""
        return self._alone if size > READ_ALONE_BYTES else self._few_at_once
