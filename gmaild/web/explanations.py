"""The endpoint that says what became of a message at each destination."""

from datetime import datetime

from msgspec import Struct

from gmaild.delivery.destination import Destination
from gmaild.delivery.postgres.mirror import Mirror
from gmaild.mail import query
from gmaild.model import Message
from gmaild.runtime.clock import to_datetime
from gmaild.store.delivery import fates
from gmaild.store.delivery.fates import Fate, State
from gmaild.web.destinations import catch_up
from gmaild.web.messages import MESSAGE, message_in_path
from gmaild.web.routing import Call, Endpoints

routes = Endpoints()


class Delivery(Struct):
    """`reason` is for people. `at` is when it came to this state."""

    destination: str
    state: State
    reason: str
    at: datetime | None


class DeliveryList(Struct):
    deliveries: list[Delivery]


@routes.add("GET", f"{MESSAGE}/deliveries", "main token")
async def explain_message(call: Call) -> DeliveryList:
    """Say what each destination did with a message, and why."""
    message, destinations = await message_in_path(call), dict(call.services.dispatcher.destinations)
    await catch_up(call.services)
    mailbox = call.mailbox().context.owner.key
    found = await call.services.readers.read(fates.of_message, mailbox, message.id, list(destinations))
    told = []
    for number, destination in destinations.items():
        fate = await _in_database(call, destination, message) if isinstance(destination, Mirror) else found[number]
        remarks = (_held_up_by(destination, fate), _also_left_out(call, destination, message, fate))
        reason = " ".join([fate.reason, *filter(None, remarks)])
        told.append(Delivery(destination.entry.name, fate.state, reason, to_datetime(fate.at) if fate.at else None))
    return DeliveryList(told)


def _held_up_by(destination: Destination, fate: Fate) -> str | None:
    if fate.state != "waiting":
        return None
    if stuck := fate.lane and destination.stuck.by_lane.get(fate.lane):
        who = "It" if stuck.envelope.seq == fate.seq else f"The earlier event {stuck.envelope.id}"
        return f"{who} is being retried: {str(stuck.problem).rstrip('.')}."
    problem = destination.problem or destination.failure
    return f"The destination is failing: {str(problem).rstrip('.')}." if problem else None


def _also_left_out(call: Call, destination: Destination, message: Message, fate: Fate) -> str | None:
    """Past tags are not recorded, so a reason may name the query where a tag was missing too."""
    is_covered = call.services.registry.snapshot.routes.covers(destination.entry.route, message.mailbox)
    if fate.state not in ("filtered", "not_announced") or is_covered or message.mailbox in fate.reason:
        return None
    return f"Also, {message.mailbox} is not among the destination's mailboxes now."


async def _in_database(call: Call, mirror: Mirror, message: Message) -> Fate:
    """A database is kept equal to the stored mail, so its present filters are the ones that count."""
    route, services = mirror.entry.route, call.services
    if not services.registry.snapshot.routes.covers(route, message.mailbox):
        return Fate("filtered", f"{message.mailbox} is not among the destination's mailboxes.")
    if message.deleted_at and not query.asks_for_deleted(route.query or query.EVERYTHING):
        return Fate("filtered", "It was deleted from Gmail, and the destination's query does not ask for is:deleted.")
    mailbox = call.mailbox().context.owner.key
    if clause := await services.readers.read(fates.failing_clause_now, mailbox, message, route.query_text, call.now):
        return Fate("filtered", f"It does not match {clause} in the destination's query.")
    if await mirror.has_row(message.mailbox, message.id):
        return Fate("delivered", "It has a row in the database.")
    return Fate("waiting", "Its row is not known to be in the database yet.")
