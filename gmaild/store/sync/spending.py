"""Quota spent, kept so that a restart does not spend it again. Each row is (when, address, amount)."""

from collections.abc import Iterable

from gmaild.store.transaction import Sql, Transaction

Amount = tuple[float, str, int]

# An amount can wait in memory until after its mailbox has been forgotten, and must not bring the address back.
_IF_KNOWN = "SELECT ?1, ?2, ?3 WHERE ?2 = '' OR EXISTS (SELECT 1 FROM mailboxes WHERE address = ?2)"


def add_units(tx: Transaction, amounts: Iterable[Amount]) -> None:
    upsert = f"""INSERT INTO spent (at, address, units) {_IF_KNOWN}
                ON CONFLICT DO UPDATE SET units = units + excluded.units"""
    tx.sql.executemany(upsert, amounts)


def add_bytes(tx: Transaction, amounts: Iterable[Amount]) -> None:
    upsert = f"""INSERT INTO downloaded (at, address, bytes) {_IF_KNOWN}
                ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes"""
    tx.sql.executemany(upsert, amounts)


def save_limits(tx: Transaction, amounts: Iterable[Amount]) -> None:
    tx.sql.executemany(f"INSERT OR REPLACE INTO discovered (at, address, units) {_IF_KNOWN}", amounts)


def load(sql: Sql, now: float, minute_from: float) -> tuple[list[Amount], list[Amount], list[Amount]]:
    units = "SELECT at, address, units FROM spent WHERE at <= ? AND (address = '' OR at >= ?) ORDER BY at"
    return (
        sql.execute(units, (now, minute_from)).fetchall(),
        sql.execute("SELECT at, address, bytes FROM downloaded WHERE at <= ? ORDER BY at", (now,)).fetchall(),
        sql.execute("SELECT at, address, units FROM discovered").fetchall(),
    )


def prune(tx: Transaction, minute_from: float, day_from: float) -> None:
    tx.sql.execute("DELETE FROM spent WHERE at < CASE address WHEN '' THEN ? ELSE ? END", (day_from, minute_from))
    tx.sql.execute("DELETE FROM downloaded WHERE at < ?", (day_from,))
