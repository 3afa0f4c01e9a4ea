"""Whatever a parser does, its cost is bounded, the right party is blamed, and other content is still read."""

import asyncio
import os
import signal
import stat
import sys
import time
import tracemalloc

import psutil
import pytest

from gmaild.sandbox import process, scheduler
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


async def test_small_large_and_slow_content_each_have_a_worker_that_ends_when_idle(sandbox, monkeypatch):
    async def workers():
        kinds = ((SMALL, False), (LARGE, False), (SMALL, True))
        return {await sandbox.read(parsers.whose_process, source, slow=slow) for source, slow in kinds}

    first = await workers()
    assert len(first - {os.getpid()}) == 3
    monkeypatch.setattr(scheduler, "IDLE_SECONDS", 0.01)
    monkeypatch.setattr(scheduler, "QUICK_IDLE_SECONDS", 0.01)
    assert await workers() == first
    await until(lambda: not any(map(psutil.pid_exists, first)))


async def test_a_worker_has_no_secret_and_no_connection(sandbox, monkeypatch, tmp_path):
    monkeypatch.setenv("A_SECRET", "x")
    with (tmp_path / "database").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        names, files = await sandbox.read(parsers.surroundings, LARGE)
    assert "A_SECRET" not in names
    assert sorted(files) == [stat.S_IFIFO, *[stat.S_IFCHR] * 3, stat.S_IFSOCK]


@pytest.mark.parametrize(
    ("parser", "cause"),
    [
        (parsers.spin, "1 s of CPU"),
        (parsers.backtrack, "1 s of CPU"),
        (parsers.allocate, "257 MB of memory"),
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
        await sandbox.read(parser, LARGE)
    spent, peak = time.thread_time() - began, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert spent < 0.9  # CPU time, and less than the child was given
    assert peak < 200 << 20
    assert "secret" not in str(raised.value)
    assert await sandbox.read(parsers.whose_process, LARGE)


async def test_the_rest_of_a_batch_is_read_when_one_job_of_it_fails(sandbox):
    readers = [parsers.whose_process, parsers.crash, parsers.whose_process, parsers.fail, parsers.whose_process]
    results = await asyncio.gather(*(sandbox.read(reader, SMALL) for reader in readers), return_exceptions=True)
    assert list(map(type, results)) == [int, Unreadable, int, Unreadable, int]


async def test_a_worker_that_is_paused_blames_no_content(sandbox, monkeypatch):
    paused = await sandbox.read(parsers.whose_process, LARGE)
    monkeypatch.setattr(process, "WALL_SECONDS", 1)
    os.kill(paused, signal.SIGSTOP)
    reading = asyncio.create_task(sandbox.read(parsers.whose_process, LARGE))
    await until(lambda: not psutil.pid_exists(paused))
    monkeypatch.setattr(process, "WALL_SECONDS", 60)
    assert await reading != paused


async def test_mailboxes_share_a_worker_by_its_time_and_all_work_ends(sandbox, monkeypatch):
    ended, charge = [], scheduler._Line.charge
    monkeypatch.setattr(scheduler._Line, "charge", lambda line, party, _: charge(line, party, 5 if party == "a" else 1))

    async def read(mailbox, **urgency):
        await sandbox.read(parsers.whose_process, LARGE._replace(mailbox=mailbox), **urgency)
        ended.append(mailbox)

    await asyncio.gather(*(read(mailbox) for mailbox in "aaaabbc"))
    await asyncio.gather(read("z", background=True), *(read(mailbox, slow=True) for mailbox in "aaa"))
    assert "".join(ended) == "abcbaaa" + "zaaa"


async def test_ordinary_mail_passes_a_flood_of_larger_mail_which_still_moves(sandbox):
    ended = []

    async def read(mailbox, size):
        await sandbox.read(parsers.whose_process, Source.of(bytes(size), mailbox))
        ended.append(size)

    flood = [read(f"victim{number}", SMALL_BYTES) for number in range(10)]
    await asyncio.gather(*flood, *(read(f"user{number}", 10_000) for number in range(9)))
    assert ended == [10_000, 10_000, 10_000, SMALL_BYTES] * 3 + [SMALL_BYTES] * 7


async def test_slow_work_holds_up_nothing_that_is_quicker(sandbox, monkeypatch):
    monkeypatch.setattr(scheduler, "CPU_SECONDS", 1000)
    slow = [asyncio.create_task(sandbox.read(parsers.spin_in_c, SMALL, slow=True))]
    assert await sandbox.read(parsers.whose_process, LARGE)
    slow.append(asyncio.create_task(sandbox.read(parsers.spin_in_c, LARGE)))
    assert await sandbox.read(parsers.whose_process, SMALL)
    assert [task.cancel() for task in slow] == [True, True]


async def test_a_killed_worker_is_the_fault_of_the_machine_and_is_shown_until_one_works(sandbox, monkeypatch):
    monkeypatch.setattr(scheduler, "RETRY_PAUSES", (0,))
    with pytest.raises(ReaderDown, match="signal 9"):
        await sandbox.read(parsers.die, SMALL)
    assert sandbox.problem.code == "reader_down"
    await sandbox.read(parsers.whose_process, SMALL)
    assert sandbox.problem is None


async def test_content_is_not_blamed_for_what_an_earlier_job_left_in_a_worker(sandbox):
    await sandbox.read(parsers.poison_the_next_job, SMALL)
    assert await sandbox.read(parsers.crash_if_poisoned, SMALL) == 2


async def test_large_jobs_wait_while_results_are_held(sandbox, monkeypatch):
    monkeypatch.setattr(scheduler, "MOST_HELD_BYTES", 0)
    held = await sandbox.hold(parsers.whose_process, LARGE)
    later = asyncio.create_task(sandbox.read(parsers.whose_process, LARGE))
    for _ in range(3):
        await sandbox.read(parsers.poison_the_next_job, SMALL)
    assert not later.done()
    held.take()
    assert await later


PARENT = """
import asyncio
from gmaild.sandbox import scheduler
from tests.sandbox import parsers
async def main():
    scheduler.CPU_SECONDS, sandbox = 1000, scheduler.Sandbox()
    await sandbox.read(parsers.whose_process, scheduler.Source.of(b""), slow=True)
    reading = asyncio.create_task(sandbox.read(parsers.spin_in_c, scheduler.Source.of(b""), slow=True))
    await asyncio.sleep(0.1)
    print("busy", flush=True)
    await reading
asyncio.run(main())
"""


async def test_a_worker_ends_with_a_parent_that_is_killed_even_inside_c_code():
    async with launch("-c", PARENT, command=[sys.executable]) as parent:
        await parent.line("busy")
        [child] = psutil.Process(parent.process.pid).children()

    def has_ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await until(has_ended)
