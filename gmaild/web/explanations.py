"""The endpoint that says what became of a message at each destination."""

from datetime import datetime

from msgspec import Struct

from gmaild.delivery.destination import Destination
from gmaild.delivery.postgres.mirror import Mirror
from gmaild.mail import query
from gmaild.model import Message
from gmaild.notes import Note
from gmaild.runtime.clock import to_datetime
from gmaild.store.delivery import fates
from gmaild.store.delivery.fates import Fate, State
from gmaild.store.mail import mirrored, tombstones
from gmaild.web.destinations import catch_up
from gmaild.web.messages import MESSAGE, id_in_path, message_in_path
from gmaild.web.routing import Call, Endpoints

routes = Endpoints()


class Delivery(Struct):
    """`reason` is for people, and `reason_code` names it. `at` is when it came to this state."""

    destination: str
    state: State
    reason: str
    reason_code: str
    at: datetime | None


class DeliveryList(Struct):
    """`not_stored` says why, if a never_store rule has refused the message."""

    deliveries: list[Delivery]
    not_stored: str | None = None


@routes.add("GET", f"{MESSAGE}/deliveries", "main token")
async def explain_message(call: Call) -> DeliveryList:
    """Say what each destination did with a message, and why."""
    owner = call.mailbox().context.owner
    destinations = dict(call.services.dispatcher.destinations)
    for why in (await call.services.readers.read(tombstones.among, owner.address, [id_in_path(call)])).values():
        if why in ("refused", "doubted"):
            note = Note(f"rule_{why}")
            unsent = [Delivery(one.entry.name, "filtered", str(note), note.code, None) for one in destinations.values()]
            return DeliveryList(unsent, str(note))
    message = await message_in_path(call)
    await catch_up(call.services)
    found = await call.services.readers.read(fates.of_message, owner, message.id, list(destinations))
    told = []
    for number, destination in destinations.items():
        fate = await _in_database(call, destination, message) if isinstance(destination, Mirror) else found[number]
        reason = " ".join(map(str, [*fate.notes, *_held_up_by(destination, fate)]))
        at = to_datetime(fate.at) if fate.at else None
        told.append(Delivery(destination.entry.name, fate.state, reason, fate.notes[0].code, at))
    return DeliveryList(told)


def _held_up_by(destination: Destination, fate: Fate) -> list[Note]:
    if fate.state != "waiting":
        return []
    if fate.delivery and (stuck := destination.stuck.by_lane.get(fate.delivery.lane)):
        code = "being_retried" if stuck.envelope.seq == fate.delivery.seq else "behind_another"
        return [Note.of(code, event_id=stuck.envelope.id, problem=str(stuck.problem).rstrip("."))]
    problem = destination.problem or destination.failure
    return [Note.of("destination_failing", problem=str(problem).rstrip("."))] if problem else []


async def _in_database(call: Call, mirror: Mirror, message: Message) -> Fate:
    """A database is kept equal to the stored mail, so its present filters are the ones that count."""
    route, services = mirror.entry.route, call.services
    if not services.registry.snapshot.routes.covers(route, message.mailbox):
        return Fate("filtered", [Note.of("mailbox_not_covered", address=message.mailbox)])
    if message.deleted_at and not query.asks_for_deleted(route.query or query.EVERYTHING):
        return Fate("filtered", [Note("deleted_not_asked")])
    if why := await services.readers.read(mirrored.why_left_out, route, message, call.now):
        return Fate(
            "filtered",
            [why if isinstance(why, Note) else Note.of("in_doubt", clause=why.facts["clause"], cause=str(why.cause))],
        )
    if await mirror.has_row(message.mailbox, message.id):
        return Fate("delivered", [Note("has_row")])
    return Fate("waiting", [Note("row_to_come")])
