"""Renders one Jinja template. Values go in as read-only views of JSON, so a template can reach nothing else."""

import html
import re
import string
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import msgspec

if TYPE_CHECKING:
    import minijinja

FUEL = 500_000  # of the engine's steps, for one template. Printing a megabyte takes about 16,000
_NAME_BYTES = f"{string.ascii_letters}{string.digits}_.".encode()
MAX_SEARCHED = 200_000  # characters, by `regex`. The worker's limit on CPU bounds the rest
_EQUALS_NONE = re.compile(r"([=!])= ?[Nn]one\b")
TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_KINDS = {"OutOfFuel": "it takes too many steps", "UndefinedError": "there is no such value"}

Json = dict[str, Any]


class TemplateError(Exception):
    """Its text quotes the template, and never a value."""

    def __init__(self, place: str, problem: str) -> None:
        super().__init__(f"{place}: {problem}")


class _Object(dict[str, object]):
    """Hides a dict's own methods, which a template could otherwise call, and which would stand in for a missing key."""

    def __getattribute__(self, name: str) -> object:
        if name not in ("__class__", "items"):  # the engine itself needs these
            raise AttributeError(name)
        return dict.__getattribute__(self, name)

    def __str__(self) -> str:
        return as_text(self)


@Mapping.register
class _Null:
    """It prints as nothing, and so does every field of it: `message.from.address` is safe on mail with no sender."""

    def __getitem__(self, key: str) -> object:
        return self

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0

    def __str__(self) -> str:
        return ""

    def keys(self) -> tuple[str, ...]:
        return ()


_NULL = _Null()


def _view(value: object) -> object:
    if isinstance(value, dict):
        return _Object({key: _view(item) for key, item in value.items()})
    return tuple(map(_view, value)) if isinstance(value, list) else _NULL if value is None else value


def _plain(value: object) -> object:
    match value:
        case None | _Null():
            return None
        case dict():
            return {str(key): _plain(item) for key, item in dict.items(value)}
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


def _default(value: object, otherwise: object = "", if_false: bool = False) -> object:
    plain = _plain(value)
    return otherwise if plain is None or (if_false and not plain) else value


def _regex(value: object, pattern: str) -> object:
    try:
        found = re.search(pattern, as_text(value)[:MAX_SEARCHED])
    except re.error:
        raise ValueError from None
    return _view(found and found[min(len(found.groups()), 1)])


def _date(value: object, form: str = "%Y-%m-%d", zone: str = "UTC") -> object:
    try:
        place = ZoneInfo(zone)
    except (KeyError, OSError):
        raise ValueError from None
    with suppress(ValueError, OverflowError):
        when = datetime.fromisoformat(as_text(value))
        return (when.astimezone(place) if when.tzinfo else when).strftime(form)
    return _NULL


def _indent(value: object, width: int = 4, first: bool = False, blank: bool = False) -> str:
    """Markdown also ends a line at a lone CR, which the engine's own filter does not."""
    lines = enumerate(re.split(r"\r\n?|\n", as_text(value).rstrip("\r\n")))
    return "\n".join(" " * width + line if (line or blank) and (number or first) else line for number, line in lines)


FILTERS: dict[str, Callable[..., object]] = {
    "truncate": _truncate,
    "one_line": lambda value: " ".join(as_text(value).split()),
    "as_html": lambda value: html.escape(as_text(value)).replace("\n", "<br>\n"),
    "code_block": lambda value: _indent(value, 4, first=True),
    "regex": _regex,
    "date": _date,
    "indent": _indent,
    # The engine's own do not know _NULL.
    "default": _default,
    "d": _default,
    "tojson": lambda value: msgspec.json.encode(_plain(value)).decode(),
}
_TESTS: dict[str, Callable[..., bool]] = {
    "none": lambda value: value is None or value is _NULL,
    "containing": lambda value, part: as_text(part) in as_text(value),
}


def render(
    place: str, template: str, values: Json, print_value: Callable[[object], str] = as_text, *, is_strict: bool = False
) -> str:
    """A name that is not there is null, as is the first item of an empty list. Only a check `is_strict` about that."""
    import minijinja  # not at the top: few configs have a template

    template = TAG.sub(lambda tag: _EQUALS_NONE.sub(_as_test, tag[0]), template)
    try:
        return _environment(print_value, is_strict).render_str(
            template, **{name: _view(one) for name, one in values.items()}
        )
    except minijinja.TemplateError as error:
        start, end = error.range or (0, 0)
        start = len(template.encode()[:start].rstrip(_NAME_BYTES))  # the engine leaves out the start of a dotted name
        quoted = template.encode()[start:end].decode(errors="ignore")[:80]
        said = _KINDS.get(error.kind) or re.sub("(?<=.)([A-Z])", r" \1", error.kind).lower()
        said += f" ({error.detail})" if error.kind == "SyntaxError" else ""
        raise TemplateError(place, f"at character {start + 1}, `{quoted}`: {said}") from None
    except (TypeError, ValueError, OverflowError, AttributeError):
        said = "a filter was given the wrong arguments, or a result is not a value"
        remedy = ". truncate takes only a length, as in truncate(255)" * ("truncate" in template)
        raise TemplateError(place, said + remedy) from None


def _as_test(comparison: re.Match[str]) -> str:
    return " is none" if comparison[1] == "=" else " is not none"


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


def _environment(print_value: Callable[[object], str], is_strict: bool = False) -> "minijinja.Environment":
    import minijinja

    environment = minijinja.Environment(
        filters=FILTERS,
        tests=_TESTS,
        finalizer=print_value,
        fuel=FUEL,
        undefined_behavior="strict" if is_strict else "chainable",
        keep_trailing_newline=True,
        pycompat=False,
    )
    environment.remove_global("debug")
    return environment
