"""Every statement that is sent to PostgreSQL. Call each inside `transaction`, as PgBouncer needs."""

import re
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple

from gmaild.errors import GmaildError
from gmaild.problems import Problem

if TYPE_CHECKING:
    import asyncpg

VERSION = 1
MAX_ADDRESS = 320  # a longer one is no address, and would not fit in an index
_LOCK = 0x676D61696C64  # shards that start together must not both make the tables
_ADDRESSES = f"""ARRAY(SELECT DISTINCT lower(a #>> '{{{{}}}}') FROM jsonb_path_query({{}}, '$[*].address') a
                       WHERE length(a #>> '{{{{}}}}') BETWEEN 1 AND {MAX_ADDRESS})"""
_EVERYONE = "jsonb_build_array(m -> 'from', m -> 'original_from') || (m -> 'to') || (m -> 'cc') || (m -> 'bcc')"
# Each column, from the message `m` and its content `c`.
_COLUMNS = {
    **{
        name: f"m ->> '{name}'"
        for name in ("mailbox", "id", "thread_id", "subject", "fingerprint", "message_id", "conversation_id")
    },
    "correspondent_address": "(" + _ADDRESSES.format("m -> 'correspondent'") + ")[1]",
    "received_at": "(m ->> 'received_at')::timestamptz",
    "from_address": "(" + _ADDRESSES.format("m -> 'from'") + ")[1]",
    "from_name": "m #>> '{from,name}'",
    "to_addresses": _ADDRESSES.format("m -> 'to'"),
    "cc_addresses": _ADDRESSES.format("m -> 'cc'"),
    "participants": _ADDRESSES.format(_EVERYONE),
    "labels": "ARRAY(SELECT jsonb_array_elements_text(m -> 'labels'))",
    "label_names": "ARRAY(SELECT value FROM jsonb_each_text(m -> 'label_names'))",
    "is_verified": "coalesce((m #>> '{authentication,verified}')::boolean, false) AND m -> 'original_from' = 'null'",
    "is_auto_reply": "(m ->> 'auto_reply')::boolean",
    "is_list_mail": "(m ->> 'list_mail')::boolean",
    "attachment_count": "jsonb_array_length(jsonb_path_query_array(m, '$.attachments[*].inline ? (@ == false)'))",
    **{name: f"c ->> '{name}'" for name in ("text", "reply_text", "html")},
    **{name: f"nullif(c -> '{name}', 'null')" for name in ("headers", "links")},
    "search": "to_tsvector('simple', c ->> 'search')",
    "message": "m",
}
# The text of a time depends on the session's settings, so its number is summed instead.
_SUMMED = ", ".join("extract(epoch FROM received_at)::bigint" if name == "received_at" else name for name in _COLUMNS)
_CHECKSUM = f"md5(ROW({_SUMMED})::text)"  # it follows the digest in sync_digest, after a space

RowKey = tuple[str, str]  # a mailbox's address, and a message's id


class Row(NamedTuple):
    message: str  # JSON, as is the next
    content: str
    digest: str
    place: RowKey


class Mark(NamedTuple):
    """How far one mailbox's rows are known to be right."""

    settings: str
    compared_through: str | None
    compared_at: float


class Writer(NamedTuple):
    stores: list[str]
    target: str


class Unsuitable(GmaildError):
    def __init__(self, why: str) -> None:
        super().__init__(Problem.of("postgres_unsuitable", said=why))


class Tables:
    def __init__(self, connection: "asyncpg.Connection[Any]", schema: str, shard: int) -> None:
        self.connection = connection
        self._schema = f'"{schema}"'
        self.shard = shard
        self._filenode = f"pg_relation_filenode('{self._schema}.messages')::bigint"

    def transaction(self) -> AbstractAsyncContextManager[object]:
        return self.connection.transaction()

    async def prepare(self) -> None:
        """Makes what is missing, and proves that the rest can be written."""
        run, value, schema = self.connection.execute, self.connection.fetchval, self._schema
        if (encoding := self.connection.get_settings().server_encoding) != "UTF8":
            raise Unsuitable(f"its encoding is {encoding}. Use a database that was made with ENCODING 'UTF8'")
        await run("SELECT pg_advisory_xact_lock($1)", _LOCK)
        if not await value("SELECT to_regnamespace($1) IS NOT NULL", schema):
            await run(f"CREATE SCHEMA {schema}")
        _, *blocks = re.split(r"-- relation: (\w+)", resources.files(__package__).joinpath("schema.sql").read_text())
        has = {name: await value("SELECT to_regclass($1) IS NOT NULL", f"{schema}.{name}") for name in blocks[::2]}
        if has["sync_version"] and (await value(f"SELECT max(version) FROM {schema}.sync_version") or 0) > VERSION:
            raise Unsuitable("a later release of gmaild made its tables. Upgrade this one")
        is_ours = "SELECT 1 FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = 'sync_digest'"
        if has["messages"] and not await value(is_ours, f"{schema}.messages"):
            raise Unsuitable(f"{schema}.messages is not gmaild's table. Set `schema` to a name of its own")
        for name, statements in zip(blocks[::2], blocks[1::2], strict=True):
            if not has[name]:
                await run(statements.replace("{schema}", schema))
        if not has["sync_mailboxes"]:
            await run(f"DELETE FROM {schema}.sync_positions")
        await self.upsert([])
        await self.delete([])

    async def writers(self) -> dict[int, Writer]:
        """Reads who writes each shard's rows, and keeps that from changing until the transaction ends."""
        await self.connection.execute("SELECT pg_advisory_xact_lock($1)", _LOCK)
        rows = await self.connection.fetch(f"SELECT shard, stores, target FROM {self._schema}.sync_owners")
        return {shard: Writer(*rest) for shard, *rest in rows}

    async def save_writer(self, writer: Writer) -> None:
        upsert = f"""INSERT INTO {self._schema}.sync_owners VALUES ($1, $2, $3)
                     ON CONFLICT (shard) DO UPDATE SET stores = $2, target = $3"""
        await self.connection.execute(upsert, self.shard, *writer)

    async def forget_position(self) -> None:
        await self.connection.execute(f"DELETE FROM {self._schema}.sync_positions WHERE shard = $1", self.shard)

    async def mailboxes(self) -> list[str]:
        return [row[0] for row in await self.connection.fetch(f"SELECT DISTINCT mailbox FROM {self._schema}.messages")]

    async def position(self) -> int | None:
        query = f"SELECT seq FROM {self._schema}.sync_positions WHERE shard = $1 AND filenode = {self._filenode}"
        seq: int | None = await self.connection.fetchval(query, self.shard)
        return seq

    async def move(self, before: int, after: int) -> bool:
        """False if the tables are not as they were left, as after a restore."""
        update = f"""UPDATE {self._schema}.sync_positions SET seq = $3
                     WHERE shard = $1 AND seq = $2 AND filenode = {self._filenode} RETURNING 1"""
        return bool(await self.connection.fetchval(update, self.shard, before, after))

    async def start_at(self, seq: int) -> None:
        upsert = f"""INSERT INTO {self._schema}.sync_positions VALUES ($1, $2, {self._filenode})
                     ON CONFLICT (shard) DO UPDATE SET seq = $2, filenode = excluded.filenode"""
        await self.connection.execute(upsert, self.shard, seq)

    async def marks(self) -> dict[str, Mark]:
        query = f"SELECT mailbox, settings, compared_through, compared_at FROM {self._schema}.sync_mailboxes"
        return {address: Mark(*rest) for address, *rest in await self.connection.fetch(query)}

    async def save_marks(self, marks: dict[str, Mark | None]) -> None:
        table = f"{self._schema}.sync_mailboxes"
        await self.connection.execute(f"DELETE FROM {table} WHERE mailbox = ANY($1::text[])", list(marks))
        if rows := [(address, *mark) for address, mark in marks.items() if mark]:
            insert = f"INSERT INTO {table} SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::float8[])"
            await self.connection.execute(insert, *zip(*rows, strict=True))

    async def digests_after(self, mailbox: str, after: str, limit: int) -> dict[RowKey, str]:
        query = (
            f"SELECT id, split_part(sync_digest, ' ', 1) FROM {self._schema}.messages "
            "WHERE mailbox = $1 AND id > $2 ORDER BY id LIMIT $3"
        )
        return {(mailbox, row[0]): row[1] for row in await self.connection.fetch(query, mailbox, after, limit)}

    async def flag_edited(self, mailbox: str, after: str, limit: int) -> None:
        """Spoils the digest of each of the next rows whose columns are not as gmaild wrote them."""
        table = f"{self._schema}.messages"
        update = f"""UPDATE {table} SET sync_digest = 'edited' WHERE mailbox = $1
            AND id IN (SELECT id FROM {table} WHERE mailbox = $1 AND id > $2 ORDER BY id LIMIT $3)
            AND split_part(sync_digest, ' ', 2) != {_CHECKSUM}"""
        await self.connection.execute(update, mailbox, after, limit)

    async def has(self, place: RowKey) -> bool:
        query = f"SELECT 1 FROM {self._schema}.messages WHERE mailbox = $1 AND id = $2"
        return bool(await self.connection.fetchval(query, *place))

    async def upsert(self, rows: list[Row]) -> None:
        changed = ", ".join(f"{name} = excluded.{name}" for name in _COLUMNS if name not in ("mailbox", "id"))
        names = ", ".join(_COLUMNS)
        # OFFSET 0 keeps each column from being computed again for the checksum.
        statement = f"""INSERT INTO {self._schema}.messages AS old ({names}, sync_digest)
            SELECT {names}, digest || ' ' || {_CHECKSUM} FROM (
                SELECT {", ".join(_COLUMNS.values())}, digest
                FROM unnest($1::jsonb[], $2::jsonb[], $3::text[]) AS given (m, c, digest) OFFSET 0
            ) AS made ({names}, digest)
            ON CONFLICT (mailbox, id) DO UPDATE SET {changed}, sync_digest = excluded.sync_digest
            WHERE old.sync_digest != excluded.sync_digest"""
        await self.connection.execute(statement, *_by_column((row[:3] for row in rows), 3))

    async def delete(self, places: list[RowKey]) -> None:
        chosen = "SELECT * FROM unnest($1::text[], $2::text[])"
        statement = f"DELETE FROM {self._schema}.messages WHERE (mailbox, id) IN ({chosen})"
        await self.connection.execute(statement, *_by_column(places, 2))


def _by_column(rows: Iterable[tuple[str, ...]], width: int) -> list[tuple[str, ...]]:
    return list(zip(*rows, strict=True)) or [()] * width
