"""Arguments in, text out. Commands import what they need when they run, so that --help answers at once."""

import os
import sys

import click

from gmaild import __version__
from gmaild.cli import destinations, erasing, mail, mailboxes, managing, running, setting_up, status, storage
from gmaild.errors import GmaildError

SECTIONS = {
    "Run": running.COMMANDS,
    "Set up": setting_up.COMMANDS,
    "Read mail": mail.COMMANDS,
    "Manage": managing.COMMANDS,
    "Operate": [status.status, *mailboxes.COMMANDS, *erasing.COMMANDS, *destinations.COMMANDS, *storage.COMMANDS],
}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{command.name:<12}", command.get_short_help_str(70)) for command in commands])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except GmaildError as error:
            click.echo(f"gmaild: {error}", err=True)
            sys.exit(error.exit_status)
        except BrokenPipeError:  # as with `gmaild tail | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(0)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            click.echo(f"gmaild: {where}{error.strerror or error}. Check the path, its owner and free space.", err=True)
            sys.exit(1)


@click.group(
    "gmaild",
    cls=_Commands,
    commands=[command for commands in SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  gmaild demo                      see it work, with no Google account
  gmaild init && gmaild setup      set it up for real
  gmaild tail --query from:stripe  watch mail arrive

Shell completion: eval "$(_GMAILD_COMPLETE=bash_source gmaild)", or zsh_source or fish_source.""",
)
@click.version_option(__version__, message="gmaild %(version)s")
def main() -> None:
    """Tells your software about every change in your Gmail mailboxes, and never loses one."""
