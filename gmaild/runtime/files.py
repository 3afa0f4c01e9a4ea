"""Private files, written so that the service can open what an administrator made under sudo."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DRAFT_PREFIX = ".gmaild-"


def give_to_folder_owner(path: Path) -> None:
    if os.geteuid() == 0:
        folder = path.parent.stat()
        os.chown(path, folder.st_uid, folder.st_gid)


def create_folder(path: Path, mode: int = 0o700) -> None:
    for missing in reversed([folder for folder in (path, *path.parents) if not folder.exists()]):
        missing.mkdir(mode=mode, exist_ok=True)
        if mode & 0o070:  # whatever the umask is, and keeping a group that the parent hands down
            missing.chmod(missing.stat().st_mode | mode)
        give_to_folder_owner(missing)


def create_private(path: Path) -> None:
    """Makes an empty file and its folder, unless the file is there."""
    if not path.exists():
        create_folder(path.parent)
        path.touch(mode=0o600)
        give_to_folder_owner(path)


@contextmanager
def replacing(path: Path, *, for_group: bool = False) -> Iterator[Path]:
    """Yields a private draft that takes the place of `path`, whole, if the block succeeds."""
    create_folder(path.parent, 0o750 if for_group else 0o700)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=DRAFT_PREFIX)
    draft = Path(name)
    try:
        with suppress(OSError):  # the lock tells `remove_drafts` that its writer is alive
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield draft
        os.fchmod(descriptor, 0o640 if for_group else 0o600)
        os.fsync(descriptor)
        give_to_folder_owner(draft)
        draft.replace(path)
        _sync_folder(path.parent)
    finally:
        os.close(descriptor)
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path, below: str = "") -> None:
    """Those that a killed process left behind. `below` is a pattern of subfolders, such as "*/"."""
    with suppress(OSError):
        for draft in folder.glob(f"{below}{DRAFT_PREFIX}*"):
            with suppress(OSError), draft.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                draft.unlink()


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_private(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
