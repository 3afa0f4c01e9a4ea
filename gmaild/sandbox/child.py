"""The child reader's own side: it takes one job at a time from its socket, and runs it under the kernel's limits."""

import fcntl
import math
import mmap
import os
import pickle
import resource
import signal
import socket
import struct
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from gmaild.sandbox import budget

HEADER = struct.Struct("!BQ")  # a Status, and the length of what follows
MOST_MEMORY = 1 << 30
MOST_FILES = 32


class Limits(NamedTuple):
    cpu_seconds: int
    wall_seconds: float
    memory: int
    output: int


class Status(IntEnum):
    STARTED = 0  # the job is loaded, so whatever happens next is its own doing
    DONE = 1
    INTERRUPTED = 2
    RAISED = 3
    OUT_OF_MEMORY = 4
    TOO_MUCH_OUTPUT = 5
    MACHINE_FAULT = 6


def main(channel: int, lifeline: int) -> None:
    _confine(lifeline)
    with socket.socket(fileno=channel) as daemon, daemon.makefile("rb") as requests:

        def answer(status: Status, payload: bytes = b"") -> None:
            daemon.sendall(HEADER.pack(status, len(payload)))
            daemon.sendall(payload)

        while requests.peek(1):
            work, limits = pickle.load(requests)
            answer(Status.STARTED)
            answer(*_run(work, limits))
            del work


def _confine(lifeline: int) -> None:
    # The kernel sends SIGIO when the daemon's end of this pipe closes. That ends the child even inside C code.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    signal.signal(signal.SIGUSR1, budget.interrupt)
    for kind, most in (
        (resource.RLIMIT_AS, MOST_MEMORY),
        (resource.RLIMIT_NOFILE, MOST_FILES),
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_FSIZE, 0),
        (resource.RLIMIT_NPROC, 0),
    ):
        resource.setrlimit(kind, (_at_most_hard(kind, most),) * 2)
    with suppress(OSError):  # if the machine runs out of memory, the child goes before the daemon
        Path("/proc/self/oom_score_adj").write_text("1000")


def _run(work: Callable[[], object], limits: Limits) -> tuple[Status, bytes]:
    _set_soft_limit(resource.RLIMIT_CPU, math.ceil(time.process_time()) + limits.cpu_seconds)
    _set_soft_limit(resource.RLIMIT_AS, limits.memory)
    try:
        output = budget.run_interruptibly(partial(_encoded, work))
        return (Status.DONE, output) if len(output) <= limits.output else (Status.TOO_MUCH_OUTPUT, b"")
    except budget.Interrupted:
        return Status.INTERRUPTED, b""
    except MemoryError:
        pass  # leaving the handler frees what the parser had allocated
    except Exception as error:
        if budget.is_fault_of_machine(error):
            return Status.MACHINE_FAULT, (getattr(error, "strerror", None) or "a module cannot be imported").encode()
        place = traceback.extract_tb(error.__traceback__)[-1]  # the error's own text may quote mail
        return Status.RAISED, f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}".encode()
    finally:
        _set_soft_limit(resource.RLIMIT_AS, MOST_MEMORY)
        _set_soft_limit(resource.RLIMIT_CPU, math.ceil(time.process_time()) + limits.cpu_seconds)
    try:
        mmap.mmap(-1, limits.memory // 2, flags=mmap.MAP_PRIVATE).close()
    except OSError as error:  # so it was the machine that refused the memory, and not the limit
        return Status.MACHINE_FAULT, str(error.strerror).encode()
    return Status.OUT_OF_MEMORY, b""


def _encoded(work: Callable[[], object]) -> bytes:
    return msgspec.msgpack.encode(work())


def _set_soft_limit(kind: int, value: int) -> None:
    resource.setrlimit(kind, (_at_most_hard(kind, value), resource.getrlimit(kind)[1]))


def _at_most_hard(kind: int, value: int) -> int:
    hard = resource.getrlimit(kind)[1]
    return value if hard == resource.RLIM_INFINITY else min(value, hard)
