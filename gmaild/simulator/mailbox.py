"""One Gmail mailbox: its messages, labels, history and watch, and the ways in which real ones misbehave."""

import base64
import bisect
import itertools
import random
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from gmaild.simulator.replies import Json, without_empty

SYSTEM_LABELS = (
    "INBOX",
    "UNREAD",
    "STARRED",
    "IMPORTANT",
    "SENT",
    "DRAFT",
    "SPAM",
    "TRASH",
    "CHAT",
    "CATEGORY_UPDATES",
)
_message_numbers = itertools.count(0x19A0000000000000, 7919)


@dataclass(slots=True, eq=False)
class Message:
    id: str
    thread_id: str
    encoded: str  # base64url, as it is served
    size: int
    labels: set[str]
    received_at: float
    history_id: int = 0

    @property
    def raw(self) -> bytes:
        return base64.urlsafe_b64decode(self.encoded)

    def stub(self) -> Json:
        return {"id": self.id, "threadId": self.thread_id}


@dataclass(slots=True)
class Record:
    id: int
    kind: str | None  # None is a record that shows no change
    labels_then: dict[Message, frozenset[str]]  # one record can cover a whole thread
    delta: frozenset[str]
    readable_at: float


@dataclass
class Watch:
    topic: str
    labels: set[str]
    expires_at: float


class Mailbox:
    def __init__(self, address: str, now: Callable[[], float], publish: Callable[[str, Json], None]) -> None:
        self.address = address
        self.user_id = str(zlib.crc32(address.encode()))  # a rename keeps it
        self.messages: dict[str, Message] = {}
        self.labels = {label: label for label in SYSTEM_LABELS}
        self.history: list[Record] = []
        self.head = self.oldest_cursor = 1000
        self.watch: Watch | None = None
        self.org_unit = "/"
        # Faults and quirks
        self.is_revoked = False
        self.is_suspended = False
        self.is_archived = False
        self.has_gmail = True
        self.refuses_fetches = False
        self.notifies_as: str | None = None
        self.records_arrivals: Literal["yes", "bare", "no"] = "yes"
        self.unrecorded_labels: set[str] = set()  # a change of these leaves only bare records
        self.banned_until = 0.0
        self.history_lag = 0.0
        self.labels_in_records: Literal["then", "today", "absent"] = "then"
        self.drops_notifications = False
        self.notification_gap = 1.0  # Gmail drops what comes sooner, and sends nothing to make up for it
        self._now = now
        self._publish = publish
        self._notified_at = 0.0
        self._gaps = random.Random(address)
        self._label_numbers = itertools.count(1)

    def deliver(
        self, raw: bytes, labels: Iterable[str] = ("INBOX", "UNREAD"), age: float = 0, thread_id: str | None = None
    ) -> str:
        message_id, encoded = f"{next(_message_numbers):016x}", base64.urlsafe_b64encode(raw).decode()
        message = Message(message_id, thread_id or message_id, encoded, len(raw), set(labels), self._now() - age)
        self.messages[message_id] = message
        if self.records_arrivals == "no":
            message.history_id = self.head
        else:
            self._record("messagesAdded" if self.records_arrivals == "yes" else None, [message])
        return message_id

    def relabel(self, message_id: str, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        self._relabel([self.messages[message_id]], set(add), set(remove))

    def relabel_thread(self, thread_id: str, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        self._relabel([one for one in self.messages.values() if one.thread_id == thread_id], set(add), set(remove))

    def _relabel(self, messages: list[Message], add: set[str], remove: set[str]) -> None:
        for kind, deltas in (
            ("labelsAdded", {message: add - message.labels for message in messages}),
            ("labelsRemoved", {message: remove & (message.labels | add) for message in messages}),
        ):
            for delta in dict.fromkeys(frozenset(delta) for delta in deltas.values() if delta):
                changed = [message for message in messages if deltas[message] == delta]
                for message in changed:
                    message.labels ^= delta
                self._record(kind if delta.isdisjoint(self.unrecorded_labels) else None, changed, delta)

    def discard(self, message_id: str, label: Literal["TRASH", "SPAM"]) -> None:
        self.relabel(message_id, add=[label], remove=["INBOX"])

    def save_draft(self, raw: bytes, earlier: str | None = None, labels: Iterable[str] = ("DRAFT",)) -> str:
        """Each save makes a new id, and deletes the earlier one."""
        saved = self.deliver(raw, labels, thread_id=self.messages[earlier].thread_id if earlier else None)
        if earlier:
            self.delete(earlier)
        return saved

    def send_draft(self, draft: str) -> str:
        return self.save_draft(self.messages[draft].raw, draft, ["SENT"])

    def delete(self, message_id: str) -> None:
        self._record("messagesDeleted", [self.messages.pop(message_id)])

    def touch(self, message_id: str) -> None:
        self._record(None, [self.messages[message_id]])

    def create_label(self, name: str) -> str:
        label = f"Label_{next(self._label_numbers)}"
        self.labels[label] = name
        return label

    def delete_label(self, label: str) -> None:
        for message_id in self.messages:
            self.relabel(message_id, remove=[label])
        del self.labels[label]

    def expire_history(self) -> None:
        """Every cursor given out so far now gets a 404."""
        self.head = self.oldest_cursor = self.head + 1
        self.history.clear()

    def records_after(self, history_id: int, limit: int) -> list[Record]:
        first, now = bisect.bisect_right(self.history, history_id, key=lambda record: record.id), self._now()
        return list(itertools.takewhile(lambda record: record.readable_at <= now, self.history[first : first + limit]))

    def render(self, record: Record) -> Json:
        body: Json = {"id": str(record.id), "messages": [message.stub() for message in record.labels_then]}
        for message, then in record.labels_then.items() if record.kind else ():
            labels = {"then": then, "today": message.labels, "absent": ()}[self.labels_in_records]
            stub = without_empty(message.stub() | {"labelIds": sorted(labels)})
            item = without_empty({"message": stub, "labelIds": sorted(record.delta)})
            body.setdefault(str(record.kind), []).append(item)
        return body

    def notify(self) -> None:
        if self.watch and self.watch.expires_at > self._now() and not self.drops_notifications:
            self._publish(self.watch.topic, {"emailAddress": self.notifies_as or self.address, "historyId": self.head})

    def _record(self, kind: str | None, messages: list[Message], delta: Iterable[str] = ()) -> None:
        """As in recordings of Gmail: bare records surround the real one, and the mailbox's id ends up past them."""
        now, labels = self._now(), {message: frozenset(message.labels) for message in messages}
        for one_kind in (None, kind, None) if kind else (None,):
            self.head += self._gaps.randint(1, 12)
            self.history.append(Record(self.head, one_kind, labels, frozenset(delta), now + self.history_lag))
        for message in messages:
            message.history_id = self.head
        self.head += self._gaps.randint(4, 70)
        touched = set(delta).union(*labels.values())
        is_watched = self.watch and (not self.watch.labels or self.watch.labels & touched)
        if is_watched and now - self._notified_at >= self.notification_gap:
            self._notified_at = now
            self.notify()
