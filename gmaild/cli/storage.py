"""backup and adopt."""

from pathlib import Path

import click

from gmaild.cli.common import FILE, ConfigFile, with_config
from gmaild.errors import GmaildError
from gmaild.runtime.terminal import counted


@click.command(epilog="Example: gmaild backup /srv/backups/gmaild.db")
@click.argument("target", type=FILE)
@with_config
async def backup(file: ConfigFile, target: Path) -> None:
    """Copy the database, consistently, while the daemon runs."""
    from gmaild.runtime import files
    from gmaild.store.backup import write
    from gmaild.store.schema import version_of

    config = file.load()
    path = config.store.path
    if target.resolve() in [
        Path(f"{path.resolve()}{suffix}") for suffix in ("", "-wal", "-shm", ".lock", ".revocations")
    ]:
        raise GmaildError(f"{target} is the database itself. Give another name.")
    try:
        if target.exists():
            version_of(target)
    except GmaildError:
        raise GmaildError(
            f"{target} is there, and is not an earlier backup. Move it away, or give another name."
        ) from None
    if not path.exists() or version_of(path) == 0:
        raise GmaildError(f"there is no database at {path} yet. Start the daemon with `gmaild run`.")
    with files.replacing(target) as draft:
        write(path, draft)
    part = f", with {config.shard} only" if config.shard else ""
    click.echo(f"Wrote {target} ({target.stat().st_size / 2**20:.1f} MB){part}.")
    if config.key_path.exists():
        click.echo(f"Also keep a copy of {config.key_path}, in another place. The secrets in the backup need it.")


@click.command(epilog="Example: gmaild adopt --shard 2 shard-0.db shard-1.db")
@click.argument("backups", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@with_config
async def adopt(file: ConfigFile, backups: tuple[Path, ...]) -> None:
    """After a change of shard.count, take this shard's mailboxes."""
    from gmaild.admin import shards

    moves = await shards.adopt(file.load(), list(backups))
    taken = counted(len(moves.taken), "mailbox", "mailboxes")
    click.echo(f"Took {taken}, gave up {len(moves.given_up)} and kept {len(moves.kept)}.")


COMMANDS = [backup, adopt]
