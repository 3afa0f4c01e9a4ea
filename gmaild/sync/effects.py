"""Each change to a stored message, written together with its event."""

import sqlite3

from gmaild import model
from gmaild.mail.packing import Fetched
from gmaild.store.delivery import events
from gmaild.store.delivery.decisions import EventSubject
from gmaild.store.mail import messages, removal
from gmaild.store.mail.messages import Stored
from gmaild.store.sync.fetches import Cause
from gmaild.store.transaction import MailboxRef, Transaction
from gmaild.sync import never_store
from gmaild.sync.context import Context


def admit(tx: Transaction, owner: MailboxRef, message: Fetched, reason: model.Reason | None) -> None:
    try:
        key, conversation = messages.insert(tx, owner, message, announced=reason is not None)
    except sqlite3.IntegrityError:  # Gmail has it after all, and it is still here as deleted mail
        removal.remove(tx, owner, [message.id], "replaced")
        key, conversation = messages.insert(tx, owner, message, announced=reason is not None)
    if reason:
        about = EventSubject(
            key,
            owner.key,
            messages.from_fetched(tx.sql, owner, message, conversation),
            words=message.body.words if message.body else None,
        )
        _added(tx, owner, about, reason)


def announce(tx: Transaction, owner: MailboxRef, row: Stored, reason: model.Reason) -> Stored:
    row = row._replace(announced=True)
    messages.update(tx, row)
    _added(tx, owner, EventSubject(row.key, owner.key, messages.by_key(tx.sql, row.key)), reason)
    return row


def _added(tx: Transaction, owner: MailboxRef, about: EventSubject, reason: model.Reason) -> None:
    events.append(tx, owner, model.MessageAdded, model.AddedData(owner.address, about.message, reason), about)


def fill_in(tx: Transaction, owner: MailboxRef, placeholder: Stored, message: Fetched) -> None:
    removal.remove(tx, owner, [message.id], "replaced")
    latest = max(message.version, placeholder.version)
    key, _ = messages.insert(tx, owner, message._replace(history_id=str(latest)), True)
    data = model.MessageData(owner.address, messages.by_key(tx.sql, key))
    events.append(tx, owner, model.MessageFetched, data, EventSubject(key, owner.key, data.message))


def refuse(tx: Transaction, context: Context, message: Fetched, placeholder: Stored | None, causes: Cause) -> bool:
    """Returns True if a never_store rule keeps the message out."""
    owner = context.owner
    if (rule := context.settings.refused) is None or message.body is None:
        return False
    read = messages.from_fetched(tx.sql, owner, message)
    about = EventSubject(placeholder.key if placeholder else 0, owner.key, read, words=message.body.words)
    return never_store.refuse_new(tx, owner, rule, about, lets_doubt_in=Cause.LET_IN in causes)


def relabel(tx: Transaction, context: Context, before: Stored, after: Stored) -> bool:
    """Returns False if the change brings it under a never_store rule. It is then erased, and so may later mail be."""
    owner = context.owner
    if after != before:
        messages.update(tx, after)
    if after.labels == before.labels:
        return True
    added = sorted(after.labels - before.labels)
    removed = sorted(before.labels - after.labels)
    message = messages.by_key(tx.sql, after.key)
    about = EventSubject(after.key, owner.key, message, f"{after.version} +{','.join(added)} -{','.join(removed)}")
    about.before = messages.with_labels(tx.sql, owner.key, message, before.labels)
    if (rule := context.settings.refused) and never_store.refuse_changed(tx, owner, rule, about):
        return False
    events.append(tx, owner, model.MessageChanged, model.ChangedData(owner.address, message, added, removed), about)
    return True


def delete(tx: Transaction, context: Context, row: Stored) -> None:
    owner, message = context.owner, messages.by_key(tx.sql, row.key)
    data = model.DeletedData(
        owner.address, model.MessageReference(owner.address, message.id, message.thread_id, message.conversation_id)
    )
    events.append(
        tx, owner, model.MessageDeleted, data, EventSubject(row.key, owner.key, message)
    )  # while filters can still see it
    if context.settings.keeps_deleted and row.content != "unavailable":
        removal.keep_as_deleted(tx, row.key)
    else:
        removal.remove(tx, owner, [message.id], "deleted")
