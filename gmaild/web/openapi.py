"""Builds the OpenAPI document from the routes and the types that they use."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from gmaild import __version__
from gmaild.model import Event
from gmaild.web.routing import ProblemDocument, Route

Json = dict[str, Any]
_REFERENCE = "#/components/schemas/{name}"


def document(routes: Iterable[Route]) -> Json:
    routes = list(routes)
    replies = [route.reply if route.media_type == "application/json" else str for route in routes]
    (event, problem, *schemas), components = msgspec.json.schema_components(
        [Event, ProblemDocument, *replies], ref_template=_REFERENCE
    )
    for name, component in components.items():
        if name != "ProblemDocument":  # replies always have every field, whatever its default in Python
            component["required"] = list(component["properties"])
    paths: dict[str, Json] = {}
    for route, schema in zip(routes, schemas, strict=True):
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schema, problem)
    with_text = "With `include_text`, the message of `message.added` and `message.fetched` also has `text`."
    received = {"requestBody": {"description": with_text, "content": {"application/json": {"schema": event}}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "gmaild", "version": __version__},
        "paths": paths,
        "webhooks": {"event": {"post": received | {"responses": {"2XX": {"description": "Accepted."}}}}},
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(route: Route, schema: Json, problem: Json) -> Json:
    only_main = " Needs the main token." if route.needs == "main token" else ""
    return {
        "operationId": route.handler.__name__,
        "description": f"{route.handler.__doc__}{only_main}",
        "security": [] if route.needs == "nothing" else [{"token": []}],
        "parameters": [*_path_parameters(route), *_query_parameters(route)],
        "responses": {
            "200": {"description": "Success.", "content": {route.media_type: {"schema": schema}}},
            "default": {"description": "An error.", "content": {"application/problem+json": {"schema": problem}}},
        },
    }


def _path_parameters(route: Route) -> list[Json]:
    return [
        {"name": name, "in": "path", "required": True, "schema": {"type": "integer" if name == "index" else "string"}}
        for name in re.findall(r"{(\w+)}", route.path)
    ]


def _query_parameters(route: Route) -> list[Json]:
    if route.parameters is None:
        return []
    [whole] = msgspec.json.schema_components([route.parameters])[1].values()
    return [
        # A parameter that may be None is one that may be left out.
        {"name": name, "in": "query", "required": name in whole["required"], "schema": schema.get("anyOf", [schema])[0]}
        for name, schema in whole["properties"].items()
    ]
