"""Notes which mail is being read, so that no message can kill the process again and again.

The notes are in a small file that is never synced: they need only outlast the process, not the machine.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gmaild import files
from gmaild.store.transaction import Transaction

EXITS_BEFORE_UNREAD = 2
_SLOT_BYTES = 64
_BLANK = b"\n".rjust(_SLOT_BYTES)


class InHand:
    def __init__(self, path: Path) -> None:
        files.create_private(path)
        notes = (line.split() for line in path.read_text(encoding="ascii", errors="replace").splitlines())
        self._at_last_exit = {(int(note[0]), note[1]) for note in notes if len(note) == 2 and note[0].isdecimal()}
        self._file = os.open(path, os.O_WRONLY)
        self._offsets: dict[int, int] = {}  # one slot for each thread
        self._unreadable: set[tuple[int, str]] = set()

    def count_exit(self, tx: Transaction) -> None:
        rows = tx.sql.execute("SELECT mailbox, id, exits FROM suspects")
        before = {(mailbox, message_id): exits for mailbox, message_id, exits in rows}
        after = {message: exits for message, exits in before.items() if exits >= EXITS_BEFORE_UNREAD}
        after |= {message: before.get(message, 0) + 1 for message in self._at_last_exit}
        if after != before:
            tx.sql.execute("DELETE FROM suspects")
            insert = "INSERT INTO suspects (mailbox, id, exits) VALUES (?, ?, ?)"
            tx.sql.executemany(insert, [(*message, exits) for message, exits in after.items()])
        self._unreadable = {message for message, exits in after.items() if exits >= EXITS_BEFORE_UNREAD}
        tx.on_commit(lambda: os.ftruncate(self._file, 0))

    def is_unreadable(self, mailbox: int, message_id: str) -> bool:
        return (mailbox, message_id) in self._unreadable

    @contextmanager
    def holding(self, mailbox: int, message_id: str) -> Iterator[None]:
        self._note(f"\n{mailbox} {message_id}".encode()[: _SLOT_BYTES - 1].ljust(_SLOT_BYTES - 1) + b"\n")
        try:
            yield
        finally:
            self._note(_BLANK)

    def _note(self, slot: bytes) -> None:
        offset = self._offsets.setdefault(threading.get_ident(), len(self._offsets) * _SLOT_BYTES)
        with suppress(OSError):  # a full disk is the database's to report
            os.pwrite(self._file, slot, offset)

    def close(self) -> None:
        file, self._file = self._file, -1
        os.close(file)
