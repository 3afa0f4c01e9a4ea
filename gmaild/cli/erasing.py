"""erase."""

from typing import Any

import click

from gmaild.cli.common import (
    ConfigFile,
    ask_daemon,
    confirm,
    echo_json,
    echo_table,
    json_option,
    with_config,
    yes_option,
)
from gmaild.errors import GmaildError
from gmaild.runtime.terminal import counted, printable, sender

PROGRESS_EVERY = 2.0


@click.command(
    context_settings={
        "ignore_unknown_options": True,
        "help_option_names": ["--help"],
    },  # a query may begin with a minus
    epilog="Example: gmaild erase with:pat@example.org --archives --dry-run",
)
@click.argument("words", nargs=-1, metavar="QUERY")
@click.option("--mailbox", "mailboxes", multiple=True, metavar="ADDRESS", help="Only in this mailbox. Repeatable.")
@click.option("--dry-run", is_flag=True, help="Show what matches, and erase nothing.")
@click.option(
    "--archives/--keep-archives", default=None, help="Delete that mail's files from every archive, or keep them."
)
@yes_option
@json_option
@with_config
async def erase(
    file: ConfigFile,
    words: tuple[str, ...],
    mailboxes: tuple[str, ...],
    dry_run: bool,
    archives: bool | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Erase the mail that matches a search, for good. Gmail is untouched."""
    for word in words:
        if word.startswith("--"):
            raise click.NoSuchOption(word)
    if not (text := " ".join(words)).strip():
        raise click.UsageError("give a search, such as with:pat@example.org. An empty one would erase all mail.")
    asked = {"q": text, "mailboxes": mailboxes or None, "archives": archives}
    if dry_run or not yes:
        found = await ask_daemon(file, "POST", "erasures", body=asked | {"dry_run": True})
        echo_json(found) if as_json else _echo_matches(found)
        if dry_run or (found["is_finished"] and not found["messages"] and not found["erased_before"]):
            return
        if archives is None and found["archive_files"]:
            raise click.UsageError("nothing was erased. Add --archives to delete those files too, or --keep-archives.")
        confirm(yes, "Erase them for good?")
    receipt = await _erase_with_progress(file, asked)
    if as_json:
        echo_json(receipt)
    else:
        files = f", and {counted(receipt['archive_files'], 'file')} from archives" if archives else ""
        click.echo(f"Erased {counted(receipt['messages'], 'message')}{files}.")
        _echo_rest(receipt, "It did not reach:")
    if not receipt["is_finished"]:
        raise GmaildError(
            "the erasure is not finished. gmaild goes on trying, and `gmaild status` shows it until then."
        )
    return


async def _erase_with_progress(file: ConfigFile, asked: dict[str, Any]) -> Any:
    import asyncio

    erasing = asyncio.create_task(ask_daemon(file, "POST", "erasures", body=asked))
    while not (await asyncio.wait([erasing], timeout=PROGRESS_EVERY))[0]:
        notes = (await ask_daemon(file, "GET", "health"))["coded_notes"]
        under_way = [note["text"] for note in notes if note["code"] == "erasing"]
        click.echo(under_way[0] if under_way else "Clearing its words from the disk, databases and archives…", err=True)
    return erasing.result()


def _echo_matches(found: dict[str, Any]) -> None:
    click.echo(
        counted(found["messages"], "message matches", "messages match") + (", such as:" if found["messages"] else ".")
    )
    echo_table(
        [
            (f"  {one['received_at'][:10]}", one["mailbox"], sender(one), printable(one["subject"], 60))
            for one in found["examples"]
        ]
    )
    if found["senders"]:
        senders = (f"{printable(address)} {count}" for address, count in found["senders"].items())
        click.echo(f"By sender: {', '.join(senders)}")
    if found["archive_files"]:
        click.echo(f"The archives have {counted(found['archive_files'], 'file')} of that mail.")
    if before := found["erased_before"]:
        click.echo(
            f"The archives may still have the files of {counted(before, 'message')} that this search erased before."
        )
    _echo_rest(found, "Erasing would not reach:")


def _echo_rest(receipt: dict[str, Any], heading: str) -> None:
    if receipt["messages"]:
        click.echo("By mailbox: " + ", ".join(f"{address} {count}" for address, count in receipt["mailboxes"].items()))
    click.echo("\n".join([heading, *(f"  - {sentence}" for sentence in receipt["not_reached"])]))


COMMANDS = [erase]
