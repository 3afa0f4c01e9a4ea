"""Hands stored mail to the sandbox, which loads it only when its turn comes."""

from collections.abc import Awaitable, Callable

from gmaild.errors import GmaildError
from gmaild.model import Content
from gmaild.sandbox.scheduler import Source
from gmaild.store.mail import bodies


class NotStored(GmaildError):
    pass


def stored_mail(
    read: Callable[..., Awaitable[bytes | None]], mailbox: str, message_id: str, content: Content | None, size: int
) -> Source:
    """`read` is that of a pool of readers. Loading raises NotStored if the message has gone."""

    async def load() -> bytes:
        if content == "unavailable" or (raw := await read(bodies.raw, mailbox, message_id)) is None:
            raise NotStored("this message's content is not stored")
        return raw

    return Source(size if content == "full" else 0, load, mailbox)
