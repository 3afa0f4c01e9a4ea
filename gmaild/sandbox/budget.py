"""Interrupts a parser that has had its time. The regular expression engine obeys this too, and other C code may not."""

import errno
import gc
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import TypeVar

TICK = 0.001
_MACHINE_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.EIO)

T = TypeVar("T")

_deadline: float | None = None  # in CPU seconds of the main thread, while a budget is running


class Interrupted(BaseException):
    """Not an Exception, so that no parser's own handler swallows it."""


def is_available() -> bool:
    return threading.current_thread() is threading.main_thread()  # Python handles signals there only


def run_within(cpu_seconds: float, work: Callable[[], T]) -> T:
    global _deadline
    _install_handler()
    # A collection would be charged to the parser, and the interrupt would land in the finalizers of others' objects.
    was_collecting = gc.isenabled()
    gc.disable()
    _deadline = time.thread_time() + cpu_seconds
    signal.setitimer(signal.ITIMER_REAL, cpu_seconds, TICK)  # the CPU timers would count other threads too
    try:
        return run_interruptibly(work)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        _deadline = None
        if was_collecting:
            gc.enable()


def run_interruptibly(work: Callable[[], T]) -> T:
    return work()


def interrupt(_signal: int, frame: FrameType | None) -> None:
    """A signal handler. It raises only inside `run_interruptibly`, and never leaves a module half imported."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        if frame.f_code is run_interruptibly.__code__:
            raise Interrupted
        frame = frame.f_back


def require_child() -> None:
    """A parser that is heavy, or that cannot be interrupted, calls this first. It then never runs on the loop."""
    if _deadline is not None and is_available():
        raise Interrupted


@contextmanager
def third_party_parser() -> Iterator[None]:
    """Runs the block in the child only, and ignores the errors that odd input causes in a library."""
    require_child()
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError) or is_fault_of_machine(error):
            raise


def is_fault_of_machine(error: BaseException) -> bool:
    """A process that is short of files or memory fails to import, too."""
    return isinstance(error, ImportError) or (isinstance(error, OSError) and error.errno in _MACHINE_ERRORS)


@cache
def _install_handler() -> None:
    def tick(number: int, frame: FrameType | None) -> None:
        if _deadline is not None and time.thread_time() > _deadline:
            interrupt(number, frame)

    signal.signal(signal.SIGALRM, tick)
    signal.siginterrupt(signal.SIGALRM, False)  # a system call of another thread is restarted, and does not fail
