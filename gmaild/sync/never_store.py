"""Applies a mailbox's never_store rule: to mail that arrives, to mail whose labels change, and to their threads."""

from typing import Literal

from gmaild.mail import query
from gmaild.mail.query import Query
from gmaild.mail.words import label_key
from gmaild.runtime.clock import to_datetime
from gmaild.store.admin import erasures
from gmaild.store.admin.audit import pseudonym
from gmaild.store.admin.erasures import Erasure
from gmaild.store.admin.revocations import Revocation
from gmaild.store.delivery.decisions import EventSubject
from gmaild.store.mail import messages, removal, tombstones
from gmaild.store.sync import mailboxes
from gmaild.store.transaction import MailboxRef, Sql, Transaction


def refuse_new(tx: Transaction, owner: MailboxRef, rule: Query, about: EventSubject, *, lets_doubt_in: bool) -> bool:
    """Keeps only the id of a message that the rule may match. Returns whether it did."""
    verdict = _is_refused_by_thread(tx, owner, rule, about) or about.matcher(tx.sql, tx.now).judge(rule)
    if verdict is False or (verdict is None and lets_doubt_in):
        return False
    _refuse(tx, owner, rule, about, "refused" if verdict else "doubted")
    return True


def refuse_changed(tx: Transaction, owner: MailboxRef, rule: Query, about: EventSubject) -> bool:
    """Erases a message that its new labels bring under the rule. Returns whether it did.

    Mail that matched already stays, since a new rule must erase nothing by itself."""
    before = about.matcher(tx.sql, tx.now, about.before).judge(rule)
    after = about.matcher(tx.sql, tx.now).judge(rule)
    if before or after is False or after == before:
        return False
    _refuse(tx, owner, rule, about, "refused" if after else "doubted")
    return True


def _refuse(
    tx: Transaction, owner: MailboxRef, rule: Query, about: EventSubject, why: Literal["refused", "doubted"]
) -> None:
    place = messages.place_of(about.message)
    named = place.labels & _labels_named_by(tx.sql, owner, rule) if place.labels else frozenset()
    unlabelled = messages.with_labels(tx.sql, owner.key, about.message, set(about.message.labels) - named)
    is_for_label = why == "refused" and named and not about.matcher(tx.sql, tx.now, unlabelled).judge(rule)
    later = messages.later_in_thread(tx.sql, owner.key, place.thread_id, place.received_at) if is_for_label else []
    if stored := [about.message.id, *later] if about.key else later:
        months = {
            one: f"{to_datetime(row.received_at):%Y-%m}"
            for one, row in messages.stored(tx.sql, owner.key, stored).items()
        }
        labels = sorted(named) if is_for_label else []
        entry = Revocation("refuse", tx.now, messages={pseudonym(owner.address): months}, archives=True, labels=labels)
        erasures.add(tx, Erasure(entry, [owner.address]))
        removal.remove(tx, owner, stored, why)
    tombstones.add(
        tx, pseudonym(owner.address), about.message.id, why, place._replace(labels=named) if is_for_label else None
    )


def _is_refused_by_thread(tx: Transaction, owner: MailboxRef, rule: Query, about: EventSubject) -> bool:
    """Gmail gives a later reply none of its thread's labels, and the reply may quote what they were put on."""
    message = about.message
    if message.thread_id == message.id or not (named := _labels_named_by(tx.sql, owner, rule)):
        return False
    until = message.received_at.timestamp()
    inherited = messages.labels_in_thread(tx.sql, owner.key, message.thread_id, until)
    for why, labels in tombstones.labels_in_thread(tx.sql, owner.address, message.thread_id, until):
        if why == "refused" and labels & named:
            return True
        inherited |= labels
    labelled = messages.with_labels(tx.sql, owner.key, message, {*message.labels, *(inherited & named)})
    return bool(inherited & named and about.matcher(tx.sql, tx.now, labelled).judge(rule))


def _labels_named_by(sql: Sql, owner: MailboxRef, rule: Query) -> frozenset[str]:
    """Finds the ids of the user's own labels that the rule asks for."""
    asked = {label_key(term.name) for term in query.terms(rule) if isinstance(term, query.Label)}
    names = mailboxes.labels(sql, owner.key) if asked else {}
    own = (label for label in names if not messages.is_system_label(label))
    return frozenset(label for label in own if asked & {label_key(label), label_key(names[label])})


def refuse_again(tx: Transaction, entry: Revocation) -> int:
    """Removes from a restored backup the mail that a label has since forbidden. Returns how many messages that is."""
    count = 0
    for address, key in mailboxes.keys(tx.sql).items():
        rows = messages.stored(tx.sql, key, entry.messages.get(pseudonym(address), ()))
        for message_id, row in rows.items():
            place = messages.place_of(messages.by_key(tx.sql, row.key))._replace(labels=frozenset(entry.labels))
            removal.remove(tx, MailboxRef(key, address), [message_id], "refused")
            tombstones.add(tx, pseudonym(address), message_id, "refused", place)
        count += len(rows)
    return count
