"""Erasures that are under way. A row stays until every place is clear."""

import msgspec

from gmaild.store.admin.revocations import Revocation
from gmaild.store.transaction import Sql, Transaction


class Erasure(msgspec.Struct, frozen=True):
    entry: Revocation
    addresses: list[str]  # an archive is cleared by them, even after a mailbox is deleted


def add(tx: Transaction, erasure: Erasure) -> None:
    tx.sql.execute("INSERT OR IGNORE INTO erasures VALUES (?, ?)", (erasure.entry.id, msgspec.json.encode(erasure)))
    tx.commit.erasures.append(erasure.entry.id)


def load(sql: Sql, erasure_id: str) -> Erasure | None:
    row = sql.execute("SELECT task FROM erasures WHERE id = ?", (erasure_id,)).fetchone()
    return msgspec.json.decode(row[0], type=Erasure) if row else None


def ids(sql: Sql) -> list[str]:
    return [one for (one,) in sql.execute("SELECT id FROM erasures ORDER BY rowid")]


def finish(tx: Transaction, erasure_id: str) -> None:
    tx.sql.execute("DELETE FROM erasures WHERE id = ?", (erasure_id,))
