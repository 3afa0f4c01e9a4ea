"""Warns of a destination's or an API key's filters, from what the running daemon knows. None is an error, since a
mailbox, a tag or a label may come later."""

from gmaild.config.selection import TAG, Selection
from gmaild.mail import query, query_warnings
from gmaild.runtime.terminal import counted
from gmaild.store.delivery.routes import Route
from gmaild.store.mail import search
from gmaild.web.services import Services


async def of_route(services: Services, route: Route, *, is_judged_on_arrival: bool) -> list[str]:
    return await of_filters(services, route.selection, route.query_text, is_judged_on_arrival=is_judged_on_arrival)


async def of_filters(
    services: Services, selection: Selection | None, text: str, *, is_judged_on_arrival: bool
) -> list[str]:
    snapshot, found = services.registry.snapshot, []
    for entry in sorted(selection.entries) if selection else ():
        if not snapshot.addresses(Selection.of([entry])):
            what = f"has the tag {entry.removeprefix(TAG)}" if entry.startswith(TAG) else f"matches {entry}"
            found.append(f"No mailbox {what} yet. Check its spelling.")
    found += query_warnings.of_filter(text, is_judged_on_arrival=is_judged_on_arrival)
    addresses = snapshot.covered_by(selection)
    if text.strip() and (snapshot.mailboxes if addresses is None else addresses):
        wanted = query.parse(text)
        found += await services.readers.read(search.unknown_labels, wanted, addresses)
        found += of_missing_bodies(services, addresses) if query.looks_at_body(wanted) else []
        found += _of_sent_mail(services, addresses) if query.Label("sent") in query.terms(wanted) else []
    return found


def _of_sent_mail(services: Services, addresses: frozenset[str] | None) -> list[str]:
    known = services.registry.snapshot.mailboxes
    scopes = (entry.settings.labels for address, entry in known.items() if addresses is None or address in addresses)
    if any(not labels or "SENT" in map(str.upper, labels) for labels in scopes):
        return []
    return ['These mailboxes do not store sent mail. Add "SENT" to their `labels`.']


def of_missing_bodies(services: Services, addresses: frozenset[str] | None) -> list[str]:
    known = services.registry.snapshot.mailboxes
    covered = known.keys() if addresses is None else addresses & known.keys()
    if not (named := sorted(address for address in covered if known[address].settings.content == "headers")):
        return []
    others = f" and {counted(len(named) - 1, 'other mailbox', 'other mailboxes')}" if named[1:] else ""
    return [f"Only headers are stored for {named[0]}{others}, so text and attachments are not searched there."]
