"""What a history record or a fetched message means. Decisions only: no I/O."""

from dataclasses import dataclass
from typing import Literal

from gmaild.google.resources import Record, Stub
from gmaild.model import Reason
from gmaild.store.mail.messages import Stored
from gmaild.store.sync.fetches import Cause
from gmaild.sync.scope import DISCARDED, NEVER_IN_SCOPE, Scope

NO_CAUSE = Cause(0)
CHECKED_FIRST = (Cause.LEFT, Cause.DISCARDED, Cause.LEFT | Cause.DISCARDED)  # most such mail is old, and not wanted
FOUND_BY_LISTING = Cause.MISSED | Cause.SWEPT | Cause.LET_IN
JUDGED_AFRESH = Cause.MISSED | Cause.LET_IN  # even if a never_store rule refused it before


@dataclass(slots=True)
class Change:
    """All that one record says of one message."""

    version: int
    message: Stub
    arrived: bool = False
    deleted: bool = False
    added: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()

    @property
    def is_arrival(self) -> bool:
        return self.arrived or "DRAFT" in self.removed

    @property
    def is_bare(self) -> bool:
        """The record names the message, and says nothing of it."""
        return not (self.arrived or self.deleted or self.added or self.removed)


def changes_in(record: Record) -> list[Change]:
    found: dict[str, Change] = {}

    def about(message: Stub) -> Change:
        return found.setdefault(message.id, Change(int(record.id), message))

    for item in record.messages_added:
        about(item.message).arrived = True
    for item in record.labels_added:
        about(item.message).added |= set(item.label_ids)
    for item in record.labels_removed:
        about(item.message).removed |= set(item.label_ids)
    for item in record.messages_deleted:
        about(item.message).deleted = True
    for message in record.messages:
        about(message)
    return list(found.values())


def cause_to_fetch(change: Change, scope: Scope) -> Cause:
    """For a message that is not stored."""
    labels = change.message.label_ids
    if change.is_arrival:
        if labels is None:
            return Cause.MAYBE_ARRIVED
        return Cause.ARRIVED if scope.holds(set(labels)) else NO_CAUSE
    if NEVER_IN_SCOPE.intersection(labels or ()) or (scope.labels is None and DISCARDED.issubset(labels or ())):
        return NO_CAUSE
    if scope.labels is None:
        if scope.is_entered_by(change.added, change.removed):
            return Cause.ENTERED
        return Cause.LEFT if scope.is_left_by(change.added, change.removed) else NO_CAUSE
    has_left_discarded = bool(change.removed & DISCARDED) and not change.added & DISCARDED
    if scope.is_entered_by(change.added, change.removed) or has_left_discarded:
        if labels is None:
            return Cause.MAYBE_ENTERED if has_left_discarded else Cause.ENTERED
        return (
            Cause.ENTERED if scope.holds(set(labels) if has_left_discarded else {*labels, *change.added}) else NO_CAUSE
        )
    was_discarded = bool(change.removed & DISCARDED or DISCARDED.intersection(labels or ()) - change.added - {"TRASH"})
    if scope.is_left_by(change.added, change.removed):
        return NO_CAUSE if was_discarded and scope.labels.keys().isdisjoint(DISCARDED) else Cause.LEFT
    is_discarded = change.added & DISCARDED and not was_discarded
    return Cause.DISCARDED if is_discarded and (labels is None or scope.would_hold(set(labels))) else NO_CAUSE


def may_have_arrived(causes: Cause, labels: frozenset[str], scope: Scope) -> bool:
    """For mail whose labels alone were fetched. If it is new too, it came and went before gmaild looked."""
    return causes in CHECKED_FIRST and (Cause.LEFT in causes or scope.would_hold(labels))


def late_announcement(row: Stored, change: Change, scope: Scope) -> Reason | None:
    """Backfill may store a message before its record is read. The record still announces it."""
    if row.announced:
        return None
    if change.is_arrival:
        return "arrived"
    backfill_saw_it_first = change.version <= row.version
    return "entered_scope" if backfill_saw_it_first and scope.is_entered_by(change.added, change.removed) else None


def after_record(row: Stored, change: Change) -> Stored:
    if change.version <= row.version:
        return row
    return row._replace(labels=(row.labels | change.added) - change.removed, version=change.version)


def after_snapshot(row: Stored, labels: frozenset[str], version: int) -> Stored:
    return row._replace(labels=labels, version=version) if version >= row.version else row


def admission(causes: Cause, labels: frozenset[str], is_new: bool, scope: Scope) -> Reason | Literal["silent"] | None:
    """Whether a fetched message is stored, and how it is announced. New means received while gmaild watched."""
    if labels & NEVER_IN_SCOPE:
        return None
    in_scope = scope.holds(labels)
    has_left = Cause.LEFT in causes or (Cause.DISCARDED in causes and scope.would_hold(labels))
    if Cause.ARRIVED in causes or (Cause.MAYBE_ARRIVED in causes and (in_scope or has_left)):
        return "arrived"
    if Cause.ENTERED in causes and not in_scope and labels & DISCARDED and (scope.labels is None or not has_left):
        return None  # it was labelled while in spam or trash, or left one for the other
    if Cause.ENTERED in causes or (Cause.MAYBE_ENTERED in causes and (in_scope or has_left)):
        return "entered_scope"
    if causes & FOUND_BY_LISTING and is_new:
        return "recovered"
    if has_left and is_new:
        return "arrived"
    return "silent" if Cause.LET_IN in causes or (Cause.BACKFILL in causes and in_scope) else None


def reason_if_unavailable(causes: Cause) -> Reason | None:
    """When the fetch that would decide keeps failing, announcing too much is better than hiding mail."""
    if causes & (Cause.ARRIVED | Cause.MAYBE_ARRIVED):
        return "arrived"
    if Cause.ENTERED in causes:
        return "entered_scope"
    return "recovered" if causes & FOUND_BY_LISTING and Cause.BACKFILL not in causes else None
