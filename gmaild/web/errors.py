"""Turns whatever a route raises into an RFC 9457 document."""

import logging
from collections.abc import Awaitable, Callable
from http import HTTPStatus

import msgspec
from aiohttp import web

from gmaild.errors import ConfigError, GmaildError, NotNow
from gmaild.google.errors import GoogleError, NotFound, Throttled
from gmaild.google.quota import OverBudget
from gmaild.mail.query import QueryError
from gmaild.registry.edits import Invalid
from gmaild.runtime import metrics
from gmaild.sandbox.process import ReaderDown, Unreadable
from gmaild.store.delivery.events import Pruned
from gmaild.store.failures import Unavailable
from gmaild.store.mail.mail_loader import NotStored
from gmaild.store.readers import TooSlow

_STATUS_OF: dict[type[GmaildError], int] = {
    QueryError: 400,
    Invalid: 400,
    NotFound: 404,
    NotStored: 404,
    NotNow: 409,
    Pruned: 410,
    TooSlow: 422,
    Unreadable: 422,
    ConfigError: 422,
    Throttled: 429,
    GoogleError: 502,
    Unavailable: 503,
    ReaderDown: 503,
}

log = logging.getLogger(__name__)


class ProblemDocument(msgspec.Struct, omit_defaults=True):
    """RFC 9457. `position` is the offset of the fault in a search query."""

    type: str
    title: str
    status: int
    detail: str
    position: int | None = None


class HttpError(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class NoSuchMailbox(HttpError):
    def __init__(self, address: str, detail: str) -> None:
        super().__init__(404, detail)
        self.address = address


@web.middleware
async def as_documents(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except HttpError as error:
        return _document(error.status, str(error), {"WWW-Authenticate": "Bearer"} if error.status == 401 else {})
    except web.HTTPException as error:
        allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
        return _document(error.status, "/openapi.json lists the routes.", allowed)
    except OverBudget:
        return _document(429, "this needs Gmail, and the mailbox's quota is spent. Try again.", {"Retry-After": "60"})
    except GmaildError as error:
        status = next((status for kind, status in _STATUS_OF.items() if isinstance(error, kind)), 500)
        status = 507 if error.problem.code == "storage_full" else status
        return _document(status, str(error), {}, error.position if isinstance(error, QueryError) else None)
    except ConnectionError:
        return web.Response(status=499)  # the client has gone
    except Exception:
        metrics.errors.labels("unexpected").inc()
        log.exception("a request failed")
        return _document(500, "a fault in gmaild. The log has its trace.", {})


def _document(status: int, detail: str, headers: dict[str, str], position: int | None = None) -> web.Response:
    printable = detail.encode(errors="replace").decode()
    body = msgspec.json.encode(ProblemDocument("about:blank", HTTPStatus(status).phrase, status, printable, position))
    return web.Response(body=body, status=status, headers=headers, content_type="application/problem+json")
