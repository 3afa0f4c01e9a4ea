"""Writes mail out as mbox, Maildir, JSON Lines or a folder of attachments. Nothing is ever overwritten."""

import hashlib
import mailbox
import os
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from email.header import Header
from pathlib import Path

from gmaild.errors import GmaildError
from gmaild.mail import best_effort, detail
from gmaild.mail.attachments import safe_name
from gmaild.mail.chosen_files import chosen_files
from gmaild.model import Message
from gmaild.runtime import files
from gmaild.sandbox.process import Unreadable
from gmaild.sandbox.scheduler import Sandbox, Source

_FROM_LINE = re.compile(rb"^(?=>*From )", re.MULTILINE)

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
    """Writes mboxrd, whose quoting can be undone. Python's own writer has only mboxo."""
    with _new_file(path) as draft, draft.open("wb") as file:

        async def add(message: Message, raw: bytes) -> bool:
            lines = _FROM_LINE.sub(b">", raw.replace(b"\r\n", b"\n"))
            file.write(f"From MAILER-DAEMON {message.received_at.ctime()}\n{_state_headers(message)}".encode())
            file.writelines([lines, b"\n" if lines.endswith(b"\n") else b"\n\n"])
            return True

        yield add


def _state_headers(message: Message) -> str:
    """Google's Takeout writes the first, and mutt, Dovecot and Thunderbird read the others. They come before any that
    the sender wrote."""
    is_read = "UNREAD" not in message.labels
    is_starred = "STARRED" in message.labels
    names = [message.label_names.get(label) or label.replace("_", " ").title() for label in message.labels]
    quoted = ['"' + name.replace('"', '""') + '"' if re.search('[,"]', name) else name for name in names]
    labels = " ".join(",".join([*quoted, "Opened"] if is_read else quoted).split())
    headers = {
        "X-Gmail-Labels": labels if labels.isascii() else Header(labels, "utf-8").encode(),
        "Status": "RO" if is_read else "O",
        "X-Status": "F" if is_starred else "",
        "X-Mozilla-Status": f"{is_read + 4 * is_starred:04x}",
    }
    return "".join(f"{name}: {value}\n" for name, value in headers.items())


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
            _write(path / "cur" / f"{name}:2,{flags}", raw, message)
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
                _write(target, file.content, message)
                is_new = True
        if chosen.shortfall:
            raise Unreadable(f"{chosen.shortfall}, so some of its files may be missing")
        return is_new

    files.create_folder(path)
    files.remove_drafts(path)
    yield add


def _mark(message: Message) -> str:
    return hashlib.sha256(f"{message.mailbox} {message.id}".encode()).hexdigest()[:24]


def _write(path: Path, data: bytes, message: Message) -> None:
    with files.replacing(path) as draft:
        draft.write_bytes(data)
        os.utime(draft, (message.received_at.timestamp(),) * 2)  # a Maildir's reader takes this for its arrival


FORMATS: dict[str, Callable[[Path, Sandbox], AbstractContextManager[Add]]] = {
    "mbox": _mbox,
    "maildir": _maildir,
    "jsonl": _json_lines,
    "attachments": _attachments,
}
