"""The full-text index of mail, which is written in batches.

FTS5 writes a new segment in every commit that touches it, and that would be half the cost of a lone message. So the
newest messages, those above the key `indexed_through`, wait here. A search still finds them: within its own snapshot,
it matches them one by one with `words_match`.
"""

import sqlite3
import threading
from contextlib import closing

import msgspec
import zstandard

from gmaild.mail import index
from gmaild.store import meta
from gmaild.store.transaction import Transaction

BATCH_MESSAGES = 100
LARGE_CHARACTERS = 20_000  # mail with more words than this ends its batch, since every search would pay for it
BATCH_CHARACTERS = 1_000_000  # past this, the rest of a batch waits for another commit, so that new mail can pass
MOST_LEFT_OVER = 10  # messages, so that the index never falls far behind
TOKENIZER = "unicode61 remove_diacritics 0 categories 'L* N* Co M*'"  # as the schema has it
_COLUMNS = ", ".join(f'"{name}"' for name in index.COLUMNS)
_VALUES = ", ".join("?" * len(index.COLUMNS))
_INSERT = f"INSERT INTO search (rowid, {_COLUMNS}) VALUES (?, {_VALUES})"
_INDEXED_THROUGH = "(SELECT value FROM meta WHERE name = 'indexed_through')"


def matches(keys: str = "") -> str:
    """A SELECT of the keys of the messages that match. Give it the expression twice. `keys` is such as "= m.key"."""
    bounds = f" AND rowid {keys}" if keys else ""
    waiting = f"SELECT key FROM bodies WHERE key > {_INDEXED_THROUGH}{bounds} AND words_match(indexed, ?)"
    return f"SELECT rowid FROM search WHERE search MATCH ?{bounds} UNION ALL {waiting}"


def unpack(packed_words: bytes) -> list[str]:
    return msgspec.json.decode(zstandard.decompress(packed_words), type=list[str])


def add(tx: Transaction, key: int, words: list[str]) -> None:
    """Call it once the message's row is in `bodies`."""
    through = meta.get(tx.sql, "indexed_through")
    if key <= through:  # it is being read again, or its key was used before
        tx.sql.execute(_INSERT, (key, *words))
    elif key - through >= BATCH_MESSAGES or sum(map(len, words)) > LARGE_CHARACTERS:
        tx.commit.follow_ups.add(_index_waiting)  # so that this message is announced first


def _index_waiting(tx: Transaction) -> None:
    query = f"SELECT key, indexed FROM bodies WHERE key > {_INDEXED_THROUGH} ORDER BY key"
    batch: dict[int, list[str]] = {}
    characters = 0
    (newest,) = tx.sql.execute("SELECT max(key) FROM bodies").fetchone()
    with closing(tx.sql.execute(query)) as waiting:
        for key, packed in waiting:
            if characters > BATCH_CHARACTERS and newest - key < MOST_LEFT_OVER:
                tx.commit.follow_ups.add(_index_waiting)
                break
            batch[key] = unpack(packed)
            characters += sum(map(len, batch[key]))
    if batch:
        tx.sql.executemany(_INSERT, ((key, *words) for key, words in batch.items()))
        meta.put(tx, "indexed_through", max(batch))


def remove(tx: Transaction, key: int, packed_words: bytes) -> None:
    if key <= meta.get(tx.sql, "indexed_through"):
        delete = f"INSERT INTO search (search, rowid, {_COLUMNS}) VALUES ('delete', ?, {_VALUES})"
        tx.sql.execute(delete, (key, *unpack(packed_words)))
        meta.put(tx, "erased_since_merge", 1)


class _Waiting(threading.local):
    """An index in memory of the waiting mail that this thread has been asked about."""

    def __init__(self) -> None:
        self._sql = sqlite3.connect(":memory:", isolation_level=None)
        options = f"""content = '', columnsize = 0, tokenize = "{TOKENIZER}" """
        self._sql.execute(f"CREATE VIRTUAL TABLE search USING fts5({_COLUMNS}, {options})")
        self._rowids: dict[bytes, int] = {}

    def match(self, packed_words: bytes, expression: str) -> bool:
        if packed_words not in self._rowids:
            if len(self._rowids) >= 2 * BATCH_MESSAGES:
                self._sql.execute("INSERT INTO search (search) VALUES ('delete-all')")
                self._rowids.clear()
            self._sql.execute(_INSERT, (len(self._rowids), *unpack(packed_words)))
            self._rowids[packed_words] = len(self._rowids)
        query = "SELECT 1 FROM search WHERE search MATCH ? AND rowid = ?"
        return self._sql.execute(query, (expression, self._rowids[packed_words])).fetchone() is not None


_waiting = _Waiting()


def words_match(packed_words: bytes, expression: str) -> bool:
    return _waiting.match(packed_words, expression)
