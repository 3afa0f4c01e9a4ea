"""One HTTP request to a destination: signed as the Standard Webhooks specification says, and judged by its reply."""

import asyncio
import base64
import hashlib
import hmac
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import NamedTuple

import aiohttp
from yarl import URL

from gmaild import __version__
from gmaild.delivery.sender import MAX_RESPONSE_CHARACTERS, Clients, Outcome
from gmaild.delivery.spool import Spool
from gmaild.net.outgoing import explain
from gmaild.problems import Problem
from gmaild.runtime.clock import HOUR, MINUTE

LONGEST_RETRY_AFTER = HOUR
REFUSALS_OF_THE_EVENT = (400, 413, 422)
REPLY_BYTES = 64 << 10


class HttpRequest(NamedTuple):
    method: str
    url: URL
    event_id: str
    body: Spool
    headers: Mapping[str, str] = {}
    whole_reply_bytes: int = 0  # how much of the reply to wait for. Otherwise its first piece will do


class HttpCaller:
    bad_token_header = ""  # as `Name: value`. A reply that has it is taken for a 401

    def __init__(self, clients: Clients, signing_keys: list[bytes], headers: Mapping[str, str], timeout: float) -> None:
        self._clients = clients
        self._keys = signing_keys
        self._timeout = aiohttp.ClientTimeout(total=timeout)
        fixed = {"user-agent": f"gmaild/{__version__}"}
        self._headers = fixed | {name.lower(): value for name, value in headers.items()}

    async def call(self, request: HttpRequest) -> tuple[Outcome, bytes]:
        """With the reply's body."""
        body, sign = request.body, partial(self._signature, request.event_id, request.body)
        typed = {"content-type": "application/json"} if body.size else {}  # a strict server would parse an empty body
        headers = {**typed, **self._headers, **request.headers, "content-length": str(body.size)}
        headers |= await asyncio.to_thread(sign) if body.is_large else sign()
        data, reply = _streamed(body) if body.is_large else await body.piece(0), b""
        try:
            async with self._clients.session.request(
                request.method,
                request.url,
                data=data or None,
                headers=headers,
                timeout=self._timeout,
                allow_redirects=False,
            ) as response:
                with suppress(aiohttp.ClientError, TimeoutError):
                    reply = await read_reply(response, request.whole_reply_bytes) if response.status != 204 else b""
        except TimeoutError:
            return Outcome(Problem.of("no_reply", seconds=f"{self._timeout.total:g}")), b""
        except (aiohttp.ClientError, ValueError) as error:
            return Outcome(explain(error, str(request.url))), b""
        return self._judge(response, reply), reply

    def _judge(self, response: aiohttp.ClientResponse, reply: bytes) -> Outcome:
        name, _, value = self.bad_token_header.partition(":")
        status = 401 if name and response.headers.get(name.strip()) == value.strip() else response.status
        said = reply[: 4 * MAX_RESPONSE_CHARACTERS].decode(errors="replace")[:MAX_RESPONSE_CHARACTERS]
        if 200 <= status < 300:
            return Outcome(None, status, said)
        problem = Problem.of("redirected" if 300 <= status < 400 else "receiver_refused", status=status)
        wait = self._seconds_until(response.headers.get("Retry-After", "")) or self._throttled_for(response, said)
        return Outcome(
            Problem.of("proxy_failed", said="answered 407") if status == 407 else problem,
            status,
            said,
            blames_event=status in REFUSALS_OF_THE_EVENT,
            slows_down=status == 429 or (status == 403 and (wait > 0 or "Retry-After" in response.headers)),
            retry_after=min(wait, LONGEST_RETRY_AFTER),
        )

    def _throttled_for(self, response: aiohttp.ClientResponse, said: str) -> float:
        """Reads the wait from a refusal that has no Retry-After, as GitHub gives them."""
        if response.status not in (403, 429):
            return 0
        reset = response.headers.get("X-RateLimit-Reset", "")
        if response.headers.get("X-RateLimit-Remaining") == "0" and re.fullmatch("[0-9]{10}", reset):
            return max(int(reset) - self._clients.clock.now(), 1)
        return MINUTE if "rate limit" in said.lower() else 0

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


async def read_reply(response: aiohttp.ClientResponse, whole_bytes: int) -> bytes:
    reply = bytearray(piece := await response.content.read(REPLY_BYTES))
    while piece and len(reply) < whole_bytes:
        reply += (piece := await response.content.read(REPLY_BYTES))
    return bytes(reply)


def as_written(url: str) -> URL:
    """A signed query, as Teams has, must not be encoded in another way."""
    return URL(url, encoded=bool(re.fullmatch(r"(?:[\w\-.~:/?\[\]!$&'()*+,;=]|%[0-9A-Fa-f]{2})+", url, re.ASCII)))


async def _streamed(body: Spool) -> AsyncIterator[bytes]:
    for chunk in body.chunks():
        yield chunk
        await asyncio.sleep(0)  # a fast receiver would otherwise keep the loop to itself
