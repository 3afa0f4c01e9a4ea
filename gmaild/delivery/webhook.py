"""POSTs an event, signed as the Standard Webhooks specification says."""

import base64
import hmac
from contextlib import suppress
from email.utils import parsedate_to_datetime

import aiohttp

from gmaild import __version__
from gmaild.clock import HOUR, Clock
from gmaild.config import schema
from gmaild.delivery import slack
from gmaild.delivery.sender import Outgoing, Undelivered

MAX_REPLY_BYTES = 64 << 10
LONGEST_RETRY_AFTER = HOUR
REFUSALS_OF_THE_EVENT = (400, 413, 422)


class WebhookSender:
    def __init__(self, session: aiohttp.ClientSession, clock: Clock, webhook: schema.Webhook) -> None:
        self._session = session
        self._clock = clock
        self._webhook = webhook
        self._keys = webhook.signing_keys
        self._timeout = aiohttp.ClientTimeout(total=webhook.timeout)
        fixed = {"content-type": "application/json", "user-agent": f"gmaild/{__version__}"}
        self._headers = fixed | {name.lower(): value for name, value in webhook.headers.items()}

    async def send(self, outgoing: Outgoing) -> None:
        body = slack.render(outgoing.event) if self._webhook.format == "slack" else outgoing.body
        headers = self._headers | self._signature(outgoing.event["id"], body)
        try:
            async with self._session.post(
                self._webhook.url, data=body, headers=headers, timeout=self._timeout, allow_redirects=False
            ) as response:
                if (response.content_length or 0) <= MAX_REPLY_BYTES:  # read, only so that the connection can be reused
                    with suppress(aiohttp.ClientError, TimeoutError):
                        await response.content.read(MAX_REPLY_BYTES)
        except TimeoutError:
            raise Undelivered(f"no reply within {self._webhook.timeout:g} s") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise Undelivered(f"cannot reach the receiver ({type(error).__name__})") from None
        if not 200 <= response.status < 300:
            hint = ", and redirects are not followed: correct the url" if 300 <= response.status < 400 else ""
            raise Undelivered(
                f"the receiver answered {response.status}{hint}",
                blames_event=response.status in REFUSALS_OF_THE_EVENT,
                retry_after=min(self._seconds_until(response.headers.get("Retry-After", "")), LONGEST_RETRY_AFTER),
            )

    def _signature(self, event_id: str, body: bytes) -> dict[str, str]:
        timestamp = str(int(self._clock.now()))
        signed = f"{event_id}.{timestamp}.".encode() + body
        signatures = [f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}" for key in self._keys]
        headers = {"webhook-id": event_id, "webhook-timestamp": timestamp}
        return headers | {"webhook-signature": " ".join(signatures)} if signatures else headers

    def _seconds_until(self, retry_after: str) -> float:
        with suppress(ValueError, OverflowError):
            if retry_after.isdecimal():
                return int(retry_after)
            return parsedate_to_datetime(retry_after).timestamp() - self._clock.now()
        return 0
