"""How a route is declared. A handler's annotations are both its validation and its entry in /openapi.json."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any, Literal, TypeVar, get_origin, get_type_hints

import msgspec
from aiohttp import web

from gmaild import metrics
from gmaild.errors import ConfigError, GmaildError
from gmaild.google.errors import GoogleError, NotFound, Throttled
from gmaild.google.quota import OverBudget
from gmaild.mail.query import QueryError
from gmaild.store.database import StorageFull
from gmaild.store.events import Pruned
from gmaild.store.readers import TooSlow
from gmaild.sync.control import NotNow
from gmaild.sync.mailbox import Mailbox
from gmaild.web.access import NOBODY, Access, identify
from gmaild.web.services import Services

Needs = Literal["nothing", "any key", "main token"]
Limit = Annotated[int, msgspec.Meta(ge=1, le=500)]
Seq = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])

_STATUS_OF: dict[type[GmaildError], int] = {
    QueryError: 400,
    NotFound: 404,
    NotNow: 409,
    Pruned: 410,
    TooSlow: 422,
    ConfigError: 422,
    Throttled: 429,
    GoogleError: 502,
    StorageFull: 507,
}

log = logging.getLogger(__name__)


class ProblemDocument(msgspec.Struct, omit_defaults=True):
    """RFC 9457. `position` is the offset of the fault in a search query."""

    type: str
    title: str
    status: int
    detail: str
    position: int | None = None


class Problem(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Parameters(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A query string. A list is a repeated parameter."""


@dataclass
class Call:
    request: web.Request
    services: Services
    access: Access

    @property
    def now(self) -> float:
        return self.services.fleet.clock.now()

    def mailbox(self, address: str | None = None) -> Mailbox:
        """A mailbox that the key may not see is reported exactly as one that does not exist."""
        address = (self.request.match_info["address"] if address is None else address).lower()
        if (box := self.services.fleet.mailboxes.get(address)) and self.access.sees(address):
            return box
        raise Problem(404, self.services.fleet.config.no_such_mailbox(address))

    def mailboxes(self, asked: list[str]) -> frozenset[str] | None:
        return self.access.narrow([self.mailbox(address).address for address in asked])


@dataclass
class Route:
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    needs: Needs
    media_type: str
    reply: Any
    parameters: type[Parameters] | None

    def __post_init__(self) -> None:
        fields = msgspec.structs.fields(self.parameters) if self.parameters else ()
        self._repeated = {field.name for field in fields if get_origin(field.type) is list}

    async def serve(self, services: Services, request: web.Request) -> web.StreamResponse:
        access = NOBODY if self.needs == "nothing" else identify(services, request.headers.get("Authorization", ""))
        if access is None:
            raise Problem(401, "send the API token as `Authorization: Bearer TOKEN`.")
        if self.needs == "main token" and access.mailboxes is not None:
            raise Problem(403, "this key may only read its own mailboxes. Use the main API token.")
        if request.body_exists:  # or {"seq": 5} would be ignored, and every dead letter discarded
            raise Problem(400, "no route takes a body. Put parameters in the query string.")
        answering = self.handler(Call(request, services, access), *self._arguments(request))
        result = await (
            answering if self.method == "GET" else asyncio.shield(answering)
        )  # a change outlives its client
        return result if isinstance(result, web.StreamResponse) else json_response(result)

    def _arguments(self, request: web.Request) -> list[Parameters]:
        if self.parameters is None:
            return []
        query = request.query
        values = {name: query.getall(name) if name in self._repeated else query[name] for name in query}
        try:
            return [msgspec.convert(values, self.parameters, strict=False)]
        except (msgspec.ValidationError, UnicodeError) as error:
            raise Problem(400, f"bad query string: {str(error).replace('$.', '')}. See /openapi.json.") from None


class Routes(list[Route]):
    def add(
        self, method: str, path: str, needs: Needs, media_type: str = "application/json", reply: Any = None
    ) -> Callable[[Handler], Handler]:
        """`reply` describes the JSON of a handler that builds its own response."""

        def register(handler: Handler) -> Handler:
            hints = get_type_hints(handler)
            self.append(Route(method, path, handler, needs, media_type, reply or hints["return"], hints.get("asked")))
            return handler

        return register


def json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


@web.middleware
async def problems(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except Problem as problem:
        return _problem(problem.status, str(problem), {"WWW-Authenticate": "Bearer"} if problem.status == 401 else {})
    except web.HTTPException as error:
        allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
        return _problem(error.status, "/openapi.json lists the routes.", allowed)
    except OverBudget:
        return _problem(429, "this needs Gmail, and the mailbox's quota is spent. Try again.", {"Retry-After": "60"})
    except GmaildError as error:
        status = next((status for kind, status in _STATUS_OF.items() if isinstance(error, kind)), 500)
        return _problem(status, str(error), {}, error.position if isinstance(error, QueryError) else None)
    except ConnectionError:
        return web.Response(status=499)  # the client has gone
    except Exception:
        metrics.errors.labels("unexpected").inc()
        log.exception("a request failed")
        return _problem(500, "a fault in gmaild. The log has its trace.", {})


def _problem(status: int, detail: str, headers: dict[str, str], position: int | None = None) -> web.Response:
    printable = detail.encode(errors="replace").decode()
    body = msgspec.json.encode(ProblemDocument("about:blank", HTTPStatus(status).phrase, status, printable, position))
    return web.Response(body=body, status=status, headers=headers, content_type="application/problem+json")
