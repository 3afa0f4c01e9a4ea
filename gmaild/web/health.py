"""Endpoints that answer "is mail flowing?"."""

from collections.abc import Iterator, Sequence
from typing import Literal

from aiohttp import web
from msgspec import Struct

from gmaild.notes import Note
from gmaild.problems import Problem
from gmaild.runtime.terminal import counted
from gmaild.store.delivery.deliveries import Counts
from gmaild.sync import status
from gmaild.sync.activity import Minute, Poison
from gmaild.sync.status import MailboxCounts
from gmaild.web import destinations
from gmaild.web.errors import HttpError
from gmaild.web.routing import Call, Endpoints, json_response
from gmaild.web.services import Services

MAX_NAMED = 5
Source = Literal["storage", "subscription", "directory", "config", "destination", "reader", "erasure"]

routes = Endpoints()


class Alive(Struct):
    status: Literal["ok"]


class Concern(Struct):
    """A problem that is not one mailbox's. `error` gives the cause and the remedy."""

    source: Source
    error: str
    error_code: str
    destination: str | None = None


class CodedNote(Struct):
    """The words in `text` may change. A program goes by `code` and `facts`."""

    code: str
    facts: dict[str, str | int]
    text: str


class Health(Struct):
    """`failing` means that some mail is not being synced; `degraded`, that some is late or undelivered.
    `notes` are worth knowing, and no alarm. `coded_notes` are the same, for programs."""

    status: Literal["ok", "degraded", "failing"]
    mailboxes: MailboxCounts
    concerns: list[Concern]
    poison: list[Poison]
    notes: list[str]
    coded_notes: list[CodedNote]


class Usage(Struct):
    used: int
    limit: int


class QuotaUsage(Struct):
    busiest_mailbox_minute: Usage
    project_minute: Usage
    project_day: Usage


class Stats(Struct):
    minutes: list[Minute]
    quota: QuotaUsage


@routes.add("GET", "/healthz", "nothing")
async def liveness(call: Call) -> Alive:
    """Answers while the process runs."""
    return Alive("ok")


@routes.add("GET", "/readyz", "nothing", reply=Alive)
async def readiness(call: Call) -> web.Response:
    """Answers 503 while the database cannot be written, or no mailbox that should sync does."""
    counts = status.count(call.services.supervisor.mailboxes.values())
    if call.services.db.problem:
        raise HttpError(503, "the database cannot be written. See `gmaild status`.")
    if counts.starting + counts.failed and not counts.live + counts.degraded:
        raise HttpError(503, "no mailbox is syncing. See `gmaild status`.")
    return json_response(Alive("ok"))


@routes.add("GET", "/v1/health", "any key")
async def get_health(call: Call) -> Health:
    """One verdict, with what is wrong. A limited key is told of its own mailboxes and of storage only."""
    services, is_main = call.services, call.access.may_administer
    counts = status.count(
        mailbox for address, mailbox in services.supervisor.mailboxes.items() if call.access.sees(address)
    )
    owed = await destinations.counts(services) if is_main else {}
    found: list[tuple[Source, Problem | None]] = [("storage", services.db.problem)]
    found += _problems(services) if is_main else ()
    concerns = [Concern(source, str(problem), problem.code) for source, problem in found if problem]
    concerns += _concerns_of_destinations(services, owed) if is_main else ()
    verdict = "failing" if services.db.problem or counts.failed else "degraded" if concerns or counts.degraded else "ok"
    poison = list(services.supervisor.activity.poison) if is_main else []
    notes = list(_notes(services, owed)) if is_main else []
    if is_main and not services.db.problem and (unread := await services.attachment_indexer.waiting()):
        notes.append(Note.of("attachments_being_read", count=unread))
    notes += await services.rule_notes.current(call.now) if is_main else []
    coded = [CodedNote(note.code, note.facts, str(note)) for note in notes]
    return Health(verdict, counts, concerns, poison, [note.text for note in coded], coded)  # type: ignore[arg-type]


def _problems(services: Services) -> Iterator[tuple[Source, Problem | None]]:
    yield "subscription", services.supervisor.subscription_problem
    yield "reader", services.sandbox.problem
    yield from (("erasure", obstacle) for obstacle in services.eraser.obstacles)
    yield "config", services.reload_problem
    yield from (("directory", problem) for problem in services.directories.problems.values())


def _concerns_of_destinations(services: Services, owed: dict[int, Counts]) -> Iterator[Concern]:
    for number, destination in services.dispatcher.destinations.items():
        name = destination.entry.name
        if problem := destination.problem or destination.lateness(owed.get(number, Counts())):
            yield Concern("destination", str(problem), problem.code, name)
        if warning := destination.warning:
            yield Concern("destination", f"{name}: {warning}", warning.code, name)
        if dead := owed.get(number, Counts()).dead_letters:
            problem = Problem.of("dead_letters", name=name, count=dead)
            yield Concern("destination", str(problem), problem.code, name)


def _notes(services: Services, owed: dict[int, Counts]) -> Iterator[Note]:
    snapshot = services.registry.snapshot
    for number, counts in owed.items():
        if counts.withheld and (entry := snapshot.destinations.get(number)):
            yield Note.of("events_withheld", name=entry.name, count=counts.withheld)
    configured = (entry for entry in snapshot.destinations.values() if entry.source == "config" and snapshot.mailboxes)
    if idle := [entry.name for entry in configured if snapshot.covered_by(entry.route.selection) == frozenset()]:
        yield Note.of("no_mailbox_covered", names=_some_of(idle))
    if services.revocations.note:
        yield services.revocations.note
    for address in services.revocations.purged_again:
        if (mailbox := services.supervisor.mailboxes.get(address)) and mailbox.state in ("purging", "stopped"):
            yield Note.of("purged_again", address=address)
    if erasing := [progress for progress in services.eraser.under_way.values() if not progress.obstacles]:
        yield Note.of("erasing", done=sum(one.done for one in erasing), total=sum(one.total for one in erasing))
    if progress := services.reparser.progress:
        yield Note.of("mail_being_reread", percent=100 * progress[0] // progress[1])
    if services.sandbox.lacks:
        yield Note.of("workers_not_confined", lacks=services.sandbox.lacks)
    if services.scrubber.is_held_up:
        yield Note("log_held_open")
    for name, members in services.directories.left_out.items():
        if members:
            amount = counted(len(members), "archived or outside member")
            yield Note.of("members_left_out", name=name, members=amount, names=_some_of(members))
    if swept := sum(mailbox.sweep.found for mailbox in services.supervisor.mailboxes.values()):
        yield Note.of("found_by_sweeps", messages=counted(swept, "message"))


def _some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:MAX_NAMED]) + ", …" * (len(names) > MAX_NAMED)


@routes.add("GET", "/v1/stats", "main token")
async def get_stats(call: Call) -> Stats:
    """The last hour's mail and delay by the minute, and Gmail quota in use. A restart clears the delays."""
    quota, now = call.services.google.quota, call.services.clock.monotonic()
    each = (Usage(window.used(now), window.limit) for window in quota.mailboxes.values())
    usage = QuotaUsage(
        max(each, key=lambda one: one.used / one.limit, default=Usage(0, quota.limits.mailbox_per_minute)),
        Usage(quota.minute.used(now), quota.minute.limit),
        Usage(quota.day.used(now), quota.day.limit),
    )
    return Stats(await call.services.supervisor.activity.last_hour(call.services.readers), usage)
