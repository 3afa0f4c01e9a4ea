"""The catalogue: what each table's rows belong to. Whatever removes, moves or checks rows goes by it.

The schema has no foreign keys, since they would undo group commit.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from gmaild.store.transaction import Transaction

# A row goes with its owner, which is named by a mailbox's key or address, a message's key, a seq or a destination's id.
OwnerKind = Literal["mailbox", "address", "message", "event", "destination"]
Adoption = Literal[
    "with its owner",  # its rows are copied with their mailbox, message or event
    "by every shard",
    "by code",  # store/transfer.py does it, since the rows need new keys or a choice
    "made again",  # from the rows that are copied
    "left",
]


class Table(NamedTuple):
    adoption: Adoption
    mailbox: str | None = None
    address: str | None = None
    message: str | None = None
    event: str | None = None
    destination: str | None = None
    compressed: tuple[str, ...] = ()
    only_refers_by: tuple[str, ...] = ()  # columns that name an owner, and whose rows outlast it


TABLES = {
    # Mail
    "messages": Table("by code", mailbox="mailbox", message="key"),
    "bodies": Table("by code", message="key", compressed=("indexed", "raw")),
    "body_parts": Table("made again", message="key"),
    "parts": Table("made again", compressed=("content",)),  # each goes with its last message, as does a document
    "conversation_links": Table("with its owner", message="message"),
    "deleted": Table("with its owner", message="key"),
    "message_documents": Table("made again", message="key"),
    "documents": Table("by code", compressed=("text", "indexed")),
    "search": Table("made again"),
    "document_search": Table("made again"),
    "tombstones": Table("by code"),
    "change_log": Table("left", only_refers_by=("mailbox", "seq")),
    # Sync
    "mailboxes": Table("by code", address="address", only_refers_by=("key",)),
    "labels": Table("with its owner", mailbox="mailbox"),
    "fetches": Table("with its owner", mailbox="mailbox"),
    "listed": Table("with its owner", mailbox="mailbox"),
    "spent": Table("with its owner", address="address"),
    "downloaded": Table("with its owner", address="address"),
    "discovered": Table("with its owner", address="address"),
    # Delivery
    "events": Table("by code", mailbox="mailbox", event="seq"),
    "deliveries": Table("by code", event="seq", destination="destination", only_refers_by=("message",)),
    "claims": Table("with its owner", mailbox="mailbox", destination="destination", only_refers_by=("seq",)),
    "remembered": Table("by code", destination="destination"),
    "attempts": Table("left", mailbox="mailbox", destination="destination"),
    "destination_states": Table("left", destination="destination"),
    # Admin
    "registry": Table("by code"),
    "members": Table("by code", only_refers_by=("address",)),
    "own_domains": Table("made again"),
    "connect_links": Table("by every shard", address="address"),
    "revocations_applied": Table("by code"),
    "store_ids": Table("by code"),
    "erasures": Table("by every shard"),
    "audit": Table("left", only_refers_by=("address", "key")),
    "meta": Table("left"),
}


def owned_by(kind: OwnerKind) -> Iterator[tuple[str, str]]:
    """Yields each table whose rows go with such an owner, and the column that names it."""
    return ((name, column) for name, table in TABLES.items() if (column := getattr(table, kind)))


def delete_rows(tx: Transaction, kind: OwnerKind, *owners: int | str, sparing: str | None = None) -> None:
    for name, column in owned_by(kind):
        if name != sparing:
            tx.sql.executemany(f"DELETE FROM {name} WHERE {column} = ?", [(owner,) for owner in owners])
