"""mailbox, destination, key, connect-link and audit: what can be made and changed while the daemon runs."""

import sys
from pathlib import Path
from typing import Any

import click

from gmaild.cli.common import (
    FILE,
    ConfigFile,
    ask_daemon,
    confirm,
    echo_json,
    echo_table,
    json_option,
    with_config,
    yes_option,
)
from gmaild.cli.settings import HELP, settings_argument, table_of
from gmaild.runtime.terminal import counted, printable

credentials_option = click.option(
    "--credentials",
    type=FILE,
    help="The user's own consent, as an authorized_user JSON file. Default: domain-wide delegation.",
)


async def _change(file: ConfigFile, collection: str, name: str, table: dict[str, Any]) -> None:
    if not table:
        raise click.UsageError("say what to change, as SETTING=VALUE.")
    _echo_warnings(await ask_daemon(file, "PATCH", collection, name, body=table))
    click.echo(f"{name} is changed.")


def _echo_warnings(reply: dict[str, Any]) -> None:
    for warning in reply.get("warnings", ()):
        click.echo(f"warning: {warning}", err=True)


@click.group(epilog="Example: gmaild mailbox add sales@acme.com tags=sales labels=INBOX,SENT")
def mailbox() -> None:
    """Add, change or delete a mailbox that is not in the config file."""


@mailbox.command("add", epilog="Example: gmaild mailbox add sales@acme.com tags=sales backfill=90d")
@click.argument("address")
@settings_argument
@credentials_option
@with_config
async def add_mailbox(file: ConfigFile, address: str, settings: tuple[str, ...], credentials: Path | None) -> None:
    """Add a mailbox, with the settings of a [[mailbox]] table."""
    added = await ask_daemon(file, "POST", "mailboxes", body=table_of(settings, credentials) | {"address": address})
    click.echo(f"{added['address']} is added. `gmaild status` shows when it is live.")


@mailbox.command("change", epilog="Example: gmaild mailbox change sales@acme.com tags=sales,emea")
@click.argument("address")
@settings_argument
@credentials_option
@with_config
async def change_mailbox(file: ConfigFile, address: str, settings: tuple[str, ...], credentials: Path | None) -> None:
    """Change a mailbox's settings. SETTING= restores a default."""
    await _change(file, "mailboxes", address, table_of(settings, credentials))


@mailbox.command("delete", epilog="Example: gmaild mailbox delete leaver@acme.com")
@click.argument("address")
@click.option("--keep-grant", is_flag=True, help="Do not revoke the access that its owner gave by a link.")
@yes_option
@with_config
async def delete_mailbox(file: ConfigFile, address: str, keep_grant: bool, yes: bool) -> None:
    """Stop syncing a mailbox, and erase its mail and credentials."""
    confirm(yes, f"Delete {address}, with all its stored mail and events?")
    deleted = await ask_daemon(file, "DELETE", "mailboxes", address, revoke="false" if keep_grant else None)
    click.echo(f"{deleted['address']} is deleted.")


@click.group(epilog="Example: gmaild destination add crm url=https://crm.example.com/mail mailboxes=tag:sales")
def destination() -> None:
    """List, add, change, test or delete destinations."""


@destination.command("list", epilog="Example: gmaild destination list --json")
@json_option
@with_config
async def list_destinations(file: ConfigFile, as_json: bool) -> None:
    """Show each destination's backlog, and what holds it up."""
    reply = await ask_daemon(file, "GET", "destinations")
    if as_json:
        return echo_json(reply)
    rows = [("NAME", "KIND", "FROM", "BACKLOG", "DEAD", "STATE")]
    for one in reply["destinations"]:
        state = [f"{one['stuck']['id']} is stuck: {one['error']}"] if one["stuck"] else [one["error"]]
        state += [f"refused {one['dead_letters']}: see `gmaild dead-letters`"] if one["dead_letters"] else []
        state += [f"{one['withheld']} withheld: their mailbox is not in its mailboxes"] if one["withheld"] else []
        state += [f"stored mail {one['replay']['done']}/{one['replay']['total']}"] if one["replay"] else []
        counts = str(one["backlog"]), str(one["dead_letters"])
        rows.append((one["name"], one["kind"], one["source"], *counts, "; ".join(filter(None, state)) or "ok"))
    return echo_table(rows)


@destination.command(
    "add", epilog=f"{HELP}\n\nExample: gmaild destination add crm url=https://crm.example.com/mail include=reply_text"
)
@click.argument("name")
@settings_argument
@with_config
async def add_destination(file: ConfigFile, name: str, settings: tuple[str, ...]) -> None:
    """Add a destination.

    It is a webhook, with the settings of a [[webhook]] table, unless you give kind=publish, archive or database."""
    added = await ask_daemon(file, "POST", "destinations", body=table_of(settings) | {"name": name})
    _echo_warnings(added)
    secret = f" Its secret, shown only this once:\n{added['secret']}" if added["secret"] else ""
    click.echo(f"{added['name']} is added.{secret}")


@destination.command("change", epilog=f"{HELP}\n\nExample: gmaild destination change crm query='-is:internal'")
@click.argument("name")
@settings_argument
@with_config
async def change_destination(file: ConfigFile, name: str, settings: tuple[str, ...]) -> None:
    """Change a destination's settings. Its backlog stays."""
    await _change(file, "destinations", name, table_of(settings))


@destination.command("delete", epilog="Example: gmaild destination delete crm")
@click.argument("name")
@yes_option
@with_config
async def delete_destination(file: ConfigFile, name: str, yes: bool) -> None:
    """Delete a destination, with its backlog and its dead letters."""
    confirm(yes, f"Delete {name}, with its backlog and its dead letters?")
    click.echo(f"{(await ask_daemon(file, 'DELETE', 'destinations', name))['name']} is deleted.")


@destination.command("test", epilog="Example: gmaild destination test crm")
@click.argument("name")
@click.option("--dry-run", is_flag=True, help="Print the request that its templates make, and send nothing.")
@json_option
@with_config
async def test_destination(file: ConfigFile, name: str, dry_run: bool, as_json: bool) -> None:
    """Send a made-up event now. Exits 1 if it was not accepted."""
    attempt = await ask_daemon(file, "POST", "destinations", name, "test", dry_run="true" if dry_run else None)
    if as_json:
        echo_json(attempt)
    else:
        if request := attempt["request"]:
            _echo_requests(request, with_possible=dry_run)
        if dry_run:
            click.echo(attempt["error"] or f"Nothing was sent{'' if request else ', and it has no template to show'}.")
        else:
            _echo_attempts([attempt])
    if attempt["error"]:
        raise SystemExit(1)


def _echo_requests(request: dict[str, Any], *, with_possible: bool) -> None:
    shown = [*(("Before: ", one) for one in request.get("before", ())), ("", request)]
    if with_possible and "followup" in request:
        shown.append(("Or, for a later mail of the conversation: ", request["followup"]))
    for heading, one in (*shown, *(("After: ", one) for one in request.get("after", ()))):
        if with_possible or not one.get("when"):
            condition = f", only if {one['when']}" if one.get("when") else ""
            click.echo(f"{heading}{one['method']} {one['url']}{condition}")
            if one["body"] is not None:
                echo_json(one["body"])


@destination.command("attempts", epilog="Example: gmaild destination attempts crm --failed")
@click.argument("name")
@click.option("--failed", is_flag=True, help="Only those that failed.")
@click.option("--limit", type=click.IntRange(1, 500), default=20, show_default=True, help="The most to show.")
@json_option
@with_config
async def list_attempts(file: ConfigFile, name: str, failed: bool, limit: int, as_json: bool) -> None:
    """Show the latest attempts, with what the receiver said."""
    reply = await ask_daemon(
        file, "GET", "destinations", name, "attempts", failed="true" if failed else None, limit=limit
    )
    echo_json(reply) if as_json else _echo_attempts(reply["attempts"])


def _echo_attempts(attempts: list[dict[str, Any]]) -> None:
    for one in attempts:
        step = f"  {one['step']}" if one["step"] else ""
        click.echo(f"{one['at']}  {one['event_id']}{step}  {one['duration_ms']} ms  {one['error'] or 'accepted'}")
        if one["response"]:
            click.echo(f"    {printable(one['response'])}")
    if not attempts:
        click.echo("There are no attempts.")


@destination.command("retry", epilog="Example: gmaild destination retry crm")
@click.argument("name")
@with_config
async def retry_destination(file: ConfigFile, name: str) -> None:
    """Retry a destination's backlog now, without waiting."""
    status = await ask_daemon(file, "POST", "destinations", name, "retry")
    click.echo(f"{name}: {counted(status['backlog'], 'event is', 'events are')} being tried.")


@destination.command("take-over", epilog="Example: gmaild destination take-over reports")
@click.argument("name")
@yes_option
@with_config
async def take_over_destination(file: ConfigFile, name: str, yes: bool) -> None:
    """Take over a PostgreSQL table that another store wrote."""
    confirm(yes, f"Delete the rows in {name} of all mail that this store does not have?")
    await ask_daemon(file, "POST", "destinations", name, "take-over")
    click.echo(f"{name}: the table is now being made equal to this store.")


@click.group(epilog="Example: gmaild key add crm tag:sales")
def key() -> None:
    """List, make or revoke read-only API keys."""


@key.command("list", epilog="Example: gmaild key list")
@json_option
@with_config
async def list_keys(file: ConfigFile, as_json: bool) -> None:
    """Show each API key and what it may read."""
    reply = await ask_daemon(file, "GET", "keys")
    rows = [
        (one["name"], one["source"], ", ".join(one["mailboxes"]), one["query"], (one["expires_at"] or "never")[:16])
        for one in reply["keys"]
    ]
    echo_json(reply) if as_json else echo_table([("NAME", "FROM", "MAILBOXES", "QUERY", "EXPIRES"), *rows])


@key.command("add", epilog="Example: gmaild key add legal '*@acme.com'")
@click.argument("name")
@click.argument("mailboxes", nargs=-1, required=True)
@click.option("--query", help="The API key sees only mail that matches this filter.")
@click.option("--expires-in", metavar="TIME", help="How long the API key works, such as 30d. Default: for ever.")
@with_config
async def add_key(file: ConfigFile, name: str, mailboxes: tuple[str, ...], **limits: str | None) -> None:
    """Make an API key for some addresses, patterns or tags.

    Its token is printed only this once."""
    given = {limit: value for limit, value in limits.items() if value}
    added = await ask_daemon(file, "POST", "keys", body={"name": name, "mailboxes": mailboxes} | given)
    click.echo(added["token"])
    if added["expires_at"] and sys.stdout.isatty():  # "6m" is six minutes
        click.echo(f"It expires at {added['expires_at'][:16].replace('T', ' ')} UTC.", err=True)
    _echo_warnings(added)


@key.command("delete", epilog="Example: gmaild key delete legal")
@click.argument("name")
@with_config
async def delete_key(file: ConfigFile, name: str) -> None:
    """Revoke an API key."""
    click.echo(f"{(await ask_daemon(file, 'DELETE', 'keys', name))['name']} is revoked.")


@click.command("connect-link", epilog="Example: gmaild connect-link --tag customer-17")
@click.option("--address", help="The only account that may use it.")
@click.option("--tag", "tags", multiple=True, help="A tag for the new mailbox. Repeatable.")
@click.option("--return-url", help="Where to send the person afterwards.")
@click.option("--expires-in", metavar="TIME", help="How long the link works. Default: 7d.")
@click.option("--list", "lists", is_flag=True, help="List the links that can still be used, and make none.")
@click.option("--withdraw", metavar="ID", help="Withdraw the link with this ID, and make none.")
@with_config
async def connect_link(file: ConfigFile, lists: bool, withdraw: str | None, **given: Any) -> None:
    """Make a link with which someone can connect their mailbox, once."""
    if lists + bool(withdraw) + any(given.values()) > 1:
        raise click.UsageError("--list and --withdraw take no other option.")
    if withdraw:
        await ask_daemon(file, "DELETE", "connect-links", withdraw)
        return click.echo(f"The link {withdraw} is withdrawn.")
    if lists:
        found = (await ask_daemon(file, "GET", "connect-links"))["links"]
        rows = [(one["id"], one["address"] or "anyone", ",".join(one["tags"]), one["expires_at"]) for one in found]
        return echo_table([("ID", "FOR", "TAGS", "EXPIRES"), *rows]) if rows else click.echo("No link is open.")
    link = await ask_daemon(file, "POST", "connect-links", body={name: value for name, value in given.items() if value})
    return click.echo(link["url"])


@click.command(epilog="Example: gmaild audit --key legal")
@click.option("--key", "key_name", metavar="NAME", help="Only what this API key did.")
@click.option("--mailbox", "address", metavar="ADDRESS", help="Only what concerns this mailbox.")
@click.option("--message", metavar="ID", help="Only what concerns this message.")
@click.option("--destination", metavar="NAME", help="Only what was done to this destination.")
@click.option(
    "--action", metavar="ACTION", help="Only this action, such as message.read, or all of one kind, such as key."
)
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="The most to show.")
@json_option
@with_config
async def audit(
    file: ConfigFile, key_name: str | None, address: str | None, limit: int, as_json: bool, **wanted: str | None
) -> None:
    """Show who read, searched, exported or changed what, newest first."""
    entries: list[dict[str, Any]] = []
    while len(entries) < limit:
        query = wanted | {"key": key_name, "mailbox": address, "before": entries[-1]["id"] if entries else None}
        page = await ask_daemon(file, "GET", "audit", limit=min(limit - len(entries), 500), **query)
        if not page["entries"]:
            break
        entries += page["entries"]
    rows = [(one["at"], one["key"], one["action"], _target(one)) for one in entries]
    if as_json:
        return echo_json({"entries": entries})
    return echo_table([("AT", "KEY", "ACTION", "TARGET"), *rows]) if rows else click.echo("No entry matches.")


def _target(entry: dict[str, Any]) -> str:
    return printable(entry["target"]) + (f" ({', '.join(entry['changed'])})" if entry["changed"] else "")


COMMANDS = [mailbox, connect_link, destination, key, audit]
