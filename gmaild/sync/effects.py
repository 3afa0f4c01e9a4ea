"""Each change to a stored message, written together with its event."""

from gmaild import model
from gmaild.mail.packing import Fetched
from gmaild.store.delivery import events
from gmaild.store.delivery.decisions import EventSubject
from gmaild.store.mail import erasing, expunging, messages, tombstones
from gmaild.store.mail.matching import MessageMatcher
from gmaild.store.mail.messages import Stored
from gmaild.store.transaction import Owner, Transaction
from gmaild.sync.context import Context


def admit(tx: Transaction, owner: Owner, message: Fetched, reason: model.Reason | None) -> None:
    key = messages.insert(tx, owner.key, message, announced=reason is not None)
    if reason:
        about = EventSubject(
            key,
            owner.key,
            messages.from_fetched(tx.sql, owner, message),
            words=message.body.words if message.body else None,
        )
        _added(tx, owner, about, reason)


def announce(tx: Transaction, owner: Owner, row: Stored, reason: model.Reason) -> Stored:
    row = row._replace(announced=True)
    messages.update(tx, row)
    _added(tx, owner, EventSubject(row.key, owner.key, messages.by_key(tx.sql, row.key)), reason)
    return row


def _added(tx: Transaction, owner: Owner, about: EventSubject, reason: model.Reason) -> None:
    events.append(tx, owner, model.MessageAdded, model.AddedData(owner.address, about.message, reason), about)


def fill_in(tx: Transaction, owner: Owner, placeholder: Stored, message: Fetched) -> None:
    erasing.make_way(tx, placeholder.key)
    key = messages.insert(tx, owner.key, message._replace(version=max(message.version, placeholder.version)), True)
    data = model.MessageData(owner.address, messages.by_key(tx.sql, key))
    events.append(tx, owner, model.MessageFetched, data, EventSubject(key, owner.key, data.message))


def refuse(tx: Transaction, context: Context, message: Fetched, placeholder: Stored | None) -> bool:
    """True if a never_store rule matches it. Then only its id is kept."""
    owner, rule = context.owner, context.settings.refused
    if rule is None or message.body is None:
        return False
    if (
        MessageMatcher(tx.sql, messages.from_fetched(tx.sql, owner, message), message.body.words, tx.now).judge(rule)
        is False
    ):
        return False
    if placeholder:
        expunging.expunge(tx, owner, [message.id])
    tombstones.add_refused(tx, owner.key, message.id)
    return True


def relabel(tx: Transaction, context: Context, before: Stored, after: Stored) -> bool:
    """False if the change makes it match a never_store rule, so that it is erased. Mail that matched already stays,
    since a new rule must erase nothing by itself."""
    owner, rule = context.owner, context.settings.refused
    was = (
        EventSubject(before.key, owner.key, messages.by_key(tx.sql, before.key))
        if rule and after.labels != before.labels
        else None
    )
    if after != before:
        messages.update(tx, after)
    if after.labels != before.labels:
        added, removed = sorted(after.labels - before.labels), sorted(before.labels - after.labels)
        message = messages.by_key(tx.sql, after.key)
        about = EventSubject(after.key, owner.key, message, f"{after.version} +{','.join(added)} -{','.join(removed)}")
        about.before = messages.with_labels(tx.sql, owner.key, message, before.labels)
        if (
            rule
            and was
            and [one.matcher(tx.sql, tx.now).judge(rule) is not False for one in (was, about)] == [False, True]
        ):
            expunging.expunge(tx, owner, [message.id])
            tombstones.add_refused(tx, owner.key, message.id)
            return False
        events.append(tx, owner, model.MessageChanged, model.ChangedData(owner.address, message, added, removed), about)
    return True


def delete(tx: Transaction, context: Context, row: Stored) -> None:
    owner, message = context.owner, messages.by_key(tx.sql, row.key)
    data = model.DeletedData(owner.address, model.MessageReference(owner.address, message.id, message.thread_id))
    events.append(
        tx, owner, model.MessageDeleted, data, EventSubject(row.key, owner.key, message)
    )  # while filters can still see it
    erasing.remove_message(tx, row.key, keep=context.settings.keeps_deleted and row.content != "unavailable")
