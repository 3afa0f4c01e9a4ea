"""Settings on the command line, as SETTING=VALUE."""

import json
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

HELP = """\b
Write each setting as in the config file, or in these forms:
  mailboxes=a@acme.com,tag:sales   a list
  headers='{"X-Team": "sales"}'    a table, as JSON
  headers.X-Team=sales             one entry of a table
  body=@ticket.json                a table, from a JSON or TOML file
  query=                           back to the default"""
_LISTS = ("labels", "tags", "events", "mailboxes", "include", "types", "followup.start_over_on")
_TABLES = ("headers", "options", "body", "followup", "followup.body", "oauth")
_TYPED = ("once_per_mail", "full_text")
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
    if key in _TABLES:
        return _inner_table(key, text)
    if key in _TYPED or (key in (*_LISTS, "secret") and text.startswith("[")):
        with suppress(ValueError):
            return json.loads(text)
    return [item.strip() for item in text.split(",")] if key in _LISTS else text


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
