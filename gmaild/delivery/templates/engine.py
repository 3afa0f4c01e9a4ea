"""Renders one Jinja template. Values go in as read-only views of JSON, so a template can reach nothing else."""

import html
import re
import string
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    import minijinja

FUEL = 500_000  # of the engine's steps, for one template. Printing a megabyte takes about 16,000
_NAME_BYTES = f"{string.ascii_letters}{string.digits}_.".encode()
_KINDS = {"OutOfFuel": "it takes too many steps", "UndefinedError": "there is no such value"}

Json = dict[str, Any]


class TemplateError(Exception):
    """Its text quotes the template, and never a value."""

    def __init__(self, place: str, problem: str) -> None:
        super().__init__(f"{place}: {problem}")


@Mapping.register
class _Object:
    """A dict's own methods would be callable from a template, and outside its fuel."""

    def __init__(self, fields: Json) -> None:
        self._fields = fields

    def __getitem__(self, key: str) -> object:
        return _view(self._fields[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __str__(self) -> str:
        return as_text(self)

    def keys(self) -> tuple[str, ...]:
        return tuple(self._fields)


class _Null(_Object):
    """It prints as nothing, and so does every field of it: `message.from.address` is safe on mail with no sender."""

    def __getitem__(self, key: str) -> object:
        return self


_NULL = _Null({})


def _view(value: object) -> object:
    if isinstance(value, dict):
        return _Object(value)
    return tuple(map(_view, value)) if isinstance(value, list) else _NULL if value is None else value


def _plain(value: object) -> object:
    match value:
        case None | _Null():
            return None
        case _Object():
            return value._fields
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case bool() | int() | float():
            return value
        case str():
            return str(value)
    raise TypeError


def as_text(value: object) -> str:
    plain = _plain(value)
    return "" if plain is None else plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()


def _truncate(value: object, length: int = 255) -> str:
    text = as_text(value)
    return text if len(text) <= length else text[: max(length - 1, 0)].rstrip() + "…"


def _default(value: object, otherwise: object = "") -> object:
    return otherwise if _plain(value) is None else value


FILTERS: dict[str, Callable[..., object]] = {
    "truncate": _truncate,
    "one_line": lambda value: " ".join(as_text(value).split()),
    "as_html": lambda value: html.escape(as_text(value)).replace("\n", "<br>\n"),
    # The engine's own do not know the views above.
    "default": _default,
    "tojson": lambda value: msgspec.json.encode(_plain(value)).decode(),
}


def render(place: str, template: str, values: Json, print_value: Callable[[object], str] = as_text) -> str:
    import minijinja  # not at the top: few configs have a template

    try:
        return _environment(print_value).render_str(template, **{name: _view(one) for name, one in values.items()})
    except minijinja.TemplateError as error:
        start, end = error.range or (0, 0)
        start = len(template.encode()[:start].rstrip(_NAME_BYTES))  # the engine leaves out the start of a dotted name
        quoted = template.encode()[start:end].decode(errors="ignore")[:80]
        said = _KINDS.get(error.kind) or re.sub("(?<=.)([A-Z])", r" \1", error.kind).lower()
        said += f" ({error.detail})" if error.kind == "SyntaxError" else ""
        raise TemplateError(place, f"at character {start + 1}, `{quoted}`: {said}") from None
    except (TypeError, ValueError, OverflowError):
        said = "a filter was given the wrong arguments, or a result is not a value"
        remedy = ". truncate takes only a length, as in truncate(255)" * ("truncate" in template)
        raise TemplateError(place, said + remedy) from None


def evaluate(place: str, template: str, values: Json) -> object:
    """A template that is one expression keeps its type. Any other gives text."""
    if not (template.startswith("{{") and template.endswith("}}")) or re.search("{[{%#]", template[2:]):
        return render(place, template, values) if "{" in template else template
    printed: list[object] = []

    def keep(value: object) -> str:
        printed.append(_plain(value))
        return ""

    rest = render(place, template, values, keep)
    return as_text(printed[0]) + rest if rest else printed[0]


def names_in(template: str) -> set[str]:
    """Every dotted name that it reads, in any branch. A template that does not parse reads none: rendering says why."""
    import minijinja

    try:
        return _environment(as_text).undeclared_variables_in_str(template, nested=True)
    except minijinja.TemplateError:
        return set()


def _environment(print_value: Callable[[object], str]) -> "minijinja.Environment":
    import minijinja

    environment = minijinja.Environment(
        filters=FILTERS,
        tests={"none": lambda value: value is None or value is _NULL},
        finalizer=print_value,
        fuel=FUEL,
        undefined_behavior="strict",
        keep_trailing_newline=True,
        pycompat=False,
    )
    environment.remove_global("debug")
    return environment
