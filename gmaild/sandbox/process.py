"""The daemon's handle on the child reader. Its methods block, so the scheduler calls them on a thread."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import Any, get_type_hints

import msgspec

from gmaild.errors import GmaildError
from gmaild.problems import Problem
from gmaild.sandbox.budget import Interrupted
from gmaild.sandbox.child import HEADER, Limits, Status

MAX_REMARK = 200
_BOOT = "import sys; sys.path[:] = sys.argv[3:]; from gmaild.sandbox import child; child.main(*map(int, sys.argv[1:3]))"
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP)


class Unreadable(GmaildError):
    """The content is at fault: it is past a limit, or it broke its parser."""

    def __init__(self, why: str, *, is_certain: bool = True) -> None:
        super().__init__(Problem.of("unreadable", said=why))
        self.is_certain = is_certain  # otherwise, what an earlier job left in the child could be the cause


class ReaderDown(GmaildError):
    """The machine is at fault, so the content must be read again later."""

    def __init__(self, why: str) -> None:
        super().__init__(Problem.of("reader_down", said=why))


class ChildProcess:
    """It inherits no environment, no file and no connection."""

    def __init__(self) -> None:
        self.jobs_begun = 0
        self.job_began_at: float | None = None
        self._killed_because: BaseException | None = None
        try:
            with ExitStack() as ours, ExitStack() as theirs:
                self._socket, channel = socket.socketpair()
                ours.enter_context(self._socket), theirs.enter_context(channel)
                lifeline, held_end = os.pipe()
                ours.callback(os.close, held_end), theirs.callback(os.close, lifeline)
                paths = [os.path.abspath(path) for path in sys.path]  # noqa: PTH100
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-B", "-c", _BOOT, str(channel.fileno()), str(lifeline), *paths],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,  # a library's warnings may quote mail
                    pass_fds=(channel.fileno(), lifeline),
                    env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                    cwd="/",
                    start_new_session=True,
                )
                self._files = ours.pop_all()
        except OSError as error:
            raise ReaderDown(str(error.strerror)) from None

    @property
    def is_alive(self) -> bool:
        return self._killed_because is None and self._process.poll() is None

    def run(self, work: partial[Any], limits: Limits) -> tuple[Any, int] | BaseException:
        """Gives the result and its size, or the error. Raising it would keep the content alive in a traceback.

        Requests are pickled. Replies never are, since a parser may have been taken over."""
        try:
            with self._socket.makefile("wb") as requests:
                pickle.dump((work, limits), requests, protocol=5)
            self._receive(0)
            self.jobs_begun, self.job_began_at = self.jobs_begun + 1, time.monotonic()
            status, payload = self._receive(max(limits.output, 10 * MAX_REMARK))
            if status == Status.DONE:
                return _decoder(work.func).decode(payload), len(payload)
        except (OSError, EOFError):
            return self._cause_of_death(limits)
        except ValueError:
            self.kill(error := Unreadable("its parser gave a result that is not valid"))
            return error
        finally:
            self.job_began_at = None
        return self._failure(status, payload[:MAX_REMARK].decode(errors="replace"), limits)

    def interrupt(self) -> None:
        self._process.send_signal(signal.SIGUSR1)

    def kill(self, because: BaseException) -> None:
        """A job that is running fails with `because`."""
        self._killed_because = self._killed_because or because
        self._process.kill()

    def close(self) -> None:
        self.kill(Interrupted())
        self._process.wait()
        self._files.close()

    def _receive(self, most: int) -> tuple[Status, bytes]:
        status, length = HEADER.unpack(self._read(HEADER.size))
        if length > most:
            raise ValueError
        return Status(status), self._read(length)

    def _read(self, length: int) -> bytes:
        pieces = []
        while length:
            if not (piece := self._socket.recv(length, socket.MSG_WAITALL)):
                raise EOFError
            pieces.append(piece)
            length -= len(piece)
        return b"".join(pieces)

    def _failure(self, status: Status, remark: str, limits: Limits) -> BaseException:
        if status == Status.INTERRUPTED:
            return Interrupted()
        if status == Status.TOO_MUCH_OUTPUT:
            return Unreadable(f"it gives over {limits.output >> 20} MB of output")
        error = {
            Status.MACHINE_FAULT: ReaderDown(remark),
            Status.OUT_OF_MEMORY: self._suspect(f"it needs over {limits.memory >> 20} MB of memory"),
        }.get(status) or self._suspect(f"its parser failed with {remark}")
        self.kill(error)  # its state is no longer to be trusted
        return error

    def _cause_of_death(self, limits: Limits) -> BaseException:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        code = self._process.returncode
        if self.job_began_at and code == -signal.SIGXCPU:
            cause: BaseException = Unreadable(f"it needs over {limits.cpu_seconds} s of CPU")
        elif self.job_began_at and (code is None or code >= 0 or -code in _CRASHES):
            cause = self._suspect("it crashes its parser")
        else:
            cause = ReaderDown(f"it was killed by signal {-code}" if code and code < 0 else "it did not start")
        self.kill(cause)
        return self._killed_because or cause

    def _suspect(self, why: str) -> Unreadable:
        return Unreadable(why, is_certain=self.jobs_begun == 1)


@cache
def _decoder(reader: Callable[..., Any]) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(get_type_hints(reader)["return"])
