"""Keeps large mail from taking all the turns and the bandwidth when it comes to many mailboxes at once."""

LARGE_BYTES = 1 << 20
MAILBOXES_AT_ONCE = 32  # half of the turns


class NoRoom(Exception):
    """The fetch stays owed. Gmail tells a message's size only by sending it, so this costs the quota of one fetch."""


def is_large(size: int) -> bool:
    return size > LARGE_BYTES


class LargeMail:
    def __init__(self) -> None:
        self._inside: set[object] = set()

    def enter(self, who: object) -> bool:
        if len(self._inside) < MAILBOXES_AT_ONCE:
            self._inside.add(who)
        return who in self._inside

    def leave(self, who: object) -> None:
        self._inside.discard(who)
