"""Decides where and when untrusted content is read: small input on the loop under a budget, and all else in the child.

A reader is a function of a module, whose first argument is the content. It may be run twice, so it has no side effect.
Its result crosses from the child as the type that it is annotated with.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

from gmaild.problems import Problem
from gmaild.runtime import metrics
from gmaild.sandbox import budget
from gmaild.sandbox.budget import Interrupted
from gmaild.sandbox.child import Limits
from gmaild.sandbox.process import ChildProcess, ReaderDown, Unreadable

MB = 1 << 20
SMALL_BYTES = 256 << 10

# On the loop. Time past the first figure is drawn from one allowance, so many slow mails cost little more than one.
ALWAYS_ALLOWED = 0.003
MOST_ALLOWANCE = 0.04
ALLOWANCE_PER_SECOND = 0.25

# In the child
CPU_SECONDS = 10
WALL_SECONDS = 60.0
MEMORY, MEMORY_PER_BYTE = 256 * MB, 8
OUTPUT, OUTPUT_PER_BYTE = 8 * MB, 4
SLICE, SLICE_PER_MB = 0.05, 0.03  # how long a job runs before it gives way to one that has had no turn
KILLED_AFTER = 0.5  # when it does not give way
MOST_HELD_BYTES = 16 * MB  # past this, large jobs wait until earlier results have been let go
RETRY_PAUSES = (0.0, 0.2, 1.0)  # after a fault of the machine
IDLE_SECONDS = 10.0
PROBLEM_SHOWN_FOR = 300.0
POLL = 0.01

T = TypeVar("T")

log = logging.getLogger(__name__)


class Source(NamedTuple):
    """Content that is loaded only when its turn comes, so that waiting takes no memory. `size` is an estimate."""

    size: int
    load: Callable[[], Awaitable[bytes]]

    @classmethod
    def of(cls, content: bytes) -> "Source":
        async def load() -> bytes:
            return content

        return cls(len(content), load)


class Held(Generic[T]):
    """A result that counts against MOST_HELD_BYTES until it is released."""

    def __init__(self, value: T, on_release: Callable[[], None] | None = None) -> None:
        self.value = value
        self._on_release = on_release

    def take(self) -> T:
        value = self.value
        self.release()
        return value

    def release(self) -> None:
        self.__dict__.pop("value", None)
        on_release, self._on_release = self._on_release, None
        if on_release:
            on_release()


@dataclass(eq=False)
class _Job:
    reader: Callable[..., Any]
    source: Source
    arguments: tuple[Any, ...]
    is_background: bool
    done: asyncio.Future[Held[Any]]
    queued_at: float = field(default_factory=time.monotonic)
    interruptions: int = 0
    faults: int = 0

    @property
    def slice(self) -> float:
        """It doubles with each interruption, so that slow mail is read in the end. Background work just waits."""
        if self.is_background:
            return SLICE
        return float((SLICE + SLICE_PER_MB * self.source.size / MB) * 2**self.interruptions)

    @property
    def is_urgent(self) -> bool:
        return not (self.is_background or self.interruptions or self.done.done())

    @property
    def rank(self) -> tuple[bool, int, float]:
        """Small content overtakes large content that came a little earlier."""
        return self.is_background, self.interruptions, self.queued_at + 10 * self.slice


class Sandbox:
    def __init__(self) -> None:
        self._allowance, self._allowance_at = MOST_ALLOWANCE, time.monotonic()
        self._one_per_pass = asyncio.Lock()
        self._waiting: list[_Job] = []
        self._held_bytes = 0
        self._changed = asyncio.Event()
        self._serving: asyncio.Task[None] | None = None
        self._child: ChildProcess | None = None
        self._thread = ThreadPoolExecutor(1, "sandbox")
        self._fault: tuple[Problem, float] | None = None

    @property
    def problem(self) -> Problem | None:
        return self._fault[0] if self._fault and time.monotonic() < self._fault[1] + PROBLEM_SHOWN_FOR else None

    async def read(self, reader: Callable[..., T], source: Source, *arguments: Any, background: bool = False) -> T:
        """Raises Unreadable if the content is at fault, and ReaderDown if the machine is."""
        return (await self.hold(reader, source, *arguments, background=background)).take()

    async def hold(
        self, reader: Callable[..., T], source: Source, *arguments: Any, background: bool = False
    ) -> Held[T]:
        """As `read`, for callers of whom there can be many. They release the result once it is out of memory."""
        if source.size <= SMALL_BYTES and budget.is_available():
            content = await source.load()
            if len(content) <= SMALL_BYTES:
                with suppress(Interrupted, Exception):  # whatever went wrong, the child gives the verdict
                    return Held(await self._read_on_loop(partial(reader, content, *arguments)))
            source = source._replace(size=len(content))
            del content
        job = _Job(reader, source, arguments, background, asyncio.get_running_loop().create_future())
        self._enqueue(job)
        try:
            return await job.done
        except asyncio.CancelledError:
            if job.done.done() and not job.done.cancelled() and not job.done.exception():
                job.done.result().release()
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for job in self._waiting:
            job.done.cancel()
        if self._serving:
            self._serving.cancel()
            await asyncio.wait([self._serving])
        await self._end_child()
        self._thread.shutdown()

    # On the loop

    async def _read_on_loop(self, work: Callable[[], T]) -> T:
        if self._refill_allowance() < MOST_ALLOWANCE / 2:  # slow mail is about, so let the loop run between reads
            async with self._one_per_pass:
                await asyncio.sleep(0)
        began = time.thread_time()
        try:
            return budget.run_within(ALWAYS_ALLOWED + max(self._refill_allowance(), 0), work)
        finally:
            self._allowance -= max(time.thread_time() - began - ALWAYS_ALLOWED, 0)

    def _refill_allowance(self) -> float:
        now = time.monotonic()
        earned = (now - self._allowance_at) * ALLOWANCE_PER_SECOND
        self._allowance, self._allowance_at = min(self._allowance + earned, MOST_ALLOWANCE), now
        return self._allowance

    # In the child

    def _enqueue(self, job: _Job) -> None:
        self._waiting.append(job)
        self._changed.set()
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())

    def _startable(self) -> list[_Job]:
        self._waiting = [job for job in self._waiting if not job.done.done()]
        has_room = self._held_bytes <= MOST_HELD_BYTES
        return [job for job in self._waiting if has_room or job.source.size <= SMALL_BYTES]

    async def _serve(self) -> None:
        while self._waiting or self._child:
            if job := min(self._startable(), key=lambda job: job.rank, default=None):
                self._waiting.remove(job)
                await self._attempt(job)
                del job  # and its result with it
                continue
            self._changed.clear()
            try:
                await asyncio.wait_for(self._changed.wait(), IDLE_SECONDS)
            except TimeoutError:
                await self._end_child()

    async def _attempt(self, job: _Job) -> None:
        try:
            outcome = await self._run_in_child(job)
        except Exception as error:  # the source failed, or the child did not start
            outcome = error.with_traceback(None)
        if isinstance(outcome, ReaderDown):
            is_final = await self._note_fault(job, outcome)
        elif isinstance(outcome, Unreadable):
            is_final = outcome.is_certain  # otherwise a fresh child has the last word
        else:
            is_final = not isinstance(outcome, Interrupted)
            job.interruptions += not (is_final or job.is_background)
        if job.done.done():
            return
        if not is_final:
            self._waiting.append(job)
        elif isinstance(outcome, BaseException):
            job.done.set_exception(outcome)
        else:
            value, size = outcome
            self._fault, self._held_bytes = None, self._held_bytes + size
            job.done.set_result(Held(value, partial(self._release, size)))

    async def _note_fault(self, job: _Job, error: ReaderDown) -> bool:
        """True once the job has been tried often enough."""
        metrics.errors.labels("reader").inc()
        if job.faults < len(RETRY_PAUSES):
            job.faults += 1
            await asyncio.sleep(RETRY_PAUSES[job.faults - 1])
            return False
        if not self.problem:
            log.error("%s", error)
        self._fault = error.problem, time.monotonic()
        return True

    def _release(self, size: int) -> None:
        self._held_bytes -= size
        self._changed.set()

    async def _run_in_child(self, job: _Job) -> tuple[Any, int] | BaseException:
        content, on_thread = await job.source.load(), partial(asyncio.get_running_loop().run_in_executor, self._thread)
        size = len(content)
        limits = Limits(CPU_SECONDS, WALL_SECONDS, MEMORY + MEMORY_PER_BYTE * size, OUTPUT + OUTPUT_PER_BYTE * size)
        if not (self._child and self._child.is_alive):
            await self._end_child()
            await on_thread(self._start_child)
        child = self._child
        assert child
        answer = on_thread(child.run, partial(job.reader, content, *job.arguments), limits)
        sent_at, asked_at = time.monotonic(), None
        try:
            while not (await asyncio.wait([answer], timeout=POLL))[0]:
                now, began = time.monotonic(), child.job_began_at
                if now - (began or sent_at) > limits.wall_seconds:
                    too_slow = Unreadable(f"it takes over {WALL_SECONDS:g} s", is_certain=child.jobs_begun == 1)
                    child.kill(too_slow if began else ReaderDown("it does not answer"))
                elif began and (job.done.done() or (now - began > job.slice and self._has_urgent_job())):
                    asked_at = asked_at or now
                    child.interrupt() if now - asked_at < KILLED_AFTER else child.kill(Interrupted())
            return answer.result()
        except asyncio.CancelledError:
            answer.cancel()
            child.kill(Interrupted())
            raise

    def _has_urgent_job(self) -> bool:
        return any(job.is_urgent for job in self._startable())

    def _start_child(self) -> None:
        self._child = ChildProcess()
        metrics.reader_starts.inc()

    async def _end_child(self) -> None:
        def close() -> None:
            child, self._child = self._child, None
            if child:
                child.close()

        await asyncio.get_running_loop().run_in_executor(self._thread, close)
