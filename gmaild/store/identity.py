"""Which store this is, so that it can tell its own rows in PostgreSQL from another deployment's."""

from typing import NamedTuple

from gmaild.store.transaction import Sql, Transaction


class Identity(NamedTuple):
    ids: frozenset[str]  # its own, and those of the stores that it has adopted from

    @property
    def predates_ids(self) -> bool:
        """Whether it may have written rows before their owner was recorded."""
        return any(one.startswith("upgraded ") for one in self.ids)


def load(sql: Sql) -> Identity:
    return Identity(frozenset(one for (one,) in sql.execute("SELECT id FROM store_ids")))


def inherit(tx: Transaction, source: Sql) -> None:
    tx.sql.executemany("INSERT OR IGNORE INTO store_ids (id) VALUES (?)", source.execute("SELECT id FROM store_ids"))
