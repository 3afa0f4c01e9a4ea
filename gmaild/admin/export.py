"""Writes mail out as mbox, Maildir, JSON Lines or a folder of attachments. Nothing is ever overwritten."""

import hashlib
import mailbox
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from gmaild.errors import GmaildError
from gmaild.mail import best_effort, detail
from gmaild.mail.attachments import safe_name
from gmaild.mail.chosen_files import chosen_files
from gmaild.model import Message
from gmaild.runtime import files
from gmaild.sandbox.process import Unreadable
from gmaild.sandbox.scheduler import Sandbox, Source

Add = Callable[[Message, bytes], Awaitable[bool]]  # False if there was nothing new to write


@contextmanager
def _new_file(path: Path) -> Iterator[Path]:
    if path.exists():
        raise GmaildError(f"{path} is there already. Move it away, or give another name.")
    files.remove_drafts(path.parent)
    with files.replacing(path) as draft:
        yield draft


@contextmanager
def _mbox(path: Path, sandbox: Sandbox) -> Iterator[Add]:
    with _new_file(path) as draft, closing(mailbox.mbox(draft)) as box:

        async def add(message: Message, raw: bytes) -> bool:
            box.add(f"From MAILER-DAEMON {message.received_at.ctime()}\n".encode() + raw.replace(b"\r\n", b"\n"))
            return True

        yield add


@contextmanager
def _json_lines(path: Path, sandbox: Sandbox) -> Iterator[Add]:
    with _new_file(path) as draft, draft.open("wb") as file:

        async def add(message: Message, raw: bytes) -> bool:
            name = f"{message.mailbox}, message {message.id}"
            described = await best_effort.read(sandbox, name, detail.describe, Source.of(raw), message)
            file.write(described + b"\n")
            return True

        yield add


@contextmanager
def _maildir(path: Path, sandbox: Sandbox) -> Iterator[Add]:
    """Names depend only on the message, so a second export adds just what is new."""
    for folder in (path, path / "tmp", path / "new", path / "cur"):
        files.create_folder(folder)
    files.remove_drafts(path / "cur")
    present = set(mailbox.Maildir(path).keys())

    async def add(message: Message, raw: bytes) -> bool:
        name = f"{message.received_at.timestamp():.0f}.{_mark(message)}.gmaild"
        flags = "F" * ("STARRED" in message.labels) + "S" * ("UNREAD" not in message.labels)
        if name not in present:
            _write(path / "cur" / f"{name}:2,{flags}", raw)
        return name not in present

    yield add


@contextmanager
def _attachments(path: Path, sandbox: Sandbox) -> Iterator[Add]:
    """A name is the date, the sender's name made safe, and a mark of the message. A second export adds what is new."""

    async def add(message: Message, raw: bytes) -> bool:
        chosen, is_new = await sandbox.read(chosen_files, Source.of(raw), None), False
        for file in chosen.files:
            stem, suffix = safe_name(file.name)
            target = path / f"{message.received_at:%Y-%m-%d} {stem} {_mark(message)[:12]}-{file.place}{suffix}"
            if not target.exists():
                _write(target, file.content)
                is_new = True
        if chosen.shortfall:
            raise Unreadable(f"{chosen.shortfall}, so some of its files may be missing")
        return is_new

    files.create_folder(path)
    files.remove_drafts(path)
    yield add


def _mark(message: Message) -> str:
    return hashlib.sha256(f"{message.mailbox} {message.id}".encode()).hexdigest()[:24]


def _write(path: Path, data: bytes) -> None:
    with files.replacing(path) as draft:
        draft.write_bytes(data)


FORMATS: dict[str, Callable[[Path, Sandbox], AbstractContextManager[Add]]] = {
    "mbox": _mbox,
    "maildir": _maildir,
    "jsonl": _json_lines,
    "attachments": _attachments,
}
