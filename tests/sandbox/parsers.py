"""Parsers that misbehave on purpose. The child reader imports this, so it must stay light."""

import gc
import os
import re
import signal
import time

from gmaild.sandbox import budget


def whose_process(content) -> int:
    return os.getpid()


def surroundings(content) -> tuple[list[str], list[str]]:
    files = [f"/proc/self/fd/{number}" for number in range(1000)]
    return list(os.environ), [os.readlink(file) for file in files if os.path.islink(file)]  # noqa: PTH114, PTH115


def spin(content) -> int:
    while True:
        try:
            sum(range(1000))
        except Exception:
            continue


def backtrack(content) -> int:
    return len(re.findall(r"(a+)+b", "a" * 100))


def spin_in_c(content) -> int:
    budget.require_child()
    return sum(range(10**15))


def sleep(content) -> int:
    budget.require_child()
    time.sleep(10**6)


def allocate(content) -> int:
    hoard = []
    while True:
        hoard.append(b"x" * 100_000)


def make_many_objects(content) -> int:
    return len([[] for _ in range(2 * gc.get_threshold()[0])])


def crash(content) -> int:
    budget.require_child()
    os.kill(os.getpid(), signal.SIGSEGV)


def fail(content) -> int:
    raise KeyError(content)


def flood(content) -> bytes:
    budget.require_child()
    return bytes(20 << 20)


def lie(content) -> int:
    budget.require_child()
    return "not a number"


def die_while_the_file_is_there(path) -> int:
    budget.require_child()
    if os.path.exists(path):  # noqa: PTH110
        os.kill(os.getpid(), signal.SIGKILL)
    return 7


def poison_the_next_job(content) -> int:
    budget.require_child()
    os.environ["POISONED"] = "yes"
    return 1


def crash_if_poisoned(content) -> int:
    budget.require_child()
    return crash(content) if "POISONED" in os.environ else 2


def sabotage():
    from gmaild.mail import parse

    sound = parse.parse

    def wrong(raw, *more):
        return spin(raw) if b"SPIN" in raw else crash(raw) if b"CRASH" in raw else sound(raw, *more)

    parse.parse = wrong
