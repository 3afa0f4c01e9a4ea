"""What is about to be sent. Anything large waits in an unnamed file, so a receiver that hangs holds no memory."""

import asyncio
import os
import tempfile
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import IO, Self

IN_MEMORY_BYTES = 64 << 10
CHUNK_BYTES = 64 << 10


class Spool:
    """One or more pieces, end to end."""

    def __init__(self, sizes: list[int]) -> None:
        self._starts = [0, *accumulate(sizes)]
        self._content = b""
        self._file: IO[bytes] | None = None
        self.size = self._starts[-1]

    @classmethod
    async def of(cls, pieces: list[bytes], folder: Path) -> Self:
        spool = cls([len(piece) for piece in pieces])
        if spool.is_large:
            await asyncio.to_thread(spool._write, pieces, folder)
        else:
            spool._content = b"".join(pieces)
        return spool

    @property
    def is_large(self) -> bool:
        return self.size > IN_MEMORY_BYTES

    async def piece(self, number: int) -> bytes:
        span = self._starts[number : number + 2]
        return await asyncio.to_thread(self._read, *span) if self.is_large else self._read(*span)

    def chunks(self, number: int = 0) -> Iterator[bytes]:
        start, end = self._starts[number : number + 2]
        return (self._read(at, min(at + CHUNK_BYTES, end)) for at in range(start, end, CHUNK_BYTES))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _write(self, pieces: list[bytes], folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (see `close`)
        self._file.writelines(pieces)
        self._file.flush()

    def _read(self, start: int, end: int) -> bytes:
        return os.pread(self._file.fileno(), end - start, start) if self._file else self._content[start:end]
