"""Tells the failures that are the file's or the disk's from those of one job."""

import errno
import sqlite3
from pathlib import Path

import zstandard

from gmaild.errors import GmaildError
from gmaild.problems import Problem

_FULL = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN}
_DAMAGED = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_LOCKED = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL}


class Unavailable(GmaildError):
    """The job was rolled back whole, and can be done again when the problem has ended."""


def failure_of(error: BaseException, path: Path) -> Problem | None:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in _DAMAGED or isinstance(error, zstandard.ZstdError):
        return Problem.of("database_damaged", path=str(path), said=str(error))
    if code in _LOCKED:
        return Problem.of("database_locked", path=str(path))
    if code in _FULL or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)):
        return Problem.of("storage_full", path=str(path), said=getattr(error, "strerror", None) or str(error))
    return None
