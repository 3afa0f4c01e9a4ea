"""Keeps the quota that was spent in the database, on the back of commits that are made anyway."""

from collections import Counter, deque

from gmaild.google.quota import DAY_SLOT, MINUTE_SPAN, Quota
from gmaild.runtime.clock import DAY, HOUR
from gmaild.store.sync import spending
from gmaild.store.transaction import Sql, Transaction

BYTES_WORTH_SAVING = 1 << 20
UNITS_WORTH_SAVING = 1000  # a crash forgets fewer than this: a sixth of one mailbox's minute, at worst


def restore(sql: Sql, quota: Quota, now: float) -> None:
    quota.restore(*spending.load(sql, now, now - MINUTE_SPAN - 1))


class QuotaLedger:
    """What it has taken from the Quota stays here until a commit has really stored it."""

    def __init__(self, quota: Quota) -> None:
        self._quota = quota
        self._units = Counter[tuple[int, str]]()
        self._bytes = Counter[tuple[int, str]]()
        self._limits: list[spending.Amount] = []

    def save(self, tx: Transaction) -> None:
        for at, address, units in _drain(self._quota.unsaved_units):
            self._units[int(at), address] += units
            self._units[int(at // DAY_SLOT * DAY_SLOT), ""] += units
        for at, address, size in _drain(self._quota.unsaved_bytes):
            self._bytes[int(at // HOUR * HOUR), address] += size
        self._limits += _drain(self._quota.unsaved_limits)
        if self._unsaved_units >= UNITS_WORTH_SAVING:
            self._save_units(tx)
        if self._bytes.total() >= BYTES_WORTH_SAVING:
            self._save_bytes(tx)
        if self._limits:
            spending.save_limits(tx, self._limits)
            tx.on_commit(self._limits.clear)

    def save_the_rest(self, tx: Transaction) -> None:
        """A job that stores what `save` left, as too little to be worth a write."""
        if 0 < self._unsaved_units < UNITS_WORTH_SAVING:
            self._save_units(tx)
        if 0 < self._bytes.total() < BYTES_WORTH_SAVING:
            self._save_bytes(tx)
        spending.prune(tx, tx.now - 2 * MINUTE_SPAN, tx.now - DAY - HOUR)

    @property
    def _unsaved_units(self) -> int:
        return self._units.total() // 2  # each is there for its mailbox, and for the day

    def _save_units(self, tx: Transaction) -> None:
        spending.add_units(tx, [(*slot, units) for slot, units in self._units.items()])
        tx.on_commit(self._units.clear)

    def _save_bytes(self, tx: Transaction) -> None:
        spending.add_bytes(tx, [(*slot, size) for slot, size in self._bytes.items()])
        tx.on_commit(self._bytes.clear)


def _drain(unsaved: deque[spending.Amount]) -> list[spending.Amount]:
    return [unsaved.popleft() for _ in range(len(unsaved))]
