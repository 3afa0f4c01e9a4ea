"""Which mailboxes a destination or a key is for: by address, by pattern such as *@acme.com, or as tag:sales."""

from collections.abc import Iterable, Set
from fnmatch import fnmatchcase

TAG = "tag:"


class Selection:
    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = frozenset(entry.lower() for entry in entries)
        self._tags = {entry.removeprefix(TAG) for entry in self.entries if entry.startswith(TAG)}
        self._patterns = [entry for entry in self.entries if "*" in entry]

    def covers(self, address: str, tags: Set[str]) -> bool:
        return (
            address in self.entries
            or not self._tags.isdisjoint(tags)
            or any(fnmatchcase(address, pattern) for pattern in self._patterns)
        )
