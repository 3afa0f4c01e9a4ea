"""Gives each job to one of three workers, at which mailboxes take turns.

The quick one takes small mail, in batches. The second takes large mail, and the third takes files and large background
work, so that neither holds up what is quicker. A reader is a function of a module, whose first argument is the content.
It may be run twice, so it has no side effect. Its result comes back as the type that it is annotated with.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Generic, NamedTuple, Self, TypeVar

from gmaild.problems import Problem
from gmaild.runtime import metrics
from gmaild.sandbox.process import ReaderDown, Request, Unreadable, Worker
from gmaild.sandbox.worker import Limits

MB = 1 << 20
SMALL_BYTES = 128 << 10
BATCH_BYTES = 160 << 10  # so ordinary mail always fits beside the largest small job
MOST_JOBS = 32  # of a batch
QUICK_CPU_SECONDS = 1  # past this, the job is tried again as a large one
CPU_SECONDS = 10
MEMORY, MEMORY_PER_BYTE = 256 * MB, 8
OUTPUT, OUTPUT_PER_BYTE = 8 * MB, 4
MOST_HELD_BYTES = 16 * MB  # past this, large jobs wait until earlier results have been let go
RETRY_PAUSES = (0.0, 0.5)  # after a fault of the machine
QUICK_IDLE_SECONDS = 300.0
IDLE_SECONDS = 30.0
PROBLEM_SHOWN_FOR = 300.0

T = TypeVar("T")

log = logging.getLogger(__name__)


class Source(NamedTuple):
    """Content that is loaded only when its turn comes, so that waiting takes no memory. `size` is an estimate."""

    size: int
    load: Callable[[], Awaitable[bytes]]
    mailbox: str = ""

    @classmethod
    def of(cls, content: bytes, mailbox: str = "") -> "Source":
        async def load() -> bytes:
            return content

        return cls(len(content), load, mailbox)


class Held(Generic[T]):
    """A result that counts against MOST_HELD_BYTES until the `with` block that uses it ends."""

    def __init__(self, value: T, on_release: Callable[[], None] = lambda: None) -> None:
        self.value = value
        self._on_release = on_release

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        del self.value
        self._on_release()

    def take(self) -> T:
        with self:
            return self.value


@dataclass
class _Job:
    reader: Callable[..., Any]
    source: Source
    arguments: tuple[Any, ...]
    party: str  # who it takes turns as
    done: asyncio.Future[Held[Any]]
    faults: int = 0


class _Line:
    """The jobs that wait for one worker."""

    def __init__(self, *, is_quick: bool) -> None:
        self.is_quick = is_quick
        self.worker: Worker | None = None
        self.serving: asyncio.Task[None] | None = None
        self.by_party: dict[str, deque[_Job]] = {}
        self.has_jobs = asyncio.Event()
        self._used_until: dict[str, float] = {}  # by party, on the clock of start-time fair queueing
        self._clock = 0.0

    def charge(self, party: str, seconds: float) -> None:
        self._clock = max(self._clock, self._used_until.get(party, 0))
        self._used_until[party] = self._clock + seconds

    def take_batch(self) -> list[_Job]:
        if not self.is_quick:
            return [self._pop(min(self.by_party, key=lambda party: max(self._used_until.get(party, 0), self._clock)))]
        # The party that has waited longest is always served. The room that is left goes to those with least to read,
        # so that a flood of costly mail to many mailboxes holds up no ordinary mail.
        oldest = self._pop(next(iter(self.by_party)))
        batch: list[_Job] = []
        room = BATCH_BYTES - oldest.source.size
        for party in sorted(self.by_party, key=self._order_of_size):
            while party in self.by_party and self.by_party[party][0].source.size <= room and len(batch) < MOST_JOBS:
                batch.append(self._pop(party))
                room -= batch[-1].source.size
        return [*batch, oldest]

    def _order_of_size(self, party: str) -> int:
        return sum(job.source.size for job in self.by_party[party]).bit_length()

    def _pop(self, party: str) -> _Job:
        jobs = self.by_party.pop(party)
        if len(jobs) > 1:
            self.by_party[party] = jobs
        return jobs.popleft()

    def end_worker(self) -> None:
        if self.worker:
            self.worker.end()
            self.worker = None


class Sandbox:
    def __init__(self) -> None:
        self._quick = _Line(is_quick=True)
        self._large = _Line(is_quick=False)
        self._slow = _Line(is_quick=False)
        self._held_bytes = 0
        self._released = asyncio.Event()
        self._fault: tuple[Problem, float] | None = None
        self.lacks: str | None = None  # as its latest worker said

    @property
    def problem(self) -> Problem | None:
        return self._fault[0] if self._fault and time.monotonic() < self._fault[1] + PROBLEM_SHOWN_FOR else None

    async def read(self, reader: Callable[..., T], source: Source, *arguments: Any, **urgency: bool) -> T:
        """Raises Unreadable if the content is at fault, and ReaderDown if the machine is."""
        return (await self.hold(reader, source, *arguments, **urgency)).take()

    async def hold(
        self, reader: Callable[..., T], source: Source, *arguments: Any, background: bool = False, slow: bool = False
    ) -> Held[T]:
        """As `read`, for callers of whom there can be many. A `slow` reader may take seconds even on small content."""
        if source.size <= SMALL_BYTES and not slow:
            source = Source.of(await source.load(), source.mailbox)
        is_small = source.size <= SMALL_BYTES
        line = self._slow if slow else self._quick if is_small else self._slow if background else self._large
        party = "background" if background else source.mailbox
        job = _Job(reader, source, arguments, party, asyncio.get_running_loop().create_future())
        self._enqueue(line, job)
        try:
            return await job.done
        except asyncio.CancelledError:
            if job.done.done() and not job.done.cancelled() and not job.done.exception():
                job.done.result().take()
            raise

    async def load(self, source: Source) -> Held[bytes]:
        """Loads content that needs no parser, within the same bound on memory."""
        while source.size > SMALL_BYTES and self._held_bytes > MOST_HELD_BYTES:
            await self._next_release()
        with self._held(None, source.size):
            content = await source.load()
        return self._held(content, len(content))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for line in (self._quick, self._large, self._slow):
            for job in chain.from_iterable(line.by_party.values()):
                job.done.cancel()
            if line.serving and line.serving.cancel():
                await asyncio.wait([line.serving])
            line.end_worker()

    def _enqueue(self, line: _Line, job: _Job) -> None:
        line.by_party.setdefault(job.party, deque()).append(job)
        line.has_jobs.set()
        if line.serving is None or line.serving.done():
            line.serving = asyncio.create_task(self._serve(line))

    async def _serve(self, line: _Line) -> None:
        while True:
            while line.by_party:
                if not line.is_quick and self._held_bytes > MOST_HELD_BYTES:
                    await self._next_release()
                elif batch := deque(job for job in line.take_batch() if not job.done.done()):
                    party = batch[0].party
                    began = time.monotonic()
                    await self._attempt(line, batch)
                    line.charge(party, time.monotonic() - began)
            line.has_jobs.clear()
            idle_seconds = QUICK_IDLE_SECONDS if line.is_quick else IDLE_SECONDS
            timer = asyncio.get_running_loop().call_later(idle_seconds, line.end_worker)
            try:
                await line.has_jobs.wait()
            finally:
                timer.cancel()

    async def _attempt(self, line: _Line, batch: deque[_Job]) -> None:
        """Runs a batch until a job fails, which ends the worker. The jobs behind that one wait for the next."""
        while batch:
            try:
                await self._run(line, batch)
            except Exception as error:
                # What an earlier job left in the worker could be the cause, so a fresh one has the last word.
                is_certain = not line.is_quick and not (line.worker and line.worker.process.jobs_done)
                if isinstance(error, Unreadable | ReaderDown):
                    line.end_worker()
                if isinstance(error, ReaderDown) and await self._may_try_again(batch[0], error):
                    continue
                if isinstance(error, Unreadable) and not is_certain:
                    if line.is_quick:
                        self._enqueue(self._large, batch.popleft())
                elif not (job := batch.popleft()).done.done():
                    job.done.set_exception(error.with_traceback(None))

    async def _run(self, line: _Line, batch: deque[_Job]) -> None:
        if line.worker and line.worker.process.popen.poll() is not None:
            line.end_worker()
        worker = line.worker = line.worker or await Worker.start()
        self.lacks = worker.process.lacks
        requests = [_request(job, await job.source.load(), is_quick=line.is_quick) for job in batch]
        each_limits = [request.limits for request in requests]
        worker.send(requests)
        del requests
        for limits in each_limits:
            value, size = await worker.receive(batch[0].reader, limits)
            self._fault = None
            if not (job := batch.popleft()).done.done():
                job.done.set_result(self._held(value, size))

    async def _may_try_again(self, job: _Job, error: ReaderDown) -> bool:
        metrics.errors.labels("reader").inc()
        if job.faults < len(RETRY_PAUSES):
            await asyncio.sleep(RETRY_PAUSES[job.faults])
            job.faults += 1
            return True
        if not self.problem:
            log.error("%s", error)
        self._fault = error.problem, time.monotonic()
        return False

    def _held(self, value: T, size: int) -> Held[T]:
        self._held_bytes += size
        return Held(value, partial(self._release, size))

    def _release(self, size: int) -> None:
        self._held_bytes -= size
        self._released.set()

    async def _next_release(self) -> None:
        self._released.clear()
        await self._released.wait()


def _request(job: _Job, content: bytes, *, is_quick: bool) -> Request:
    size = len(content)
    cpu_seconds = QUICK_CPU_SECONDS if is_quick else CPU_SECONDS
    limits = Limits(cpu_seconds, MEMORY + MEMORY_PER_BYTE * size, OUTPUT + OUTPUT_PER_BYTE * size)
    return Request(job.reader, content, job.arguments, limits)
