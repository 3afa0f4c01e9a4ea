"""Ends a chain in which each request to a desk makes a machine send another mail."""

from typing import NamedTuple

from gmaild.runtime.clock import MINUTE

LONGEST_CHAIN = 30
ENDS_AFTER = 10 * MINUTE  # with no request for that sender


class _Chain(NamedTuple):
    began_at: float
    last_at: float
    length: int


class Loops:
    def __init__(self) -> None:
        self._by_sender: dict[str, _Chain] = {}

    def is_loop(self, sender: str, received_at: float, now: float) -> bool:
        """Mail that had come before the chain's first request cannot be its result."""
        self._by_sender = {one: chain for one, chain in self._by_sender.items() if now < chain.last_at + ENDS_AFTER}
        chain = self._by_sender.get(sender)
        return chain is not None and chain.length >= LONGEST_CHAIN and received_at >= chain.began_at

    def note_sent(self, sender: str, received_at: float, now: float) -> None:
        if chain := self._by_sender.get(sender):
            self._by_sender[sender] = _Chain(chain.began_at, now, chain.length + (received_at >= chain.began_at))
        else:
            self._by_sender[sender] = _Chain(int(now), now, 1)
