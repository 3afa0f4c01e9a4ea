"""The JSON that Gmail sends. It imports no client, so that the child reader can decode a large message quickly."""

from typing import Literal

import pybase64
from msgspec import Struct, field

Format = Literal["minimal", "metadata", "raw"]


class Resource(Struct, rename="camel", kw_only=True):
    """Gmail leaves out empty lists. History ids come as strings, and stay text until they are compared."""


class Stub(Resource):
    id: str
    thread_id: str = ""
    label_ids: list[str] | None = None  # may be absent, or be today's and not those of the record's time


class RecordItem(Resource):
    message: Stub
    label_ids: list[str] = []


class Record(Resource):
    id: str
    messages: list[Stub] = []  # meant to repeat the lists below, and sometimes the only sign of new mail
    messages_added: list[RecordItem] = []
    messages_deleted: list[RecordItem] = []
    labels_added: list[RecordItem] = []
    labels_removed: list[RecordItem] = []


class Position(Resource):
    history_id: str

    def __post_init__(self) -> None:
        int(self.history_id)  # a reply that fails here is refused as a whole


class HistoryPage(Position):
    history: list[Record] = []
    next_page_token: str | None = None


class WatchReply(Position):
    expiration: int


class Profile(Position):
    email_address: str


class MessagePage(Resource):
    messages: list[Stub] = []
    next_page_token: str | None = None


class _Label(Resource):
    id: str
    name: str


class LabelList(Resource):
    labels: list[_Label] = []


class _Header(Resource):
    name: str
    value: str = ""


class _Payload(Resource):
    headers: list[_Header] = []


class Snapshot(Position):
    """A message as Gmail has it now."""

    id: str
    thread_id: str = ""
    label_ids: list[str] = []
    internal_date: int = 0
    size_estimate: int = 0
    payload: _Payload = field(default_factory=_Payload)
    raw: str | None = None

    def take_raw(self) -> bytes:
        """Decodes the message and lets go of the base64, which is a third larger. Raises ValueError for bad base64."""
        encoded, self.raw = self.raw or "", None
        return pybase64.urlsafe_b64decode(encoded + "=" * (-len(encoded) % 4))
