"""The last good listing of each [[directory]]."""

from typing import NamedTuple

from gmaild.store.transaction import Sql, Transaction


class Member(NamedTuple):
    address: str
    listed_as: str


Members = dict[str, Member]  # by the Directory's user id, which outlasts a rename


def load(sql: Sql) -> dict[str, Members]:
    found: dict[str, Members] = {}
    for source, user_id, *member in sql.execute("SELECT source, user_id, address, listed_as FROM members").fetchall():
        found.setdefault(source, {})[user_id] = Member(*member)
    return found


def save(tx: Transaction, source: str, members: Members) -> None:
    tx.sql.execute("DELETE FROM members WHERE source = ?", (source,))
    rows = [(source, user_id, *member) for user_id, member in members.items()]
    tx.sql.executemany("INSERT INTO members (source, user_id, address, listed_as) VALUES (?, ?, ?, ?)", rows)


def keep_only(tx: Transaction, sources: set[str]) -> None:
    for source in load(tx.sql).keys() - sources:
        save(tx, source, {})
