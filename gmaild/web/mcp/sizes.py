"""Keeps an answer within what clients accept. Some refuse a larger one, and others put it into a file."""

import re
from collections.abc import Iterator

import msgspec

MOST_CHARACTERS = 45_000
MOST_TOKENS = 25_000
_TOKEN = re.compile(r"[a-z]{1,4}|\S")


def fits(answer: object, share: float = 1) -> bool:
    """Tokens are counted as a poor tokenizer would: each digit and mark is one, and a Chinese character two."""
    encoded = msgspec.json.encode(answer)
    text = encoded.decode()
    if len(text) > share * MOST_CHARACTERS:
        return False
    return len(_TOKEN.findall(text)) + (len(encoded) - len(text)) / 2 <= share * MOST_TOKENS


def dwindling(size: int) -> Iterator[int]:
    """Yields the sizes to try in turn, of which the last is 1."""
    while size > 1:
        yield size
        size = size * 4 // 5
    yield 1
