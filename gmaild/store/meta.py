"""Single numbers that belong to the whole database."""

from typing import Literal

from gmaild.store.transaction import Sql, Transaction

Name = Literal[
    "last_seq",
    "pruned_through",  # the newest event that age has erased
    "aged_through",  # events up to here stay only while a destination is owed them
    "shard_index",
    "shard_count",
    "parser_version",  # the version of the parser with which stored mail is being, or was last, read again
    "reread_through",  # message keys: how far it has come, and where it ends
    "reread_until",
    "indexed_through",  # a message key: see mail/search_index.py
    "erased_since_merge",  # 1 if the index still has words of erased mail
    "merged_at",
    "copied_at",  # the time of the copy that was restored without its revocations file
    "copy_noticed_at",
]


def get(sql: Sql, name: Name) -> int:
    row = sql.execute("SELECT value FROM meta WHERE name = ?", (name,)).fetchone()
    return int(row[0]) if row else 0


def put(tx: Transaction, name: Name, value: int) -> None:
    tx.sql.execute("INSERT OR REPLACE INTO meta (name, value) VALUES (?, ?)", (name, value))
