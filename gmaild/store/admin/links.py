"""Connect links that can still be used."""

import json
from typing import NamedTuple

from gmaild.store.transaction import Sql, Transaction


class Link(NamedTuple):
    digest: str
    address: str | None
    tags: list[str]
    return_url: str | None
    expires_at: float


def add(tx: Transaction, link: Link) -> None:
    tx.sql.execute("DELETE FROM connect_links WHERE expires_at < ?", (tx.now,))
    insert = "INSERT INTO connect_links (digest, address, tags, return_url, expires_at) VALUES (?, ?, ?, ?, ?)"
    tx.sql.execute(insert, (link.digest, link.address, json.dumps(link.tags), link.return_url, link.expires_at))


def find(sql: Sql, digest: str, now: float) -> Link | None:
    query = "SELECT address, tags, return_url, expires_at FROM connect_links WHERE digest = ? AND expires_at > ?"
    row = sql.execute(query, (digest, now)).fetchone()
    return Link(digest, row[0], json.loads(row[1]), row[2], row[3]) if row else None


def use(tx: Transaction, link: Link) -> bool:
    """False if it has been used."""
    return tx.sql.execute("DELETE FROM connect_links WHERE digest = ?", (link.digest,)).rowcount > 0


def forget_address(tx: Transaction, address: str) -> None:
    tx.sql.execute("DELETE FROM connect_links WHERE address = ?", (address,))
