"""POSTs an event, signed as the Standard Webhooks specification says."""

import asyncio
import base64
import hashlib
import hmac
from collections.abc import AsyncIterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial

import aiohttp

from gmaild import __version__
from gmaild.config import schema
from gmaild.delivery.kinds.json_sender import JsonSender
from gmaild.delivery.sender import MAX_RESPONSE_CHARACTERS, Clients, Envelope, Outcome
from gmaild.delivery.spool import Spool
from gmaild.net.outgoing import explain
from gmaild.problems import Problem
from gmaild.runtime.clock import HOUR

DEFAULT_BYTES, MOST_BYTES = 25 << 20, 100 << 20
MAX_REPLY_BYTES = 64 << 10
LONGEST_RETRY_AFTER = HOUR
REFUSALS_OF_THE_EVENT = (400, 413, 422)


class WebhookSender(JsonSender):
    def __init__(self, clients: Clients, table: schema.Webhook) -> None:
        super().__init__(clients, table, MOST_BYTES, DEFAULT_BYTES)
        self._url: str = table.url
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
            return Outcome(explain(error, self._url))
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


async def _streamed(body: Spool) -> AsyncIterator[bytes]:
    for chunk in body.chunks():
        yield chunk
        await asyncio.sleep(0)  # a fast receiver would otherwise keep the loop to itself
