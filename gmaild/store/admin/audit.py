"""Who read or changed what. It holds no mail, and so not the words of a search either."""

import hashlib
import re
from typing import NamedTuple

from gmaild.store.transaction import Sql, Transaction

PRUNED_PER_STEP = 2000
MAX_TARGET = 500


class Entry(NamedTuple):
    id: int
    at: float
    key: str
    action: str
    target: str


def record(tx: Transaction, at: float, key: str, action: str, address: str | None, target: str) -> None:
    is_known = address and tx.sql.execute("SELECT 1 FROM mailboxes WHERE address = ?", (address,)).fetchone()
    if address and not is_known:
        target, address = target.replace(address, pseudonym(address)), None
    insert = "INSERT INTO audit (at, key, action, address, target) VALUES (?, ?, ?, ?, ?)"
    tx.sql.execute(insert, (at, key, action, address, target[:MAX_TARGET]))


def pseudonym(address: str) -> str:
    return f"erased-{hashlib.sha256(address.encode()).hexdigest()[:16]}"


def forget_address(tx: Transaction, address: str) -> None:
    """Its entries stay, for whoever knows the address to look up."""
    whole_address = re.compile(rf"(?<![^\s/]){re.escape(address)}(?![^\s/,])", re.IGNORECASE)
    naming = tx.sql.execute("SELECT id, target FROM audit WHERE instr(lower(target), ?)", (address,)).fetchall()
    renamed = [(whole_address.sub(pseudonym(address), target), number) for number, target in naming]
    tx.sql.executemany("UPDATE audit SET target = ? WHERE id = ?", renamed)
    tx.sql.execute("UPDATE audit SET address = NULL WHERE address = ?", (address,))


def newest(sql: Sql, key: str | None, address: str | None, before: int | None, limit: int) -> list[Entry]:
    rows = sql.execute(
        """SELECT id, at, key, action, target FROM audit WHERE id < ?1 AND key = coalesce(?2, key)
           AND (?3 IS NULL OR address = ?3 OR instr(target, ?4)) ORDER BY id DESC LIMIT ?5""",
        (before or 2**62, key, address, address and pseudonym(address), limit),
    )
    return [Entry(*row) for row in rows]


def prune(tx: Transaction, before: float) -> bool:
    oldest = tx.sql.execute("SELECT at FROM audit ORDER BY id LIMIT 1").fetchone()
    query = "DELETE FROM audit WHERE id IN (SELECT id FROM audit ORDER BY id LIMIT ?) AND at < ?"
    return bool(oldest and oldest[0] < before and tx.sql.execute(query, (PRUNED_PER_STEP, before)).rowcount)
