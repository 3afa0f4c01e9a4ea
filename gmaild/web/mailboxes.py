"""Endpoints that show mailboxes, change them and act on them."""

from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct

from gmaild.config import schema
from gmaild.registry import edits
from gmaild.store.admin.audit import pseudonym
from gmaild.store.failures import Unavailable
from gmaild.store.mail import tombstones
from gmaild.store.sync import fetches
from gmaild.sync import status
from gmaild.sync.mailbox import MailboxSync
from gmaild.sync.scans import verify
from gmaild.sync.scans.verify import Differences
from gmaild.sync.status import MailboxList, MailboxStatus
from gmaild.sync.supervisor import Probe, probe
from gmaild.web.destinations import Count
from gmaild.web.routing import Call, Endpoints, Parameters
from gmaild.web.view import View

ONE = "/v1/mailboxes/{address}"

routes = Endpoints()


class Label(Struct):
    id: str
    name: str


class LabelList(Struct):
    labels: list[Label]


class NewMailbox(schema.Mailbox, kw_only=True):
    """`credentials` is an authorized_user object. Without it, delegation is used."""

    credentials: dict[str, Any] | None = None


class ProbeParameters(Parameters):
    wait: Annotated[float, Meta(ge=0, le=120, description="Seconds to wait for the notification.")] = 20


class DeleteParameters(Parameters):
    revoke: Annotated[bool, Meta(description="False leaves the person's grant at Google.")] = True


class LetInParameters(Parameters):
    id: list[str] = []


class ResyncParameters(Parameters):
    accept: Annotated[bool, Meta(description="Go on even if that erases all stored mail.")] = False


async def _describe(call: Call, chosen: list[MailboxSync], key: int | None = None) -> list[MailboxStatus]:
    services, failures, refused = call.services, {}, {}
    with suppress(Unavailable):
        failures = await services.readers.read(fetches.failures, key)
        refused = await services.readers.read(tombstones.count_refused, [one.address for one in chosen])
    describer = status.Describer(services.config.topic, services.google.quota, services.db.owed, failures, refused)
    return [View(call).status(describer.running(mailbox)) for mailbox in chosen]


async def _one(call: Call, mailbox: MailboxSync) -> MailboxStatus:
    return (await _describe(call, [mailbox], mailbox.context.owner.key))[0]


@routes.add("GET", "/v1/mailboxes", "any key")
async def list_mailboxes(call: Call) -> MailboxList:
    """List the mailboxes and their state."""
    seen = [
        mailbox for address, mailbox in sorted(call.services.supervisor.mailboxes.items()) if call.access.sees(address)
    ]
    return MailboxList(await _describe(call, [one for one in seen if status.is_shown(one.entry, one.history.cursor)]))


@routes.add("GET", ONE, "any key")
async def get_mailbox(call: Call) -> MailboxStatus:
    """Get one mailbox."""
    return await _one(call, call.mailbox())


@routes.add("POST", "/v1/mailboxes", "main token", body=NewMailbox, status=201)
async def add_mailbox(call: Call) -> MailboxStatus:
    """Add a mailbox."""
    address = await edits.add_mailbox(call.services.registry, call.body)
    call.audit("mailbox.add", address, address)
    return await _one(call, call.mailbox(address))


@routes.add("PATCH", ONE, "main token", body=NewMailbox, audit="mailbox.change")
async def change_mailbox(call: Call) -> MailboxStatus:
    """Change the given settings. A null restores a default."""
    await edits.change_mailbox(call.services.registry, call.mailbox().address, call.body)
    call.changed = call.body.keys() & {*NewMailbox.__struct_fields__} - {"address"}
    return await get_mailbox(call)


@routes.add("DELETE", ONE, "main token", audit="mailbox.delete")
async def delete_mailbox(call: Call, asked: DeleteParameters) -> MailboxStatus:
    """End the watch, erase the mail and the credentials, and revoke a grant that came by a link."""
    mailbox = call.mailbox()
    await edits.delete_mailbox(call.services.registry, mailbox.address, call.now, revoke=asked.revoke)
    await call.services.revocations.record("mailbox.delete", pseudonym(mailbox.address))
    await mailbox.settled()
    return await _erased(call, mailbox)


@routes.add("GET", f"{ONE}/labels", "any key")
async def list_labels(call: Call) -> LabelList:
    """List a mailbox's labels."""
    names = await View(call).labels(call.request.match_info["address"])
    return LabelList([Label(*label) for label in names.items()])


@routes.add("POST", f"{ONE}/stop", "main token", audit="mailbox.stop")
async def stop_mailbox(call: Call) -> MailboxStatus:
    """End the watch and stop syncing. Stored mail stays."""
    await (mailbox := call.mailbox()).act("stop")
    return await _one(call, mailbox)


@routes.add("POST", f"{ONE}/start", "main token", audit="mailbox.start")
async def start_mailbox(call: Call) -> MailboxStatus:
    """Sync again from the stored cursor. For a failed mailbox, try again now."""
    await call.mailbox().act("start")
    return await get_mailbox(call)


@routes.add("POST", f"{ONE}/resync", "main token", audit="mailbox.resync")
async def resync_mailbox(call: Call, asked: ResyncParameters) -> MailboxStatus:
    """Begin comparing the store with Gmail and mending it. `mailbox.resynced` marks the end."""
    await call.mailbox().begin_resync(may_erase_all=asked.accept)
    return await get_mailbox(call)


@routes.add("POST", f"{ONE}/let-in", "main token", audit="mailbox.let_in")
async def let_in_mail(call: Call, asked: LetInParameters) -> Count:
    """Store mail that a never_store rule refused only because it could not be judged on it."""
    return Count(await call.mailbox().let_in(asked.id))


@routes.add("POST", f"{ONE}/verify", "main token")
async def verify_mailbox(call: Call) -> Differences:
    """Report how the store differs from Gmail, and each database from the store. A database is then mended."""
    mailbox = call.mailbox()
    if not mailbox.is_enrolled:
        mailbox.require_syncing()
    found = await verify.compare(call.services.readers, mailbox.context.gmail, mailbox.row())
    copies = [await one.verify(mailbox.address) for one in list(call.services.dispatcher.destinations.values())]
    found.databases = list(filter(None, copies))
    return found


@routes.add("POST", f"{ONE}/purge", "main token", audit="mailbox.purge")
async def purge_mailbox(call: Call) -> MailboxStatus:
    """Stop the mailbox, and erase its mail, events and cursor. `erasing` is true if some is still on the disk."""
    await (mailbox := call.mailbox()).act("purge")
    await call.services.revocations.record("mailbox.purge", pseudonym(mailbox.address))
    return await _erased(call, mailbox)


async def _erased(call: Call, mailbox: MailboxSync) -> MailboxStatus:
    await call.services.scrubber.scrub(whole_index=True)
    described = await _one(call, mailbox)
    described.erasing |= call.services.scrubber.is_held_up
    return described


@routes.add("POST", f"{ONE}/probe", "main token")
async def probe_mailbox(call: Call, asked: ProbeParameters) -> Probe:
    """Renew the watch, which makes Gmail send a notification, and wait for that to arrive."""
    return await probe(call.mailbox(), asked.wait)
