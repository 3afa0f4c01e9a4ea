"""Messages and events as users see them. These types are the public JSON, and /openapi.json is made from them."""

from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct, field

Content = Literal["full", "headers", "unavailable"]
Reason = Literal["arrived", "entered_scope", "recovered"]
Damage = Literal["too_large", "too_complex", "bad_structure", "bad_encoding"]
EventType = Literal[
    "message.added",
    "message.changed",
    "message.deleted",
    "message.fetched",
    "mailbox.gap",
    "mailbox.resynced",
    "mailbox.degraded",
    "mailbox.failed",
    "mailbox.recovered",
]
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)


class Address(Struct):
    name: str
    address: str


class Attachment(Struct):
    index: int
    filename: str
    content_type: str
    size: int
    content_id: str | None = None


class Summary(Struct, kw_only=True):
    """What a message says of itself. It never changes."""

    subject: str = ""
    snippet: str = ""
    sender: Address | None = field(default=None, name="from")
    to: list[Address] = []
    cc: list[Address] = []
    reply_to: list[Address] = []
    attachments: list[Attachment] = []
    message_id: str | None = None
    in_reply_to: str | None = None
    references: list[str] = []
    auto_reply: bool = False
    list_mail: bool = False
    damage: Damage | None = None


class Message(Summary, kw_only=True):
    """A message without its body. `label_names` names those of `labels` that a user made."""

    mailbox: str
    id: str
    thread_id: str
    labels: list[str]
    label_names: dict[str, str]
    received_at: datetime
    size: int
    content: Content


class Header(Struct):
    name: str
    value: str


class MessageDetail(Message, kw_only=True):
    """A message with its body. `text` is made from the HTML where there is no plain part."""

    text: str | None
    html: str | None
    headers: list[Header]


class MessageReference(Struct):
    mailbox: str
    id: str
    thread_id: str


class MailboxData(Struct):
    mailbox: str


class TroubleData(MailboxData):
    error: str


class MessageData(MailboxData):
    message: Message


class AddedData(MessageData):
    reason: Reason


class ChangedData(MessageData):
    added: list[str]
    removed: list[str]


class DeletedData(MailboxData):
    message: MessageReference


class BaseEvent(Struct, tag_field="type"):
    id: str
    seq: int
    timestamp: datetime
    data: MailboxData


class MessageAdded(BaseEvent, tag="message.added"):
    """Sent once per message, and never for backfilled mail."""

    data: AddedData


class MessageChanged(BaseEvent, tag="message.changed"):
    """A stored message's labels changed. Archiving and trashing are this."""

    data: ChangedData


class MessageDeleted(BaseEvent, tag="message.deleted"):
    """A stored message was deleted for good, and its content is erased."""

    data: DeletedData


class MessageFetched(BaseEvent, tag="message.fetched"):
    """Content came for a message that was announced as unavailable."""

    data: MessageData


class MailboxGap(BaseEvent, tag="mailbox.gap"):
    """Gmail no longer had the cursor. A resync has begun."""


class MailboxResynced(BaseEvent, tag="mailbox.resynced"):
    """A resync ended."""


class MailboxDegraded(BaseEvent, tag="mailbox.degraded"):
    """Mail arrives late: by polling only, or not until Gmail answers again."""

    data: TroubleData


class MailboxFailed(BaseEvent, tag="mailbox.failed"):
    """Nothing syncs until a person acts."""

    data: TroubleData


class MailboxRecovered(BaseEvent, tag="mailbox.recovered"):
    """The mailbox is no longer degraded or failed."""


Event = (
    MessageAdded
    | MessageChanged
    | MessageDeleted
    | MessageFetched
    | MailboxGap
    | MailboxResynced
    | MailboxDegraded
    | MailboxFailed
    | MailboxRecovered
)
