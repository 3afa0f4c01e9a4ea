"""The ids of mail that must not be fetched again: it aged out, a rule refused it, or someone had it erased."""

import json
from collections.abc import Iterable, Mapping

from gmaild.store.admin.audit import pseudonym
from gmaild.store.transaction import Owner, Sql, Transaction


def among(sql: Sql, owner: Owner, ids: Iterable[str]) -> set[str]:
    if not (chosen := list(ids)):
        return set()
    query = """SELECT id FROM tombstones WHERE mailbox = ?1 AND id IN (SELECT value FROM json_each(?3))
               UNION SELECT id FROM erased WHERE pseudonym = ?2 AND id IN (SELECT value FROM json_each(?3))"""
    return {one for (one,) in sql.execute(query, (owner.key, pseudonym(owner.address), json.dumps(chosen)))}


def add_aged(tx: Transaction, mailbox: int, message_id: str) -> None:
    tx.sql.execute("INSERT OR IGNORE INTO tombstones (mailbox, id) VALUES (?, ?)", (mailbox, message_id))


def add_erased(tx: Transaction, mailbox_pseudonym: str, ids: Iterable[str]) -> None:
    tx.sql.executemany("INSERT OR IGNORE INTO erased VALUES (?, ?)", [(mailbox_pseudonym, one) for one in ids])


def are_all_erased(sql: Sql, ids_by_pseudonym: Mapping[str, Iterable[str]]) -> bool:
    query = "SELECT 1 FROM erased WHERE pseudonym = ? AND id = ?"
    return all(sql.execute(query, (name, one)).fetchone() for name, ids in ids_by_pseudonym.items() for one in ids)


def add_refused(tx: Transaction, mailbox: int, message_id: str) -> None:
    tx.sql.execute("INSERT OR REPLACE INTO tombstones VALUES (?, ?, 1)", (mailbox, message_id))


def lift(tx: Transaction, mailbox: int, message_id: str) -> None:
    tx.sql.execute("DELETE FROM tombstones WHERE mailbox = ? AND id = ? AND is_refused", (mailbox, message_id))


def refused(sql: Sql, mailbox: int) -> list[str]:
    return [one for (one,) in sql.execute("SELECT id FROM tombstones WHERE mailbox = ? AND is_refused", (mailbox,))]


def count_refused(sql: Sql, mailbox: int | None = None) -> dict[int, int]:
    chosen, values = ("AND mailbox = ?", (mailbox,)) if mailbox else ("", ())
    query = (
        f"SELECT mailbox, count(*) FROM tombstones INDEXED BY tombstones_refused WHERE is_refused {chosen} GROUP BY 1"
    )
    return dict(sql.execute(query, values).fetchall())
