"""[[webhook]]: sends an event over HTTP: as it is, as a post for a chat, or as the request that its templates make."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
from msgspec import Meta
from yarl import URL

from gmaild.config import schema, secret_keys
from gmaild.config.reader import from_json
from gmaild.config.secret_keys import SECRET
from gmaild.config.values import Duration, HeaderName, HeaderValue, UrlTemplate, new_secret, signing_key
from gmaild.delivery import services
from gmaild.delivery.http_caller import HttpCaller, HttpRequest, as_written
from gmaild.delivery.json_sender import EventDestination, JsonSender
from gmaild.delivery.kinds import chat
from gmaild.delivery.oauth import OAuth, OAuthCaller
from gmaild.delivery.sender import WITH_CONTENT, Clients, Envelope, Outcome, OutgoingEvent, Sender
from gmaild.delivery.spool import Spool
from gmaild.delivery.templates.check import check
from gmaild.delivery.templates.engine import TemplateError
from gmaild.delivery.templates.exchange import DEFAULT_BYTES
from gmaild.delivery.templates.plan import Main, Plan
from gmaild.delivery.templates.request import Template, origin_of
from gmaild.delivery.templates.sender import TemplateSender
from gmaild.delivery.templates.tables import (
    MAX_REQUESTS,
    Body,
    Followup,
    Lookup,
    Method,
    Step,
    header_lines,
    templates_of,
)
from gmaild.errors import ConfigError
from gmaild.mail import content
from gmaild.runtime.clock import MINUTE
from gmaild.sandbox.process import Unreadable
from gmaild.sandbox.scheduler import Held
from gmaild.store.mail.mail_loader import NotStored

MOST_BYTES = 100 << 20
GONE = (401, 403, 404, 410)
SWITCHED_OFF = ("WorkflowTriggerIsNotEnabled", "API_KEY_INVALID", "API key not valid")  # with a 400: Teams, Google Chat
GONE_RETRY = 15 * MINUTE  # Discord blocks those who keep calling a webhook that is gone
_EASILY_MISPLACED = ("query", "mailboxes", "once_per_mail", "events")  # TOML puts a line in the last table above it


def _merged(brought: Any, own: Any) -> Any:
    if isinstance(brought, dict) and isinstance(own, dict):
        return brought | {key: _merged(brought.get(key), value) for key, value in own.items()}
    return brought if own is None else own


def _has_field(body: object, name: str) -> bool:
    """A value with braces is a template, or GraphQL, and so is meant to be there."""
    if not isinstance(body, dict):
        return False
    return (name in body and "{" not in str(body[name])) or any(_has_field(inner, name) for inner in body.values())


class Webhook(EventDestination, kw_only=True):
    kind: ClassVar[str] = "webhook"
    url: Annotated[UrlTemplate, SECRET]
    secret: Annotated[str | list[str], secret_keys.secret(str.split)] = []
    format: Literal["json", "slack", "discord", "teams", "google_chat"] = "json"
    headers: Annotated[dict[HeaderName, HeaderValue], secret_keys.secret(header_lines)] = {}
    timeout: Duration = Duration(15)
    method: Method = "POST"
    body: Body | None = None
    remember: str | None = None
    followup: Followup | None = None
    oauth: OAuth | None = None
    service: str | None = None
    project: str | None = None
    form: bool = False
    when: str | None = None
    open_when: str | None = None
    before: Annotated[list[Step], Meta(max_length=MAX_REQUESTS)] = []
    after: Annotated[list[Step], Meta(max_length=MAX_REQUESTS)] = []
    find: Annotated[list[Lookup], Meta(max_length=MAX_REQUESTS)] = []
    min_interval: Duration | None = None
    bad_token_header: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.project and not re.fullmatch(r"[\w.-]+(?:/[\w.-]+)?", self.project, re.ASCII):
            raise ValueError('project: expected a key or a name, such as "SUP" or "acme/desk"')
        if self.service:
            _ = self.in_full  # which is checked in its place
            return
        if self.project:
            raise ValueError("service is missing: project needs one")
        if not self.signing_keys and self.format == "json" and self.body is None:
            raise ValueError("secret is missing: make one with `echo whsec_$(openssl rand -base64 32)`")
        needing = ("remember", "followup", "form", "when", "open_when", "before", "after", "find", "min_interval")
        for key in (key for key in needing if self.body is None and getattr(self, key)):
            raise ValueError(f"body is missing: {key} needs one")
        if self.body is None and " " in self.url:
            raise ValueError("body is missing: a template in the url needs one")
        if self.form and isinstance(self.body, list):
            raise ValueError("the body of a form must be a table")
        if self.body is not None and self.format != "json":
            raise ValueError("set body or format, not both")
        if self.followup and not self.remember:
            raise ValueError('remember is missing: followup needs it, such as "{{ response.id }}"')
        for template in self._plan().templates():
            if origin_of(template.url).lower() != origin_of(self.url).lower():
                raise ValueError(f"{template.prefix}url must have the scheme, host and port of url")
        names = [step.name for step in (*self.before, *self.after) if step.name]
        if len(set(names)) < len(names):
            raise ValueError("two requests have the same name: give each its own")

    @property
    def in_full(self) -> Self:
        """A setting of the user's own wins over the service's. A body's keys do so one by one."""
        if not self.service:
            return self
        brought = from_json(services.table_of(self.service, self.url, self.project), type(self))
        own = {name: value for name, value in msgspec.structs.asdict(self).items() if value or value is False}
        own |= {"url": brought.url, "service": None, "project": None, "body": _merged(brought.body, self.body)}
        return msgspec.structs.replace(brought, **own)

    @property
    def signing_keys(self) -> list[bytes]:
        return [signing_key(secret) for secret in ([self.secret] if isinstance(self.secret, str) else self.secret)]

    @property
    def target(self) -> str:
        return self.url

    @property
    def needs_content(self) -> bool:
        # What is remembered ends with the conversation's mail, so that mail must stay while its events are owed.
        return super().needs_content or self.format != "json" or bool(self.remember or self.before or self.after)

    @property
    def has_templates(self) -> bool:
        return self.body is not None or bool(self.service)

    @property
    def remembers(self) -> bool:
        return bool(self.remember)

    @classmethod
    def generated_secrets(cls, given: Mapping[str, Any]) -> dict[str, str]:
        needs_one = given.get("format", "json") == "json" and not given.keys() & {"secret", "body", "service"}
        return {"secret": new_secret()} if needs_one else {}

    def check_offline(self, network: schema.Network) -> None:
        if self.has_templates:
            try:
                check(self.in_full._plan())
            except TemplateError as error:
                raise ConfigError(str(error)) from None

    def warnings(self) -> list[str]:
        bodies = (self.body, self.followup and self.followup.body)
        return [
            f"{name} is a field of the body, and is sent as such. If it is meant as a setting, move it above the "
            "first [webhook.body] or [webhook.followup] line."
            for name in _EASILY_MISPLACED
            if not getattr(self, name) and any(_has_field(body, name) for body in bodies)
        ]

    def is_secret_in_file(self, key: str) -> bool:
        return key != "url" or self.format != "json"  # whoever has a chat's URL can post to it

    def caller(self, clients: Clients) -> HttpCaller:
        settings = (clients, self.signing_keys, self.headers, self.timeout)
        caller = OAuthCaller(*settings, self.oauth) if self.oauth else HttpCaller(*settings)
        caller.bad_token_header = self.bad_token_header
        return caller

    def sender(self, clients: Clients) -> Sender:
        if self.has_templates:
            table = self.in_full
            return TemplateSender(clients, table.caller(clients), table._plan())
        return (WebhookSender if self.format == "json" else ChatSender)(clients, self)

    def _plan(self) -> Plan:
        later = self.followup
        first = Template("", self.method, str(self.url), self.body, form=self.form)
        followup = later and Template("followup.", later.method, str(later.url), later.body, form=self.form)
        conditions = {
            "when": self.when,
            "open_when": self.open_when,
            "followup.start_over_if": later and later.start_over_if,
        }
        return Plan(
            name=self.name,
            before=templates_of("before", self.before),
            first=Main(first, templates_of("find", self.find)),
            followup=Main(followup, templates_of("followup.find", later.find)) if later and followup else None,
            after=templates_of("after", self.after),
            remember=self.remember,
            conditions={place: text for place, text in conditions.items() if text},
            min_interval=float(self.min_interval or 0),
            start_over_on=later.start_over_on if later else [],
            types=list(self.events or ["message.added"]),
            wanted=self.wanted(MOST_BYTES, DEFAULT_BYTES),
        )


class WebhookSender(JsonSender):
    def __init__(self, clients: Clients, table: Webhook) -> None:
        super().__init__(clients, table, MOST_BYTES, DEFAULT_BYTES)
        self._method, self._url = table.method, as_written(table.url)
        self._caller = table.caller(clients)

    async def _transmit(self, envelope: Envelope, body: Spool) -> Outcome:
        return (await self._caller.call(HttpRequest(self._method, self._url, envelope.id, body)))[0]


class ChatSender(WebhookSender):
    def __init__(self, clients: Clients, table: Webhook) -> None:
        super().__init__(clients, table)
        self._render, self.gap = chat.FORMATS[table.format]
        if table.format == "discord":
            # With no version, Retry-After is in milliseconds. Without `wait`, a post that is not saved gives no error.
            self._url = URL(table.url.replace("/api/webhooks/", "/api/v10/webhooks/", 1)).update_query(wait="true")

    def needs_mail(self, event_type: str) -> bool:
        return event_type in WITH_CONTENT

    async def _body(self, outgoing: OutgoingEvent) -> Held[bytes]:
        event, reply = msgspec.json.decode(outgoing.body), ""
        if self.needs_mail(event["type"]) and event["data"]["message"]["content"] == "full":
            try:
                original = await self._clients.original(
                    event["data"]["mailbox"], event["data"]["message"]["in_reply_to"]
                )
                reply = await self._clients.sandbox.read(
                    content.start_of_reply, outgoing.mail, 2 * chat.MAX_DETAIL, original
                )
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
