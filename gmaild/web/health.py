"""Endpoints that answer "is mail flowing?"."""

from collections.abc import Iterator, Sequence
from typing import Literal

from aiohttp import web
from msgspec import Struct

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
Source = Literal["storage", "subscription", "directory", "config", "destination", "reader"]

routes = Endpoints()


class Alive(Struct):
    status: Literal["ok"]


class Concern(Struct):
    """A problem that is not one mailbox's. `error` gives the cause and the remedy."""

    source: Source
    error: str
    error_code: str
    destination: str | None = None


class Health(Struct):
    """`failing` means that some mail is not being synced; `degraded`, that some is late or undelivered.
    `notes` are worth knowing, and no alarm."""

    status: Literal["ok", "degraded", "failing"]
    mailboxes: MailboxCounts
    concerns: list[Concern]
    poison: list[Poison]
    notes: list[str]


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
    for name, problem in _problems_of_destinations(services, owed) if is_main else ():
        concerns.append(Concern("destination", str(problem), problem.code, name))
    verdict = "failing" if services.db.problem or counts.failed else "degraded" if concerns or counts.degraded else "ok"
    poison, notes = (list(services.supervisor.activity.poison), list(_notes(services, owed))) if is_main else ([], [])
    if is_main and not services.db.problem and (unread := await services.attachment_indexer.waiting()):
        notes.append(f"Attachments are being read, with {unread} to go. Until then, a search misses their words.")
    notes += await services.rule_notes.current(call.now) if is_main else []
    return Health(verdict, counts, concerns, poison, notes)  # type: ignore[arg-type]


def _problems(services: Services) -> Iterator[tuple[Source, Problem | None]]:
    yield "subscription", services.supervisor.subscription_problem
    yield "reader", services.sandbox.problem
    yield "config", services.reload_problem
    yield from (("directory", problem) for problem in services.directories.problems.values())


def _problems_of_destinations(services: Services, owed: dict[int, Counts]) -> Iterator[tuple[str, Problem]]:
    for number, destination in services.dispatcher.destinations.items():
        name = destination.entry.name
        if problem := destination.problem or destination.lateness(owed.get(number, Counts())):
            yield name, problem
        if destination.warning:
            yield name, Problem(destination.warning.code, worded=f"{name}: {destination.warning}")
        if dead := owed.get(number, Counts()).dead_letters:
            yield name, Problem.of("dead_letters", name=name, count=dead)


def _notes(services: Services, owed: dict[int, Counts]) -> Iterator[str]:
    for number, counts in owed.items():
        if counts.withheld and (entry := services.registry.snapshot.destinations.get(number)):
            yield (
                f"{entry.name} has withheld events ({counts.withheld}), because their mailbox is no longer among its "
                "mailboxes. If that is a mistake, correct the destination or the mailbox's tags, and they are sent."
            )
    snapshot = services.registry.snapshot
    configured = (entry for entry in snapshot.destinations.values() if entry.source == "config" and snapshot.mailboxes)
    if idle := [entry.name for entry in configured if snapshot.covered_by(entry.route.selection) == frozenset()]:
        yield f"No mailbox is among the `mailboxes` of {_some_of(idle)}. Check the spelling of its addresses and tags."
    if services.ledger.note:
        yield services.ledger.note
    for address in services.ledger.purged_again:
        if (mailbox := services.supervisor.mailboxes.get(address)) and mailbox.state in ("purging", "stopped"):
            yield (
                f"{address} was purged after the restored backup was made, so it has been purged and stopped again. "
                f"If it should sync, run `gmaild start {address}`."
            )
    for erased, total in services.ledger.eraser.progress.values():
        yield f"Mail is being erased: {erased:,} of {total:,} messages so far."
    if progress := services.reparser.progress:
        done = 100 * progress[0] // progress[1]
        yield f"Stored mail is being read again, {done}% so far. Until then, older mail lacks the newer fields."
    if services.scrubber.is_held_up:
        yield "Erased content is still in the write-ahead log, because a reader is open. It goes once the reader has."
    for name, members in services.directories.left_out.items():
        if members:
            yield f"{name} leaves out {counted(len(members), 'archived or outside member')}: {_some_of(members)}"
    if swept := sum(mailbox.sweep.found for mailbox in services.supervisor.mailboxes.values()):
        yield (
            f"Sweeps have found {counted(swept, 'message')} that Gmail's history left out. "
            "Such mail is announced as recovered."
        )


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
