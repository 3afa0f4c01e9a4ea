"""Messages and events as users see them. These types are the public JSON, and /openapi.json is made from them."""

from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct, field

Content = Literal["full", "headers", "unavailable"]
Reason = Literal["arrived", "entered_scope", "recovered", "stored", "labelled"]
Direction = Literal["incoming", "outgoing", "internal"]
Damage = Literal["too_large", "too_complex", "bad_structure", "bad_encoding"]
EventType = Literal[
    "message.added",
    "message.changed",
    "message.deleted",
    "message.fetched",
    "message.erased",
    "mailbox.gap",
    "mailbox.resynced",
    "mailbox.degraded",
    "mailbox.failed",
    "mailbox.recovered",
    "mailbox.connected",
    "mailbox.backfilled",
    "mailbox.purged",
    "destination.failing",
    "destination.recovered",
    "destination.dead_letter",
]
Included = Literal["text", "reply_text", "html", "headers", "links", "attachment_text"]
TextState = Literal["read", "cut", "empty", "encrypted", "unsupported", "failed"]
SMALLEST_PASTED_PICTURE = 10_000  # smaller ones are logos
PAST_A_LIMIT: tuple[Damage, ...] = ("too_large", "too_complex")
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)


class Address(Struct):
    name: str
    address: str


class Attachment(Struct):
    """`filename` is the sender's, and may be empty or hostile. `save_as` is neither. `inline` is true for what no
    person attached, and `detected_type` is what the file is, whatever it was called."""

    index: int
    filename: str
    content_type: str
    size: int
    content_id: str | None = None
    sha256: str | None = None
    inline: bool = False
    save_as: str = "attachment"
    detected_type: str | None = None
    charset: str | None = None


class AttachmentText(Struct):
    """`cut` means that a limit was reached, or that only a part could be read. A scan is `empty`."""

    text: str
    state: TextState


class Authentication(Struct):
    """Gmail's own words. `verified` means that the domain of `from` is proved."""

    spf: str | None
    dkim: str | None
    dmarc: str | None
    verified: bool


class FailedRecipient(Struct):
    address: str
    status: str | None
    diagnostic: str | None


class Bounce(Struct):
    """Not `permanent` if the server is still trying."""

    permanent: bool
    recipients: list[FailedRecipient]
    original_message_id: str | None


class Meeting(Struct):
    """`start` and `end` are times in UTC, dates for whole days, or local times where the zone is not known.
    `recurrence` is the series' rule, which counts from `local_start` and leaves out the times in `skipped`.
    `recurrence_id` is the one occurrence that this is about."""

    method: str | None
    uid: str | None
    summary: str | None
    start: str | None
    end: str | None
    location: str | None
    organizer: Address | None
    recurrence: str | None = None
    recurrence_id: str | None = None
    answer: str | None = None
    description: str | None = None
    local_start: str | None = None
    skipped: list[str] = []


class Invitation(Meeting):
    """The first event of a calendar file, with any others."""

    other_events: list[Meeting] = []


class Forwarded(Struct):
    """The mail that this one passes on. It is only the sender's word."""

    sender: Address | None = field(name="from")
    subject: str | None


class Link(Struct):
    url: str
    text: str


class Summary(Struct, kw_only=True):
    """What a message says of itself. `unparsed` says what gmaild could not read all of, if anything."""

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
    date: datetime | None = None
    bcc: list[Address] = []
    delivered_to: list[Address] = []
    original_from: Address | None = None
    fingerprint: str | None = None
    authentication: Authentication | None = None
    bounce: Bounce | None = None
    invitation: Invitation | None = None
    forwarded: Forwarded | None = None
    encrypted: bool = False
    unparsed: Literal["text", "parts", "headers"] | None = None
    correspondent: Address | None = None
    direction: Direction | None = None
    automatic: bool = False


class Message(Summary, kw_only=True):
    """A message without its body. `label_names` names those of `labels` that a user made.
    `conversation_id` is null until its content has come, or has been read again after an upgrade."""

    mailbox: str
    id: str
    thread_id: str
    labels: list[str]
    label_names: dict[str, str]
    received_at: datetime
    size: int
    content: Content
    deleted_at: datetime | None = None
    conversation_id: str | None = None


class Header(Struct):
    name: str
    value: str


class MessageDetail(Message, kw_only=True):
    """A message with its body. `text` is what a reader sees, and `reply_text` is that without quoted history."""

    text: str | None
    html: str | None
    headers: list[Header]
    reply_text: str | None
    links: list[Link]


class MessageReference(Struct):
    mailbox: str
    id: str
    thread_id: str
    conversation_id: str | None = None


class MailboxData(Struct):
    mailbox: str


class TroubleData(MailboxData):
    error: str
    error_code: str


class DestinationData(Struct):
    destination: str


class DestinationProblemData(DestinationData):
    error: str
    error_code: str


class DeadLetterData(DestinationProblemData):
    """`count` is how many it now has."""

    count: int


class TestData(DestinationData):
    """The message is made up, and has the fields that this destination is sent."""

    mailbox: str
    message: Message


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
    data: MailboxData | DestinationData


class MessageAdded(BaseEvent, tag="message.added"):
    """Sent once per message, and never for backfilled mail."""

    data: AddedData


class MessageChanged(BaseEvent, tag="message.changed"):
    """A stored message's labels changed. Archiving and trashing are this."""

    data: ChangedData


class MessageDeleted(BaseEvent, tag="message.deleted"):
    """A stored message was deleted for good in Gmail."""

    data: DeletedData


class MessageFetched(BaseEvent, tag="message.fetched"):
    """Content came for a message that was announced as unavailable."""

    data: MessageData


class MessageErased(BaseEvent, tag="message.erased"):
    """A message was erased on request, or by a never_store rule. Only for those who name this type."""

    data: DeletedData


class MailboxEvent(BaseEvent):
    data: MailboxData


class MailboxGap(MailboxEvent, tag="mailbox.gap"):
    """Gmail no longer had the cursor. A resync has begun."""


class MailboxResynced(MailboxEvent, tag="mailbox.resynced"):
    """A resync ended."""


class MailboxDegraded(BaseEvent, tag="mailbox.degraded"):
    """Mail arrives late: by polling only, or not until Gmail answers again."""

    data: TroubleData


class MailboxFailed(BaseEvent, tag="mailbox.failed"):
    """Nothing syncs until a person acts."""

    data: TroubleData


class MailboxRecovered(MailboxEvent, tag="mailbox.recovered"):
    """The mailbox is no longer degraded or failed."""


class MailboxConnected(MailboxEvent, tag="mailbox.connected"):
    """Someone connected their mailbox with a link, or connected it again."""


class MailboxBackfilled(MailboxEvent, tag="mailbox.backfilled"):
    """Older mail has been stored, with no event of its own. Only for those who name this type."""


class MailboxPurged(MailboxEvent, tag="mailbox.purged"):
    """All its mail and events were erased, by a purge or with the mailbox. Only for those who name this type."""


class DestinationFailing(BaseEvent, tag="destination.failing"):
    """A destination has had nothing of what it is owed for a minute, or is ten minutes behind."""

    data: DestinationProblemData


class DestinationRecovered(BaseEvent, tag="destination.recovered"):
    """A failing destination takes its events again."""

    data: DestinationData


class DestinationDeadLetter(BaseEvent, tag="destination.dead_letter"):
    """A destination has new dead letters."""

    data: DeadLetterData


class DestinationTest(BaseEvent, tag="destination.test"):
    """Sent on request, to one destination. It is never in the feed."""

    data: TestData


Event = (
    MessageAdded
    | MessageChanged
    | MessageDeleted
    | MessageFetched
    | MessageErased
    | MailboxGap
    | MailboxResynced
    | MailboxDegraded
    | MailboxFailed
    | MailboxRecovered
    | MailboxConnected
    | MailboxBackfilled
    | MailboxPurged
    | DestinationFailing
    | DestinationRecovered
    | DestinationDeadLetter
)
