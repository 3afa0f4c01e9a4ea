"""Private files, written so that the service can open what an administrator made under sudo."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def give_to_folder_owner(path: Path) -> None:
    if os.geteuid() == 0:
        folder = path.parent.stat()
        os.chown(path, folder.st_uid, folder.st_gid)


def create_folder(path: Path) -> None:
    for missing in reversed([folder for folder in (path, *path.parents) if not folder.exists()]):
        missing.mkdir(mode=0o700, exist_ok=True)
        give_to_folder_owner(missing)


def create_private(path: Path) -> None:
    """Makes an empty file and its folder, unless the file is there."""
    if not path.exists():
        create_folder(path.parent)
        path.touch(mode=0o600)
        give_to_folder_owner(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a private draft that takes the place of `path`, whole, if the block succeeds."""
    create_folder(path.parent)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".gmaild-")
    draft = Path(name)
    try:
        yield draft
        os.fsync(descriptor)
        give_to_folder_owner(draft)
        draft.replace(path)
    finally:
        os.close(descriptor)
        draft.unlink(missing_ok=True)


def write_private(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
