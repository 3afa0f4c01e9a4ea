"""What the dispatcher needs of a kind of destination."""

from typing import Any, NamedTuple, Protocol


class Outgoing(NamedTuple):
    body: bytes
    event: dict[str, Any]  # the same, decoded


class Undelivered(Exception):
    """Its text is shown to the operator, so it quotes neither the URL nor the reply: either may hold a secret."""

    def __init__(self, problem: str, *, blames_event: bool = False, retry_after: float = 0) -> None:
        super().__init__(problem)
        self.blames_event = blames_event
        self.retry_after = retry_after


class Sender(Protocol):
    async def send(self, outgoing: Outgoing) -> None: ...
