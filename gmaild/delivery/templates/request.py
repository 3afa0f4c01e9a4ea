"""Makes a request from its templates. The body is a table whose strings are templates, and becomes JSON only
afterwards, so no mail can add a key. The functions that take bytes run in the sandbox."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from gmaild.delivery.templates import engine
from gmaild.delivery.templates.engine import Json, TemplateError

MAX_URL_LENGTH = 8000
MAX_REMEMBERED_BYTES = 1000
MAX_DEPTH = 20
_EMPTY = "\0"  # stands for an empty value while a URL is being made
_ORIGIN = re.compile(r"https?://[^/?#]*")


class Template(NamedTuple):
    prefix: str  # of its keys in the config
    method: str
    url: str
    body: Any


class Rendered(NamedTuple):
    url: str = ""
    body: bytes = b""
    error: str | None = None


def values_of(event: Json, remembered: bytes | None) -> Json:
    about = {name: event[name] for name in ("type", "id", "seq", "timestamp")}
    return {**event["data"], "event": about, "remembered": msgspec.json.decode(remembered or b"null")}


def render(event_json: bytes, template: Template, remembered: bytes | None) -> Rendered:
    try:
        return render_values(template, values_of(msgspec.json.decode(event_json), remembered))
    except TemplateError as error:
        return Rendered(error=str(error))


def render_values(template: Template, values: Json) -> Rendered:
    body = each_string(f"{template.prefix}body", template.body, partial(engine.evaluate, values=values))
    return Rendered(_url(f"{template.prefix}url", template.url, values), msgspec.json.encode(body))


def remember(reply: bytes, template: str, event_json: bytes) -> Rendered:
    """What to keep is in `body`."""
    try:
        response = msgspec.json.decode(reply)
    except (ValueError, RecursionError):
        return Rendered(error="the reply is not JSON")
    try:
        value = engine.evaluate(
            "remember", template, values_of(msgspec.json.decode(event_json), None) | {"response": response}
        )
    except TemplateError as error:
        return Rendered(error=str(error))
    if value in (None, "") or len(kept := msgspec.json.encode(value)) > MAX_REMEMBERED_BYTES:
        return Rendered(error=f"`{template[:80]}` is empty, or over {MAX_REMEMBERED_BYTES} bytes")
    return Rendered(body=kept)


def each_string(place: str, value: Any, change: Callable[[str, str], object], depth: int = 0) -> object:
    """A copy of a table, with `change` applied to the place and the text of each string."""
    if depth > MAX_DEPTH:
        raise TemplateError(place, f"a body may nest {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {key: each_string(f"{place}.{key}", item, change, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [each_string(f"{place}[{number}]", item, change, depth + 1) for number, item in enumerate(value)]
    return change(place, value) if isinstance(value, str) else value


def origin_of(url: str) -> str:
    return found[0] if (found := _ORIGIN.match(url)) else ""


def _url(place: str, template: str, values: Json) -> str:
    origin = origin_of(template)
    rest = engine.render(place, template[len(origin) :], values, _escaped)
    for segment in rest.partition("?")[0].split("/"):  # a server may resolve these, however they are encoded
        if segment and segment.replace(_EMPTY, "") in ("", ".", ".."):
            raise TemplateError(place, 'a part of its path would be empty, "." or ".."')
    if len(rest) > MAX_URL_LENGTH:
        raise TemplateError(place, f"it would be over {MAX_URL_LENGTH} characters")
    return origin + quote(rest.replace(_EMPTY, ""), safe="%/?[]@!$&'()*+,;=:")


def _escaped(value: object) -> str:
    return quote(engine.as_text(value), safe="") or _EMPTY
