"""The daemon's side of one worker. Requests are pickled. Replies never are, since a parser may have been taken over."""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any, NamedTuple, Self, get_type_hints

import msgspec

from gmaild.errors import GmaildError
from gmaild.problems import Problem
from gmaild.runtime import metrics
from gmaild.sandbox.worker import HEADER, Limits, Status

WALL_SECONDS = 60.0
MAX_REMARK = 2000
READ_AHEAD = 1 << 20
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; from gmaild.sandbox import worker; worker.main(*map(int, sys.argv[1:3]))"
)
_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1"}  # or a parser's thread would reserve a quarter of the memory limit
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP)


class Unreadable(GmaildError):
    """The content is at fault: it is past a limit, or it broke its parser."""

    def __init__(self, why: str) -> None:
        super().__init__(Problem.of("unreadable", said=why))


class ReaderDown(GmaildError):
    """The machine is at fault, so the content must be read again later."""

    def __init__(self, why: str) -> None:
        super().__init__(Problem.of("reader_down", said=why))


class Request(NamedTuple):
    reader: Callable[..., Any]
    content: bytes
    arguments: tuple[Any, ...]
    limits: Limits


class Process:
    """It inherits no environment, no file and no connection."""

    def __init__(self) -> None:
        self.lacks: str | None = None  # the mechanisms of confinement that it is without, once it is ready
        self.jobs_done = 0
        with ExitStack() as ours, ExitStack() as theirs:
            self.socket, channel = socket.socketpair()
            ours.enter_context(self.socket)
            theirs.enter_context(channel)
            lifeline, held_end = os.pipe()
            ours.callback(os.close, held_end)
            theirs.callback(os.close, lifeline)
            paths = [os.path.abspath(path) for path in sys.path]  # noqa: PTH100
            self.popen = subprocess.Popen(
                [sys.executable, "-I", "-S", "-B", "-c", _BOOT, str(channel.fileno()), str(lifeline), *paths],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # a library's warnings may quote mail
                pass_fds=(channel.fileno(), lifeline),
                env=_ENVIRONMENT | {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                cwd="/",
                start_new_session=True,
            )
            self._files = ours.pop_all()
        metrics.reader_starts.inc()

    def end(self) -> None:
        self.popen.kill()
        self.popen.wait()
        self._files.close()


class Worker:
    def __init__(self, process: Process, replies: asyncio.StreamReader, requests: asyncio.StreamWriter) -> None:
        self.process = process
        self._replies = replies
        self._requests = requests
        self.unanswered = 0

    @classmethod
    async def start(cls) -> Self:
        with ExitStack() as cleanup:
            try:
                process = Process()
                cleanup.callback(process.end)
                streams = await asyncio.open_unix_connection(sock=process.socket.dup(), limit=READ_AHEAD)
                cleanup.callback(streams[1].transport.abort)
                worker = cls(process, *streams)
                if process.lacks is None:
                    process.lacks = (await worker._read_frame(MAX_REMARK))[1].decode()
            except (OSError, EOFError) as error:
                raise ReaderDown(getattr(error, "strerror", None) or "it did not start") from None
            cleanup.pop_all()
        return worker

    def send(self, batch: list[Request]) -> None:
        self.unanswered += len(batch)
        pieces = []
        for reader, content, arguments, limits in batch:
            pieces += [pickle.dumps((reader, len(content), arguments, limits)), content]
        self._requests.writelines(pieces)

    async def receive(self, reader: Callable[..., Any], limits: Limits) -> tuple[Any, int]:
        """Returns the next result and its size. After an error, the worker must be ended."""
        try:
            status, payload = await self._read_frame(max(limits.output, MAX_REMARK))
            if status == Status.DONE:
                result = _decoder(reader).decode(payload)
                self.unanswered -= 1
                self.process.jobs_done += 1
                return result, len(payload)
        except TimeoutError:  # the kernel ends a parser that computes, so this one was not allowed to run
            raise ReaderDown("it does not answer") from None
        except (OSError, EOFError):
            raise await self._cause_of_death(limits) from None
        except ValueError:
            raise Unreadable("its parser gave a result that is not valid") from None
        remark = payload[:200].decode(errors="replace")
        raise {
            Status.MACHINE_FAULT: ReaderDown(remark),
            Status.TOO_MUCH_OUTPUT: Unreadable(f"it gives over {limits.output >> 20} MB of output"),
            Status.OUT_OF_MEMORY: Unreadable(f"it needs over {limits.memory >> 20} MB of memory"),
        }.get(status) or Unreadable(f"its parser failed with {remark}")

    def end(self) -> None:
        self._requests.transport.abort()
        self.process.end()

    async def _read_frame(self, most: int) -> tuple[Status, bytes]:
        async with asyncio.timeout(WALL_SECONDS):
            status, length = HEADER.unpack(await self._replies.readexactly(HEADER.size))
            if length > most:
                raise ValueError
            return Status(status), await self._replies.readexactly(length)

    async def _cause_of_death(self, limits: Limits) -> GmaildError:
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self.process.popen.wait, 1)
        code = self.process.popen.returncode
        if code == -signal.SIGXCPU:
            return Unreadable(f"it needs over {limits.cpu_seconds} s of CPU")
        if code is None or code >= 0 or -code in _CRASHES:
            return Unreadable("it crashes its parser")
        return ReaderDown(f"it was killed by signal {-code}")


@cache
def _decoder(reader: Callable[..., Any]) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(get_type_hints(reader)["return"])
