"""The ids of mail that must not be fetched again: it aged out, a rule refused it, or someone had it erased."""

import json
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from gmaild.store.admin.audit import pseudonym
from gmaild.store.transaction import Sql, Transaction

Why = Literal["aged", "refused", "doubted", "erased"]  # doubted: a rule could not be judged on it
DOUBTED_LISTED = 10
_BY_RULE = "why IN ('refused', 'doubted')"


class Labelled(NamedTuple):
    """Where a mail with labels of the user's own stood in its thread."""

    thread_id: str
    labels: frozenset[str]
    received_at: float


class Refusals(NamedTuple):
    refused: int = 0
    doubted: int = 0
    doubted_ids: tuple[str, ...] = ()


def add(tx: Transaction, mailbox_pseudonym: str, message_id: str, why: Why, place: Labelled | None = None) -> None:
    """Leaves a tombstone. An erasure is final, so nothing takes the place of one."""
    labelled = (place.thread_id, " ".join(place.labels), place.received_at) if place and place.labels else (None,) * 3
    tx.sql.execute(
        """INSERT INTO tombstones VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET why = ?3, thread_id = ?4, labels = ?5, received_at = ?6 WHERE why != 'erased'""",
        (mailbox_pseudonym, message_id, why, *labelled),
    )


def among(sql: Sql, address: str, ids: Iterable[str]) -> dict[str, Why]:
    if not (chosen := list(ids)):
        return {}
    query = "SELECT id, why FROM tombstones WHERE pseudonym = ? AND id IN (SELECT value FROM json_each(?))"
    return dict(sql.execute(query, (pseudonym(address), json.dumps(chosen))))


def labels_in_thread(sql: Sql, address: str, thread_id: str, until: float) -> list[tuple[Why, set[str]]]:
    rows = sql.execute(
        """SELECT DISTINCT why, labels FROM tombstones INDEXED BY tombstones_by_thread
           WHERE pseudonym = ? AND thread_id = ? AND received_at <= ?""",
        (pseudonym(address), thread_id, until),
    )
    return [(why, set(labels.split())) for why, labels in rows]


def are_all_erased(sql: Sql, ids_by_pseudonym: Mapping[str, Iterable[str]]) -> bool:
    query = "SELECT 1 FROM tombstones WHERE pseudonym = ? AND id = ? AND why = 'erased'"
    return all(sql.execute(query, (name, one)).fetchone() for name, ids in ids_by_pseudonym.items() for one in ids)


def lift(tx: Transaction, address: str, message_id: str) -> None:
    """Lets a rule judge the message afresh."""
    tx.sql.execute(
        f"DELETE FROM tombstones WHERE pseudonym = ? AND id = ? AND {_BY_RULE}", (pseudonym(address), message_id)
    )


def forget_mailbox(tx: Transaction, address: str) -> None:
    tx.sql.execute("DELETE FROM tombstones WHERE pseudonym = ? AND why != 'erased'", (pseudonym(address),))


def refused(sql: Sql, address: str, why: Why | None = None, limit: int = -1) -> list[str]:
    """Lists what a rule keeps out, oldest first, since a thread's first mail decides for the rest."""
    query = f"""SELECT id FROM tombstones INDEXED BY tombstones_by_rule
                WHERE pseudonym = ? AND {_BY_RULE} AND why = coalesce(?, why) ORDER BY length(id), id LIMIT ?"""
    return [one for (one,) in sql.execute(query, (pseudonym(address), why, limit))]


def count_refused(sql: Sql, addresses: Iterable[str]) -> dict[str, Refusals]:
    named = {pseudonym(address): address for address in addresses}
    rows = sql.execute(
        f"""SELECT pseudonym, sum(why = 'refused'), sum(why = 'doubted') FROM tombstones INDEXED BY tombstones_by_rule
            WHERE pseudonym IN (SELECT value FROM json_each(?)) AND {_BY_RULE} GROUP BY 1""",
        (json.dumps(list(named)),),
    )
    return {
        named[name]: Refusals(
            sure, doubted, tuple(refused(sql, named[name], "doubted", DOUBTED_LISTED) if doubted else ())
        )
        for name, sure, doubted in rows.fetchall()
    }
