"""Parsers that misbehave on purpose. A worker imports this, so it must stay light."""

import os
import re
import signal
import stat
from contextlib import suppress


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
