"""What a destination must remember across a restart, beside what it is owed."""

from typing import Literal

import msgspec

from gmaild.store.transaction import Sql, Transaction


class Alarm(msgspec.Struct, frozen=True):
    """What others have been told of it."""

    is_failing: bool = False
    dead_letters_told_at: float = 0
    has_untold_dead_letters: bool = False


class Replay(msgspec.Struct, frozen=True):
    """Stored mail on its way."""

    query: str
    began_at: float
    newest_key: int
    total: int
    done: int = 0
    position: tuple[float, int] | None = None  # the time and the key of the last message that was put in line
    mailboxes: frozenset[str] | Literal["all"] = "all"  # those that were covered when it began


def load(sql: Sql, destination: int) -> tuple[Alarm, Replay | None]:
    row = sql.execute("SELECT alarm, replay FROM destination_states WHERE destination = ?", (destination,)).fetchone()
    alarm, replay = row or (None, None)
    return msgspec.json.decode(alarm or "{}", type=Alarm), msgspec.json.decode(replay or "null", type=Replay | None)


def delivered_to(sql: Sql, destination: int) -> str | None:
    row = sql.execute("SELECT delivered_to FROM destination_states WHERE destination = ?", (destination,)).fetchone()
    return msgspec.json.decode(row[0], type=str) if row and row[0] else None


def save_delivered_to(tx: Transaction, destination: int, digest: str) -> None:
    _save(tx, destination, "delivered_to", digest)


def save_alarm(tx: Transaction, destination: int, alarm: Alarm) -> None:
    _save(tx, destination, "alarm", alarm)


def note_dead_letter(tx: Transaction, destination: int) -> None:
    save_alarm(tx, destination, msgspec.structs.replace(load(tx.sql, destination)[0], has_untold_dead_letters=True))


def note_added(tx: Transaction, destination: int) -> None:
    upsert = """INSERT INTO destination_states (destination, added_after) VALUES (?1, ?2)
                ON CONFLICT DO UPDATE SET added_after = ?2"""
    tx.sql.execute(upsert, (destination, tx.commit.last_seq))


def added_after(sql: Sql) -> dict[int, int]:
    return dict(sql.execute("SELECT destination, added_after FROM destination_states"))


def save_replay(tx: Transaction, destination: int, replay: Replay | None) -> None:
    _save(tx, destination, "replay", replay)


def _save(tx: Transaction, destination: int, column: str, value: object) -> None:
    tx.sql.execute(
        f"INSERT INTO destination_states (destination, {column}) VALUES (?1, "
        f"?2) ON CONFLICT DO UPDATE SET {column} = ?2",
        (destination, msgspec.json.encode(value).decode()),
    )
