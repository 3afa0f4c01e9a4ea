"""Builds the OpenAPI document from the routes and the types that they use."""

import json
import re
from collections.abc import Iterable
from typing import Any, get_args

import msgspec
from msgspec import inspect

from gmaild import __version__
from gmaild.config.secret_keys import plain
from gmaild.mail import detail
from gmaild.model import DestinationTest, Event, TextState
from gmaild.web.errors import ProblemDocument
from gmaild.web.routing import Endpoint

Json = dict[str, Any]
_REFERENCE = "#/components/schemas/{name}"
_RPC_ERROR = {"description": "An error.", "content": {"application/json": {}, "application/problem+json": {}}}
_OF_JSON_RPC = {"202": {"description": "A notification, which has no reply."}, "400": _RPC_ERROR, "404": _RPC_ERROR}


def document(routes: Iterable[Endpoint]) -> Json:
    routes = list(routes)
    replies = [route.reply if route.media_type == "application/json" else str for route in routes]
    (event, test, problem, *schemas), components = msgspec.json.schema_components(
        [Event, DestinationTest, ProblemDocument, *replies], ref_template=_REFERENCE
    )
    for name, component in components.items():
        if name != "ProblemDocument":  # replies always have every field, whatever its default in Python
            component["required"] = list(component["properties"])
    _describe_content(components)
    _mark_times(components, inspect.multi_type_info([Event, DestinationTest, *replies]))
    paths: dict[str, Json] = {}
    for route, schema in zip(routes, schemas, strict=True):
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schema, problem)
    event["anyOf"].append(test)
    event["discriminator"]["mapping"]["destination.test"] = test["$ref"]
    received = {"requestBody": {"content": {"application/json": {"schema": event}}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "gmaild", "version": __version__},
        "paths": paths,
        "webhooks": {"event": {"post": received | {"responses": {"2XX": {"description": "Accepted."}}}}},
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _describe_content(components: Json) -> None:
    """All that `include` can add. Each is there only if it was asked for."""

    def included(schema: Json) -> Json:
        return {"anyOf": [*schema.get("anyOf", [schema])[:1], {"type": "null"}], "description": "Only with `include`."}

    encoded = included({"type": "string", "contentEncoding": "base64"})
    added = {name: included(components["MessageDetail"]["properties"][name]) for name in detail.FIELDS}
    omitted = {"type": "array", "items": {"type": "string"}, "description": "What was asked for, and is null."}
    components["Message"]["properties"] |= added | {"raw": encoded, "omitted": omitted}
    components["Attachment"]["properties"] |= {"content": encoded, "text": included({"type": "string"})}
    components["Attachment"]["properties"]["text_state"] = included(msgspec.json.schema(TextState))


def _mark_times(components: Json, kinds: Iterable[inspect.Type]) -> None:
    """msgspec calls a datetime a plain string, since Python's may lack a zone. gmaild's never do."""
    for kind in kinds:
        if isinstance(kind, inspect.StructType):
            for field in kind.fields:
                if isinstance(plain(field.type), inspect.DateTimeType):
                    described = components[kind.cls.__name__]["properties"][field.encode_name]
                    next(one for one in described.get("anyOf", [described]) if one["type"] == "string")["format"] = (
                        "date-time"
                    )
            _mark_times(components, (field.type for field in kind.fields))
        else:
            _mark_times(components, getattr(kind, "types", None) or filter(None, [getattr(kind, "item_type", None)]))


def _content(route: Endpoint, schema: Json) -> Json:
    if route.media_type not in ("application/octet-stream", "message/rfc822"):
        return {route.media_type: {"schema": schema}}
    # Generated clients know a download only by the first of these types.
    return {name: {"schema": schema | {"format": "binary"}} for name in ("application/octet-stream", route.media_type)}


def _operation(route: Endpoint, schema: Json, problem: Json) -> Json:
    only_main = " Needs the main token." if route.needs == "main token" else ""
    return {
        "operationId": route.handler.__name__,
        "description": f"{route.handler.__doc__}{only_main}",
        "security": [] if route.needs == "nothing" else [{"token": []}],
        "parameters": [*_path_parameters(route), *_query_parameters(route)],
        "responses": {
            str(route.status): {"description": "Success.", "content": _content(route, schema)},
            **(_OF_JSON_RPC if route.path == "/mcp" else {}),
            "default": {"description": "An error.", "content": {"application/problem+json": {"schema": problem}}},
        },
    } | ({"requestBody": {"content": {"application/json": {"schema": _body(route)}}}} if route.body else {})


def _body(route: Endpoint) -> Json:
    forms = route.body if isinstance(route.body, tuple) else [route.body]
    tables = [_table(table, is_partial=route.method == "PATCH") for table in forms]
    return tables[0] if len(tables) == 1 else {"anyOf": tables}


def _table(table: type[msgspec.Struct], is_partial: bool) -> Json:
    """The config's own types are all written as strings, and its keys that name files are refused here."""
    fields = [field for field in msgspec.structs.fields(table) if not field.name.endswith("_file")]
    described = {field.encode_name: _key(field.type, is_partial) for field in fields}
    portable = json.loads(json.dumps(described).replace(r"\\A", "^").replace(r"\\Z", "$"))
    required = [field.encode_name for field in fields if field.required and field.name != "secret" and not is_partial]
    if kind := getattr(table, "kind", None):
        portable["kind"] = {"enum": [kind]}
        required += ["kind"] * (kind != "webhook" and not is_partial)
    return {"type": "object", "properties": portable, "required": required, "additionalProperties": False}


def _key(kind: Any, is_partial: bool) -> Json:
    if isinstance(listed := plain(inspect.type_info(kind)), inspect.ListType) and isinstance(
        listed.item_type, inspect.StructType
    ):
        return {"type": "array", "items": _table(listed.item_type.cls, is_partial=False)}
    if inner := [one for one in get_args(kind) if isinstance(one, type) and issubclass(one, msgspec.Struct)]:
        return {"anyOf": [_table(inner[0], is_partial), {"type": "null"}]}
    schema = msgspec.json.schema(kind, schema_hook=lambda _: {"type": "string"})
    for choice in schema.get("anyOf", ()):
        if choice.get("type") == "array":
            choice.setdefault("items", {})  # or a client generator leaves the whole route out
    return schema


def _path_parameters(route: Endpoint) -> list[Json]:
    return [
        {"name": name, "in": "path", "required": True, "schema": {"type": "integer" if name == "index" else "string"}}
        for name in re.findall(r"{(\w+)}", route.path)
    ]


def _query_parameters(route: Endpoint) -> list[Json]:
    if route.parameters is None:
        return []
    [whole] = msgspec.json.schema_components([route.parameters])[1].values()
    return [
        # A parameter that may be None is one that may be left out.
        {"name": name, "in": "query", "required": name in whole["required"], "schema": schema.get("anyOf", [schema])[0]}
        for name, schema in whole["properties"].items()
    ]
