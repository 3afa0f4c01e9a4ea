"""Puts the routes together."""

from functools import partial
from typing import Any

from aiohttp import web

from gmaild.web import (
    audit,
    destinations,
    erasures,
    errors,
    explanations,
    feed,
    health,
    keys,
    links,
    mailboxes,
    management,
    messages,
    openapi,
    pages,
    previews,
    prometheus,
)
from gmaild.web.mcp import protocol
from gmaild.web.routing import MAX_BODY_BYTES, Call, Endpoint, Endpoints
from gmaild.web.services import Services

_SAFE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}
routes = Endpoints()


@routes.add("GET", "/openapi.json", "nothing")
async def get_openapi(call: Call) -> dict[str, Any]:
    """This document."""
    return openapi.document(all_routes())


def all_routes() -> list[Endpoint]:
    modules = (
        mailboxes,
        messages,
        explanations,
        feed,
        destinations,
        previews,
        keys,
        audit,
        erasures,
        protocol,
        links,
        health,
        management,
        prometheus,
    )
    return [*(route for module in modules for route in module.routes), *routes]


def build(services: Services) -> web.Application:
    app = web.Application(middlewares=[errors.as_documents], client_max_size=MAX_BODY_BYTES)
    for route in all_routes():
        app.router.add_route(route.method, route.path, partial(route.serve, services))
    pages.add_to(app)
    app.on_response_prepare.append(_add_safe_headers)
    return app


async def _add_safe_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _SAFE_HEADERS.items():
        response.headers.setdefault(name, value)
