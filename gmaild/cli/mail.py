"""tail, search and export."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gmaild.cli.common import ConfigFile, LogPosition, Seconds, echo_json, echo_table, json_option, with_config
from gmaild.errors import GmaildError
from gmaild.model import EVENT_TYPES
from gmaild.runtime.terminal import counted, event_line, printable, sender

if TYPE_CHECKING:
    from gmaild.admin.api_client import ApiClient
    from gmaild.config import Config
    from gmaild.store.readers import Readers

LONG_POLL = 30
mailbox_option = click.option(
    "--mailbox", "mailboxes", multiple=True, metavar="ADDRESS", help="Only this mailbox. You can repeat this flag."
)


@click.command(epilog="Example: gmaild tail --query 'subject:code' --after 1m --count 1 --timeout 60s --json")
@click.option("--query", default="", help="Only mail that matches this search.")
@click.option(
    "--type",
    "types",
    type=click.Choice(EVENT_TYPES),
    metavar="TYPE",
    multiple=True,
    help="Only this type. Default: new mail with --query, or else all.",
)
@mailbox_option
@click.option(
    "--after",
    type=LogPosition(),
    help="Start after this: a seq, a time, an age such as 5m, or 0 for all. Default: now.",
)
@click.option("--count", type=click.IntRange(1), help="Stop after this many.")
@click.option("--timeout", type=Seconds(), help="Stop after this long, with status 1 if --count was not reached.")
@click.option("--text", is_flag=True, help="Add each message's text.")
@json_option
@with_config
async def tail(
    file: ConfigFile,
    query: str,
    types: tuple[str, ...],
    mailboxes: tuple[str, ...],
    after: int | None,
    count: int | None,
    timeout: float | None,
    text: bool,
    as_json: bool,
) -> None:
    """Print events as they happen, or wait for one message."""
    import asyncio

    from gmaild.admin.api_client import connect

    filters: dict[str, Any] = {
        "q": query,
        "type": list(types or (["message.added", "message.fetched"] if query else [])),
        "mailbox": list(mailboxes),
    }
    seen, filters["include"] = 0, ["text"] * text
    try:
        async with connect(file.load()) as daemon, asyncio.timeout(timeout):
            async for event in _follow(daemon, after, filters):
                if query and not types and event["data"]["message"]["content"] == "unavailable":
                    continue  # its message.fetched follows
                _echo_event(event, as_json)
                if (seen := seen + 1) == count:
                    return
    except TimeoutError:
        if count:
            raise GmaildError(f"{seen} of {count} came within {timeout:g} s.") from None


async def _follow(daemon: ApiClient, after: int | None, filters: dict[str, Any]) -> AsyncIterator[dict[str, Any]]:
    import asyncio

    from gmaild.admin.api_client import DaemonDown, route

    page = await daemon.get(route("events"), after=after, last=0, **filters)
    while True:
        for event in page.pop("events", ()):
            yield event
        try:
            page = await daemon.get(route("events"), after=page["next_after"], wait=LONG_POLL, **filters)
        except DaemonDown:  # it was there, so it is probably restarting
            await asyncio.sleep(1)


def _echo_event(event: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return echo_json(event, indent=None)
    body = event["data"].get("message", {}).get("text") or ""
    return click.echo("\n".join([event_line(event), *(f"    {printable(line)}" for line in body.splitlines())]))


@click.command(
    epilog="Example: gmaild search from:@vendor.com has:attachment newer_than:30d",
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]},
)
@click.argument("words", nargs=-1, required=True, metavar="QUERY...")
@mailbox_option
@click.option("--limit", type=click.IntRange(1, 10_000), default=25, show_default=True, help="The most to show.")
@json_option
@with_config
async def search(
    file: ConfigFile, words: tuple[str, ...], mailboxes: tuple[str, ...], limit: int, as_json: bool
) -> None:
    """Search stored mail, newest first. Works while the daemon is down."""
    import time

    import msgspec

    from gmaild.mail import query
    from gmaild.store.mail.search import find
    from gmaild.store.readers import open_readers

    for word in words:
        if word.startswith("--"):
            raise click.NoSuchOption(word)
    config, wanted = file.load(), query.as_a_search(query.parse_search(" ".join(words)))
    async with open_readers(config.store.path) as readers:
        page = await readers.read(find, wanted, await _known(config, readers, mailboxes), time.time(), limit)
    found = msgspec.to_builtins(page.messages)
    if as_json:
        return echo_json({"messages": found})
    echo_table(
        [
            (m["received_at"][:16].replace("T", " "), m["mailbox"], m["id"], sender(m), printable(m["subject"], 70))
            for m in found
        ]
    )
    if page.next or not found:
        click.echo("There are more: raise --limit." if found else "Nothing matches.", err=True)
    return None


@click.command(epilog="Example: gmaild export invoices/ --format attachments --query 'from:@vendor.com filename:pdf'")
@click.argument("target", type=click.Path(path_type=Path))
@click.option("--format", "form", type=click.Choice(["mbox", "maildir", "jsonl", "attachments"]), required=True)
@click.option("--query", "text", default="", help="Only mail that matches this search.")
@mailbox_option
@with_config
async def export(file: ConfigFile, target: Path, form: str, text: str, mailboxes: tuple[str, ...]) -> None:
    """Write stored mail to mbox, Maildir, JSON Lines or a folder of files."""
    import time

    from gmaild.admin.api_client import DaemonDown, connect, route
    from gmaild.admin.export import FORMATS
    from gmaild.mail import query
    from gmaild.sandbox.scheduler import Sandbox
    from gmaild.store.mail import bodies, messages
    from gmaild.store.mail.search import oldest_first
    from gmaild.store.readers import open_readers

    if str(target) == "-":
        raise click.UsageError("an export goes to a file or a folder: give its name.")
    config, wanted, written, failures = file.load(), query.parse_search(text), 0, []
    async with open_readers(config.store.path) as readers, connect(config) as daemon, Sandbox() as sandbox:
        chosen = await readers.read(oldest_first, wanted, await _known(config, readers, mailboxes), time.time())
        bar = click.progressbar(
            chosen, label="Exporting", file=sys.stderr, show_pos=True, hidden=not sys.stderr.isatty()
        )
        with FORMATS[form](target, sandbox) as add, bar:
            for _, key in bar:
                if not (stored := await readers.read(messages.with_owner, key)):
                    continue
                message = stored.message
                raw = await readers.read(bodies.raw, message.mailbox, message.id)
                try:
                    if message.content != "full" and form != "jsonl":
                        raw = await daemon.download(route("mailboxes", message.mailbox, "messages", message.id, "raw"))
                    written += await add(message, raw or b"")
                except GmaildError as error:
                    failures.append(f"{message.mailbox}, message {message.id}: {error}")
        with suppress(DaemonDown):
            await daemon.post(route("audit", "exports"), count=written, mailbox=list(mailboxes))
    nothing_new = len(chosen) - written - len(failures)
    click.echo(
        f"Exported {counted(written, 'message')} to {target}."
        + f" {nothing_new} more matched, with nothing new to write." * bool(nothing_new)
    )
    if failures:
        raise GmaildError(f"{len(failures)} more could not be exported whole. The first is {failures[0]}")


async def _known(config: Config, readers: Readers, addresses: tuple[str, ...]) -> list[str] | None:
    from gmaild.store.sync import mailboxes

    asked = [address.lower() for address in addresses]
    for unknown in set(asked) - {row.address for row in await readers.read(mailboxes.load)}:
        raise GmaildError(config.no_such_mailbox(unknown))
    return asked or None


COMMANDS = [tail, search, export]
