"""The registry's rows, and the connect links that can add to them."""

import json
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import msgspec

from gmaild.store.transaction import Sql, Transaction

Kind = Literal["mailbox", "destination", "key"]
Source = Literal["config", "directory", "api"]


class Registration(msgspec.Struct, frozen=True):
    kind: Kind
    name: str
    source: Source
    settings: dict[str, Any]
    digest: str | None = None
    sealed: bytes | None = None
    removed_at: float | None = None
    id: int = 0  # until it is stored


class Link(NamedTuple):
    digest: str
    address: str | None
    tags: list[str]
    return_url: str | None
    expires_at: float


def load(sql: Sql, kind: Kind | None = None, name: str | None = None) -> dict[int, Registration]:
    rows = sql.execute(
        """SELECT kind, name, source, settings, digest, sealed, removed_at, id FROM registry
           WHERE kind = coalesce(?, kind) AND name = coalesce(?, name) ORDER BY id""",
        (kind, name),
    )
    return {row[-1]: Registration(row[0], row[1], row[2], json.loads(row[3]), *row[4:]) for row in rows}


def save(tx: Transaction, row: Registration) -> Registration:
    cursor = tx.sql.execute(
        """INSERT OR REPLACE INTO registry (id, kind, name, source, settings, digest, sealed, removed_at)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
        (
            row.id or None,
            row.kind,
            row.name,
            row.source,
            json.dumps(row.settings),
            row.digest,
            row.sealed,
            row.removed_at,
        ),
    )
    return msgspec.structs.replace(row, id=cursor.lastrowid)


def delete(tx: Transaction, row: Registration) -> None:
    tx.sql.execute("DELETE FROM registry WHERE id = ?", (row.id,))
    tx.commit.has_erased = True


def save_own_domains(tx: Transaction, domains: Iterable[str]) -> None:
    """Here so that a search can tell what is internal without the config."""
    tx.sql.execute("DELETE FROM own_domains")
    tx.sql.executemany("INSERT OR IGNORE INTO own_domains (domain) VALUES (?)", [(name.lower(),) for name in domains])


def add_link(tx: Transaction, link: Link) -> None:
    tx.sql.execute("DELETE FROM connect_links WHERE expires_at < ?", (tx.now,))
    insert = "INSERT INTO connect_links (digest, address, tags, return_url, expires_at) VALUES (?, ?, ?, ?, ?)"
    tx.sql.execute(insert, (link.digest, link.address, json.dumps(link.tags), link.return_url, link.expires_at))


def find_link(sql: Sql, digest: str, now: float) -> Link | None:
    query = "SELECT address, tags, return_url, expires_at FROM connect_links WHERE digest = ? AND expires_at > ?"
    row = sql.execute(query, (digest, now)).fetchone()
    return Link(digest, row[0], json.loads(row[1]), row[2], row[3]) if row else None


def use_link(tx: Transaction, link: Link) -> bool:
    """False if it has been used."""
    return tx.sql.execute("DELETE FROM connect_links WHERE digest = ?", (link.digest,)).rowcount > 0


def drop_links_of(tx: Transaction, address: str) -> None:
    tx.sql.execute("DELETE FROM connect_links WHERE address = ?", (address,))
