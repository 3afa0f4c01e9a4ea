"""stop, start, resync, let-in, verify and purge."""

import click

from gmaild.cli.common import ConfigFile, ask_daemon, confirm, echo_json, json_option, with_config, yes_option
from gmaild.errors import GmaildError
from gmaild.runtime.terminal import counted


@click.command(epilog="Example: gmaild stop support@acme.com")
@click.argument("address")
@with_config
async def stop(file: ConfigFile, address: str) -> None:
    """End a mailbox's watch and stop syncing it. Its mail stays."""
    mailbox = await ask_daemon(file, "POST", "mailboxes", address, "stop")
    pending = f" Its watch will be ended when Gmail allows: {mailbox['watch_error']}" * bool(
        mailbox["watch_expires_at"]
    )
    click.echo(f"{mailbox['address']} is stopped.{pending}")


@click.command(epilog="Example: gmaild start support@acme.com")
@click.argument("address")
@with_config
async def start(file: ConfigFile, address: str) -> None:
    """Sync a stopped mailbox again, from where it left off."""
    click.echo(f"{(await ask_daemon(file, 'POST', 'mailboxes', address, 'start'))['address']} is started.")


@click.command(epilog="Example: gmaild resync support@acme.com")
@click.argument("address")
@click.option("--accept", is_flag=True, help="Go on even if Gmail has none of the stored mail, which is then erased.")
@with_config
async def resync(file: ConfigFile, address: str, accept: bool) -> None:
    """Compare a mailbox with Gmail, and mend what differs."""
    mailbox = await ask_daemon(file, "POST", "mailboxes", address, "resync", accept="true" if accept else None)
    click.echo(f"{mailbox['address']} is resyncing. `gmaild status` shows when it ends.")


@click.command("let-in", epilog="Example: gmaild let-in support@acme.com 19b4c1f07a2d3e55")
@click.argument("address")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@with_config
async def let_in(file: ConfigFile, address: str, ids: tuple[str, ...]) -> None:
    """Store mail that a never_store rule refused only from doubt."""
    reply = await ask_daemon(file, "POST", "mailboxes", address, "let-in", id=list(ids))
    click.echo(f"{address}: {counted(reply['count'], 'message')} will be fetched and stored.")


@click.command(epilog="Example: gmaild purge leaver@acme.com --yes")
@click.argument("address")
@yes_option
@with_config
async def purge(file: ConfigFile, address: str, yes: bool) -> None:
    """Stop a mailbox, and erase its mail and events. Gmail is untouched."""
    confirm(yes, f"Erase all stored mail and events of {address}, even those not yet delivered?")
    mailbox = await ask_daemon(file, "POST", "mailboxes", address, "purge")
    if mailbox["erasing"]:
        click.echo(f"{mailbox['address']} is stopped, and its mail can no longer be read. It is NOT YET off the disk:")
        click.echo(
            "another program has the database open. It goes within a minute of that closing; see `gmaild status`."
        )
    else:
        click.echo(f"{mailbox['address']} is erased and stopped.")


@click.command(epilog="Example: gmaild verify support@acme.com")
@click.argument("addresses", nargs=-1)
@json_option
@with_config
async def verify(file: ConfigFile, addresses: tuple[str, ...], as_json: bool) -> None:
    """Report how the store differs from Gmail, and how each database differs from the store."""
    import msgspec

    from gmaild.admin.verify import compare_all

    found = []
    async for report in compare_all(file.load(), [address.lower() for address in addresses]):
        found.append(report)
        if not as_json:
            verdict = report.error or ("differs from Gmail" if report.differs else "matches Gmail")
            click.echo(f"{report.address}: {report.stored} stored, {verdict}")
            _echo_ids(report, "missing", "deleted", "relabelled")
            for copy in report.databases:
                click.echo(
                    f"  {copy.name}: {copy.error or ('differs from' if copy.differs else 'matches') + ' the store'}"
                )
                _echo_ids(copy, "missing", "extra", "outdated")
    if as_json:
        echo_json({"mailboxes": msgspec.to_builtins(found)})
    copies = [copy for report in found for copy in report.databases]
    if any(report.error for report in found) or any(copy.error for copy in copies):
        raise GmaildError("not every mailbox could be compared.")
    if any(report.differs for report in found):
        raise GmaildError("the store differs from Gmail. If it still does in a minute, run `gmaild resync ADDRESS`.")
    if any(copy.differs for copy in copies):
        raise GmaildError("a database differs from the store. gmaild is now mending it: verify again in a minute.")


def _echo_ids(report: object, *kinds: str) -> None:
    for kind in kinds:
        if ids := getattr(report, kind):
            click.echo(f"  {kind} ({len(ids)}): {' '.join(ids[:10])}{' …' * (len(ids) > 10)}")


COMMANDS = [stop, start, resync, let_in, verify, purge]
