"""Makes a request from its templates. The body is a table whose strings are templates, and becomes JSON only
afterwards, so no mail can add a key. The functions that take bytes run in the sandbox."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from gmaild.delivery.templates import engine
from gmaild.delivery.templates.engine import Json, TemplateError
from gmaild.model import SMALLEST_PASTED_PICTURE, Attachment

MAX_URL_LENGTH = 8000
MAX_REMEMBERED_BYTES = 1000
MAX_DEPTH = 20
MAX_ITEMS = 1000
OMIT = "\0omit"  # no mail can hold NUL
_NOTHING_KNOWN: Json = {"remembered": None, "replies": None, "response": None, "opened": False, "refused_files": []}
_EMPTY = "\0"  # stands for an empty value while a URL is being made
_ORIGIN = re.compile(r"https?://[^/?#]*")


class Template(NamedTuple):
    prefix: str  # of its keys in the config
    method: str
    url: str
    body: Any
    name: str | None = None
    when: str | None = None
    for_each: str | None = None
    accept: tuple[int, ...] = ()
    file: str | None = None
    file_field: str | None = None
    form: bool = False
    headers: Mapping[str, str] | None = None
    keep: str | None = None

    @property
    def step(self) -> str:
        return self.name or self.prefix.rstrip(".") or "first"


class Rendered(NamedTuple):
    url: str = ""  # empty if `when` is false
    body: bytes = b""  # as JSON, even if it is to be sent as a form
    error: str | None = None
    file: Attachment | None = None
    items: int = 1  # of `for_each`


def values_of(event: Json, known: Json) -> Json:
    """`known` has what the earlier requests gave."""
    about = {name: event[name] for name in ("type", "id", "seq", "timestamp")}
    message = event["data"].get("message") or {}
    return {
        **event["data"],
        **_NOTHING_KNOWN,
        "event": about,
        "marker": f"gmaild{(message.get('fingerprint') or event['id'][4:])[:20]}",
        "author": _author_of(message),
        "files": [one for one in message.get("attachments", ()) if _is_from_a_person(one, message)],
        "age_days": _age_in_days(event["timestamp"], message.get("received_at")),
        "omit": OMIT,
        **known,
    }


def _author_of(message: Json) -> object:
    """A form or a colleague's forward stands for the person whose words it carries."""
    behind_it = message.get("correspondent") or message.get("original_from")
    return behind_it if behind_it and message["direction"] != "outgoing" else message.get("from")


def _is_from_a_person(file: Json, message: Json) -> bool:
    """A small picture is taken for a logo, unless it has the name that pasting gives, or is all that was sent."""
    is_meant = not message.get("reply_text", "some") or file["filename"] == "image.png"
    is_picture = (file["detected_type"] or "").startswith("image/")
    return not file["inline"] or (is_picture and (is_meant or file["size"] >= SMALLEST_PASTED_PICTURE))


def _age_in_days(now: str, received_at: str | None) -> int:
    return (datetime.fromisoformat(now) - datetime.fromisoformat(received_at or now)).days


def render(event_json: bytes, template: Template, known: Json, item: int) -> Rendered:
    try:
        return render_values(template, values_of(msgspec.json.decode(event_json), known), item)
    except TemplateError as error:
        return Rendered(error=str(error))


def render_values(template: Template, values: Json, item: int = 0) -> Rendered:
    prefix = template.prefix
    items = items_of(template, values)
    if item >= len(items):
        return Rendered(items=len(items))
    values = values | {"item": items[item]}
    if template.when and not _is_true(engine.evaluate(f"{prefix}when", template.when, values)):
        return Rendered(items=len(items))
    body = _without_omitted(each_string(f"{prefix}body", template.body, partial(engine.evaluate, values=values)))
    encoded = b"" if template.body is None else msgspec.json.encode(body)
    return Rendered(_url(f"{prefix}url", template.url, values), encoded, None, _file(template, values), len(items))


def items_of(template: Template, values: Json) -> list[object]:
    if not template.for_each:
        return [None]
    place = f"{template.prefix}for_each"
    items = engine.evaluate(place, template.for_each, values) or []
    if not isinstance(items, list) or len(items) > MAX_ITEMS:
        raise TemplateError(place, f"it must give a list, of at most {MAX_ITEMS} items")
    return items


def _file(template: Template, values: Json) -> Attachment | None:
    if not template.file:
        return None
    place = f"{template.prefix}file"
    try:
        return msgspec.convert(engine.evaluate(place, template.file, values), Attachment)
    except msgspec.ValidationError:
        raise TemplateError(
            place, 'it must give an attachment, as "{{ item }}" does in a for_each over `files`'
        ) from None


def _is_true(value: object) -> bool:
    return value.strip().lower() not in ("", "false") if isinstance(value, str) else bool(value)


def _without_omitted(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_omitted(item) for key, item in value.items() if item != OMIT}
    return [_without_omitted(item) for item in value if item != OMIT] if isinstance(value, list) else value


def holds(event_json: bytes, place: str, condition: str, known: Json) -> bool | str:
    """Returns text if the condition cannot be judged."""
    try:
        return _is_true(engine.evaluate(place, condition, values_of(msgspec.json.decode(event_json), known)))
    except TemplateError as error:
        return str(error)


def kept_of(reply: bytes, template: Template, event_json: bytes, known: Json, item: int) -> Rendered:
    """Puts what later templates are to see of a reply into `body`. A reply that is not JSON is an empty table."""
    try:
        response = msgspec.json.decode(reply)
    except (ValueError, RecursionError):
        response = {}
    try:
        if template.keep:
            values = values_of(msgspec.json.decode(event_json), known)
            values |= {"item": items_of(template, values)[item], "response": response}
            response = engine.evaluate(f"{template.prefix}keep", template.keep, values)
    except TemplateError as error:
        return Rendered(error=str(error))
    return Rendered(body=msgspec.json.encode(response))


def remember(event_json: bytes, template: str, known: Json) -> Rendered:
    """Puts what to keep into `body`."""
    try:
        value = engine.evaluate("remember", template, values_of(msgspec.json.decode(event_json), known))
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
