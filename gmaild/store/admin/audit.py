"""Who read or changed what. It holds no mail, and so not the words of a search either."""

import hashlib
import json
import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from gmaild.store.transaction import Sql, Transaction

PRUNED_PER_STEP = 2000
MAX_TARGET = 500
MAX_SCOPE = 500  # mailboxes. An entry that covers more is shown for every mailbox


class Entry(NamedTuple):
    id: int
    at: float
    key: str
    action: str
    target: str
    changed: list[str]


class Act(NamedTuple):
    at: float
    key: str
    action: str
    target: str
    address: str | None = None  # of the mailbox that `target` names
    scope: Collection[str] | None = ()  # the mailboxes that a search or the feed covered. None is all
    changed: Collection[str] = ()  # the names of settings, and never their values


class Filter(NamedTuple):
    key: str | None = None
    address: str | None = None
    message_id: str | None = None
    destination: str | None = None
    action: str | None = None


def record(tx: Transaction, act: Act) -> None:
    target, address = act.target, act.address
    if address and not tx.sql.execute("SELECT 1 FROM mailboxes WHERE address = ?", (address,)).fetchone():
        target, address = target.replace(address, pseudonym(address)), None
    tx.sql.execute(
        "INSERT INTO audit (at, key, action, address, target, scope, changed) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            act.at,
            act.key,
            act.action,
            address,
            target[:MAX_TARGET],
            _scope(tx.sql, act.scope),
            " ".join(sorted(act.changed)),
        ),
    )


def _scope(sql: Sql, addresses: Collection[str] | None) -> str | None:
    if addresses is None or len(addresses) > MAX_SCOPE:
        return "*"
    query = (
        "SELECT ' ' || group_concat(key, ' ') || ' ' FROM mailboxes WHERE address IN (SELECT value FROM json_each(?))"
    )
    return sql.execute(query, (json.dumps(list(addresses)),)).fetchone()[0] if addresses else None


@lru_cache(maxsize=8192)
def pseudonym(address: str) -> str:
    return f"erased-{hashlib.sha256(address.encode()).hexdigest()[:16]}"


def forget_address(tx: Transaction, address: str) -> None:
    """Its entries stay, for whoever knows the address to look up."""
    whole_address = re.compile(rf"(?<![^\s/]){re.escape(address)}(?![^\s/,])", re.IGNORECASE)
    naming = tx.sql.execute("SELECT id, target FROM audit WHERE instr(lower(target), ?)", (address,)).fetchall()
    renamed = [(whole_address.sub(pseudonym(address), target), number) for number, target in naming]
    tx.sql.executemany("UPDATE audit SET target = ? WHERE id = ?", renamed)
    tx.sql.execute("UPDATE audit SET address = NULL WHERE address = ?", (address,))


def newest(sql: Sql, wanted: Filter, before: int | None, limit: int) -> list[Entry]:
    """An `action` such as "destination" also finds "destination.change"."""
    rows = sql.execute(
        """SELECT id, at, key, action, target, changed FROM audit WHERE id < :before AND key = coalesce(:key, key)
           AND (:address IS NULL OR address = :address OR instr(target, :pseudonym) OR scope = '*'
                OR instr(scope, ' ' || (SELECT key FROM mailboxes WHERE address = :address) || ' '))
           AND (:message_id IS NULL OR instr(target || '/', '/' || :message_id || '/'))
           AND (:destination IS NULL OR (target = :destination AND action LIKE 'destination.%'))
           AND (:action IS NULL OR instr(action || '.', :action || '.') = 1)
           ORDER BY id DESC LIMIT :limit""",
        wanted._asdict()
        | {"pseudonym": wanted.address and pseudonym(wanted.address), "before": before or 2**62, "limit": limit},
    )
    return [Entry._make((*row, (changed or "").split())) for *row, changed in rows]


def prune(tx: Transaction, before: float) -> bool:
    oldest = tx.sql.execute("SELECT at FROM audit ORDER BY id LIMIT 1").fetchone()
    query = "DELETE FROM audit WHERE id IN (SELECT id FROM audit ORDER BY id LIMIT ?) AND at < ?"
    return bool(oldest and oldest[0] < before and tx.sql.execute(query, (PRUNED_PER_STEP, before)).rowcount)
