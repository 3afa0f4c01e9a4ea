"""Changing the number of shards: each takes, from the old shards' backups, the mailboxes that are now its own."""

import logging
import shutil
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gmaild.config import Config
from gmaild.errors import GmaildError
from gmaild.registry.sealing import Sealer
from gmaild.runtime import files
from gmaild.runtime.clock import Clock
from gmaild.store import meta, schema, transfer
from gmaild.store.admin import directories, registrations, revocations
from gmaild.store.database import Database
from gmaild.store.open_database import open_database
from gmaild.store.sync import mailboxes
from gmaild.store.sync.mailboxes import MailboxRow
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
    with ExitStack() as stack:
        sources = [_open_backup(stack, path, config.store.path.parent) for path in backups]
        _require_every_shard(sources)
        _require_same_destinations(sources, Sealer(config.key_path))
        async with open_database(config.store.path, Clock()) as db:
            return await db.write(_adopt, config, sources)


def _open_backup(stack: ExitStack, path: Path, scratch: Path) -> Sql:
    """One in an older format is migrated as a copy."""
    if (version := schema.version_of(path)) == 0:
        raise GmaildError(f"{path} is empty. Make it again with `gmaild backup`.")
    if version < schema.VERSION:
        files.create_folder(scratch)
        path = Path(shutil.copy(path, stack.enter_context(tempfile.TemporaryDirectory(dir=scratch))))
        with closing(sqlite3.connect(path, isolation_level=None)) as copy:
            schema.migrate(copy, version)
    return stack.enter_context(closing(sqlite3.connect(schema.read_only_uri(path), uri=True, check_same_thread=False)))


def _require_every_shard(sources: list[Sql]) -> None:
    places = sorted((meta.get(sql, "shard_count"), meta.get(sql, "shard_index")) for sql in sources)
    count = places[-1][0]
    if places != [(count, index) for index in range(count)]:
        given = ", ".join(f"{index} of {total}" for total, index in places)
        raise GmaildError(
            f"these are the backups of shards {given}. Give one backup of every old shard, this one's too."
        )


def _require_same_destinations(sources: list[Sql], sealer: Sealer) -> None:
    """Those of one name become one, so otherwise a shard's mail would go to another's receiver."""
    seen: dict[str, object] = {}
    for row in (row for sql in sources for row in registrations.load(sql)):
        if row.noun == "destination" and row.source == "api" and not row.removed_at:
            whole = (replace(row, id=0, sealed=None), row.sealed and (sealer.open(row.sealed) or row.sealed))
            if seen.setdefault(row.name, whole) != whole:
                raise GmaildError(
                    f"the shards differ on the destination {row.name}, or {sealer.path} lacks its encryption key. "
                    "Give it "
                    "the same settings and secret on each with `gmaild destination change`, and back up again."
                )


def _adopt(tx: Transaction, config: Config, sources: list[Sql]) -> Moves:
    index, count = _place(config)
    if meta.get(tx.sql, "shard_count") == count and (other := meta.get(tx.sql, "shard_index")) != index:
        raise GmaildError(f"{config.store.path} belongs to shard {other}. Put {{shard}} in store.path.")
    offered = {row.address: (sql, row) for sql in sources for row in _with_state(sql)}
    revoked = {entry.id for entry in revocations.read(revocations.path_beside(config.store.path))}
    destinations = {sql: transfer.take_shared(tx, sql, revoked) for sql in sources}
    moves = Moves([], [], [])
    for row in _with_state(tx.sql):
        address = row.address
        if address not in offered or _progress(offered[address][1]) != _progress(row):
            raise GmaildError(
                f"{config.store.path} and the backups differ on {address}. If that file is left from before, or was "
                "started without `gmaild adopt`, move it away. Otherwise stop every shard, and back up again."
            )
        if config.owns(address):
            moves.kept.append(address)
        else:
            transfer.give_up(tx, row)
            moves.given_up.append(address)
    for address, (source, row) in sorted(offered.items()):
        if config.owns(address) and address not in moves.kept:
            transfer.take(tx, source, row, destinations[source])
            moves.taken.append(address)
    for name, members in directories.load(sources[0]).items():  # every shard lists the whole directory
        directories.save(tx, name, members)
    _stamp(tx, config)
    return moves


def _with_state(sql: Sql) -> list[MailboxRow]:
    """Those that the config alone could not bring back."""
    added = {row.name for row in registrations.load(sql) if (row.noun, row.source) == ("mailbox", "api")}
    return [
        row for row in mailboxes.load(sql) if row.cursor is not None or row.state != "syncing" or row.address in added
    ]


def _progress(row: MailboxRow) -> tuple[object, ...]:
    return row.cursor, row.synced_at, row.last_mail_at


def _place(config: Config) -> tuple[int, int]:
    return (config.shard.index, config.shard.count) if config.shard else (0, 1)


def _stamp(tx: Transaction, config: Config) -> None:
    index, count = _place(config)
    meta.put(tx, "shard_index", index)
    meta.put(tx, "shard_count", count)
