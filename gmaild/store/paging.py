"""Bounds a page in bytes as well as in rows, since a sender chooses how large a row is."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

MAX_PAGE_BYTES = 6 << 20

T = TypeVar("T")


def within_page_limit(rows: Iterable[T], size_of: Callable[[T], int], limit: int = MAX_PAGE_BYTES) -> Iterator[T]:
    """Stops after the row that passes the limit, so a page is never empty while rows are left."""
    for row in rows:
        yield row
        if (limit := limit - size_of(row)) < 0:
            return
