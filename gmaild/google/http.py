"""One connection pool for all of Google, through aiogoogle, with a timeout and a size limit on every reply."""

import asyncio
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar, cast

import aiohttp
import msgspec
from aiogoogle.client import Aiogoogle
from aiogoogle.models import MediaDownload, Request
from aiogoogle.sessions.aiohttp_session import AiohttpSession

from gmaild.google.errors import TooLarge, Transient, classify
from gmaild.net.outgoing import Network, explain
from gmaild.runtime.clock import Clock

SHARE_OF_FILES = 0.25  # for connections. Each may need a file for its reply too
MAX_REPLY_BYTES = 80 << 20  # the base64 of a 60 MB message; Gmail accepts 50
IN_MEMORY_BYTES = 256 << 10
CHUNK_BYTES = 128 << 10
NOT_GOOGLES_JSON = "the reply is not the JSON that Google sends. Is a proxy in the way?"
TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=10, sock_read=20)

T = TypeVar("T")
SizeCheck = Callable[[int], None]  # hears how far a large reply has grown, and may raise to cut it off


class TokenSource(Protocol):
    async def get(self) -> str: ...

    def forget(self, token: str) -> None: ...


class Reply:
    """A large body waits in an unnamed file, so that many can arrive at once and be read one at a time."""

    def __init__(self, spool_folder: Path | None, spooling: asyncio.Lock, check_size: SizeCheck | None) -> None:
        self.status = 0
        self.headers: Mapping[str, str] = {}
        self.size = 0
        self._spool_folder = spool_folder
        self._spooling = spooling
        self._check_size = check_size
        self._chunks: list[bytes] = []
        self._file: IO[bytes] | None = None

    async def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size > MAX_REPLY_BYTES:
            raise TooLarge(f"Google's reply is over {MAX_REPLY_BYTES >> 20} MB")
        self._chunks.append(chunk)
        if self.size <= IN_MEMORY_BYTES:
            return
        if self._check_size:
            self._check_size(self.size)
        async with self._spooling:  # one chunk of one reply on each pass of the loop, or all else would crawl
            self._file = self._file or tempfile.TemporaryFile(dir=self._spool_folder)  # noqa: SIM115 (see `close`)
            self._file.writelines(self._chunks)
            self._chunks.clear()
            await asyncio.sleep(0)

    async def load(self) -> bytes:
        """The body, as often as it is asked for, until `close`."""
        return await asyncio.to_thread(self._contents) if self._file else self._contents()

    def read(self) -> bytes:
        """Hands the body over, once."""
        try:
            return self._contents()
        finally:
            self.close()

    def _contents(self) -> bytes:
        if self._file:
            self._file.flush()
            return os.pread(self._file.fileno(), self.size, 0)
        return b"".join(self._chunks)

    def decode(self, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(self.read() or b"{}", type=kind, strict=False)
        except ValueError:
            raise Transient(NOT_GOOGLES_JSON) from None

    def close(self) -> None:
        self._chunks.clear()
        if self._file:
            self._file.close()


class _Releasing:
    """aiogoogle reads each reply in a task of its own, and keeps the connection of one that is cut off."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def request(self, **options: Any) -> aiohttp.ClientResponse:
        response = await self._session.request(**options)
        cast("asyncio.Task[Any]", asyncio.current_task()).add_done_callback(lambda _: response.release())
        return response


class _SharedSession(AiohttpSession):
    """aiogoogle would otherwise open a pool in every task."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = cast(aiohttp.ClientSession, _Releasing(session))


class Http:
    """aiogoogle only sends. Its credential managers are unused: they can send one mailbox's token for another."""

    def __init__(self, clock: Clock, network: Network, spool_folder: Path | None = None) -> None:
        self.clock = clock
        self.session = network.session(SHARE_OF_FILES)
        self._spool_folder = spool_folder
        self._spooling = asyncio.Lock()
        shared = _SharedSession(self.session)
        self._google = Aiogoogle(session_factory=lambda: shared)  # type: ignore[arg-type]

    async def close(self) -> None:
        await self.session.close()

    async def send(
        self,
        method: str,
        url: str,
        headers: dict[str, str],
        json: Any = None,
        form: Any = None,
        check_size: SizeCheck | None = None,
    ) -> Reply:
        reply = Reply(self._spool_folder, self._spooling, check_size)
        request = Request(
            method=method,
            url=url,
            headers=headers,
            json=json,
            data=form,
            media_download=MediaDownload(pipe_to=reply, chunk_size=CHUNK_BYTES),  # type: ignore[no-untyped-call]
            timeout=TIMEOUT,  # type: ignore[arg-type]  # handed to aiohttp as it is; None would mean no timeout
        )
        try:
            response = await self._google.as_anon(request, full_res=True, raise_for_status=False)  # type: ignore[no-untyped-call]
        except BaseException as error:
            reply.close()
            if isinstance(error, aiohttp.ClientError | TimeoutError):
                raise Transient(explain(error, url)) from None
            raise
        reply.status, reply.headers = response.status_code, response.headers
        return reply

    async def call(
        self, token: TokenSource, method: str, url: str, json: Any = None, check_size: SizeCheck | None = None
    ) -> Reply:
        """An authorised call that succeeds or raises a GoogleError. A 401 is tried once more with a new token."""
        for _ in range(2):
            bearer = await token.get()
            reply = await self.send(method, url, {"Authorization": f"Bearer {bearer}"}, json, check_size=check_size)
            if reply.status != 401:
                break
            token.forget(bearer)
        if reply.status >= 300:
            retry_after = reply.headers.get("Retry-After", "")
            raise classify(reply.status, reply.read(), self.clock.now(), retry_after, is_gmail="/gmail/v1/" in url)
        return reply
