"""The listener for connect links. It serves them and /healthz, and nothing else."""

import asyncio
import logging
import re
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from yarl import URL

from gmaild.config import schema
from gmaild.connect import page
from gmaild.errors import ConfigError, GmaildError, NotNow
from gmaild.google.consent import Consent, NotGranted
from gmaild.google.credentials import read_web_client
from gmaild.google.errors import SetupBroken
from gmaild.google.window import Window
from gmaild.registry import edits
from gmaild.registry.entries import digest
from gmaild.runtime.clock import MINUTE
from gmaild.store.admin import audit, links
from gmaild.store.admin.links import Link
from gmaild.store.failures import Unavailable
from gmaild.web.services import Services

MAX_BODY_BYTES = 1024
FLOW_LIFETIME = 30 * MINUTE
FLOWS_PER_LINK = 5
REQUESTS_PER_LINK = 60  # a minute
UNKNOWN_LINKS = 600  # a minute, from everyone together. Past that they are answered 429, and good links still work
MAX_REMEMBERED = 10_000
_WHOLE_SECRET = re.compile(r"[\w-]{43}")

log = logging.getLogger(__name__)


@dataclass
class _Flow:
    consent: Consent
    secret: str  # the link's
    browser: str
    ends_at: float
    ending: "asyncio.Task[Callable[[], web.Response]] | None" = None  # so that a reload gets the same page again
    had_code: bool = False


class _Refused(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class ConnectEndpoint:
    def __init__(self, services: Services, table: schema.Connect) -> None:
        self._services = services
        self._url = URL(table.url)
        self._path = self._url.path.rstrip("/")
        self._root = table.url
        self._asker = table.name or self._url.host or ""
        self._client = read_web_client(table.client_file)
        self._is_secure = self._url.scheme == "https"
        # With this prefix, no other subdomain can set it.
        self._cookie = "__Host-gmaild-connect" if self._is_secure else "gmaild-connect"
        self._flows: dict[str, _Flow] = {}  # by state. A restart forgets them, and the link still works
        self._unknown = Window(UNKNOWN_LINKS, MINUTE, 1)
        self._known: dict[str, Window] = {}

    async def handle(self, request: web.BaseRequest) -> web.Response:
        try:
            response = await self._answer(request)
        except _Refused as refusal:
            response = page.refused(refusal.status, self._asker)
        except Unavailable:
            response = page.refused(503, self._asker)
        response.headers.update(
            page.HEADERS | ({"Strict-Transport-Security": "max-age=31536000"} if self._is_secure else {})
        )
        if response.status == 413:
            response.force_close()
        return response

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        if request.method in ("GET", "HEAD") and request.path == "/healthz":
            return web.json_response({"status": "ok"})
        if request.body_exists and (request.content_length is None or request.content_length > MAX_BODY_BYTES):
            raise _Refused(413)
        folder, _, name = request.path.rpartition("/")
        if folder != self._path or not name or request.method not in ("GET", "HEAD", "POST"):
            raise _Refused(404)
        if name == "callback":
            return await self._finish(request)
        link = await self._link(name)
        return (
            self._begin(request, name, link) if request.method == "POST" else page.invitation(self._asker, link.address)
        )

    async def _link(self, secret: str) -> Link:
        now, key = self._services.clock.monotonic(), digest(secret)
        is_whole, find = _WHOLE_SECRET.fullmatch(secret), self._services.readers.read
        link = await find(links.find, key, self._services.clock.now()) if is_whole else None
        if len(self._known) >= MAX_REMEMBERED:
            self._known.clear()
        window = self._known.setdefault(key, Window(REQUESTS_PER_LINK, MINUTE, 1)) if link else self._unknown
        if window.used(now) >= window.limit:
            raise _Refused(429)
        window.add(1, now)
        if not link:
            raise _Refused(410 if is_whole else 404)
        return link

    def _begin(self, request: web.BaseRequest, secret: str, link: Link) -> web.Response:
        now, browser = self._services.clock.monotonic(), request.cookies.get(self._cookie, "")
        browser = browser if len(browser) == 64 and browser.isascii() and browser.isalnum() else secrets.token_hex(32)
        too_many = [state for state, flow in self._flows.items() if flow.secret == secret][: 1 - FLOWS_PER_LINK]
        self._flows = {
            state: flow for state, flow in self._flows.items() if flow.ends_at > now and state not in too_many
        }
        consent = Consent(self._services.google, self._client, f"{self._root}/callback", link.address)
        self._flows[consent.state] = _Flow(consent, secret, browser, now + FLOW_LIFETIME)
        response = web.Response(status=303, headers={"Location": consent.page})
        response.set_cookie(
            self._cookie, browser, max_age=int(FLOW_LIFETIME), secure=self._is_secure, httponly=True, samesite="Lax"
        )
        return response

    async def _finish(self, request: web.BaseRequest) -> web.Response:
        services, flow = self._services, self._flows.get(request.query.get("state", ""))
        browser = request.cookies.get(self._cookie, "").encode(errors="replace")
        if (
            not flow
            or flow.ends_at <= services.clock.monotonic()
            or not secrets.compare_digest(browser, flow.browser.encode())
        ):
            raise _Refused(400)
        if flow.ending is None or (not flow.had_code and "code" in request.query):  # as after Cancel, Back and Allow
            flow.had_code = "code" in request.query
            flow.ending = asyncio.create_task(self._redeem(flow, request.query))
        return (await asyncio.shield(flow.ending))()

    async def _redeem(self, flow: _Flow, answer: Mapping[str, str]) -> Callable[[], web.Response]:
        """Gives what makes the last page. Google's code works only once."""
        services, link = self._services, await self._link(flow.secret)
        try:
            address = await edits.connect_mailbox(services.registry, link, *await flow.consent.redeem(answer))
        except edits.LinkUsed:
            raise _Refused(410) from None
        except NotGranted as refusal:
            return partial(self._failed, flow, link, refusal.why, refusal.detail)
        except GmaildError as error:
            log.warning("a link connected nothing: %s", error)
            return partial(self._failed, flow, link, _why(error))
        services.db.write_soon(
            audit.record, audit.Act(services.clock.now(), "link", "mailbox.connect", address, address)
        )
        log.info("%s was connected with a link", address)
        try:
            await services.revocations.record("link.delete", link.digest)  # or a restore would let it be used again
        except Unavailable as error:
            log.warning("%s", error)
        if link.return_url:
            return partial(_go_back, link.return_url, mailbox=address)
        return partial(page.connected, self._asker, address)

    def _failed(self, flow: _Flow, link: Link, why: str, detail: str = "") -> web.Response:
        if link.return_url:
            return _go_back(link.return_url, error=why)
        return page.failed(
            why, f"{self._root}/{flow.secret}", asker=self._asker, detail=detail, address=link.address or ""
        )


def _why(error: GmaildError) -> str:
    """Only what may pass by itself is put down to a bad moment."""
    if isinstance(error, NotNow | edits.Invalid):
        return "not_allowed"
    if error.problem.code == "no_gmail" or "precondition check failed" in str(error).lower():
        return "no_gmail"
    if error.problem.code in ("blocked_by_their_admin", "app_blocked"):
        return "access_denied"
    return "misconfigured" if isinstance(error, SetupBroken | ConfigError) else "unavailable"


def _go_back(return_url: str, **outcome: str) -> web.Response:
    return web.Response(status=303, headers={"Location": str(URL(return_url).update_query(outcome))})
