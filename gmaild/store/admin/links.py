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

    @property
    def id(self) -> str:
        return self.digest[:16]  # which tells nothing of the secret


def add(tx: Transaction, link: Link) -> None:
    tx.sql.execute("DELETE FROM connect_links WHERE expires_at < ?", (tx.now,))
    insert = "INSERT INTO connect_links (digest, address, tags, return_url, expires_at) VALUES (?, ?, ?, ?, ?)"
    tx.sql.execute(insert, (link.digest, link.address, json.dumps(link.tags), link.return_url, link.expires_at))


def find(sql: Sql, digest: str, now: float) -> Link | None:
    return next(iter(_select(sql, "digest = ? AND expires_at > ?", digest, now)), None)


def usable(sql: Sql, now: float) -> list[Link]:
    return _select(sql, "expires_at > ? ORDER BY expires_at", now)


def _select(sql: Sql, where: str, *values: object) -> list[Link]:
    rows = sql.execute(f"SELECT digest, address, tags, return_url, expires_at FROM connect_links WHERE {where}", values)
    return [Link(digest, address, json.loads(tags), *rest) for digest, address, tags, *rest in rows]


def use(tx: Transaction, link: Link) -> bool:
    """False if it has been used."""
    return tx.sql.execute("DELETE FROM connect_links WHERE digest = ?", (link.digest,)).rowcount > 0
