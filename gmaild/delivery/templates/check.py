"""Finds the mistakes in a webhook's templates before any mail does, by trying them on made-up events."""

import difflib
import re
from collections.abc import Collection
from typing import get_args

from gmaild.delivery import sample
from gmaild.delivery.templates import engine, request
from gmaild.delivery.templates.engine import TAG, Json, TemplateError
from gmaild.delivery.templates.request import Template
from gmaild.model import Included

MAX_STRINGS = 500
_FUNCTIONS = ("range", "dict", "namespace", "cycler", "joiner", "loop")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_SINGLE_BRACES = re.compile(r"\{ ?[a-z_.]+ ?\}")
_FILTER = re.compile(r"\|\s*(\w+)")


def check(templates: list[Template], remember: str | None, types: Collection[str], include: frozenset[str]) -> None:
    """Raises TemplateError."""
    samples = {name: request.values_of(sample.full_event(name, include), b"1") for name in types}
    for template in templates:
        strings = [(f"{template.prefix}url", template.url)]
        request.each_string(f"{template.prefix}body", template.body, lambda *string: strings.append(string))  # noqa: B023
        if len(strings) > MAX_STRINGS:
            raise TemplateError(f"{template.prefix}body", f"it may have {MAX_STRINGS} strings")
        if single := _SINGLE_BRACES.search(TAG.sub("", template.url)):
            raise TemplateError(f"{template.prefix}url", f"write {single[0]} with double braces, as {{{single[0]}}}")
        for place, text in strings:
            _check_names(place, text, list(samples.values()))
        for name, values in samples.items():
            try:
                request.render_values(template, values)
                for place, text in strings:  # this finds a misspelt field of a loop's variable
                    engine.render(place, text, values, is_strict=True)
            except TemplateError as error:
                raise TemplateError(str(error), f"tried on a sample {name} event") from None
    if remember:
        if not TAG.search(remember):
            raise TemplateError("remember", 'it must be a template, in double braces, such as "{{ response.id }}"')
        _check_names("remember", remember, [values | {"response": None} for values in samples.values()])
        engine.evaluate("remember", remember, next(iter(samples.values())) | {"response": None})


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
