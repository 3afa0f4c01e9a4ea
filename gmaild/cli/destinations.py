"""dead-letters, skip and replay."""

import click

from gmaild.cli.common import ConfigFile, LogPosition, echo_json, json_option, with_config
from gmaild.terminal import event_line


@click.command("dead-letters", epilog="Example: gmaild dead-letters helpdesk --resend")
@click.argument("destination", required=False)
@click.option("--resend", "action", flag_value="resend", help="Put them back in line.")
@click.option("--discard", "action", flag_value="discard", help="Give up on them.")
@click.option("--seq", type=click.IntRange(0), help="With --resend or --discard: only this one.")
@json_option
@with_config
async def dead_letters(
    file: ConfigFile, destination: str | None, action: str | None, seq: int | None, as_json: bool
) -> None:
    """List, resend or discard the events that a destination refused."""
    from gmaild.admin.api_client import connect, route

    if action == "discard" and not destination:
        raise click.UsageError("--discard needs the name of a destination.")
    config = file.load()
    async with connect(config) as daemon:
        for name in [destination] if destination else [item.name for item in config.destinations]:
            if action:
                count = (await daemon.post(route("destinations", name, "dead-letters", action), seq=seq))["count"]
                click.echo(f"{name}: {count} {'put back in line' if action == 'resend' else 'discarded'}")
                continue
            after = 0
            while page := (await daemon.get(route("destinations", name, "dead-letters"), after=after))["dead_letters"]:
                for letter in page:
                    after = letter["event"]["seq"]
                    if as_json:
                        echo_json({"destination": name} | letter, indent=None)
                    else:
                        click.echo(f"{name}  {after}  {letter['error']}\n  {event_line(letter['event'])}")
            if not after and not as_json:
                click.echo(f"{name} has no dead letters")


@click.command(epilog="Example: gmaild replay helpdesk --after 2026-12-24T08:00Z")
@click.argument("destination")
@click.option(
    "--after", type=LogPosition(), required=True, help="A seq, a time, an age such as 2h, or 0 for all that is kept."
)
@with_config
async def replay(file: ConfigFile, destination: str, after: int) -> None:
    """Send a destination its events again."""
    from gmaild.admin.api_client import connect, route

    async with connect(file.load()) as daemon:
        count = (await daemon.post(route("destinations", destination, "replay"), after=after))["count"]
    click.echo(f"{destination}: {count} events are in line to be sent again")


@click.command(epilog="Example: gmaild skip helpdesk")
@click.argument("destination")
@with_config
async def skip(file: ConfigFile, destination: str) -> None:
    """Make dead letters of the events that hold a destination up."""
    from gmaild.admin.api_client import connect, route

    async with connect(file.load()) as daemon:
        count = (await daemon.post(route("destinations", destination, "skip")))["count"]
    click.echo(f"{destination}: {count} set aside as dead letters")


COMMANDS = [dead_letters, skip, replay]
