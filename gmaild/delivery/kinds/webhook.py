"""[[webhook]]: POSTs an event, signed as the Standard Webhooks specification says, or as a post for a chat."""

import asyncio
import base64
import hashlib
import hmac
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import aiohttp
import msgspec
from yarl import URL

from gmaild import __version__
from gmaild.config import secret_keys
from gmaild.config.secret_keys import SECRET
from gmaild.config.values import Duration, HeaderName, HeaderValue, Url, new_secret, signing_key
from gmaild.delivery.kinds import chat
from gmaild.delivery.kinds.json_sender import EventDestination, JsonSender
from gmaild.delivery.sender import MAX_RESPONSE_CHARACTERS, WITH_CONTENT, Clients, Envelope, Outcome, Parcel, Sender
from gmaild.delivery.spool import Spool
from gmaild.mail import content
from gmaild.net.outgoing import explain
from gmaild.problems import Problem
from gmaild.runtime.clock import HOUR, MINUTE
from gmaild.sandbox.process import Unreadable
from gmaild.sandbox.scheduler import Held
from gmaild.store.mail.mail_loader import NotStored

DEFAULT_BYTES, MOST_BYTES = 25 << 20, 100 << 20
MAX_REPLY_BYTES = 64 << 10
LONGEST_RETRY_AFTER = HOUR
REFUSALS_OF_THE_EVENT = (400, 413, 422)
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

    def sender(self, clients: Clients) -> Sender:
        return (WebhookSender if self.format == "json" else ChatSender)(clients, self)


class WebhookSender(JsonSender):
    def __init__(self, clients: Clients, table: Webhook) -> None:
        super().__init__(clients, table, MOST_BYTES, DEFAULT_BYTES)
        self._url = _as_written(table.url)
        self._keys = table.signing_keys
        self._timeout = aiohttp.ClientTimeout(total=table.timeout)
        fixed = {"content-type": "application/json", "user-agent": f"gmaild/{__version__}"}
        self._headers = fixed | {name.lower(): value for name, value in table.headers.items()}

    async def _transmit(self, envelope: Envelope, body: Spool) -> Outcome:
        sign = partial(self._signature, envelope.id, body)
        headers = self._headers | (await asyncio.to_thread(sign) if body.is_large else sign())
        data, reply = _streamed(body) if body.is_large else await body.piece(0), b""
        headers["content-length"] = str(body.size)
        try:
            async with self._clients.session.post(
                self._url, data=data, headers=headers, timeout=self._timeout, allow_redirects=False
            ) as response:
                with suppress(aiohttp.ClientError, TimeoutError):
                    reply = await response.content.read(MAX_REPLY_BYTES) if response.status != 204 else b""
        except TimeoutError:
            return Outcome(Problem.of("no_reply", seconds=f"{self._timeout.total:g}"))
        except (aiohttp.ClientError, ValueError) as error:
            return Outcome(explain(error, str(self._url)))
        status, said = (
            response.status,
            reply[: 4 * MAX_RESPONSE_CHARACTERS].decode(errors="replace")[:MAX_RESPONSE_CHARACTERS],
        )
        if 200 <= status < 300:
            return Outcome(None, status, said)
        problem = Problem.of("redirected" if 300 <= status < 400 else "receiver_refused", status=status)
        return Outcome(
            Problem.of("proxy_failed", said="answered 407") if status == 407 else problem,
            status,
            said,
            blames_event=status in REFUSALS_OF_THE_EVENT,
            slows_down=status == 429,
            retry_after=min(self._seconds_until(response.headers.get("Retry-After", "")), LONGEST_RETRY_AFTER),
        )

    def _signature(self, event_id: str, body: Spool) -> dict[str, str]:
        timestamp, signatures = str(int(self._clients.clock.now())), []
        for key in self._keys:
            signature = hmac.new(key, f"{event_id}.{timestamp}.".encode(), hashlib.sha256)
            for chunk in body.chunks():
                signature.update(chunk)
            signatures.append(f"v1,{base64.b64encode(signature.digest()).decode()}")
        headers = {"webhook-id": event_id, "webhook-timestamp": timestamp}
        return headers | {"webhook-signature": " ".join(signatures)} if signatures else headers

    def _seconds_until(self, retry_after: str) -> float:
        with suppress(ValueError, OverflowError):
            if retry_after.replace(".", "", 1).isdecimal():  # Discord's has a fraction
                return float(retry_after)
            return parsedate_to_datetime(retry_after).timestamp() - self._clients.clock.now()
        return 0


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


def _as_written(url: str) -> URL:
    """A signed query, as Teams has, must not be encoded in another way."""
    return URL(url, encoded=bool(re.fullmatch(r"(?:[\w\-.~:/?\[\]!$&'()*+,;=]|%[0-9A-Fa-f]{2})+", url, re.ASCII)))


async def _streamed(body: Spool) -> AsyncIterator[bytes]:
    for chunk in body.chunks():
        yield chunk
        await asyncio.sleep(0)  # a fast receiver would otherwise keep the loop to itself
