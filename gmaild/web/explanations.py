"""The endpoint that says what became of a message at each destination."""

from datetime import datetime

from msgspec import Struct

from gmaild.notes import Note
from gmaild.runtime.clock import to_datetime
from gmaild.store.delivery import fates
from gmaild.store.delivery.fates import State
from gmaild.store.mail import search, tombstones
from gmaild.web.destinations import catch_up
from gmaild.web.messages import MESSAGE, id_in_path, message_in_path
from gmaild.web.routing import Call, Endpoints

routes = Endpoints()


class Delivery(Struct):
    """`reason` is for people, and `reason_code` names it. `at` is when it came to this state. With `is_of_a_change`,
    that state is of a later change, such as a star, and the mail's arrival was not sent."""

    destination: str
    state: State
    reason: str
    reason_code: str
    at: datetime | None
    is_of_a_change: bool = False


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
        fate = await destination.explain(message, found[number])
        notes = list(fate.notes)
        for clause in (str(note.facts["clause"]) for note in fate.notes if note.code == "query_failed"):
            if await call.services.readers.read(search.is_met_only_in_files, owner.key, message.id, clause, call.now):
                notes.append(Note("only_in_files"))
        reason = " ".join(map(str, notes))
        at = to_datetime(fate.at) if fate.at else None
        told.append(
            Delivery(
                destination.entry.name, fate.state, reason, fate.notes[0].code, at, Note("arrival_not_sent") in notes
            )
        )
    return DeliveryList(told)
