"""Puts each mail into a conversation, once and for good.

A mail leaves links by which others find it: digests of its Message-ID, of its thread with its correspondent, and of the
mail that it names if that has not come yet. So joining takes a few lookups, however long the conversation is.
"""

import hashlib
import hmac
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from gmaild.mail.addresses import canonical
from gmaild.model import Summary
from gmaild.store.transaction import Sql

MAX_ANCESTORS = 10
MAX_CANDIDATES = 20  # of the mails with one link, as when a form gives them all one Message-ID
_LINKED = f"""SELECT conversation, correspondent, mailbox FROM conversation_links l
              CROSS JOIN messages m ON m.key = l.message
              WHERE digest = ? ORDER BY l.message DESC LIMIT {MAX_CANDIDATES}"""


class Role(IntEnum):
    """The numbers are stored, so they never change."""

    NEITHER = 0
    ASKS = 1
    ANSWERS = 2  # its own conversation
    WRITES_ANEW = 3  # which answers all that the correspondent has asked


class Position(NamedTuple):
    """Where a mail is in Gmail."""

    address: str
    mailbox: int
    id: str
    thread_id: str


class Membership(NamedTuple):
    conversation: str
    links: set[int]


def correspondent_of(summary: Summary) -> str | None:
    return canonical(summary.correspondent.address) if summary.correspondent else None


def role_of(summary: Summary) -> Role:
    if summary.automatic or not summary.correspondent:
        return Role.NEITHER
    if summary.direction != "outgoing":
        return Role.ASKS
    return Role.ANSWERS if summary.in_reply_to or summary.references else Role.WRITES_ANEW


def choose(sql: Sql, position: Position, summary: Summary) -> Membership:
    person = correspondent_of(summary)
    named = list(dict.fromkeys(filter(None, [summary.in_reply_to, *reversed(summary.references)])))
    named[MAX_ANCESTORS:-1] = []
    own = (
        _digest("id", summary.message_id)
        if summary.message_id
        else _digest("content", summary.fingerprint or position.id)
    )
    links = {own}
    if position.thread_id != position.id:  # a thread's first mail is found by its id
        links.add(_digest("thread", position.address, position.thread_id, person))
    parent = _any_linked(sql, [_digest("id", one) for one in named])
    if not parent:
        links.update(_digest("named", one) for one in (*named[:1], *named[-1:]))
    copy = _linked_to(sql, own, person, outside=None if summary.message_id else position.mailbox)
    found = copy or parent or next(filter(None, _other_relatives(sql, position, summary, named)), None)
    return Membership(found or _new_id(sql, position), links)


def _other_relatives(sql: Sql, position: Position, summary: Summary, named: list[str]) -> Iterator[str | None]:
    person = correspondent_of(summary)
    if summary.message_id:  # a reply to it that was fetched first
        yield _any_linked(sql, [_digest("named", summary.message_id)])
    for one in named:  # another reply to the same mail, which gmaild does not have
        yield _linked_to(sql, _digest("named", one), person)
    yield _linked_to(sql, _digest("thread", position.address, position.thread_id, person), person)
    if position.thread_id != position.id:
        first = "SELECT conversation FROM messages WHERE mailbox = ? AND id = ? AND correspondent IS ?"
        yield from (one for (one,) in sql.execute(first, (position.mailbox, position.thread_id, person)).fetchall())


def _any_linked(sql: Sql, digests: list[int]) -> str | None:
    return next((row[0] for digest in digests for row in sql.execute(_LINKED, (digest,)).fetchall()), None)


def _linked_to(sql: Sql, digest: int, person: str | None, outside: int | None = None) -> str | None:
    """Finds the conversation of a linked mail that has this correspondent, and is not in the mailbox `outside`."""
    rows = sql.execute(_LINKED, (digest,)).fetchall()
    return next((one for one, other, mailbox in rows if other == person and mailbox != outside), None)


def _digest(*parts: str | None) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), signed=True)


def _new_id(sql: Sql, position: Position) -> str:
    """Makes an id that a restored backup makes again, and from which a reader cannot tell which mail began it."""
    (secret,) = sql.execute("SELECT min(id) FROM store_ids").fetchone()
    return hmac.new(secret.encode(), f"{position.address} {position.id}".encode(), "sha256").hexdigest()[:20]


def save_links(sql: Sql, key: int, links: set[int]) -> None:
    sql.executemany("INSERT OR IGNORE INTO conversation_links VALUES (?, ?)", [(digest, key) for digest in links])


def join(sql: Sql, key: int, summary: Summary, conversation: str | None = None) -> str:
    """Links stored mail that an older release read. It keeps any conversation that it has, and returns that."""
    own = """SELECT conversation, address, mailbox, id, thread_id FROM messages m
             CROSS JOIN mailboxes b ON b.key = m.mailbox WHERE m.key = ?"""
    before, *position = sql.execute(own, (key,)).fetchone()
    membership = choose(sql, Position(*position), summary)
    conversation = before or conversation or membership.conversation
    update = "UPDATE messages SET conversation = ?, correspondent = ?, role = ? WHERE key = ?"
    sql.execute(update, (conversation, correspondent_of(summary), role_of(summary).value, key))
    save_links(sql, key, membership.links)
    return conversation
