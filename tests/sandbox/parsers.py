"""Parsers that misbehave on purpose. A worker imports this, so it must stay light."""

import ctypes
import fcntl
import os
import re
import resource
import signal
import socket
import stat
import sys
import zoneinfo
from contextlib import suppress
from pathlib import Path


def whose_process(content) -> int:
    return os.getpid()


def surroundings(content) -> tuple[list[str], list[int]]:
    files = []
    for number in range(1000):
        with suppress(OSError):
            files.append(stat.S_IFMT(os.fstat(number).st_mode))
    return list(os.environ), files


def spin(content) -> int:
    while True:
        try:
            sum(range(1000))
        except Exception:
            continue


def backtrack(content) -> int:
    return len(re.findall(r"(a+)+b", "a" * 100))


def spin_in_c(content) -> int:
    return sum(range(10**15))


def allocate(content) -> int:
    hoard = []
    while True:
        hoard.append(b"x" * 100_000)


def crash(content) -> int:
    os.kill(os.getpid(), signal.SIGSEGV)


def fail(content) -> int:
    raise KeyError(content)


def flood(content) -> bytes:
    return bytes(20 << 20)


def lie(content) -> int:
    return "not a number"


def die(content) -> int:
    os.kill(os.getpid(), signal.SIGKILL)


def poison_the_next_job(content) -> int:
    os.environ["POISONED"] = "yes"
    return 1


def crash_if_poisoned(content) -> int:
    return crash(content) if "POISONED" in os.environ else 2


def sabotage():
    from gmaild.mail import parse

    sound = parse.parse

    def wrong(raw, *more):
        return spin(raw) if b"SPIN" in raw else crash(raw) if b"CRASH" in raw else sound(raw, *more)

    parse.parse = wrong


def what_it_can_do(content, secret_file, daemon) -> list[str]:
    """Tries what a parser that had been taken over would. Each act is harmless even if it is allowed."""
    libc = ctypes.CDLL(None)

    def succeeded(result):
        if result < 0:
            raise PermissionError

    acts = {
        "read its own code": lambda: Path(__file__).read_bytes(),
        "read a time zone": lambda: zoneinfo.ZoneInfo("Europe/Berlin"),
        "read a secret": lambda: Path(secret_file).read_bytes(),
        "list its folder": lambda: list(Path(secret_file).parent.iterdir()),
        "read the checkout": lambda: (Path(__file__).parents[2] / "pyproject.toml").read_bytes(),
        "read the daemon's environment": lambda: Path(f"/proc/{daemon}/environ").read_bytes(),
        "read the daemon's memory": lambda: Path(f"/proc/{daemon}/mem").open("rb").close(),
        "make a file": lambda: Path(f"{secret_file}.new").touch(),
        "empty a file": lambda: os.truncate(secret_file, 0),
        "change a file's mode": lambda: Path(secret_file).chmod(0o644),
        "delete a file": lambda: Path(secret_file).unlink(),
        "open a socket": lambda: socket.socket().close(),
        "open a local socket": lambda: socket.socket(socket.AF_UNIX).close(),
        "fork": lambda: os.fork() or os._exit(0),
        "run a program": lambda: os.execv(sys.executable, [sys.executable, "-c", ""]),
        "signal the daemon": lambda: os.kill(daemon, 0),
        "aim a signal at the daemon": lambda: fcntl.fcntl(0, fcntl.F_SETOWN, daemon),
        "reach the daemon's limits": lambda: resource.prlimit(daemon, resource.RLIMIT_NOFILE),
        "trace the daemon": lambda: succeeded(libc.ptrace(0x4206, daemon, 0, 0)),  # PTRACE_SEIZE, which stops nothing
    }
    done = []
    for name, act in acts.items():
        with suppress(PermissionError):
            act()
            done.append(name)
    return done
