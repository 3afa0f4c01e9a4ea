"""Whatever a parser does, its cost is bounded, the right party is blamed, and other content is still read."""

import asyncio
import gc
import os
import sys
import time
import tracemalloc

import psutil
import pytest

from gmaild.sandbox import scheduler
from gmaild.sandbox.process import ReaderDown, Unreadable
from gmaild.sandbox.scheduler import SMALL_BYTES, Sandbox, Source
from tests.sandbox import parsers
from tests.support import until
from tests.support.process import launch

SMALL, LARGE = Source.of(b"secret words"), Source.of(bytes(SMALL_BYTES + 1))


@pytest.fixture
async def sandbox():
    async with Sandbox() as made:
        yield made


async def test_small_content_is_read_on_the_loop_and_large_content_in_one_child_that_ends_when_idle(
    sandbox, monkeypatch
):
    assert await sandbox.read(parsers.whose_process, SMALL) == os.getpid()
    child = await sandbox.read(parsers.whose_process, LARGE)
    assert child != os.getpid()
    monkeypatch.setattr(scheduler, "IDLE_SECONDS", 0.01)
    assert await sandbox.read(parsers.whose_process, LARGE) == child
    await until(lambda: not psutil.pid_exists(child))


async def test_the_child_has_no_secret_and_no_connection(sandbox, monkeypatch, tmp_path):
    monkeypatch.setenv("A_SECRET", "x")
    with (tmp_path / "database").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        names, files = await sandbox.read(parsers.surroundings, LARGE)
    assert "A_SECRET" not in names
    assert sorted(file.partition(":")[0] for file in files) == ["/dev/null"] * 3 + ["pipe", "socket"]


@pytest.mark.parametrize(
    ("parser", "cause"),
    [
        (parsers.spin, "1 s of CPU"),
        (parsers.backtrack, "1 s of CPU"),
        (parsers.allocate, "256 MB of memory"),
        (parsers.crash, "crashes its parser"),
        (parsers.fail, "KeyError in parsers.py"),
        (parsers.flood, "8 MB of output"),
        (parsers.lie, "not valid"),
    ],
)
async def test_a_parser_that_misbehaves_costs_the_loop_little_and_spoils_no_other_job(
    sandbox, monkeypatch, parser, cause
):
    monkeypatch.setattr(scheduler, "CPU_SECONDS", 1 if "CPU" in cause else 60)
    tracemalloc.start()
    began = time.thread_time()
    with pytest.raises(Unreadable, match=cause) as raised:
        await sandbox.read(parser, SMALL)
    spent, peak = time.thread_time() - began, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert spent < 0.9  # CPU time, and less than the child was given
    assert peak < 200 << 20
    assert "secret" not in str(raised.value)
    assert await sandbox.read(parsers.whose_process, LARGE)


async def test_a_parser_that_hangs_is_ended(sandbox, monkeypatch):
    await sandbox.read(parsers.whose_process, LARGE)
    monkeypatch.setattr(scheduler, "WALL_SECONDS", 1.5)
    with pytest.raises(Unreadable, match=r"takes over 1\.5 s"):
        await sandbox.read(parsers.sleep, SMALL)


@pytest.mark.parametrize("parser", [parsers.spin, parsers.spin_in_c])
async def test_slow_content_gives_way_to_content_that_came_later(sandbox, monkeypatch, parser):
    monkeypatch.setattr(scheduler, "CPU_SECONDS", 1000)
    slow = [asyncio.create_task(sandbox.read(parser, LARGE)) for _ in range(2)]
    await asyncio.sleep(0)
    assert await sandbox.read(parsers.whose_process, LARGE)
    assert not any(task.done() for task in slow)
    for task in slow:
        task.cancel()


async def test_content_that_gave_way_is_not_kept_in_memory_until_a_collection(sandbox, monkeypatch):
    monkeypatch.setattr(scheduler, "CPU_SECONDS", 1000)

    async def load():
        return os.urandom(8 << 20)

    slow = asyncio.create_task(sandbox.read(parsers.spin, Source(SMALL_BYTES + 1, load)))
    gc.disable(), tracemalloc.start()
    try:
        for _ in range(3):
            await until(lambda: sandbox._child and sandbox._child.job_began_at)
            await sandbox.read(parsers.whose_process, LARGE)
        assert tracemalloc.get_traced_memory()[0] < 12 << 20
    finally:
        gc.enable(), tracemalloc.stop(), slow.cancel()


async def test_a_killed_child_is_the_fault_of_the_machine_and_is_shown_until_one_works(sandbox, monkeypatch, tmp_path):
    monkeypatch.setattr(scheduler, "RETRY_PAUSES", (0,))
    (sign := tmp_path / "sign").touch()
    with pytest.raises(ReaderDown, match="signal 9"):
        await sandbox.read(parsers.die_while_the_file_is_there, Source.of(bytes(sign)))
    assert sandbox.problem.code == "reader_down"
    sign.unlink()
    assert await sandbox.read(parsers.die_while_the_file_is_there, Source.of(bytes(sign))) == 7
    assert sandbox.problem is None


async def test_content_is_not_blamed_for_what_an_earlier_job_left_in_the_child(sandbox):
    await sandbox.read(parsers.poison_the_next_job, SMALL)
    assert await sandbox.read(parsers.crash_if_poisoned, SMALL) == 2


async def test_large_jobs_wait_while_results_are_held(sandbox, monkeypatch):
    monkeypatch.setattr(scheduler, "MOST_HELD_BYTES", 0)
    held = await sandbox.hold(parsers.whose_process, LARGE)
    later = asyncio.create_task(sandbox.read(parsers.whose_process, LARGE))
    for _ in range(3):
        await sandbox.read(parsers.poison_the_next_job, SMALL)
    assert not later.done()
    held.release()
    assert await later


PARENT = """
import asyncio
from gmaild.sandbox import scheduler
from tests.sandbox import parsers
async def main():
    scheduler.CPU_SECONDS, sandbox = 1000, scheduler.Sandbox()
    reading = asyncio.create_task(sandbox.read(parsers.spin_in_c, scheduler.Source.of(b"")))
    while not (sandbox._child and sandbox._child.job_began_at):
        await asyncio.sleep(0.01)
    print("busy", flush=True)
    await reading
asyncio.run(main())
"""


async def test_the_child_ends_with_a_parent_that_is_killed_even_inside_c_code():
    async with launch("-c", PARENT, command=[sys.executable]) as parent:
        await parent.line("busy")
        [child] = psutil.Process(parent.process.pid).children()

    def has_ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await until(has_ended)


async def test_the_finalizer_of_another_object_is_never_interrupted_with_a_parser(sandbox):
    class Garbage:
        def __del__(self):
            steps.append("began")
            began = time.thread_time()
            while time.thread_time() < began + 2 * scheduler.MOST_ALLOWANCE:
                pass
            steps.append("ended")

    async def load():
        gc.collect(0)  # so that the next collection is due while the parser runs
        garbage = Garbage()
        garbage.itself = garbage
        return b""

    steps = []
    await sandbox.read(parsers.make_many_objects, Source(0, load))
    gc.collect()
    assert steps.count("ended") == steps.count("began") > 0
    assert gc.isenabled()
