"""[[webhook]]: POSTs an event, signed as the Standard Webhooks specification says, or as a post for a chat."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from yarl import URL

from gmaild.config import secret_keys
from gmaild.config.secret_keys import SECRET
from gmaild.config.values import Duration, HeaderName, HeaderValue, Url, new_secret, signing_key
from gmaild.delivery.http_caller import HttpCaller, HttpRequest, as_written
from gmaild.delivery.kinds import chat
from gmaild.delivery.kinds.json_sender import EventDestination, JsonSender
from gmaild.delivery.sender import WITH_CONTENT, Clients, Envelope, Outcome, Parcel, Sender
from gmaild.delivery.spool import Spool
from gmaild.mail import content
from gmaild.runtime.clock import MINUTE
from gmaild.sandbox.process import Unreadable
from gmaild.sandbox.scheduler import Held
from gmaild.store.mail.mail_loader import NotStored

DEFAULT_BYTES, MOST_BYTES = 25 << 20, 100 << 20
GONE = (401, 403, 404, 410)
SWITCHED_OFF = ("WorkflowTriggerIsNotEnabled", "API_KEY_INVALID", "API key not valid")  # with a 400: Teams, Google Chat
GONE_RETRY = 15 * MINUTE  # Discord blocks those who keep calling a webhook that is gone


def _header_lines(text: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in text.splitlines() if line.strip())
    return {name.strip(): value.strip() for name, _, value in pairs}


class Webhook(EventDestination, kw_only=True):
    kind: ClassVar[str] = "webhook"
    url: Annotated[Url, SECRET]
    secret: Annotated[str | list[str], secret_keys.secret(str.split)] = []
    format: Literal["json", "slack", "discord", "teams", "google_chat"] = "json"
    headers: Annotated[dict[HeaderName, HeaderValue], secret_keys.secret(_header_lines)] = {}
    timeout: Duration = Duration(15)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.signing_keys and self.format == "json":
            raise ValueError("secret is missing: make one with `echo whsec_$(openssl rand -base64 32)`")

    @property
    def signing_keys(self) -> list[bytes]:
        return [signing_key(secret) for secret in ([self.secret] if isinstance(self.secret, str) else self.secret)]

    @property
    def target(self) -> str:
        return self.url

    @property
    def needs_content(self) -> bool:
        return super().needs_content or self.format != "json"

    @classmethod
    def generated_secrets(cls, given: Mapping[str, Any]) -> dict[str, str]:
        return {"secret": new_secret()} if given.get("format", "json") == "json" and "secret" not in given else {}

    def is_secret_in_file(self, key: str) -> bool:
        return key != "url" or self.format != "json"  # whoever has a chat's URL can post to it

    def caller(self, clients: Clients) -> HttpCaller:
        return HttpCaller(clients, self.signing_keys, self.headers, self.timeout)

    def sender(self, clients: Clients) -> Sender:
        return (WebhookSender if self.format == "json" else ChatSender)(clients, self)


class WebhookSender(JsonSender):
    def __init__(self, clients: Clients, table: Webhook) -> None:
        super().__init__(clients, table, MOST_BYTES, DEFAULT_BYTES)
        self._url = as_written(table.url)
        self._caller = table.caller(clients)

    async def _transmit(self, envelope: Envelope, body: Spool) -> Outcome:
        return (await self._caller.call(HttpRequest("POST", self._url, envelope.id, body)))[0]


class ChatSender(WebhookSender):
    def __init__(self, clients: Clients, table: Webhook) -> None:
        super().__init__(clients, table)
        self._render, self.gap = chat.FORMATS[table.format]
        if table.format == "discord":
            # With no version, Retry-After is in milliseconds. Without `wait`, a post that is not saved gives no error.
            self._url = URL(table.url.replace("/api/webhooks/", "/api/v10/webhooks/", 1)).update_query(wait="true")

    def needs_mail(self, event_type: str) -> bool:
        return event_type in WITH_CONTENT

    async def _body(self, parcel: Parcel) -> Held[bytes]:
        event, reply = msgspec.json.decode(parcel.body), ""
        if self.needs_mail(event["type"]) and event["data"]["message"]["content"] == "full":
            try:
                reply = await self._clients.sandbox.read(content.start_of_reply, parcel.mail, 2 * chat.MAX_DETAIL)
            except NotStored:
                pass  # the snippet stands in
            except Unreadable:
                reply = "(gmaild could not read this message's text. Open it in Gmail.)"
        return Held(msgspec.json.encode(self._render(chat.post_of(event, reply))))

    async def _transmit(self, envelope: Envelope, body: Spool) -> Outcome:
        outcome = await super()._transmit(envelope, body)
        is_off = outcome.status == 400 and any(code in (outcome.response or "") for code in SWITCHED_OFF)
        if outcome.status in GONE or is_off:
            return outcome._replace(blames_event=False, slows_down=True, retry_after=GONE_RETRY)
        return outcome
