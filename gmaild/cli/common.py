"""Options and output that several commands share."""

from __future__ import annotations

import functools
import json
import sys
import time
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gmaild.errors import ConfigError

if TYPE_CHECKING:
    from gmaild.config import Config

LOCAL_CONFIG, SYSTEM_CONFIG = Path("config.toml"), Path("/etc/gmaild/config.toml")
FILE = click.Path(dir_okay=False, path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask first. A script needs this.")


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    shard: int | None

    def load(self) -> Config:
        from gmaild.admin.check import load

        return load(self.path, self.shard)

    def load_checked(self, **options: bool) -> Config:
        from gmaild.admin.check import load_checked

        return load_checked(self.path, self.shard, **options)


async def ask_daemon(file: ConfigFile, method: str, *path: str, body: object = None, **query: Any) -> Any:
    from gmaild.admin.api_client import connect, route

    async with connect(file.load()) as daemon:
        return await daemon.send(method, route(*path), body, **query)


def confirm(yes: bool, question: str) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.UsageError("nothing was done, since there is no terminal to ask on. Add --yes.")
    click.confirm(question, abort=True, err=True)


def run_async(work: Coroutine[Any, Any, None]) -> None:
    import uvloop

    uvloop.run(work)


def with_config(command: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    """Adds --config and --shard, and runs the command on uvloop with a ConfigFile as its first argument."""

    @click.option(
        "--config", type=FILE, envvar="GMAILD_CONFIG", help=f"Default: ./{LOCAL_CONFIG}, then {SYSTEM_CONFIG}."
    )
    @click.option(
        "--shard", type=click.IntRange(0), envvar="GMAILD_SHARD", metavar="N", help="In place of shard.index."
    )
    @functools.wraps(command)
    def run(config: Path | None, shard: int | None, **options: Any) -> None:
        path = config or (SYSTEM_CONFIG if not LOCAL_CONFIG.exists() and SYSTEM_CONFIG.exists() else LOCAL_CONFIG)
        if not config and not path.exists():
            raise ConfigError(f"there is no ./{path} or {SYSTEM_CONFIG}. Give --config, or run `gmaild init`.")
        run_async(command(ConfigFile(path, shard), **options))

    return run


class Seconds(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        from gmaild.config.values import Duration

        try:
            return float(Duration.parse(f"{value}s" if str(value)[-1:].isdigit() else value))
        except ValueError as error:
            self.fail(str(error))


class LogPosition(click.ParamType[int]):
    """A point in the event log. Since a seq is a time in microseconds, a time will do."""

    name = "position"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        from gmaild.config.values import Duration

        if value.isdecimal() and (value == "0" or len(value) == 16):
            return int(value)
        try:
            when = datetime.fromisoformat(value)
            return max(int((when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp() * 1e6) - 1, 0)
        except ValueError:
            pass
        try:
            return max(int((time.time() - Duration.parse(value)) * 1e6), 0)
        except ValueError:
            self.fail("expected an event's seq, 0, a time such as 2026-12-25T09:00Z, or an age such as 10m")


def echo_json(value: object, indent: int | None = 2) -> None:
    click.echo(json.dumps(value, indent=indent))


def echo_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(len(click.unstyle(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        padded = (cell + " " * (width - len(click.unstyle(cell))) for cell, width in zip(row, widths, strict=True))
        click.echo("  ".join(padded).rstrip())
