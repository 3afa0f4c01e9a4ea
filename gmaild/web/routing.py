"""How a route is declared. A handler's annotations are both its validation and its entry in /openapi.json."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar, get_origin, get_type_hints

import msgspec
from aiohttp import web

from gmaild.runtime import metrics
from gmaild.store.admin import audit
from gmaild.sync.mailbox import MailboxSync
from gmaild.web.access import NOBODY, Access, identify
from gmaild.web.errors import HttpError, NoSuchMailbox
from gmaild.web.services import Services

MAX_BODY_BYTES = 64 << 10
BODY_TIMEOUT = 10
_NOT_WHOLE_JSON = "the body must be one whole JSON object. See /openapi.json."
Needs = Literal["nothing", "any key", "main token"]
Limit = Annotated[int, msgspec.Meta(ge=1, le=500)]
Seq = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Json = dict[str, Any]
Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


class Parameters(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A query string. A list is a repeated parameter."""


@dataclass
class Call:
    request: web.Request
    services: Services
    access: Access
    body: Json = field(default_factory=dict)
    target: str | None = None  # for the audit log, where the path does not name it
    changed: Collection[str] = ()  # likewise: the names of the settings that it changed

    @property
    def now(self) -> float:
        return self.services.clock.now()

    def mailbox(self, address: str | None = None) -> MailboxSync:
        """A mailbox that the key may not see is reported exactly as one that does not exist."""
        address = (self.request.match_info["address"] if address is None else address).lower()
        if (mailbox := self.services.supervisor.mailboxes.get(address)) and self.access.sees(address):
            return mailbox
        printable = address.encode(errors="replace").decode()
        raise NoSuchMailbox(printable, self.services.config.no_such_mailbox(printable))

    def mailboxes(self, asked: list[str]) -> frozenset[str] | None:
        return frozenset(self.mailbox(address).address for address in asked) or self.access.mailboxes

    def audit(
        self, action: str, target: str | None = None, address: str | None = None, scope: Collection[str] | None = ()
    ) -> None:
        named = {name: value.encode(errors="replace").decode() for name, value in self.request.match_info.items()}
        if address := address or named.get("address", "").lower() or None:
            named["address"] = address
        target = target or self.target or "/".join(named.values()) or "gmaild"
        self.services.db.write_soon(
            audit.record, audit.Act(self.now, self.access.name, action, target, address, scope, self.changed)
        )


@dataclass(kw_only=True)
class Endpoint:
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    needs: Needs
    reply: Any
    parameters: type[Parameters] | None
    media_type: str = "application/json"
    status: int = 200
    body: Any = None  # what describes it. The handler checks it, as the config file's tables are checked
    reads_own_body: bool = False
    audit: str | None = None  # the action that a success is logged as

    def __post_init__(self) -> None:
        fields = msgspec.structs.fields(self.parameters) if self.parameters else ()
        self._repeated = {field.name for field in fields if get_origin(field.type) is list}

    async def serve(self, services: Services, request: web.Request) -> web.StreamResponse:
        try:
            access = NOBODY if self.needs == "nothing" else identify(services, request.headers.get("Authorization", ""))
        except HttpError:
            metrics.refused_tokens.inc()
            raise
        if self.needs == "main token" and not access.may_administer:
            raise HttpError(403, "this API key may only read mail. Use the main API token.")
        answering = self._answer(Call(request, services, access, await self._body(request)), self._arguments(request))
        return await (
            answering if self.method == "GET" or self.needs != "main token" else asyncio.shield(answering)
        )  # a change outlives its client

    async def _answer(self, call: Call, arguments: list[Parameters]) -> web.StreamResponse:
        result = await self.handler(call, *arguments)
        if self.audit:
            call.audit(self.audit)
        return result if isinstance(result, web.StreamResponse) else json_response(result, self.status)

    async def _body(self, request: web.Request) -> Json:
        if self.reads_own_body or not request.body_exists:
            return {}
        if self.body is None:  # or {"seq": 5} would be ignored, and every dead letter discarded
            raise HttpError(400, "this route takes no body. Put parameters in the query string.")
        try:
            return msgspec.json.decode(await read_body(request) or b"{}", type=Json)
        except (ValueError, RecursionError):
            raise HttpError(400, _NOT_WHOLE_JSON) from None

    def _arguments(self, request: web.Request) -> list[Parameters]:
        if self.parameters is None:
            if request.query and self.needs != "nothing":  # a monitor may add its own to /healthz
                raise HttpError(400, "bad query string: this route takes no parameters. See /openapi.json.")
            return []
        query = request.query
        values = {name: query.getall(name) if name in self._repeated else query[name] for name in query}
        try:
            return [msgspec.convert(values, self.parameters, strict=False)]
        except (msgspec.ValidationError, UnicodeError) as error:
            raise HttpError(400, f"bad query string: {str(error).replace('$.', '')}. See /openapi.json.") from None


class Endpoints(list[Endpoint]):
    def add(
        self, method: str, path: str, needs: Needs, reply: Any = None, **details: Any
    ) -> Callable[[Handler], Handler]:
        """`reply` describes the JSON of a handler that builds its own response. `details` are a Endpoint's other
        fields."""

        def register(handler: Handler) -> Handler:
            hints = get_type_hints(handler)
            described = {"reply": reply or hints["return"], "parameters": hints.get("asked")}
            self.append(Endpoint(method=method, path=path, handler=handler, needs=needs, **described, **details))
            return handler

        return register


async def read_body(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(BODY_TIMEOUT):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise HttpError(413, f"a body may have {MAX_BODY_BYTES >> 10} KB.") from None
    except (TimeoutError, web.RequestPayloadError):
        raise HttpError(400, _NOT_WHOLE_JSON) from None


def json_response(body: object, status: int = 200) -> web.Response:
    """Bytes are taken to be JSON already."""
    encoded = body if isinstance(body, bytes) else msgspec.json.encode(body)
    return web.Response(body=encoded, status=status, content_type="application/json")
