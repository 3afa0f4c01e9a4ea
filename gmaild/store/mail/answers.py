"""Decides whether a mail still waits for an answer."""

from gmaild.mail.addresses import canonical, domain_of, own_domains
from gmaild.store.mail.conversations import Role
from gmaild.store.mail.messages import IS_IN_GMAIL, decode_summary
from gmaild.store.transaction import Sql

_ADDRESS = "(SELECT address FROM mailboxes WHERE key = {}.mailbox)"


def is_answered(by: str = "1") -> str:
    """Makes a condition on `m`. `by` is one that the answer must meet, which it also calls `m`."""
    return f"""EXISTS (SELECT 1 FROM (
            SELECT key, mailbox FROM messages r INDEXED BY messages_by_conversation
            WHERE r.conversation = m.conversation AND r.role = {Role.ANSWERS:d} AND r.received_at >= m.received_at
                AND is_to(r.summary, m.correspondent)
            UNION ALL SELECT key, mailbox FROM messages r INDEXED BY messages_written_anew
            WHERE r.correspondent = m.correspondent AND r.role = {Role.WRITES_ANEW:d} AND r.received_at >= m.received_at
        ) a WHERE is_one_team({_ADDRESS.format("a")}, {_ADDRESS.format("m")},
            (SELECT group_concat(domain, ' ') FROM own_domains))
        AND EXISTS (SELECT 1 FROM messages m WHERE m.key = a.key AND {by}))"""


def is_unanswered(by: str = "1") -> str:
    is_in_sight = f"NOT instr(m.labels, ' SPAM ') AND NOT instr(m.labels, ' TRASH ') AND {IS_IN_GMAIL}"
    return f"(m.role = {Role.ASKS:d} AND {is_in_sight} AND NOT {is_answered(by)})"


def waits(sql: Sql, address: str, message_id: str) -> bool:
    own = "m.mailbox = (SELECT key FROM mailboxes WHERE address = ?) AND m.id = ?"
    return bool(
        sql.execute(f"SELECT 1 FROM messages m WHERE {own} AND {is_unanswered()}", (address, message_id)).fetchone()
    )


def add_functions(sql: Sql) -> None:
    sql.create_function("is_to", 2, _is_to, deterministic=True)
    sql.create_function("is_one_team", 3, lambda one, other, domains: is_one_team(one, other, (domains or "").split()))


def _is_to(stored: bytes, correspondent: str | None) -> bool:
    summary = decode_summary(stored)
    return any(canonical(person.address) == correspondent for person in (*summary.to, *summary.cc, *summary.bcc))


def is_one_team(mailbox: str, other: str, more_domains: list[str]) -> bool:
    pairs = ((mailbox, other), (other, mailbox))
    return mailbox == other or any(domain_of(one) in own_domains(of, more_domains) for one, of in pairs)
