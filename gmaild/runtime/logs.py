"""Log lines for a terminal, for journald or as JSON. None of them holds mail or a secret."""

import json
import logging
import os
import sys
import traceback
from typing import Literal

from gmaild.runtime.clock import to_datetime

_SYSLOG_PRIORITY = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}


class _Formatter(logging.Formatter):
    def __init__(self, style: Literal["text", "json", "journal"]) -> None:
        super().__init__()
        self._line_style = style

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if record.exc_info and record.exc_info[1]:
            message += "\n" + _trace(record.exc_info[1])
        time, level = f"{to_datetime(record.created):%Y-%m-%dT%H:%M:%SZ}", record.levelname
        if self._line_style == "json":
            return json.dumps({"time": time, "level": level.lower(), "logger": record.name, "message": message})
        prefix = f"<{_SYSLOG_PRIORITY[level]}>" if self._line_style == "journal" else f"{time} {level:<7} "
        return "\n".join(prefix + line for line in message.splitlines())


def _trace(error: BaseException) -> str:
    """Frames and type only: an exception's own text may quote mail or a token."""
    if isinstance(error, BaseExceptionGroup):
        return "\n".join(map(_trace, error.exceptions))
    return "".join(traceback.format_tb(error.__traceback__)) + type(error).__qualname__


def configure(style: Literal["text", "json"], level: str) -> None:
    handler = logging.StreamHandler()
    stream = os.fstat(sys.stderr.fileno())
    to_journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    handler.setFormatter(_Formatter("journal" if style == "text" and to_journal else style))
    # Libraries stay at WARNING whatever is asked: aiosqlite's DEBUG prints statements with their mail.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("gmaild").setLevel(level.upper())
