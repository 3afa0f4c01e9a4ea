"""Reads the config file and the secrets it names. Every error gives the file, the key and the fix."""

import ast
import difflib
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect

from gmaild.config.schema import Config, Destination
from gmaild.config.secret_keys import marked_keys, plain
from gmaild.config.values import EXPECTED_BY_PATTERN
from gmaild.errors import ConfigError

T = TypeVar("T")
MAX_FILE_BYTES = 16 << 20
_VARIABLE = re.compile(r"\$\{[A-Za-z_]\w*(?::?[-?=][^}]*)?\}|(?<!\S)\$[A-Z_][A-Z0-9_]{2,}\Z|\A\$\(.+\)\Z")
_HINTS = {
    "[“”‘’]": 'Use straight quotes ("), not curly ones.',
    "\xa0": "It has no-break spaces, as pasted text often does: type them again.",
}
_TOML_WORDS = {
    "str": "a string in quotes",
    "int": "a whole number",
    "float": "a fraction",
    "bool": "true or false",
    "array": "a list in [brackets]",
    "object": "a table",
}


def load(form: type[Config], path: Path, shard_index: int | None = None, *, may_be_empty: bool = True) -> Config:
    text = unicodedata.normalize("NFC", read_text(path))
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hints = "".join(f" {hint}" for pasted, hint in _HINTS.items() if re.search(pasted, text))
        raise ConfigError(f"{path}: not valid TOML: {error}.{hints} Compare it with config.example.toml.") from None
    if not (document or may_be_empty):
        raise ConfigError(f"{path} is empty, as while it is being written. Reload again once it is whole.")
    folder = path.absolute().parent
    try:
        document.setdefault("store", {})
        _prepare(document, _schema(form), "", folder)
        document["store"].setdefault("path", "gmaild.db")
        _apply_shard(document, shard_index)
        return msgspec.convert(document, form, strict=False, dec_hook=partial(_convert, folder))
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path}: {_explain(str(error))}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def from_json(table: dict[str, Any], kind: type[T]) -> T:
    """One table that came through the API. It is checked as the file's are, and may name no file."""
    try:
        _prepare(table, _schema(cast(type, kind)), "", None)
        return msgspec.convert(table, kind, strict=False, dec_hook=partial(_convert, Path()))
    except msgspec.ValidationError as error:
        raise ConfigError(_explain(str(error), example="")) from None


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        remedy = "Check the path, and who may read it."
        if "CREDENTIALS_DIRECTORY" in os.environ:
            remedy += " A new file in secrets/ needs `systemctl restart`, not a reload."
        raise ConfigError(f"cannot read {path}: {error.strerror}. {remedy}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8. Save it again as UTF-8.") from None
    if len(text) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over {MAX_FILE_BYTES >> 20} MB. Check that it is the right file.")
    return text


def secret_files(config: Config, path: Path) -> list[Path]:
    """The files that hold the secrets of a config: those that it names, and itself if it holds any."""
    return list(_secret_files(config, tomllib.loads(read_text(path)), path))


def _secret_files(value: object, written: Any, path: Path) -> Iterator[Path]:
    if isinstance(value, list):
        for item, written_item in zip(value, written, strict=False):
            yield from _secret_files(item, written_item, path)
    elif isinstance(value, msgspec.Struct):
        for key in marked_keys(type(value)):
            if f"{key}_file" in written:
                yield _resolve(path.absolute().parent, written[f"{key}_file"])
            elif key in written and (not isinstance(value, Destination) or value.is_secret_in_file(key)):
                yield path
        for key in written.keys() & value.__struct_fields__:
            yield from _secret_files(getattr(value, key), written[key], path)


@cache
def _schema(kind: type) -> inspect.Type:
    return inspect.type_info(kind)


def _prepare(value: Any, kind: inspect.Type, where: str, folder: Path | None) -> None:
    """Walks the document beside the schema: refuses unknown keys and choices, and reads each `*_file` secret."""
    match kind := plain(kind):
        case inspect.ListType() if isinstance(value, list):
            for number, item in enumerate(value):
                _prepare(item, kind.item_type, f"{where}[{number}]", folder)
        case inspect.ListType(item_type=inspect.StructType()):
            raise ConfigError(f"{where}: write each as [[{where}]], with double brackets")
        case inspect.LiteralType() if value not in kind.values:
            raise ConfigError(f"{where}: expected one of " + ", ".join(f'"{choice}"' for choice in kind.values))
        case inspect.StructType() if isinstance(value, dict):
            _prepare_table(value, kind, f"{where}." if where else "", folder)
        case inspect.StructType():
            raise ConfigError(f"{where}: expected a table, written as [{where}]")


def _prepare_table(table: dict[str, Any], kind: inspect.StructType, prefix: str, folder: Path | None) -> None:
    fields = {field.encode_name: field.type for field in kind.fields}
    secret_files = {f"{key}_file": key for key in marked_keys(kind.cls)}
    for key in list(table):
        if folder is None and key.endswith("_file"):
            raise ConfigError(f"{prefix}{key}: only the config file may name a file. Give the value itself.")
        if folder and key in secret_files.values() and _names_a_variable(table[key]):
            raise ConfigError(
                f"{prefix}{key}: gmaild expands no variables, so this very text would be the secret. "
                f"Put the value in a file, and name that in {prefix}{key}_file."
            )
        if key in fields:
            _prepare(table[key], fields[key], prefix + key, folder)
        elif folder and (secret := secret_files.get(key)):
            if secret in table:
                raise ConfigError(f"{prefix}{key}: set {secret} or {key}, not both")
            try:
                table[secret] = marked_keys(kind.cls)[secret](read_text(_resolve(folder, table.pop(key))).strip())
            except (ConfigError, ValueError) as error:
                raise ConfigError(f"{prefix}{key}: {error}") from None
        else:
            known = [*fields, *(secret_files if folder else ())]
            if nearest := difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.7):
                raise ConfigError(f'unknown setting "{prefix}{key}". Did you mean "{prefix}{nearest[0]}"?')
            raise ConfigError(f'unknown setting "{prefix}{key}". The settings here are: {", ".join(sorted(known))}.')


def _names_a_variable(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_names_a_variable, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_VARIABLE.search(value))


def _apply_shard(document: dict[str, Any], index: int | None) -> None:
    if "shard" not in document:
        if index is not None:
            raise ConfigError("--shard needs a [shard] table with a count")
        return
    if index is not None:
        document["shard"]["index"] = index
    for table, key in (("store", "path"), ("api", "listen"), ("connect", "listen"), ("connect", "url")):
        if isinstance(value := document.get(table, {}).get(key), str):
            document[table][key] = value.replace("{shard}", str(document["shard"].get("index", 0)))


def _convert(folder: Path, kind: Any, value: object) -> object:
    return _resolve(folder, value) if kind is Path else kind.parse(value)


def _resolve(folder: Path, value: object) -> Path:
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError("expected a path in quotes")
    # LoadCredential hands the service a copy of secrets/NAME under the name secrets_NAME.
    credentials = os.environ.get("CREDENTIALS_DIRECTORY")
    if credentials and (copy := Path(credentials, value.replace("/", "_"))).is_file():
        return copy
    return folder / os.path.expanduser(value)  # noqa: PTH111 (Path.expanduser raises on an unknown user)


def _explain(error: str, example: str = " config.example.toml shows how.") -> str:
    """Puts one of msgspec's messages into the words of a TOML file."""
    problem, _, location = error.partition(" - at `")
    where = location.rpartition("$")[2].strip(".`")
    if missing := re.fullmatch(r"Object missing required field `(\w+)`", problem):
        return f"{where}{'.' * bool(where)}{missing[1]} is missing: add it.{example}"
    if form := re.fullmatch(r"Expected `str` matching regex (.+)", problem):
        problem = f"expected {EXPECTED_BY_PATTERN[ast.literal_eval(form[1])]}"
    elif problem.endswith("of length >= 1"):
        problem = "is empty: fill it in, or leave the setting out"
    elif problem.startswith("Expected"):
        problem = re.sub(r"`(\w+)[^`]*`", lambda kind: _TOML_WORDS.get(kind[1], kind[1]), "e" + problem[1:])
    return f"{where}: {problem}" if where else problem
