"""OAuth client credentials, for a service that issues no fixed tokens."""

import asyncio
import re
from collections.abc import Mapping
from typing import Annotated

import aiohttp
import msgspec
from msgspec import Struct

from gmaild.config.schema import NOT_EMPTY
from gmaild.config.secret_keys import SECRET
from gmaild.config.values import Url
from gmaild.delivery.http_caller import REPLY_BYTES, HttpCaller, HttpRequest, read_reply
from gmaild.delivery.sender import Clients, Outcome
from gmaild.net.outgoing import explain
from gmaild.problems import Problem
from gmaild.runtime.clock import HOUR, MINUTE

_ERROR_CODE = re.compile(rb'"error"\s*:\s*"([a-z_]{1,40})"')


class OAuth(Struct, kw_only=True):
    token_url: Url
    client_id: Annotated[str, NOT_EMPTY]
    client_secret: Annotated[str, NOT_EMPTY, SECRET]
    scope: str = ""


class _Grant(Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    expires_in: float | None = None


class OAuthCaller(HttpCaller):
    def __init__(
        self, clients: Clients, signing_keys: list[bytes], headers: Mapping[str, str], timeout: float, table: OAuth
    ) -> None:
        super().__init__(clients, signing_keys, headers, timeout)
        self._table = table
        self._token, self._renew_at = "", 0.0
        self._renewing = asyncio.Lock()

    async def call(self, request: HttpRequest) -> tuple[Outcome, bytes]:
        """A 401 gets one more try, with a new token."""
        refused = None
        while True:
            if problem := await self._ensure_token(other_than=refused):
                return Outcome(Problem.of("oauth_failed", problem), slows_down=True), b""
            token = self._token
            outcome, reply = await super().call(
                request._replace(headers={**request.headers, "authorization": f"Bearer {token}"})
            )
            if outcome.status != 401 or refused:
                return outcome, reply
            refused = token

    async def _ensure_token(self, other_than: str | None) -> Problem | None:
        async with self._renewing:
            if self._token != other_than and self._clients.clock.monotonic() < self._renew_at:
                return None
            return await self._fetch_token()

    async def _fetch_token(self) -> Problem | None:
        table, asked_at, self._renew_at = self._table, self._clients.clock.monotonic(), 0
        form = {"grant_type": "client_credentials", "client_id": table.client_id, "client_secret": table.client_secret}
        try:
            async with self._clients.session.post(
                table.token_url,
                data=form | ({"scope": table.scope} if table.scope else {}),
                headers={"accept": "application/json"},
                timeout=self._timeout,
                allow_redirects=False,
            ) as response:
                reply = await read_reply(response, REPLY_BYTES)
        except TimeoutError:
            return Problem.of("no_reply", seconds=f"{self._timeout.total:g}")
        except (aiohttp.ClientError, ValueError) as error:
            return explain(error, table.token_url)
        if response.status >= 300:  # only the standard code is shown, since the rest could quote the secret
            code = "".join(f" ({found.decode()})" for found in _ERROR_CODE.findall(reply)[:1])
            return Problem.of("said", said=f"it answered {response.status}{code}")
        try:
            grant = msgspec.json.decode(reply, type=_Grant, strict=False)
        except (ValueError, RecursionError):
            return Problem.of("said", said="its reply has no access_token")
        lifetime = grant.expires_in or HOUR
        self._token, self._renew_at = grant.access_token, asked_at + lifetime - min(MINUTE, lifetime / 2)
        return None
