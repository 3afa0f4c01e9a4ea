"""Marks the keys that hold secrets. The mark alone gives a key its `_file` form, encrypts it, and hides it."""

from collections.abc import Callable
from functools import cache

from msgspec import Meta, Struct, inspect, structs

Parse = Callable[[str], object]


def secret(parse_file: Parse = str) -> Meta:
    """For `Annotated`. `parse_file` makes the key's value from the text of its file."""
    return Meta(extra={"parse_file": parse_file})


SECRET = secret()


@cache
def marked_keys(table: type) -> dict[str, Parse]:
    return {
        field.name: field.type.extra["parse_file"]
        for field in _fields(table)
        if isinstance(field.type, inspect.Metadata) and field.type.extra
    }


@cache
def keys_to_hide(table: type) -> frozenset[str]:
    """The marked keys, and those whose value is a table that has one."""
    inner = {field.name: plain(field.type) for field in _fields(table)}
    inner = {
        name: plain(kind.item_type) if isinstance(kind, inspect.ListType) else kind for name, kind in inner.items()
    }
    nested = {name for name, kind in inner.items() if isinstance(kind, inspect.StructType) and keys_to_hide(kind.cls)}
    return frozenset(nested.union(marked_keys(table)))


def without_secrets(table: Struct) -> dict[str, object]:
    """The keys that have a value and are no secret, in inner tables too."""
    on_by_default = {field.name for field in structs.fields(table) if field.default is True}
    chosen = {
        name: value
        for name, value in structs.asdict(table).items()
        if (value or name in on_by_default) and name not in marked_keys(type(table))
    }
    written = {field.name: field.encode_name for field in structs.fields(table)}
    return {written[name]: _shown(value) for name, value in chosen.items()}


def _shown(value: object) -> object:
    if isinstance(value, list):
        return list(map(_shown, value))
    return without_secrets(value) if isinstance(value, Struct) else value


def plain(kind: inspect.Type) -> inspect.Type:
    """Without its marks, and of a union its first member."""
    while isinstance(kind, inspect.Metadata | inspect.UnionType):
        kind = kind.type if isinstance(kind, inspect.Metadata) else kind.types[0]
    return kind


def _fields(table: type) -> tuple[inspect.Field, ...]:
    described = inspect.type_info(table)
    return described.fields if isinstance(described, inspect.StructType) else ()
