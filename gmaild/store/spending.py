"""Quota spent, kept so that a restart does not spend it again."""

from collections import Counter

from gmaild.clock import DAY
from gmaild.google.quota import DAY_SLOT, MINUTE_SPAN, Quota
from gmaild.store.transaction import Sql, Transaction


def save(tx: Transaction, quota: Quota) -> None:
    spent = Counter[tuple[int, str]]()
    while quota.unsaved:
        at, address, units = quota.unsaved.popleft()
        spent[int(at), address] += units
        spent[int(at // DAY_SLOT * DAY_SLOT), ""] += units
    if spent:
        upsert = "INSERT INTO spent VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET units = units + excluded.units"
        tx.sql.executemany(upsert, [(*slot, units) for slot, units in spent.items()])


def restore(sql: Sql, quota: Quota, now: float) -> None:
    recent = "SELECT at, address, units FROM spent WHERE address != '' AND at BETWEEN ? AND ? ORDER BY at"
    today = "SELECT at, units FROM spent WHERE address = '' AND at <= ? ORDER BY at"
    quota.restore(sql.execute(recent, (now - MINUTE_SPAN - 1, now)).fetchall(), sql.execute(today, (now,)).fetchall())


def prune(tx: Transaction) -> None:
    tx.sql.execute(
        "DELETE FROM spent WHERE at < CASE address WHEN '' THEN ? ELSE ? END",
        (tx.now - DAY - DAY_SLOT, tx.now - 2 * MINUTE_SPAN),
    )
