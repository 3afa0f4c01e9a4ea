"""The endpoint that shows what a destination would be sent, before it is saved."""

import msgspec
from msgspec import Struct

from gmaild import model
from gmaild.config import schema
from gmaild.delivery import sample
from gmaild.delivery import services as known_services
from gmaild.delivery.kinds import KINDS
from gmaild.delivery.kinds.archive import Archive
from gmaild.delivery.kinds.webhook import Webhook
from gmaild.delivery.sender import OutgoingEvent, ShownRequest, decode_envelope, mail_of
from gmaild.mail import query
from gmaild.mail.chosen_files import may_choose
from gmaild.model import Message
from gmaild.problems import Problem
from gmaild.registry import edits
from gmaild.registry.from_config import registration_of
from gmaild.registry.from_rows import route_of
from gmaild.store.delivery.decisions import ANNOUNCEMENTS, EventSubject, decide
from gmaild.store.delivery.routes import Route
from gmaild.store.mail import messages, search
from gmaild.store.sync import mailboxes
from gmaild.store.transaction import Sql
from gmaild.web import filter_warnings
from gmaild.web.routing import Call, Endpoints

MESSAGES_SHOWN, MESSAGES_TRIED = 20, 300

routes = Endpoints()


class Preview(Struct):
    """`mailboxes` counts those that it covers. `messages` is the newest stored mail that it would have been sent.
    `request` is what its templates make of the first of those, or of a made-up mail."""

    mailboxes: int
    messages: list[Message]
    warnings: list[str]
    request: ShownRequest | None


class ServiceList(msgspec.Struct):
    services: list[known_services.Service]


@routes.add("GET", "/v1/services", "main token")
async def list_services(call: Call) -> ServiceList:
    """List the values that a webhook's `service` can have."""
    return ServiceList(list(map(known_services.about, known_services.NAMES)))


@routes.add("POST", "/v1/previews", "main token", body=KINDS)
async def preview_destination(call: Call) -> Preview:
    """Try out a destination's settings. Nothing is saved or sent."""
    services, table = call.services, edits.unsaved_destination(call.services.registry, call.body)
    route, snapshot = route_of(registration_of(table, "api")), services.registry.snapshot
    addresses = snapshot.covered_by(route.selection)
    warnings = await filter_warnings.of_route(services, route, is_judged_on_arrival=table.judges_on_arrival)
    found = await _would_be_sent(call, table, route, addresses)
    call.audit("search", "a preview of a destination", scope=addresses)
    request = await _request(call, table, found) if isinstance(table, Webhook) and table.has_templates else None
    if isinstance(request, Problem):
        warnings, request = [*warnings, str(request)], None
    return Preview(len(snapshot.mailboxes if addresses is None else addresses), found, warnings, request)


async def _would_be_sent(
    call: Call, table: schema.Destination, route: Route, addresses: frozenset[str] | None
) -> list[Message]:
    wanted = route.query or query.EVERYTHING
    if not table.judges_on_arrival:
        found = (await call.services.searchers.read(search.find, wanted, addresses, call.now, MESSAGES_SHOWN)).messages
    else:
        found = await call.services.searchers.read(_decided, route, addresses, call.now)
    if isinstance(table, Archive) and table.save == "attachments":
        found = [one for one in found if any(may_choose(file, table.types or ["*"]) for file in one.attachments)]
    return found[:MESSAGES_SHOWN]


def _decided(sql: Sql, route: Route, addresses: frozenset[str] | None, now: float) -> list[Message]:
    """Finds recent mail that the route would have been sent, as it arrived or else as it changed."""
    event_type = next((one for one in ("message.changed", *ANNOUNCEMENTS) if one in route.types), "message.added")
    is_on_arrival = event_type in ANNOUNCEMENTS
    wanted = route.query or query.EVERYTHING
    found = search.find(sql, query.on_arrival(wanted) if is_on_arrival else wanted, addresses, now, MESSAGES_TRIED)
    sent: dict[object, Message] = {}
    for message in reversed(found.messages):
        if located := messages.locate(sql, mailboxes.key_of(sql, message.mailbox) or 0, message.id):
            about = EventSubject(located.key, located.owner.key, message)
            decision = decide(sql, route, event_type, about, message.received_at.timestamp() if is_on_arrival else now)
            if decision.verdict == "send":
                sent.setdefault(decision.claim_key or located.key, message)
    return list(sent.values())[::-1]


async def _request(call: Call, table: Webhook, found: list[Message]) -> ShownRequest | Problem | None:
    outgoing = sample.test_event(table.name, call.now)
    if found:
        data, made_up = model.TestData(table.name, found[0].mailbox, found[0]), outgoing.envelope
        body = msgspec.json.encode(model.DestinationTest(made_up.id, made_up.seq, found[0].received_at, data))
        outgoing = OutgoingEvent(envelope := decode_envelope(body), body, mail_of(envelope, call.services.readers))
        call.audit("message.read", f"{found[0].mailbox}/{found[0].id}", found[0].mailbox)
    return await table.sender(call.services.dispatcher.clients).show(outgoing)
