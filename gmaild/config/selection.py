"""Which mailboxes a destination or a key is for: by address, by pattern such as *@acme.com, or as tag:sales."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Self

TAG = "tag:"


def selectors_of(address: str, tags: Iterable[str]) -> list[str]:
    """Every entry, other than a pattern, that selects this mailbox."""
    return [address, *(TAG + tag for tag in tags)]


@dataclass(frozen=True)
class Selection:
    entries: frozenset[str]

    @classmethod
    def of(cls, entries: Iterable[str]) -> Self:
        return cls(frozenset(entry.lower() for entry in entries))

    @cached_property
    def patterns(self) -> list[str]:
        return [entry for entry in self.entries if "*" in entry]

    def covers(self, address: str, tags: Iterable[str]) -> bool:
        is_named = not self.entries.isdisjoint(selectors_of(address, tags))
        return is_named or any(fnmatchcase(address, pattern) for pattern in self.patterns)
