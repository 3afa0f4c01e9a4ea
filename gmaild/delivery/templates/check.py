"""Finds the mistakes in a webhook's templates before any mail does, by trying them on made-up events."""

import difflib
import re
from typing import get_args

from gmaild.delivery import sample
from gmaild.delivery.templates import engine, request
from gmaild.delivery.templates.engine import TAG, Json, TemplateError
from gmaild.delivery.templates.plan import Plan
from gmaild.delivery.templates.request import Template
from gmaild.model import Included

MAX_STRINGS = 500
_FUNCTIONS = ("range", "dict", "namespace", "cycler", "joiner", "loop")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_SINGLE_BRACES = re.compile(r"\{ ?[a-z_.]+ ?\}")
_NAMES_A_REPLY = re.compile(r"\b(?:response|replies)\b")
_FROM_A_REPLY = re.compile(r"\{[{%][^}]*\b(?:response|replies)\b[^}]*[}%]\}")
_FILTER = re.compile(r"\|\s*(\w+)")


def check(plan: Plan) -> None:
    """Raises TemplateError."""
    known = {"remembered": 1, "replies": dict.fromkeys(one.name for one in (*plan.before, *plan.after) if one.name)}
    samples = {name: request.values_of(sample.full_event(name, plan.wanted.include), known) for name in plan.types}
    for template in plan.templates():
        _check_request(template, samples)
    for place, text in (plan.conditions | ({"remember": plan.remember} if plan.remember else {})).items():
        _require_braces(place, text)
        _check_names(place, text, list(samples.values()))
        engine.evaluate(place, text, next(iter(samples.values())))


def _require_braces(place: str, text: str) -> None:
    if not TAG.search(text):
        raise TemplateError(place, 'it must be a template, in double braces, such as "{{ response.id }}"')


def _check_request(template: Template, samples: dict[str, Json]) -> None:
    prefix = template.prefix
    strings = [(f"{prefix}url", template.url)]
    request.each_string(f"{prefix}body", template.body, lambda *string: strings.append(string))
    if len(strings) > MAX_STRINGS:
        raise TemplateError(f"{prefix}body", f"it may have {MAX_STRINGS} strings")
    if single := _SINGLE_BRACES.search(TAG.sub("", template.url)):
        raise TemplateError(f"{prefix}url", f"write {single[0]} with double braces, as {{{single[0]}}}")
    for key in ("when", "for_each", "file", "keep"):
        if text := getattr(template, key):
            _require_braces(prefix + key, text)
            strings.append((prefix + key, text))
    with_items = {name: _with_item(template, values) for name, values in samples.items()}
    for place, text in strings:
        _check_names(place, text, list(with_items.values()))
    tried = template._replace(when=None, url=_FROM_A_REPLY.sub("x", template.url))
    for name, values in with_items.items():
        try:
            request.render_values(tried, values)
            for place, text in strings:  # being strict finds a misspelt field of a loop's variable
                is_known = not _NAMES_A_REPLY.search(text) and (values.get("item") is not None or "item" not in text)
                engine.render(place, text, values, is_strict=is_known)
            if not template.file or template.for_each:
                request.render_values(tried._replace(when=template.when), _with_empty_lists(values))
        except TemplateError as error:
            raise TemplateError(str(error), f"tried on a sample {name} event") from None


def _with_item(template: Template, values: Json) -> Json:
    return values | {"item": next(iter(request.items_of(template, values)), None)} if template.for_each else values


def _with_empty_lists(values: Json) -> Json:
    message: Json = {key: [] if isinstance(value, list) else value for key, value in values.get("message", {}).items()}
    return values | {"message": message, "files": []}


def _check_names(place: str, template: str, samples: list[Json]) -> None:
    """Rendering would miss what is in a branch that the sample does not take."""
    for name in _FILTER.findall(_QUOTED.sub("", " ".join(TAG.findall(template)))):
        try:
            engine.render(place, f"{{{{ 1 | {name} }}}}", {})
        except TemplateError as error:
            if "unknown filter" in str(error):
                raise TemplateError(
                    place, f"at character {template.find(name) + 1}: there is no filter `{name}`"
                ) from None
    for name in sorted(engine.names_in(template)):
        if name.partition(".")[0] not in _FUNCTIONS and all(remedies := [_remedy(name, values) for values in samples]):
            at = template.find(name) + 1 or 1
            raise TemplateError(place, f"at character {at}: there is no `{name}`. {remedies[0]}")


def _remedy(name: str, values: object) -> str | None:
    """None if the name exists."""
    for step in name.split("."):
        if isinstance(values, list) and step.isidentifier():
            return f"`{name.partition(f'.{step}')[0]}` is a list. Take its first item with [0], or use a for loop"
        if not isinstance(values, dict):
            return None
        if step not in values:
            if name.startswith(f"message.{step}") and step in (*get_args(Included), "raw") and "subject" in values:
                return f'Add "{step}" to include'
            nearest = difflib.get_close_matches(step, list(values), 1)
            return f"Did you mean `{nearest[0]}`?" if nearest else f"There are: {', '.join(values)}"
        values = values[step]
    return None
