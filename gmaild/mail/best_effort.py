"""Reads as much of a message as its parsers can manage: all of it, else its headers, else nothing but its bytes."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from gmaild.sandbox.process import Unreadable
from gmaild.sandbox.scheduler import Held, Sandbox, Source

T = TypeVar("T")

log = logging.getLogger(__name__)


async def hold(
    sandbox: Sandbox, name: str, reader: Callable[..., T], source: Source, *arguments: Any, background: bool = False
) -> Held[T]:
    """`reader` takes a `parse.Depth` after the content. `name` says in the log which message this is."""
    for depth in ("whole", "headers"):
        try:
            return await sandbox.hold(reader, source, depth, *arguments, background=background)
        except Unreadable as error:
            log.warning("%s: %s", name, error)
    return await sandbox.hold(reader, source, "nothing", *arguments, background=background)


async def read(
    sandbox: Sandbox, name: str, reader: Callable[..., T], source: Source, *arguments: Any, background: bool = False
) -> T:
    return (await hold(sandbox, name, reader, source, *arguments, background=background)).take()
