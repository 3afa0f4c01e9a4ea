"""status, stop, start, resync, verify and purge."""

import sys
from datetime import UTC, datetime
from typing import Any

import click

from gmaild.cli.common import ConfigFile, echo_json, echo_table, json_option, with_config
from gmaild.errors import GmaildError

_COLOURS = {
    "failed": "red",
    "degraded": "yellow",
    "starting": "yellow",
    "live": "green",
    "stopped": None,
}  # worst first


@click.command(epilog="Example: gmaild status --json")
@json_option
@with_config
async def status(file: ConfigFile, as_json: bool) -> None:
    """Show each mailbox, problems first. Works while the daemon is down."""
    import msgspec

    from gmaild.admin.api_client import DaemonDown, connect, route
    from gmaild.store.readers import open_readers
    from gmaild.sync.status import of_database

    config = file.load()
    try:
        async with connect(config) as daemon:
            body = await daemon.get(route("mailboxes"))
            concerns = [concern["error"] for concern in (await daemon.get(route("health")))["concerns"]]
    except DaemonDown:
        async with open_readers(config.store.path) as readers:
            body = msgspec.to_builtins(await readers.read(of_database, config))
        concerns = ["The daemon is not running. This is what it last stored."]
        if as_json:
            click.echo(concerns[0], err=True)
    if as_json:
        echo_json(body)
    else:
        if config.shard:
            click.echo(f"This is {config.shard}.\n")
        _echo_status(body["mailboxes"], concerns)


def _echo_status(boxes: list[dict[str, Any]], concerns: list[str]) -> None:
    problems: dict[str, list[str]] = {}
    for box in boxes:
        box["state"] = "degraded" if box["state"] == "live" and box["error"] else box["state"]
        failing = box["fetch_errors"] and f"some mail cannot be fetched yet: {box['fetch_errors'][0]['error']}"
        for text in filter(None, (box["error"] or box["last_error"] or box["watch_error"], box["warning"], failing)):
            problems.setdefault(text, []).append(box["address"])
    for text, addresses in problems.items():
        concerns.append(f"{addresses[0]}{f' and {len(addresses) - 1} more' * (len(addresses) > 1)}: {text}")
    for concern in concerns:
        click.echo(click.style("! ", fg="yellow") + concern + "\n")
    boxes.sort(key=lambda box: list(_COLOURS).index(box["state"]))
    echo_table([("MAILBOX", "STATE", "SYNCED", "LAST MAIL", "WATCH LAPSES", "WORK"), *map(_row, boxes)])


def _row(box: dict[str, Any]) -> tuple[str, ...]:
    work = ["resyncing"] * box["resyncing"] + ["not in the config"] * (not box["configured"])
    if backfill := box["backfill"]:
        work.append(f"backfill {backfill['done']}/{backfill['total']}, {_span(backfill['seconds_left'])} left")
    times = (_relative(box[field]) for field in ("synced_at", "last_mail_at", "watch_expires_at"))
    return box["address"], click.style(box["state"], fg=_COLOURS[box["state"]]), *times, ", ".join(work)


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


async def _ask_daemon(file: ConfigFile, address: str, action: str) -> Any:
    from gmaild.admin.api_client import connect, route

    async with connect(file.load()) as daemon:
        return await daemon.post(route("mailboxes", address, action))


@click.command(epilog="Example: gmaild stop support@acme.com")
@click.argument("address")
@with_config
async def stop(file: ConfigFile, address: str) -> None:
    """End a mailbox's watch and stop syncing it. Its mail stays."""
    box = await _ask_daemon(file, address, "stop")
    pending = f" Its watch will be ended when Gmail allows: {box['watch_error']}" if box["watch_expires_at"] else ""
    click.echo(f"{box['address']} is stopped.{pending}")


@click.command(epilog="Example: gmaild start support@acme.com")
@click.argument("address")
@with_config
async def start(file: ConfigFile, address: str) -> None:
    """Sync a stopped mailbox again, from where it left off."""
    click.echo(f"{(await _ask_daemon(file, address, 'start'))['address']} is started.")


@click.command(epilog="Example: gmaild resync support@acme.com")
@click.argument("address")
@with_config
async def resync(file: ConfigFile, address: str) -> None:
    """Compare a mailbox with Gmail, and mend what differs."""
    click.echo(
        f"{(await _ask_daemon(file, address, 'resync'))['address']} is resyncing. `gmaild status` shows when it ends."
    )


@click.command(epilog="Example: gmaild purge leaver@acme.com --yes")
@click.argument("address")
@click.option("--yes", is_flag=True, help="Do not ask first on a terminal.")
@with_config
async def purge(file: ConfigFile, address: str, yes: bool) -> None:
    """Stop a mailbox, and erase its mail and events. Gmail is untouched."""
    if not yes and sys.stdin.isatty():
        click.confirm(f"Erase all stored mail and events of {address}, even those not yet delivered?", abort=True)
    click.echo(f"{(await _ask_daemon(file, address, 'purge'))['address']} is erased and stopped.")


@click.command(epilog="Example: gmaild verify support@acme.com")
@click.argument("addresses", nargs=-1)
@json_option
@with_config
async def verify(file: ConfigFile, addresses: tuple[str, ...], as_json: bool) -> None:
    """Report how the store differs from Gmail, and change nothing."""
    import msgspec

    from gmaild.admin.verify import compare_all

    found = []
    async for report in compare_all(file.load(), [address.lower() for address in addresses]):
        found.append(report)
        if not as_json:
            verdict = report.error or ("differs from Gmail" if report.differs else "matches Gmail")
            click.echo(f"{report.address}: {report.stored} stored, {verdict}")
            for kind in ("missing", "deleted", "relabelled"):
                if ids := getattr(report, kind):
                    click.echo(f"  {kind} ({len(ids)}): {' '.join(ids[:10])}{' …' * (len(ids) > 10)}")
    if as_json:
        echo_json({"mailboxes": msgspec.to_builtins(found)})
    if any(report.error for report in found):
        raise GmaildError("not every mailbox could be compared.")
    if any(report.differs for report in found):
        raise GmaildError("the store differs from Gmail. If it still does in a minute, run `gmaild resync ADDRESS`.")


COMMANDS = [status, stop, start, resync, verify, purge]
