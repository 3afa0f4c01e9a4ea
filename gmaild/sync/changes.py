"""What a history record or a fetched message means. Decisions only: no I/O."""

from dataclasses import dataclass
from typing import Literal

from gmaild.google.gmail import Record, Stub
from gmaild.model import Reason
from gmaild.store.fetches import Cause
from gmaild.store.messages import Stored
from gmaild.sync.scope import DISCARDED, NEVER_IN_SCOPE, Scope

NO_CAUSE = Cause(0)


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
    if scope.is_entered_by(change.added, change.removed):
        return Cause.ENTERED
    return Cause.LEFT if scope.is_left_by(change.added, change.removed) else NO_CAUSE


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
    if scope.labels is None and not in_scope and Cause.ENTERED in causes and Cause.ARRIVED not in causes:
        return None  # it left spam for trash, or trash for spam
    if Cause.ARRIVED in causes or (Cause.MAYBE_ARRIVED in causes and (in_scope or Cause.LEFT in causes)):
        return "arrived"
    if Cause.ENTERED in causes:
        return "entered_scope"
    if Cause.MISSED in causes and is_new:
        return "recovered"
    if Cause.LEFT in causes and is_new:
        return "arrived"
    return "silent" if Cause.BACKFILL in causes and in_scope else None


def reason_if_unavailable(causes: Cause) -> Reason | None:
    """When the fetch that would decide keeps failing, announcing too much is better than hiding mail."""
    if causes & (Cause.ARRIVED | Cause.MAYBE_ARRIVED):
        return "arrived"
    if Cause.ENTERED in causes:
        return "entered_scope"
    return "recovered" if Cause.MISSED in causes else None
