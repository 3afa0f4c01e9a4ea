"""Endpoints that show destinations, change them, and send to them again."""

import asyncio
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from gmaild.config.secret_keys import marked_keys
from gmaild.delivery import sample
from gmaild.delivery.destination import Destination
from gmaild.delivery.kinds import KINDS
from gmaild.delivery.outbox import Outbox
from gmaild.delivery.postgres.mirror import Mirror, MirrorDown
from gmaild.delivery.sender import ShownRequest
from gmaild.errors import NotNow
from gmaild.model import Event
from gmaild.problems import Problem
from gmaild.registry import edits
from gmaild.registry.entries import changed_settings, digest
from gmaild.runtime.clock import Clock, to_datetime
from gmaild.store.admin.registrations import Source
from gmaild.store.delivery import attempts, deliveries
from gmaild.store.delivery.deliveries import Counts
from gmaild.store.failures import Unavailable
from gmaild.store.transaction import Transaction
from gmaild.web import filter_warnings
from gmaild.web.errors import HttpError
from gmaild.web.messages import SearchQuery
from gmaild.web.routing import Call, Endpoints, Limit, Parameters, Seq
from gmaild.web.services import Services

ONE = "/v1/destinations/{name}"
DEAD_LETTERS = f"{ONE}/dead-letters"
CATCH_UP_PATIENCE = 0.5
KindName = Annotated[str, Meta(extra_json_schema={"enum": sorted(kind.kind for kind in KINDS)})]

routes = Endpoints()


class StuckEvent(Struct):
    id: str
    seq: int
    type: str
    mailbox: str | None
    attempts: int


class ReplayProgress(Struct):
    """Of stored mail. `done` counts what has been sent or given up or, for a database, copied or compared."""

    done: int
    total: int


class DestinationStatus(Struct, kw_only=True):
    """It is `degraded` while its work is late. `error` is the last failure since anything was accepted, or says
    that it is behind. `stuck` is an event that is being tried again.
    `withheld` counts events whose mailbox has left `mailboxes`. `settings` has no secret, and so no URL.
    `saved_secrets` names those that it has.
    `test_error` is set from a test that failed until something gets through. `warnings` about its filters are
    given only when it is added or changed."""

    name: str
    kind: KindName
    source: Source
    settings: dict[str, Any]
    saved_secrets: list[str]
    degraded: bool
    backlog: int
    oldest_owed_at: datetime | None
    withheld: int
    dead_letters: int
    last_dead_letter_seq: int | None
    last_dead_letter_at: datetime | None
    test_error: str | None
    error: str | None
    error_code: str | None
    stuck: StuckEvent | None
    next_try_at: datetime | None
    last_delivered_at: datetime | None
    last_failed_at: datetime | None
    replay: ReplayProgress | None
    warnings: list[str] = []


class NewDestination(DestinationStatus, kw_only=True):
    """`secret` is set if gmaild made it, and is shown only this once."""

    secret: str | None


class DestinationList(Struct):
    destinations: list[DestinationStatus]


class DeadLetter(Struct):
    failed_at: datetime
    error: str
    error_code: str
    event: Event


class DeadLetterList(Struct):
    dead_letters: list[DeadLetter]


class Attempt(Struct):
    """`status` is null when no reply came. `response` is the start of the reply, in the receiver's own words.
    `message_id` is Gmail's id of the mail that the event is about. `step` says which of a template's requests it
    was. `request` is set by a test of a template."""

    event_id: str
    seq: int
    at: datetime
    duration_ms: int
    status: int | None
    response: str | None
    error: str | None
    error_code: str | None
    mailbox: str | None
    message_id: str | None
    step: str | None
    request: ShownRequest | None = None


class AttemptList(Struct):
    """Newest first."""

    attempts: list[Attempt]


class Count(Struct):
    """How many events or messages that touched."""

    count: int


class DeadLetterParameters(Parameters):
    after: Seq = 0
    limit: Limit = 100


class AttemptParameters(Parameters):
    failed: bool | None = None
    limit: Limit = 100


class TestParameters(Parameters):
    dry_run: Annotated[bool, Meta(description="Make the request, and do not send it.")] = False


class ChoiceParameters(Parameters):
    seq: Annotated[Seq, Meta(description="One dead letter. By default, all of them.")] | None = None
    through: Annotated[Seq, Meta(description="Only those up to this seq.")] | None = None
    at_most: Annotated[Seq, Meta(description="Do nothing, and answer 409, if there are more than this.")] | None = None

    def choice(self, tx: Transaction, destination: int) -> deliveries.Choice:
        # An older event can fail late, so `through` alone does not prove that the caller has seen them all.
        choice = deliveries.Choice(self.seq, self.through)
        if self.at_most is not None and deliveries.count_chosen(tx.sql, destination, choice) > self.at_most:
            raise NotNow("more dead letters have come, so nothing was done. Look at them, and try again.")
        return choice


class DryRunParameters(Parameters):
    dry_run: Annotated[bool, Meta(description="Count what would be sent, and send nothing.")] = False


class ReplayParameters(DryRunParameters, kw_only=True):
    after: Annotated[Seq, Meta(description="A seq, or a time in microseconds since 1970.")]


class StoredParameters(DryRunParameters):
    q: SearchQuery = ""


async def catch_up(services: Services) -> None:
    """So that what was sent a moment ago shows. A locked database must not hold up the answer that says so."""
    with suppress(TimeoutError):
        async with asyncio.timeout(CATCH_UP_PATIENCE):
            await services.db.catch_up()


async def counts(services: Services) -> dict[int, Counts]:
    await catch_up(services)
    with suppress(Unavailable):
        owed = await services.readers.read(deliveries.counts)
        each = list(services.dispatcher.destinations.items())
        return {number: await destination.counts(owed.get(number, Counts())) for number, destination in each}
    return {}


def describe(destination: Destination, owed: dict[int, Counts], clock: Clock) -> DestinationStatus:
    entry = destination.entry
    standing = destination.standing
    stuck = standing.stuck
    progress = standing.progress
    own = owed.get(entry.id, Counts())
    lateness = destination.lateness(own)
    problem = destination.problem or standing.failure or lateness or destination.warning
    event = stuck and stuck.envelope
    return DestinationStatus(
        name=entry.name,
        kind=entry.kind,
        source=entry.source,
        settings=entry.shown,
        saved_secrets=[key for key in marked_keys(type(entry.table)) if getattr(entry.table, key)]
        if entry.table
        else [],
        degraded=bool(lateness or destination.problem),
        backlog=own.backlog,
        oldest_owed_at=to_datetime(own.oldest_seq / 1e6) if own.oldest_seq else None,
        withheld=own.withheld,
        dead_letters=own.dead_letters,
        last_dead_letter_seq=own.last_dead_seq,
        last_dead_letter_at=to_datetime(own.last_dead_at) if own.last_dead_at else None,
        test_error=str(destination.failed_test) if destination.failed_test else None,
        error=str(problem) if problem else None,
        error_code=problem.code if problem else None,
        stuck=StuckEvent(event.id, event.seq, event.type, event.data.mailbox, stuck.failures)
        if stuck and event
        else None,
        next_try_at=to_datetime(clock.to_wall(standing.next_try_at)) if standing.next_try_at else None,
        last_delivered_at=to_datetime(destination.last_delivered_at) if destination.last_delivered_at else None,
        last_failed_at=to_datetime(destination.last_failed_at) if destination.last_failed_at else None,
        replay=ReplayProgress(max(progress[0] - own.stored_mail, 0), progress[1]) if progress else None,
    )


@routes.add("GET", "/v1/destinations", "main token")
async def list_destinations(call: Call) -> DestinationList:
    """List the destinations and what they are owed."""
    owed = await counts(call.services)
    return DestinationList(
        [
            describe(destination, owed, call.services.clock)
            for destination in call.services.dispatcher.destinations.values()
        ]
    )


@routes.add("GET", ONE, "main token")
async def get_destination(call: Call) -> DestinationStatus:
    """Get one destination."""
    return describe(_destination(call), await counts(call.services), call.services.clock)


@routes.add("POST", "/v1/destinations", "main token", body=KINDS, status=201, audit="destination.add")
async def add_destination(call: Call) -> NewDestination:
    """Add a destination. It starts from now."""
    call.target, secret = await edits.add_destination(call.services.registry, call.body)
    saved = await _saved(call, _destination(call, call.target))
    return NewDestination(**msgspec.structs.asdict(saved), secret=secret)


async def _saved(call: Call, destination: Destination) -> DestinationStatus:
    owed = await counts(call.services) if call.request.method == "PATCH" else {}
    warnings = await filter_warnings.of_route(
        call.services, destination.entry.route, is_judged_on_arrival=destination.entry.judges_on_arrival
    )
    return msgspec.structs.replace(describe(destination, owed, call.services.clock), warnings=warnings)


@routes.add("PATCH", ONE, "main token", body=KINDS, audit="destination.change")
async def change_destination(call: Call) -> DestinationStatus:
    """Change the given settings. A null restores a default. The backlog stays."""
    entry = _destination(call).entry
    await edits.change_destination(call.services.registry, entry.name, entry.source, call.body)
    call.changed = changed_settings(entry.table, _destination(call).entry.table)
    return await _saved(call, _destination(call))


@routes.add("DELETE", ONE, "main token", audit="destination.delete")
async def delete_destination(call: Call) -> DestinationStatus:
    """Delete a destination, with its backlog. The reply is how it last stood."""
    last = await get_destination(call)
    await edits.delete_destination(call.services.registry, last.name, last.source, call.now)
    await call.services.revocations.record("destination.delete", digest(last.name))
    return last


@routes.add("GET", f"{ONE}/attempts", "main token")
async def list_attempts(call: Call, asked: AttemptParameters) -> AttemptList:
    """List the latest attempts, with what the receiver said."""
    number = _destination(call).entry.id
    await catch_up(call.services)
    return AttemptList(
        list(map(_shown, await call.services.readers.read(attempts.newest, number, asked.failed, asked.limit)))
    )


@routes.add("POST", f"{ONE}/test", "main token", audit="destination.test")
async def send_test_event(call: Call, asked: TestParameters) -> Attempt:
    """Send a `destination.test` event now. The reply is that attempt, whether or not it worked."""
    destination = _destination(call)
    outgoing = sample.test_event(destination.entry.name, call.now)
    shown = await destination.show(outgoing) if isinstance(destination, Outbox) else None
    problem, request = (shown, None) if isinstance(shown, Problem) else (None, shown)
    if asked.dry_run:
        attempt = attempts.Attempt(
            outgoing.envelope.id, outgoing.envelope.seq, to_datetime(call.now), 0, None, None, problem
        )
    else:
        attempt = await destination.test(outgoing)
    return msgspec.structs.replace(_shown(attempt), request=request)


def _shown(attempt: attempts.Attempt) -> Attempt:
    fields = msgspec.structs.asdict(attempt)
    problem = fields.pop("problem")
    return Attempt(**fields, error=problem and str(problem), error_code=problem and problem.code)


@routes.add("GET", DEAD_LETTERS, "main token")
async def list_dead_letters(call: Call, asked: DeadLetterParameters) -> DeadLetterList:
    """List the events that a destination would not take, oldest first."""
    rows = await call.services.readers.read(
        deliveries.dead_letters, _destination(call).entry.id, asked.after, asked.limit
    )
    return DeadLetterList(
        [
            DeadLetter(to_datetime(at), str(problem), problem.code, msgspec.json.decode(body))
            for at, problem, body in rows
        ]
    )


@routes.add("POST", f"{DEAD_LETTERS}/resend", "main token", audit="destination.resend")
async def resend_dead_letters(call: Call, asked: ChoiceParameters) -> Count:
    """Put dead letters back in line, and try the whole backlog now."""
    destination = _destination(call)
    number = destination.entry.id
    count = await call.services.db.write(lambda tx: deliveries.resend(tx, number, asked.choice(tx, number)))
    destination.retry_now()
    return Count(count)


@routes.add("POST", f"{DEAD_LETTERS}/discard", "main token", audit="destination.discard")
async def discard_dead_letters(call: Call, asked: ChoiceParameters) -> Count:
    """Give up on dead letters."""
    number = _destination(call).entry.id
    return Count(await call.services.db.write(lambda tx: deliveries.discard(tx, number, asked.choice(tx, number))))


@routes.add("POST", f"{ONE}/retry", "main token", audit="destination.retry")
async def retry_backlog(call: Call) -> DestinationStatus:
    """Try the backlog now, without waiting out its backoff."""
    _destination(call).retry_now()
    return await get_destination(call)


@routes.add("POST", f"{ONE}/take-over", "main token", audit="destination.take_over")
async def take_over_table(call: Call) -> DestinationStatus:
    """Make a PostgreSQL table this store's. The rows of mail that it does not have are then deleted."""
    if not isinstance(destination := _destination(call), Mirror):
        raise NotNow(f"{destination.entry.name} is not a database, so it has no table to take over.")
    try:
        await destination.take_over()
    except MirrorDown as error:
        raise NotNow(str(error)) from None
    return await get_destination(call)


@routes.add("POST", f"{ONE}/skip", "main token", audit="destination.skip")
async def skip_stuck_events(call: Call) -> Count:
    """Make dead letters of the events that are being retried, so that those behind them go."""
    destination = _destination(call)
    return Count(await destination.skip() if isinstance(destination, Outbox) else 0)


@routes.add("POST", f"{ONE}/replay", "main token")
async def replay_events(call: Call, asked: ReplayParameters) -> Count:
    """Send again every kept event after a point that passes the destination's filters."""
    return _replayed(call, asked, await _outbox(call).replay(asked.after, dry_run=asked.dry_run))


@routes.add("POST", f"{ONE}/replay-stored", "main token")
async def replay_stored_mail(call: Call, asked: StoredParameters) -> Count:
    """Begin sending stored mail, oldest first. The destination's `replay` shows how far it has come."""
    return _replayed(call, asked, await _outbox(call).replay_stored(asked.q, dry_run=asked.dry_run))


def _replayed(call: Call, asked: DryRunParameters, count: int) -> Count:
    if not asked.dry_run:
        call.audit("destination.replay")
    return Count(count)


def _destination(call: Call, name: str | None = None) -> Destination:
    snapshot, name = call.services.registry.snapshot, name or call.request.match_info["name"]
    if not (entry := snapshot.destination(name)):
        known = [entry.name for entry in snapshot.destinations.values()]
        others = f"There are: {', '.join(known[:20]) or 'none'}. A new one in the config file needs a reload."
        raise HttpError(404, f"there is no destination {name!r}. {others}")
    return call.services.dispatcher.destinations[entry.id]


def _outbox(call: Call) -> Outbox:
    if isinstance(destination := _destination(call), Outbox):
        return destination
    raise NotNow(
        f"{destination.entry.name} is a database, which holds all stored mail already. `gmaild verify` checks it."
    )
