"""Changing the number of shards: each takes, from the old shards' backups, the mailboxes that are now its own."""

import logging
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from gmaild.clock import Clock
from gmaild.config import Config
from gmaild.errors import GmaildError
from gmaild.store import directories, mailboxes, meta, schema, transfer
from gmaild.store.database import Database, open_database
from gmaild.store.mailboxes import MailboxRow
from gmaild.store.transaction import Sql, Transaction

log = logging.getLogger(__name__)


class Moves(NamedTuple):
    taken: list[str]
    given_up: list[str]
    kept: list[str]


async def claim(db: Database, config: Config) -> None:
    """A daemon that ran with another layout's database would enrol its new mailboxes afresh, and skip their mail."""
    index, count = _place(config)
    stored = (await db.read(meta.get, "shard_index"), await db.read(meta.get, "shard_count"))
    if stored == (0, 0):
        await db.write(_stamp, config)
        if config.shard:
            remedy = "If its mailboxes were synced before, stop it, move that file away and run `gmaild adopt`."
            log.warning("%s starts afresh, with the empty %s. %s", config.shard, db.path, remedy)
    elif stored != (index, count):
        raise GmaildError(
            f"{db.path} belongs to shard {stored[0]} of {stored[1]}, and this is shard {index} of {count}. "
            "Correct [shard], or back up every shard and run `gmaild adopt` with those backups."
        )


async def adopt(config: Config, backups: list[Path]) -> Moves:
    """One transaction: it happens whole or not at all, and running it again changes nothing."""
    for path in backups:
        if schema.version_of(path) != schema.VERSION:
            raise GmaildError(f"{path} is not a backup by this version of gmaild. Make it again with `gmaild backup`.")
    with ExitStack() as stack:
        uris = [schema.read_only_uri(path) for path in backups]
        sources = [
            stack.enter_context(closing(sqlite3.connect(uri, uri=True, check_same_thread=False))) for uri in uris
        ]
        _require_every_shard(sources)
        async with open_database(config.store.path, Clock()) as db:
            return await db.write(_adopt, config, sources)


def _require_every_shard(sources: list[Sql]) -> None:
    places = sorted((meta.get(sql, "shard_count"), meta.get(sql, "shard_index")) for sql in sources)
    count = places[-1][0]
    if places != [(count, index) for index in range(count)]:
        given = ", ".join(f"{index} of {total}" for total, index in places)
        raise GmaildError(
            f"these are the backups of shards {given}. Give one backup of every old shard, this one's too."
        )


def _adopt(tx: Transaction, config: Config, sources: list[Sql]) -> Moves:
    index, count = _place(config)
    if meta.get(tx.sql, "shard_count") == count and (other := meta.get(tx.sql, "shard_index")) != index:
        raise GmaildError(f"{config.store.path} belongs to shard {other}. Put {{shard}} in store.path.")
    offered = {row.address: (sql, row) for sql in sources for row in mailboxes.load(sql) if _has_state(row)}
    local = {row.address: row for row in mailboxes.load(tx.sql)}
    moves = Moves([], [], [])
    for address, row in ((address, row) for address, row in local.items() if _has_state(row)):
        if address not in offered or _progress(offered[address][1]) != _progress(row):
            raise GmaildError(
                f"{config.store.path} and the backups differ on {address}. If that file is left from before, or was "
                "started without `gmaild adopt`, move it away. Otherwise stop every shard, and back up again."
            )
        if config.owns(address):
            moves.kept.append(address)
        else:
            transfer.give_up(tx, row.key)
            moves.given_up.append(address)
    for address, (source, row) in sorted(offered.items()):
        if config.owns(address) and address not in moves.kept:
            key = (local.get(address) or mailboxes.create(tx, [address])[0]).key
            transfer.take(tx, source, row, key)
            moves.taken.append(address)
    for name, members in directories.load(sources[0]).items():  # every shard lists the whole directory
        directories.save(tx, name, members)
    _stamp(tx, config)
    return moves


def _has_state(row: MailboxRow) -> bool:
    return row.cursor is not None or row.stopped


def _progress(row: MailboxRow) -> tuple[object, ...]:
    return row.cursor, row.synced_at, row.last_mail_at


def _place(config: Config) -> tuple[int, int]:
    return (config.shard.index, config.shard.count) if config.shard else (0, 1)


def _stamp(tx: Transaction, config: Config) -> None:
    index, count = _place(config)
    meta.put(tx, "shard_index", index)
    meta.put(tx, "shard_count", count)
