"""The mail that a caller may see. Every route and every tool reads mail through this, and so no other place has to
know an API key's limits."""

from contextlib import closing
from typing import Any

import msgspec

from gmaild.delivery.json_sender import add_content
from gmaild.google.errors import Transient
from gmaild.google.http import NOT_GOOGLES_JSON
from gmaild.mail import content, query
from gmaild.mail.content import Wanted
from gmaild.mail.query import Query
from gmaild.mail.words import label_key
from gmaild.model import Attachment, AttachmentText, Included, Message
from gmaild.priority import Priority
from gmaild.runtime.terminal import counted
from gmaild.sandbox.scheduler import Source
from gmaild.store.delivery.events import Filter
from gmaild.store.mail import messages, search
from gmaild.store.mail.mail_loader import stored_mail
from gmaild.store.sync import mailboxes
from gmaild.sync.fetch.decode_message import decode_raw
from gmaild.sync.status import MailboxStatus
from gmaild.web import filter_warnings, page_tokens
from gmaild.web.errors import HttpError
from gmaild.web.routing import Call

MAX_THREAD = 500
MAX_CONTENT_BYTES = 16 << 20  # that `include` adds to one reply
_TELLS_OF_MAIL: dict[str, Any] = dict.fromkeys(("cursor", "synced_at", "last_mail_at", "backfill", "last_error"))
_TELLS_OF_MAIL |= dict.fromkeys(("fetches_pending", "fetches_failing", "swept_messages", "never_stored"), 0)
_TELLS_OF_MAIL |= {"refused_in_doubt": 0, "refused_in_doubt_ids": []}


class Page(msgspec.Struct):
    messages: list[Message]
    next_page: str | None
    hint: str | None
    notes: list[str]
    found_in: dict[str, list[int]]


class View:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._services = call.services

    @property
    def _limit(self) -> Query | None:
        return self._call.access.limit

    def _as_seen(self, asked: Query) -> Query:
        return query.as_seen_by(asked, self._call.access.mailboxes, self._limit)

    async def message(self, address: str, message_id: str) -> Message:
        """Mail that the key may not see is reported exactly as mail that is not there."""
        found = await self._services.readers.read(messages.by_id, self._call.mailbox(address).address, message_id)
        if not (found and await self._visible([found])):
            said = "no such message is stored in this mailbox: it was deleted, aged out, or never in scope."
            raise HttpError(
                404, said + " Give Gmail's id, which a search shows, and not the Message-ID." * ("@" in message_id)
            )
        return found

    async def thread(self, address: str, thread_id: str) -> list[Message]:
        stored = await self._services.readers.read(
            messages.thread, self._call.mailbox(address).address, thread_id, MAX_THREAD
        )
        if not (visible := await self._visible(stored)):
            raise HttpError(404, "no stored message is in that thread. Mail that was deleted in Gmail is in no thread.")
        return visible

    async def _visible(self, found: list[Message]) -> list[Message]:
        """Of messages of one mailbox."""
        if self._limit is None or not found:
            return found
        chosen = (found[0].mailbox, [message.id for message in found], self._limit, self._call.now)
        ids = await self._services.searchers.read(search.matching_ids, *chosen)
        return [message for message in found if message.id in ids]

    async def listing(self, address: str, limit: int, page: str) -> Page:
        return await self._page(query.EVERYTHING, self._limit or query.EVERYTHING, [address], limit, page)

    async def search(self, text: str, addresses: list[str], limit: int, page: str) -> Page:
        asked = self._as_seen(query.parse_search(text))
        wanted = query.as_a_search(query.All((asked, self._limit)) if self._limit else asked)
        return await self._page(asked, wanted, addresses, limit, page)

    async def _page(self, asked: Query, wanted: Query, addresses: list[str], limit: int, page: str) -> Page:
        services = self._services
        chosen = self._call.mailboxes(addresses)
        has_terms = asked != query.EVERYTHING
        readers = services.searchers if has_terms or self._limit else services.readers
        after = page_tokens.read(page, services.main_token)
        found = await readers.read(search.find, wanted, chosen, self._call.now, limit, after)
        labels = (
            await services.readers.read(search.unknown_labels, asked, chosen) if has_terms and not self._limit else []
        )
        return Page(
            found.messages,
            found.next and page_tokens.write(found.next, services.main_token),
            hint=labels[0] if labels and not found.messages else None,
            notes=labels + (filter_warnings.of_missing_bodies(services, chosen) if query.needs_body(asked) else []),
            found_in=await readers.read(search.matching_files, asked, found.messages) if has_terms else {},
        )

    def events(self, types: frozenset[str], addresses: list[str], wanted: Query | None) -> Filter:
        return Filter(types, self._call.mailboxes(addresses), wanted and self._as_seen(wanted), self._limit)

    async def labels(self, address: str) -> dict[str, str]:
        """The name of a label can tell of other mail, so a limited key sees only those that its query names."""
        names = await self._services.readers.read(mailboxes.labels, self._call.mailbox(address).context.owner.key)
        if self._limit is None:
            return names
        named = {label_key(term.name) for term in query.terms(self._limit) if isinstance(term, query.Label)}
        return {one: name for one, name in names.items() if messages.is_system_label(one) or label_key(name) in named}

    def status(self, status: MailboxStatus) -> MailboxStatus:
        if not self._call.access.may_administer:
            status.never_store = ""
        if self._limit is None:
            return status
        return msgspec.structs.replace(status, **_TELLS_OF_MAIL, fetch_errors=[], labels=[], warning=None)

    # The content of a message that one of the above has given

    def stored(self, message: Message) -> Source:
        return stored_mail(self._services.readers.read, message.mailbox, message.id, message.content, message.size)

    async def original(self, message: Message) -> str:
        return await self._services.dispatcher.clients.original(message.mailbox, message.in_reply_to)

    async def whole(self, message: Message) -> Source:
        """From the store, or from Gmail where only its headers are stored."""
        if message.content == "full":
            return self.stored(message)
        if not (mailbox := self._call.mailbox(message.mailbox)).is_active:
            raise HttpError(409, "its content is only in Gmail, and the mailbox is stopped. Start it first.")
        # Not at the priority of new mail, which readers could otherwise starve.
        with closing(await mailbox.context.gmail.get(message.id, "raw", Priority.REPAIR)) as reply:
            if (raw := await self._services.sandbox.read(decode_raw, Source(reply.size, reply.load))) is None:
                raise Transient(NOT_GOOGLES_JSON)
        return Source.of(raw)

    async def attachment_text(self, message: Message, index: int) -> AttachmentText:
        source, files = await self.whole(message), message.attachments
        if index >= len(files):  # only its headers are stored, or an older parser read it
            files = await self._services.sandbox.read(content.attachments, source)
        if index >= len(files):
            raise no_such_attachment(files)
        return await self._services.texts.of(source, files[index])

    async def with_content(self, found: list[Message], include: list[Included]) -> list[Any]:
        """What does not fit in MAX_CONTENT_BYTES is named in each message's `omitted`."""
        services, filled, room = self._services, [], MAX_CONTENT_BYTES
        for message in found if include else ():
            self.note_read(message)
            event, wanted = msgspec.json.encode({"data": {"message": message}}), Wanted(frozenset(include), room)
            async with services.opened_mail:
                held = await add_content(
                    services.dispatcher.clients, f"message {message.id}", self.stored(message), event, wanted
                )
            filled.append(_decode_filled(held.take())["data"]["message"])
            room -= len(filled[-1])
        return filled or found

    def note_read(self, message: Message, more: str = "") -> None:
        self._call.audit("message.read", f"{message.mailbox}/{message.id}{more}", message.mailbox)

    def note_search(self, addresses: list[str]) -> None:
        for address in map(str.lower, addresses or [""]):
            self._call.audit(
                "search", address or "its mailboxes", address, () if address else self._call.access.mailboxes
            )


_decode_filled = msgspec.json.Decoder(dict[str, dict[str, msgspec.Raw]]).decode


def no_such_attachment(files: list[Attachment]) -> HttpError:
    return HttpError(404, f"the message has {counted(len(files), 'attachment')}, numbered from 0.")
