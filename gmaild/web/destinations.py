"""Routes that show destinations, and send to them again."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from gmaild.clock import to_datetime
from gmaild.config import schema
from gmaild.delivery.destination import Destination
from gmaild.model import Event
from gmaild.store import deliveries
from gmaild.web.routing import Call, Limit, Parameters, Problem, Routes, Seq
from gmaild.web.services import Services

DEAD_LETTERS = "/v1/destinations/{name}/dead-letters"

routes = Routes()


class DestinationStatus(Struct):
    """`error` is the last failure of an event that is still being tried."""

    name: str
    kind: Literal["webhook", "publish"]
    backlog: int
    oldest_owed_at: datetime | None
    dead_letters: int
    error: str | None
    next_try_at: datetime | None
    last_delivered_at: datetime | None


class DestinationList(Struct):
    destinations: list[DestinationStatus]


class DeadLetter(Struct):
    failed_at: datetime
    error: str
    event: Event


class DeadLetterList(Struct):
    dead_letters: list[DeadLetter]


class Count(Struct):
    """How many events that touched."""

    count: int


class DeadLetterParameters(Parameters):
    after: Seq = 0
    limit: Limit = 100


class ChoiceParameters(Parameters):
    seq: Annotated[Seq, Meta(description="One dead letter. By default, all of them.")] | None = None


class ReplayParameters(Parameters):
    after: Annotated[Seq, Meta(description="A seq, or a time in microseconds since 1970.")]


async def statuses(services: Services) -> list[DestinationStatus]:
    found = []
    for name, destination in list(services.dispatcher.destinations.items()):
        counts = await services.readers.read(deliveries.counts, name)
        status = DestinationStatus(
            name=name,
            kind="webhook" if isinstance(destination.config, schema.Webhook) else "publish",
            backlog=counts.backlog,
            oldest_owed_at=to_datetime(counts.oldest_seq / 1e6) if counts.oldest_seq else None,
            dead_letters=counts.dead_letters,
            error=destination.error,
            next_try_at=to_datetime(destination.retry_at) if destination.retry_at else None,
            last_delivered_at=to_datetime(destination.accepted_at) if destination.accepted_at else None,
        )
        found.append(status)
    return found


@routes.add("GET", "/v1/destinations", "main token")
async def list_destinations(call: Call) -> DestinationList:
    """List the destinations and what they are owed."""
    return DestinationList(await statuses(call.services))


@routes.add("GET", DEAD_LETTERS, "main token")
async def list_dead_letters(call: Call, asked: DeadLetterParameters) -> DeadLetterList:
    """List the events that a destination would not take, oldest first."""
    name = _destination(call).config.name
    rows = await call.services.readers.read(deliveries.dead_letters, name, asked.after, asked.limit)
    return DeadLetterList([DeadLetter(to_datetime(r.failed_at), r.error, msgspec.json.decode(r.body)) for r in rows])


@routes.add("POST", f"{DEAD_LETTERS}/resend", "main token")
async def resend_dead_letters(call: Call, asked: ChoiceParameters) -> Count:
    """Put dead letters back in line, and try the whole backlog now."""
    return Count(await call.services.dispatcher.resend(_destination(call), asked.seq))


@routes.add("POST", f"{DEAD_LETTERS}/discard", "main token")
async def discard_dead_letters(call: Call, asked: ChoiceParameters) -> Count:
    """Give up on dead letters."""
    return Count(await call.services.fleet.db.write(deliveries.discard, _destination(call).config.name, asked.seq))


@routes.add("POST", "/v1/destinations/{name}/skip", "main token")
async def skip_stuck_events(call: Call) -> Count:
    """Make dead letters of the events that are being retried, so that those behind them go."""
    return Count(await _destination(call).skip())


@routes.add("POST", "/v1/destinations/{name}/replay", "main token")
async def replay_events(call: Call, asked: ReplayParameters) -> Count:
    """Send again every kept event after a point that passes the destination's filters."""
    return Count(await call.services.dispatcher.replay(_destination(call), asked.after))


def _destination(call: Call) -> Destination:
    known, name = call.services.dispatcher.destinations, call.request.match_info["name"]
    if name not in known:
        raise Problem(404, f"there is no destination {name!r}. The config has: {', '.join(known) or 'none'}.")
    return known[name]
