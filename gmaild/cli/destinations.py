"""explain, dead-letters, skip and replay."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

import click

from gmaild.cli.common import ConfigFile, LogPosition, ask_daemon, echo_json, echo_table, json_option, with_config
from gmaild.errors import GmaildError
from gmaild.runtime.terminal import counted, event_line, printable

if TYPE_CHECKING:
    from gmaild.admin.api_client import ApiClient


@click.command(epilog="Example: gmaild explain support@acme.com 19b4c1f07a2d3e55")
@click.argument("address")
@click.argument("message_id", metavar="ID")
@json_option
@with_config
async def explain(file: ConfigFile, address: str, message_id: str, as_json: bool) -> None:
    """Say what each destination did with a message, and why.

    `gmaild search` shows the ID of each message."""
    reply = await ask_daemon(file, "GET", "mailboxes", address, "messages", message_id, "deliveries")
    rows = [
        (one["destination"], one["state"], (one["at"] or "")[:19].replace("T", " "), printable(one["reason"]))
        for one in reply["deliveries"]
    ]
    if as_json:
        return echo_json(reply)
    if reply["not_stored"]:
        return click.echo(reply["not_stored"])
    return (
        echo_table([("DESTINATION", "STATE", "AT (UTC)", "REASON"), *rows])
        if rows
        else click.echo("There are no destinations.")
    )


@click.command("dead-letters", epilog="Example: gmaild dead-letters helpdesk --resend")
@click.argument("destination", required=False)
@click.option("--resend", is_flag=True, help="Send the dead letters again.")
@click.option("--discard", is_flag=True, help="Delete the dead letters without sending them.")
@click.option("--seq", type=click.IntRange(0), help="Resend or discard only the event with this seq.")
@click.option(
    "--through", metavar="SEQ", type=click.IntRange(0), help="Resend or discard only the events up to this seq."
)
@json_option
@with_config
async def dead_letters(
    file: ConfigFile,
    destination: str | None,
    resend: bool,
    discard: bool,
    seq: int | None,
    through: int | None,
    as_json: bool,
) -> None:
    """List, resend or discard the events that a destination refused."""
    from gmaild.admin.api_client import connect, route

    if resend and discard:
        raise click.UsageError("give --resend or --discard, not both.")
    if discard and not destination:
        raise click.UsageError("--discard needs the name of a destination.")
    async with connect(file.load()) as daemon:
        names = (
            [destination]
            if destination
            else [one["name"] for one in (await daemon.get(route("destinations")))["destinations"]]
        )
        if not (resend or discard):
            return _echo_letters([letter for name in names async for letter in _letters(daemon, name)], as_json)
        action, done = ("resend", "queued to be sent again") if resend else ("discard", "discarded")
        replies = [
            await daemon.post(route("destinations", name, "dead-letters", action), seq=seq, through=through)
            for name in names
        ]
    count = sum(reply["count"] for reply in replies)
    if seq is not None and not count:
        raise GmaildError(f"no dead letter has the seq {seq}. `gmaild dead-letters` lists them.")
    return echo_json({"count": count}) if as_json else click.echo(f"{counted(count, 'dead letter')} {done}.")


async def _letters(daemon: ApiClient, name: str) -> AsyncIterator[dict[str, Any]]:
    from gmaild.admin.api_client import route

    after = 0
    while page := (await daemon.get(route("destinations", name, "dead-letters"), after=after))["dead_letters"]:
        after = page[-1]["event"]["seq"]
        for letter in page:
            yield {"destination": name} | letter


def _echo_letters(letters: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        return echo_json({"dead_letters": letters})
    lines = (f"{x['destination']}  {x['event']['seq']}  {x['error']}\n  {event_line(x['event'])}" for x in letters)
    return click.echo("\n".join(lines) or "There are no dead letters.")


@click.command(epilog="Example: gmaild replay helpdesk --after 2026-12-24T08:00Z")
@click.argument("destination")
@click.option(
    "--after", type=LogPosition(), help="Send the events after this: a seq, a time, an age such as 2h, or 0 for all."
)
@click.option("--stored", is_flag=True, help="Send the stored mail, oldest first, instead of past events.")
@click.option("--query", default="", help="With --stored: only mail that matches this search.")
@click.option("--dry-run", is_flag=True, help="Only count what would be sent.")
@with_config
async def replay(
    file: ConfigFile, destination: str, after: int | None, stored: bool, query: str, dry_run: bool
) -> None:
    """Send a destination its events again, or the mail that is stored."""
    if stored == (after is not None) or (query and not stored):
        raise click.UsageError("give either --after, or --stored with or without --query.")
    action, asked = ("replay-stored", {"q": query}) if stored else ("replay", {"after": after})
    reply = await ask_daemon(
        file, "POST", "destinations", destination, action, dry_run="true" if dry_run else None, **asked
    )
    amount = counted(reply["count"], "stored message" if stored else "event")
    if dry_run:
        click.echo(f"{destination}: {amount} would be sent. This was a dry run.")
    else:
        click.echo(f"{destination}: {amount} will be sent. `gmaild destination list` shows the progress.")


@click.command(epilog="Example: gmaild skip helpdesk")
@click.argument("destination")
@with_config
async def skip(file: ConfigFile, destination: str) -> None:
    """Make dead letters of the events that hold a destination up."""
    count = (await ask_daemon(file, "POST", "destinations", destination, "skip"))["count"]
    click.echo(f"{destination}: {counted(count, 'event is now a dead letter', 'events are now dead letters')}.")


@click.command(epilog="Example: gmaild service zendesk")
@click.argument("name", required=False)
def service(name: str | None) -> None:
    """List the services that gmaild knows, or print one's requests to adapt."""
    from gmaild.delivery import services

    if name and name not in services.NAMES:
        raise click.UsageError(f"there is no service {name!r}. There are: {', '.join(services.NAMES)}.")
    click.echo(services.text_of(name) if name else "\n".join(services.NAMES))


COMMANDS = [service, explain, dead_letters, skip, replay]
