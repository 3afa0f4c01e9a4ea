"""Routes that answer "is mail flowing?"."""

from collections import Counter
from typing import Literal

from aiohttp import web
from msgspec import Struct

from gmaild.sync.activity import Minute, Poison
from gmaild.sync.mailbox import Mailbox
from gmaild.sync.status import state_of
from gmaild.web import destinations
from gmaild.web.routing import Call, Problem, Routes, json_response

routes = Routes()


class Alive(Struct):
    status: Literal["ok"]


class Concern(Struct):
    """Something wrong that is not one mailbox's. `error` gives the cause and the remedy."""

    source: Literal["storage", "subscription", "directory", "config", "destination"]
    error: str


class MailboxCounts(Struct):
    """Here `live` leaves out those that are `degraded`."""

    starting: int = 0
    live: int = 0
    degraded: int = 0
    failed: int = 0
    stopped: int = 0


class Health(Struct):
    """`failing` means that some mail is not being synced; `degraded`, that some is late or undelivered."""

    status: Literal["ok", "degraded", "failing"]
    mailboxes: MailboxCounts
    concerns: list[Concern]
    poison: list[Poison]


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


def count(boxes: list[Mailbox]) -> MailboxCounts:
    states = ((state_of(box.row, box.is_configured, box.config), box) for box in boxes if box.is_configured)
    return MailboxCounts(
        **Counter("degraded" if state == "live" and box.row.troubles else state for state, box in states)
    )


@routes.add("GET", "/healthz", "nothing")
async def liveness(call: Call) -> Alive:
    """Answers while the process runs."""
    return Alive("ok")


@routes.add("GET", "/readyz", "nothing", reply=Alive)
async def readiness(call: Call) -> web.Response:
    """Answers 503 while the database cannot be written, or no mailbox that should sync does."""
    counts = count(list(call.services.fleet.mailboxes.values()))
    if call.services.fleet.db.problem:
        raise Problem(503, "the database cannot be written. Free some disk space.")
    if counts.starting + counts.failed and not counts.live + counts.degraded:
        raise Problem(503, "no mailbox is syncing. See `gmaild status`.")
    return json_response(Alive("ok"))


@routes.add("GET", "/v1/health", "any key")
async def get_health(call: Call) -> Health:
    """One verdict, with what is wrong. A limited key is told of its own mailboxes and of storage only."""
    services, fleet = call.services, call.services.fleet
    counts = count([box for address, box in fleet.mailboxes.items() if call.access.sees(address)])
    concerns, poison = [Concern("storage", fleet.db.problem)] if fleet.db.problem else [], []
    if call.access.mailboxes is None:
        poison = list(fleet.activity.poison)
        concerns += [Concern("subscription", fleet.subscription_problem)] if fleet.subscription_problem else []
        concerns += [Concern("config", services.reload_problem)] if services.reload_problem else []
        concerns += [Concern("directory", problem) for problem in fleet.directories.problems.values()]
        for status in await destinations.statuses(services):
            if status.error:
                concerns.append(
                    Concern("destination", f"{status.name}: {status.error}. Its events are kept and retried.")
                )
            if status.dead_letters:
                remedy = "Mend the receiver, then resend with `gmaild dead-letters`."
                concerns.append(
                    Concern("destination", f"{status.name} has dead letters ({status.dead_letters}). {remedy}")
                )
    if fleet.db.problem or counts.failed:
        return Health("failing", counts, concerns, poison)
    return Health("degraded" if concerns or counts.degraded else "ok", counts, concerns, poison)


@routes.add("GET", "/v1/stats", "main token")
async def get_stats(call: Call) -> Stats:
    """The last hour's mail and delay by the minute, and Gmail quota in use. A restart clears the minutes."""
    quota, now = call.services.fleet.google.quota, call.now
    busiest = max((window.used(now) for window in quota.mailboxes.values()), default=0)
    usage = QuotaUsage(
        Usage(busiest, quota.limits.mailbox_per_minute),
        Usage(quota.minute.used(now), quota.minute.limit),
        Usage(quota.day.used(now), quota.day.limit),
    )
    return Stats(call.services.fleet.activity.last_hour(), usage)
