"""Routes that show mailboxes and act on them."""

from typing import Annotated

from msgspec import Meta, Struct

from gmaild.store import fetches, mailboxes
from gmaild.sync import control, status
from gmaild.sync.control import Probe
from gmaild.sync.status import MailboxList, MailboxStatus
from gmaild.web.routing import Call, Parameters, Routes

routes = Routes()


class Label(Struct):
    id: str
    name: str


class LabelList(Struct):
    labels: list[Label]


class ProbeParameters(Parameters):
    wait: Annotated[float, Meta(ge=0, le=120, description="Seconds to wait for the notification.")] = 20


@routes.add("GET", "/v1/mailboxes", "any key")
async def list_mailboxes(call: Call) -> MailboxList:
    """List the mailboxes and their state."""
    backlogs = await call.services.readers.read(fetches.backlogs)
    boxes = [box for address, box in sorted(call.services.fleet.mailboxes.items()) if call.access.sees(address)]
    return MailboxList(
        status.of_running([box for box in boxes if status.is_shown(box.row, box.is_configured)], backlogs)
    )


@routes.add("GET", "/v1/mailboxes/{address}", "any key")
async def get_mailbox(call: Call) -> MailboxStatus:
    """Get one mailbox."""
    return status.of_running([call.mailbox()], await call.services.readers.read(fetches.backlogs))[0]


@routes.add("GET", "/v1/mailboxes/{address}/labels", "any key")
async def list_labels(call: Call) -> LabelList:
    """List a mailbox's labels."""
    names = await call.services.readers.read(mailboxes.labels, call.mailbox().row.key)
    return LabelList([Label(*label) for label in names.items()])


@routes.add("POST", "/v1/mailboxes/{address}/stop", "main token")
async def stop_mailbox(call: Call) -> MailboxStatus:
    """End the watch and stop syncing. Stored mail stays."""
    await control.stop(call.services.fleet, call.mailbox())
    return await get_mailbox(call)


@routes.add("POST", "/v1/mailboxes/{address}/start", "main token")
async def start_mailbox(call: Call) -> MailboxStatus:
    """Sync again from the stored cursor. For a failed mailbox, try again now."""
    await control.start(call.services.fleet, call.mailbox())
    return await get_mailbox(call)


@routes.add("POST", "/v1/mailboxes/{address}/resync", "main token")
async def resync_mailbox(call: Call) -> MailboxStatus:
    """Begin comparing the store with Gmail and mending it. `mailbox.resynced` marks the end."""
    await control.resync(call.services.fleet, call.mailbox())
    return await get_mailbox(call)


@routes.add("POST", "/v1/mailboxes/{address}/purge", "main token")
async def purge_mailbox(call: Call) -> MailboxStatus:
    """Stop the mailbox, and erase its mail, events and cursor."""
    await control.purge(call.services.fleet, call.mailbox())
    return await get_mailbox(call)


@routes.add("POST", "/v1/mailboxes/{address}/probe", "main token")
async def probe_mailbox(call: Call, asked: ProbeParameters) -> Probe:
    """Renew the watch, which makes Gmail send a notification, and wait for that to arrive."""
    return await control.probe(call.services.fleet, call.mailbox(), asked.wait)
