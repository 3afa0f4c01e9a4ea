"""status."""

import sys
from datetime import UTC, datetime
from typing import Any

import click

from gmaild.cli.common import ConfigFile, echo_json, echo_table, json_option, with_config
from gmaild.errors import GmaildError
from gmaild.runtime.terminal import counted, printable

Json = dict[str, Any]
_COLOURS = {
    "failed": "red",
    "degraded": "yellow",
    "starting": "yellow",
    "live": "green",
    "stopped": None,
}  # worst first
_PLUGIN = {"ok": (0, "OK"), "degraded": (1, "WARNING"), "failing": (2, "CRITICAL")}
_DOWN = "The daemon is not running. This is what it last stored."
CHECK_TIMEOUT = 8  # within the ten seconds that monitoring systems allow


@click.command(epilog="Example: gmaild status --check")
@click.option(
    "--check", is_flag=True, help="Print one line, and exit 0 if ok, 1 if degraded, 2 if failing or not running."
)
@json_option
@with_config
async def status(file: ConfigFile, check: bool, as_json: bool) -> None:
    """Show each mailbox, problems first. Works while the daemon is down."""
    import msgspec

    from gmaild.admin.api_client import DaemonDown
    from gmaild.store.readers import open_readers
    from gmaild.sync.status import of_database

    if check:
        if as_json:
            raise click.UsageError("give --check or --json, not both.")
        sys.exit(await _check(file))
    config = file.load()
    try:
        body, health = await _ask(file)
    except DaemonDown:
        async with open_readers(config.store.path) as readers:
            body = msgspec.to_builtins(await readers.read(of_database, config))
        health = {"concerns": [{"error": _DOWN}], "notes": []}
        if as_json:
            click.echo(_DOWN, err=True)
    if as_json:
        return echo_json(body)
    if config.shard:
        click.echo(f"This is {config.shard}.\n")
    for problem in _problems(body["mailboxes"], health):
        click.echo(click.style("! ", fg="yellow") + problem + "\n")
    for note in health["notes"]:
        click.echo(f"  {note}\n")
    for one in (mailbox for mailbox in body["mailboxes"] if mailbox["refused_in_doubt"]):
        click.echo(
            f"  {one['address']}: a never_store rule could not be judged on "
            f"{counted(one['refused_in_doubt'], 'message')}, which gmaild has therefore not stored: "
            f"{' '.join(one['refused_in_doubt_ids'])}. Look in Gmail, and to store one, run "
            f"`gmaild let-in {one['address']} ID`.\n"
        )
    worst_first = sorted(body["mailboxes"], key=lambda mailbox: list(_COLOURS).index(_state(mailbox)))
    return echo_table([("MAILBOX", "STATE", "SYNCED", "LAST MAIL", "WATCH LAPSES", "WORK"), *map(_row, worst_first)])


async def _ask(file: ConfigFile) -> tuple[Json, Json]:
    from gmaild.admin.api_client import connect, route

    async with connect(file.load()) as daemon:
        return await daemon.get(route("mailboxes")), await daemon.get(route("health"))


async def _check(file: ConfigFile) -> int:
    import asyncio

    try:
        body, health = await asyncio.wait_for(_ask(file), CHECK_TIMEOUT)
    except (GmaildError, TimeoutError) as error:
        click.echo(f"CRITICAL: {printable(str(error)) or f'gmaild gave no answer in {CHECK_TIMEOUT} s'}")
        return 2
    code, word = _PLUGIN[health["status"]]
    alarming = sorted((one for one in body["mailboxes"] if one["error"]), key=lambda one: one["state"] != "failed")
    is_storage = any(concern["source"] == "storage" for concern in health["concerns"])
    problems = _problems(alarming, {"concerns": []})[:1] * (not is_storage) or _problems([], health)
    counts = ", ".join(f"{count} {state}" for state, count in health["mailboxes"].items() if count) or "no mailboxes"
    click.echo(printable(f"{word}: {counts}" + "".join(f". {problem}" for problem in problems[:1])).replace("|", "/"))
    return code


def _problems(mailboxes: list[Json], health: Json) -> list[str]:
    alike: dict[str, list[str]] = {}
    for one in mailboxes:
        failing = one["fetch_errors"] and f"some mail cannot be fetched yet: {one['fetch_errors'][0]['error']}"
        for text in filter(None, (one["error"] or one["last_error"] or one["watch_error"], one["warning"], failing)):
            alike.setdefault(text, []).append(one["address"])
    named = [f"{first}{f' and {len(more)} more' * bool(more)}: {text}" for text, (first, *more) in alike.items()]
    return [concern["error"] for concern in health["concerns"]] + named


def _state(mailbox: Json) -> str:
    return "degraded" if mailbox["state"] == "live" and mailbox["error"] else str(mailbox["state"])


def _row(mailbox: Json) -> tuple[str, ...]:
    work = (
        ["resyncing"] * mailbox["resyncing"]
        + ["erasing"] * mailbox["erasing"]
        + ["not in the config"] * (not mailbox["configured"])
    )
    if backfill := mailbox["backfill"]:
        work.append(f"backfill {backfill['done']}/{backfill['total']}, {_span(backfill['seconds_left'])} left")
    if waiting := mailbox["fetches_pending"] - (backfill["total"] - backfill["done"] if backfill else 0):
        work.append(f"{waiting} to fetch")
    if mailbox["swept_messages"]:
        work.append(f"{mailbox['swept_messages']} found by sweeps")
    if mailbox["never_stored"]:
        work.append(f"{mailbox['never_stored']} never stored")
    if mailbox["refused_in_doubt"]:
        work.append(f"{mailbox['refused_in_doubt']} refused in doubt")
    times = (_relative(mailbox[field]) for field in ("synced_at", "last_mail_at", "watch_expires_at"))
    return mailbox["address"], click.style(_state(mailbox), fg=_COLOURS[_state(mailbox)]), *times, ", ".join(work)


def _relative(time: str | None) -> str:
    if time is None:
        return "-"
    seconds = (datetime.fromisoformat(time) - datetime.now(UTC)).total_seconds()
    return f"in {_span(seconds)}" if seconds > 0 else f"{_span(-seconds)} ago"


def _span(seconds: float) -> str:
    size, unit = next(
        (size, unit)
        for size, unit in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
        if seconds >= 2 * size or size == 1
    )
    return f"{seconds / size:.0f}{unit}"
