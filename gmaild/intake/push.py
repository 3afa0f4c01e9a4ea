"""The public listener: Pub/Sub's pushes and /healthz, and nothing else."""

import asyncio
import logging

from aiohttp import web
from yarl import URL

from gmaild.config import schema
from gmaild.google.client import Google
from gmaild.google.errors import Transient
from gmaild.google.oidc import Forged, PushVerifier
from gmaild.intake import notification
from gmaild.runtime import metrics
from gmaild.runtime.clock import MINUTE
from gmaild.sync.supervisor import Supervisor

BODY_TIMEOUT = 10

log = logging.getLogger(__name__)


class PushEndpoint:
    def __init__(self, supervisor: Supervisor, google: Google, push: schema.Push) -> None:
        self._supervisor = supervisor
        self._clock = google.http.clock
        self._path = URL(push.url).path
        self._verifier = PushVerifier(google.http, google.endpoints.jwks, push)
        self._quiet_until = 0.0

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if request.method == "POST" and request.path == self._path:
            return await self._receive(request)
        if request.method in ("GET", "HEAD") and request.path == "/healthz":
            return web.json_response({"status": "ok"})
        return web.Response(status=404)

    async def _receive(self, request: web.BaseRequest) -> web.Response:
        try:
            await self._verifier.verify(request.headers.get("Authorization", "").partition(" ")[2])
        except Forged as problem:
            return self._refuse(401, problem)
        except Transient as problem:
            return self._refuse(503, problem)
        try:
            async with asyncio.timeout(BODY_TIMEOUT):
                body = await request.clone(client_max_size=notification.MAX_BYTES).read()
        except web.HTTPRequestEntityTooLarge:
            return self._refuse(413, f"the body is over {notification.MAX_BYTES} bytes")
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            return self._refuse(400, "the body did not arrive whole")
        notification.accept(self._supervisor, body)
        return web.Response(status=204)

    def _refuse(self, status: int, problem: object) -> web.Response:
        metrics.notifications.labels("refused").inc()
        if (now := self._clock.monotonic()) >= self._quiet_until:  # strangers must not be able to fill the log
            self._quiet_until = now + MINUTE
            log.warning("refused a push: %s. If it was Google's, run `gmaild doctor`.", problem)
        return web.Response(status=status)
