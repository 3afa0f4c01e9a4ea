"""Single numbers that belong to the whole database."""

from typing import Literal

from gmaild.store.transaction import Sql, Transaction

Name = Literal["pruned_through", "last_seq", "shard_index", "shard_count"]


def get(sql: Sql, name: Name) -> int:
    row = sql.execute("SELECT value FROM meta WHERE name = ?", (name,)).fetchone()
    return int(row[0]) if row else 0


def put(tx: Transaction, name: Name, value: int) -> None:
    tx.sql.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, value))
