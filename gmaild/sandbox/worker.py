"""A worker's own side: it runs the jobs that come on its socket, in order, under the kernel's limits."""

import fcntl
import math
import mmap
import os
import pickle
import resource
import struct
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import msgspec

from gmaild.sandbox import confinement  # here, since under the unit Python 3.14 cannot load ctypes later
from gmaild.sandbox.faults import is_fault_of_machine

HEADER = struct.Struct("!BQ")  # a Status, and the length of what follows
MOST_MEMORY = 1 << 30
MOST_FILES = 32


class Limits(NamedTuple):
    cpu_seconds: int
    memory: int
    output: int


class Status(IntEnum):
    READY = 0  # with the mechanisms of confinement that are lacking
    DONE = 1
    RAISED = 2
    OUT_OF_MEMORY = 3
    TOO_MUCH_OUTPUT = 4
    MACHINE_FAULT = 5


def main(channel: int, lifeline: int) -> None:
    _limit_itself(lifeline)
    with os.fdopen(channel, "rb") as requests, os.fdopen(channel, "wb", closefd=False) as replies:

        def answer(status: Status, payload: bytes) -> None:
            replies.writelines([HEADER.pack(status, len(payload)), payload])
            replies.flush()

        answer(Status.READY, " and ".join(confinement.confine()).encode())
        while requests.peek(1):
            reader, size, arguments, limits = pickle.load(requests)
            answer(*_run(reader, (requests.read(size), *arguments), limits))


def _limit_itself(lifeline: int) -> None:
    # The kernel sends SIGIO when the daemon's end of this pipe closes. That ends the worker even inside C code.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    with suppress(OSError):  # if the machine runs out of memory, the worker goes before the daemon
        Path("/proc/self/oom_score_adj").write_text("1000")
    _set_limit(resource.RLIMIT_AS, MOST_MEMORY, for_good=True)
    _set_limit(resource.RLIMIT_NOFILE, MOST_FILES, for_good=True)
    for kind in (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE):
        _set_limit(kind, 0, for_good=True)


def _run(reader: Callable[..., object], arguments: tuple[object, ...], limits: Limits) -> tuple[Status, bytes]:
    _set_limit(resource.RLIMIT_CPU, math.ceil(time.process_time()) + limits.cpu_seconds)
    _set_limit(resource.RLIMIT_AS, limits.memory)
    try:
        output = msgspec.msgpack.encode(reader(*arguments))
        return (Status.DONE, output) if len(output) <= limits.output else (Status.TOO_MUCH_OUTPUT, b"")
    except MemoryError:
        pass  # leaving the handler frees what the parser had allocated
    except Exception as error:
        if is_fault_of_machine(error):
            return Status.MACHINE_FAULT, (getattr(error, "strerror", None) or "a module cannot be imported").encode()
        place = traceback.extract_tb(error.__traceback__)[-1]  # the error's own text may quote mail
        return Status.RAISED, f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}".encode()
    finally:
        _set_limit(resource.RLIMIT_AS, MOST_MEMORY)
    try:
        mmap.mmap(-1, limits.memory // 2, flags=mmap.MAP_PRIVATE).close()
    except OSError as error:  # so it was the machine that refused the memory, and not the limit
        return Status.MACHINE_FAULT, str(error.strerror).encode()
    return Status.OUT_OF_MEMORY, b""


def _set_limit(kind: int, value: int, *, for_good: bool = False) -> None:
    hard = resource.getrlimit(kind)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    with suppress(ValueError):  # macOS refuses to limit memory
        resource.setrlimit(kind, (value, value if for_good else hard))
