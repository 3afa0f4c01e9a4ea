"""Tells the log and systemd that a migration is under way, so that systemd does not end the start as too slow."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gmaild.runtime import systemd
from gmaild.store.transaction import Sql

REPORT_EVERY = 5.0
SQL_STEPS_BETWEEN_CHECKS = 10_000

log = logging.getLogger(__name__)


class Progress:
    def __init__(self) -> None:
        self._reported_at = time.monotonic()

    def report(self, stage: str) -> None:
        if time.monotonic() - self._reported_at >= REPORT_EVERY:
            self._reported_at = time.monotonic()
            log.info("migrating: %s", stage)
            systemd.notify("EXTEND_TIMEOUT_USEC=300000000", f"STATUS=migrating: {stage}")


@contextmanager
def reporting(sql: Sql, stage: str) -> Iterator[None]:
    """Reports from inside each statement, since one statement over a large table can take minutes."""
    progress = Progress()
    sql.set_progress_handler(lambda: progress.report(stage), SQL_STEPS_BETWEEN_CHECKS)
    try:
        yield
    finally:
        sql.set_progress_handler(None, 0)
