"""Settings on the command line, as SETTING=VALUE."""

import json
import tomllib
from contextlib import suppress
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import click

HELP = """\b
Write each setting as in the config file, or in these forms:
  mailboxes=a@acme.com,tag:sales   a list
  headers='{"X-Team": "sales"}'    a table, as JSON
  headers.X-Team=sales             one entry of a table
  body=@ticket.json                a table, from a JSON or TOML file
  query=                           back to the default"""
settings_argument = click.argument("settings", nargs=-1, metavar="[SETTING=VALUE]...")


def table_of(settings: tuple[str, ...], credentials: Path | None = None) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise click.UsageError(
                f"write each setting as SETTING=VALUE, such as tags=sales,emea. This is not: {key[:40]}"
            )
        *outer, name = key.split(".")
        inner = table
        for step in outer:
            if not isinstance(inner := inner.setdefault(step, {}), dict):
                raise click.UsageError(f"{key}: {step} is not a table.")
        inner[name] = _value(key, value) if value else None
    if credentials:
        import msgspec

        from gmaild.google.credentials import read_user_grant

        table["credentials"] = msgspec.to_builtins(read_user_grant(credentials))
    return table


def _value(key: str, text: str) -> object:
    forms = _forms_of(key)
    if dict in forms or (forms == {list} and text.startswith("@")):
        return _inner_table(key, text)
    if bool in forms or (list in forms and text.startswith("[")):
        with suppress(ValueError):
            return json.loads(text)
    return [item.strip() for item in text.split(",")] if forms == {list} else text


def _forms_of(key: str) -> set[type]:
    """Finds whether a setting is a table, a list, a flag or text, in whichever tables have it."""
    from gmaild.config import schema
    from gmaild.delivery.kinds import KINDS

    kinds: list[Any] = [*KINDS, schema.Mailbox]
    for name in key.split("."):
        hints = (get_type_hints(kind).get(name) for kind in kinds if _is_table(kind))
        kinds = [option for hint in hints if hint for option in _options(hint)]
    return {dict if _is_table(kind) else kind if kind in (dict, list, bool) else str for kind in kinds}


def _options(hint: Any) -> list[Any]:
    if get_origin(hint) in (Union, UnionType):
        return [option for one in get_args(hint) if one is not NoneType for option in _options(one)]
    return [get_origin(hint) or hint]


def _is_table(kind: Any) -> bool:
    return hasattr(kind, "__struct_fields__")


def _inner_table(key: str, text: str) -> object:
    from gmaild.config.reader import read_text

    is_file = text.startswith("@")
    written = read_text(Path(text[1:]).expanduser()) if is_file else text
    try:
        return json.loads(
            json.dumps(tomllib.loads(written), default=str) if is_file and text.lower().endswith(".toml") else written
        )
    except (ValueError, RecursionError) as error:
        forms = f"""{key}='{{"name": "value"}}', {key}.name=value, or {key}=@FILE with a .json or .toml file"""
        raise click.UsageError(f"{key} is not a table ({error}). Write {forms}.") from None
