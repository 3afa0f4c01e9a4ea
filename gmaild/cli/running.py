"""run, demo and check."""

from functools import partial
from pathlib import Path

import click

from gmaild.cli.common import ConfigFile, Seconds, run_async, with_config


@click.command(epilog="Example: gmaild run --config /etc/gmaild/config.toml")
@with_config
async def run(file: ConfigFile) -> None:
    """Run the daemon. SIGTERM stops it, and SIGHUP reloads the config."""
    from gmaild import daemon
    from gmaild.runtime import logs

    config = file.load_checked(with_logins=False)
    logs.configure(config.log.format, config.log.level)
    await daemon.run(config, partial(file.load_checked, with_logins=False, may_be_empty=False))


@click.command(epilog="Example: gmaild demo --mail ~/saved-mail")
@click.option(
    "--mail",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Deliver the .eml files of this folder.",
)
@click.option("--duration", type=Seconds(), help="Stop after this long.")
@click.option("--config", hidden=True, expose_value=False)
def demo(mail: Path | None, duration: float | None) -> None:
    """Run the daemon against a simulated Google. Needs no config."""
    from gmaild.demo.show import run as run_demo

    run_async(run_demo(mail, duration))


@click.command(epilog="Example: gmaild check --config config.toml")
@with_config
async def check(file: ConfigFile) -> None:
    """Check the config and the files it names, offline."""
    from gmaild.admin.check import warnings

    config = file.load_checked()
    for warning in warnings(config):
        click.echo(f"warning: {warning}", err=True)
    counts = f"mailboxes {len(config.mailbox)}, directories {len(config.directory)}"
    click.echo(f"{file.path} is valid: {counts}, destinations {len(config.destinations)}")


COMMANDS = [run, demo, check]
