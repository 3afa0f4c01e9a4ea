"""How commands reach the running daemon."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec

from gmaild.config import Config
from gmaild.errors import GmaildError
from gmaild.net.outgoing import explain
from gmaild.web.access import main_token

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


class DaemonDown(GmaildError):
    pass


class Refused(GmaildError):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status
        self.exit_status = 2 if status == 400 else 1


def route(*segments: str) -> str:
    return "/v1/" + "/".join(quote(segment, safe="@", errors="replace") for segment in segments)


class ApiClient:
    def __init__(self, session: aiohttp.ClientSession, config: Config) -> None:
        host, _, port = config.api.listen.rpartition(":")
        self._root = f"http{'s' * bool(config.api.certificate_file)}://{_LOOPBACK_FOR.get(host, host)}:{port}"
        self._session = session
        self._config = config

    async def get(self, path: str, **query: Any) -> Any:
        return self._decode(await self._request("GET", path, query))

    async def post(self, path: str, **query: Any) -> Any:
        return self._decode(await self._request("POST", path, query))

    async def send(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        return self._decode(await self._request(method, path, query, body))

    async def download(self, path: str) -> bytes:
        """Waits while the quota is spent."""
        while True:
            try:
                return await self._request("GET", path, {})
            except Refused as refusal:
                if refusal.status != 429:
                    raise
            await asyncio.sleep(5)

    async def _request(self, method: str, path: str, query: dict[str, Any], sent: object = None) -> bytes:
        down = DaemonDown(
            f"gmaild is not answering at {self._root}. Start it with `gmaild run` or `systemctl start gmaild`."
        )
        if not self._config.api.token and not self._config.token_path.exists():
            raise down
        headers = {"Authorization": f"Bearer {main_token(self._config)}"}
        given = {name: value for name, value in query.items() if value is not None}
        timeout = aiohttp.ClientTimeout(sock_connect=5, sock_read=90 if method == "GET" else None)  # a purge takes long
        try:
            async with self._session.request(
                method, self._root + path, params=given, json=sent, headers=headers, timeout=timeout
            ) as reply:
                body = await reply.read()
        except aiohttp.ClientSSLError as error:
            raise GmaildError(f"{explain(error, self._root)}. If api.certificate_file is new, reload gmaild.") from None
        except (aiohttp.ClientError, TimeoutError):
            raise down from None
        if reply.status == 401:
            raise Refused(401, f"the daemon at {self._root} has another API token. Reload it, or use its own config.")
        if reply.status not in (200, 201):
            is_problem = reply.content_type == "application/problem+json"
            raise Refused(reply.status, self._decode(body)["detail"] if is_problem else str(self._not_gmaild()))
        return body

    def _decode(self, body: bytes) -> Any:
        try:
            return msgspec.json.decode(body)
        except ValueError:
            raise self._not_gmaild() from None

    def _not_gmaild(self) -> GmaildError:
        return GmaildError(f"what answers at {self._root} is not gmaild's API. Check api.listen.")


@asynccontextmanager
async def connect(config: Config) -> AsyncIterator[ApiClient]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=_trust(config))) as session:
        yield ApiClient(session, config)


def _trust(config: Config) -> ssl.SSLContext | bool:
    """The call goes to this machine's own address, which the certificate need not name."""
    if not config.api.certificate_file:
        return True
    context = ssl.create_default_context()
    context.check_hostname = False
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    for path in filter(None, (config.api.certificate_file, config.network.ca_file)):
        context.load_verify_locations(path)
    return context
