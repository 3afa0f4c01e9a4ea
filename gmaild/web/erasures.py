"""The endpoint that erases mail by a query."""

import hmac
from typing import Annotated

from msgspec import Meta, Struct

from gmaild.config.selection import Selection
from gmaild.config.values import Selector
from gmaild.mail import query
from gmaild.model import Message
from gmaild.registry import edits
from gmaild.runtime.terminal import counted
from gmaild.store.admin.audit import pseudonym
from gmaild.store.admin.revocations import Revocation
from gmaild.store.mail import erasable
from gmaild.web import erasure_caveats
from gmaild.web.errors import HttpError
from gmaild.web.routing import Call, Endpoints

MAX_MESSAGES = 200_000
MAX_SENDERS = 20
_CHOOSE = (
    "nothing was erased, because an archive may have files of this mail. Add --archives to delete them too, or "
    "--keep-archives. In the API, set `archives` to true or false."
)

routes = Endpoints()


class ErasureRequest(Struct, kw_only=True):
    q: str
    mailboxes: Annotated[list[Selector], Meta(min_length=1)] | None = None
    dry_run: bool = False
    archives: Annotated[bool, Meta(description="Needed when an archive may have files of the mail.")] | None = None


class Receipt(Struct):
    """`mailboxes` has the count for each. `not_reached` are sentences. A dry run also gives `examples`, and the
    count for each of the commonest `senders`. Its `archive_files` is what `archives` would delete.
    With `archives`, `erased_before` counts mail that the same search erased earlier, whose files are deleted too.
    `is_finished` is false while this erasure, or an earlier one, has a place still to clear. gmaild goes on trying."""

    messages: int
    mailboxes: dict[str, int]
    examples: list[Message]
    senders: dict[str, int]
    archive_files: int
    not_reached: list[str]
    erased_before: int
    is_finished: bool


@routes.add("POST", "/v1/erasures", "main token", body=ErasureRequest)
async def erase_mail(call: Call) -> Receipt:
    """Erase all mail that matches a search, for good. It answers once that is done."""
    if not str(call.body.get("q") or "").strip():
        raise HttpError(400, 'q is empty, which would erase all mail. Give a search, such as "with:pat@example.org".')
    asked, services = edits.checked(call.body, ErasureRequest), call.services
    wanted, mailboxes = query.parse_search(asked.q), _chosen_mailboxes(call, asked.mailboxes)
    found = await services.readers.read(erasable.find, wanted, mailboxes, call.now, MAX_MESSAGES)
    if found.total > MAX_MESSAGES:
        raise HttpError(422, f"one erasure may cover {MAX_MESSAGES:,} messages. Split it with before: and after:.")
    await services.db.catch_up()
    search = hmac.new(services.main_token.encode(), asked.q.strip().encode(), "sha256").hexdigest()[:16]
    addresses = services.registry.snapshot.mailboxes if mailboxes is None else mailboxes
    before = await services.revocations.left_in_archives(search, addresses) if asked.archives else {}
    months = {one: before.get(one, {}) | found.months.get(one, {}) for one in (*before, *found.months)}
    files = await services.eraser.count_files(months) if asked.dry_run or asked.archives is None else 0
    if files != 0 and asked.archives is None and not asked.dry_run:
        raise HttpError(400, _CHOOSE)
    clears_archives = asked.archives is not False
    beyond = await erasure_caveats.unsearched(services, wanted, mailboxes)
    beyond += await erasure_caveats.out_of_reach(services, found.months, archives=clears_archives)
    receipt = Receipt(
        messages=found.total,
        mailboxes={address: len(ids) for address, ids in found.months.items()},
        examples=[],
        senders={},
        archive_files=files or 0,
        not_reached=beyond,
        erased_before=sum(map(len, before.values())),
        is_finished=False,
    )
    if asked.dry_run:
        call.audit("search", "a dry run of an erasure", scope=mailboxes)
        receipt.examples = found.examples
        receipt.senders = dict(found.senders.most_common(MAX_SENDERS))
    elif months:
        messages = {pseudonym(address): ids for address, ids in months.items()}
        progress = await services.eraser.begin(Revocation("erase", call.now, search, messages, clears_archives))
        call.audit("erase", counted(found.total + receipt.erased_before, "message"), scope=months.keys())
        await services.eraser.try_all()
        receipt.archive_files = progress.archive_files
    else:
        await services.eraser.try_all()
    receipt.is_finished = not services.eraser.obstacles
    receipt.not_reached[:0] = [f"{obstacle}." for obstacle in services.eraser.obstacles]
    return receipt


def _chosen_mailboxes(call: Call, selectors: list[str] | None) -> frozenset[str] | None:
    for selector in selectors or ():
        if not call.services.registry.snapshot.addresses(Selection.of([selector.lower()])):
            raise HttpError(404, call.services.config.no_such_mailbox(selector))
    return (
        call.services.registry.snapshot.addresses(Selection.of([one.lower() for one in selectors]))
        if selectors
        else None
    )
