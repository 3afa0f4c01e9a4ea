"""Routes that list, search and read mail."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Annotated, TypeVar
from urllib.parse import quote

from aiohttp import web
from msgspec import Meta, Struct

from gmaild.google.resources import Snapshot
from gmaild.mail import detail, parse, query, sections
from gmaild.mail.attachments import safe_name
from gmaild.model import Attachment, Message, MessageDetail
from gmaild.priority import Priority
from gmaild.store import bodies, messages, search
from gmaild.web.errors import HttpError
from gmaild.web.routing import Call, Limit, Parameters, Routes, json_response

MAX_THREAD = 500
DOWNLOAD_TIME_LIMIT = 120
MESSAGE = "/v1/mailboxes/{address}/messages/{id}"
SearchQuery = Annotated[str, Meta(description="In Gmail's search syntax.")]

T = TypeVar("T")
Raw = TypeVar("Raw")

routes = Routes()


class MessageList(Struct):
    """Newest first. Pass `next_page` as `page` for more. `hint` may say why a search found nothing."""

    messages: list[Message]
    next_page: str | None
    hint: str | None = None


class Thread(Struct):
    """The stored messages of a thread, oldest first: at most the newest 500."""

    id: str
    messages: list[Message]


class AttachmentList(Struct):
    attachments: list[Attachment]


class SectionList(Struct):
    sections: list[sections.Section]


class PageParameters(Parameters):
    limit: Limit = 50
    page: str = ""


class SearchParameters(PageParameters):
    q: SearchQuery = ""
    mailbox: list[str] = []


def _few_at_once(handler: Callable[[Call], Awaitable[web.Response]]) -> Callable[[Call], Awaitable[web.Response]]:
    """A place is held until the reply has been sent, so slow readers cannot pile mail up in memory."""

    @wraps(handler)
    async def limited(call: Call) -> web.Response:
        async with call.services.opened_mail:
            response = await handler(call)
            call.audit("message.read")  # now, since a reader who hangs up halfway has still read
            try:
                async with asyncio.timeout(DOWNLOAD_TIME_LIMIT):
                    await response.prepare(call.request)
                    await response.write_eof()
            except TimeoutError:
                if call.request.transport:
                    call.request.transport.abort()
            response.body = None  # aiohttp keeps the last response for as long as its connection
            return response

    return limited


@routes.add("GET", "/v1/mailboxes/{address}/messages", "any key", audit="messages.list")
async def list_messages(call: Call, asked: PageParameters) -> MessageList:
    """List a mailbox's messages."""
    where = (query.EVERYTHING, [call.mailbox().address], call.now)
    return _listed(await call.services.readers.read(search.find, *where, asked.limit, _bookmark(asked.page)))


@routes.add("GET", "/v1/search", "any key")
async def search_messages(call: Call, asked: SearchParameters) -> MessageList:
    """Search stored mail."""
    where = (query.parse(asked.q), call.mailboxes(asked.mailbox), call.now)
    for address in map(str.lower, asked.mailbox or [""]):
        call.audit("search", address or "its mailboxes", address)
    found = _listed(await call.services.searchers.read(search.find, *where, asked.limit, _bookmark(asked.page)))
    if not found.messages:
        found.hint = await call.services.readers.read(search.unknown_label, *where[:2])
    return found


@routes.add("GET", "/v1/mailboxes/{address}/threads/{id}", "any key", audit="thread.read")
async def get_thread(call: Call) -> Thread:
    """Get a thread."""
    thread_id = _id(call)
    if found := await call.services.readers.read(messages.thread, call.mailbox().address, thread_id, MAX_THREAD):
        return Thread(thread_id, found)
    raise HttpError(404, "no stored message is in that thread.")


@routes.add("GET", MESSAGE, "any key", reply=MessageDetail)
@_few_at_once
async def get_message(call: Call) -> web.Response:
    """Get a message with its text, HTML and headers."""
    message = await _message(call)
    raw = await call.services.readers.read(bodies.raw, message.mailbox, message.id)
    return json_response(await _parsed(call, partial(detail.describe, message), raw, None))


@routes.add("GET", f"{MESSAGE}/sections", "any key", reply=SectionList)
@_few_at_once
async def list_sections(call: Call) -> web.Response:
    """Get a message's body as a mail program shows it: every part in order, and then each attached message."""
    return json_response(SectionList(await _parsed(call, sections.of, await _raw(call), b"")))


@routes.add("GET", f"{MESSAGE}/raw", "any key", media_type="message/rfc822")
@_few_at_once
async def download_raw(call: Call) -> web.Response:
    """Download a message exactly as Gmail has it."""
    return _download(await _raw(call), "".join(safe_name(f"{_id(call)}.eml")), "message/rfc822")


@routes.add("GET", f"{MESSAGE}/attachments", "any key", reply=AttachmentList)
@_few_at_once
async def list_attachments(call: Call) -> web.Response:
    """List a message's attachments. Where only headers are stored, this asks Gmail."""
    mail = await _parsed(call, parse.parse, await _raw(call), b"")
    return json_response(AttachmentList(mail.summary.attachments))


@routes.add("GET", f"{MESSAGE}/attachments/{{index}}", "any key", media_type="application/octet-stream")
@_few_at_once
async def download_attachment(call: Call) -> web.Response:
    """Download an attachment."""
    mail, index = await _parsed(call, parse.parse, await _raw(call), b""), call.request.match_info["index"]
    for attachment, part in zip(mail.summary.attachments, mail.files, strict=True):
        if str(attachment.index) == index:
            # Never under the sender's own content type.
            return _download(await asyncio.to_thread(part.content), attachment.save_as, "application/octet-stream")
    raise HttpError(404, f"the message has {len(mail.files)} attachments, numbered from 0.")


async def _parsed(call: Call, read: Callable[[Raw], T], raw: Raw, nothing: Raw) -> T:
    in_hand, message = call.services.db.in_hand, (call.mailbox().context.owner.key, _id(call))

    def guarded() -> T:
        with in_hand.holding(*message):
            return read(nothing if in_hand.is_unreadable(*message) else raw)

    return await asyncio.to_thread(guarded)


def _id(call: Call) -> str:
    return call.request.match_info["id"].encode(errors="replace").decode()


async def _message(call: Call) -> Message:
    if message := await call.services.readers.read(messages.by_id, call.mailbox().address, _id(call)):
        return message
    raise HttpError(404, "no such message is stored: it was deleted, aged out, or never in scope.")


async def _raw(call: Call) -> bytes:
    message, mailbox = await _message(call), call.mailbox()
    if (
        message.content == "full"
        and (raw := await call.services.readers.read(bodies.raw, mailbox.address, message.id)) is not None
    ):
        return raw
    if not mailbox.is_active:
        raise HttpError(409, "its content is only in Gmail, and the mailbox is stopped. Start it first.")
    # Not at the priority of new mail, which readers could otherwise starve.
    reply = await mailbox.context.gmail.get(message.id, "raw", Priority.REPAIR)
    return await asyncio.to_thread(lambda: reply.decode(Snapshot).take_raw())


def _download(content: bytes, name: str, content_type: str) -> web.Response:
    ascii_name = re.sub(r"[^A-Za-z0-9 ._-]", "_", name)
    disposition = f"attachment; filename=\"{ascii_name}\"; filename*=UTF-8''{quote(name, safe='')}"
    return web.Response(body=content, content_type=content_type, headers={"Content-Disposition": disposition})


def _listed(page: search.Page) -> MessageList:
    return MessageList(page.messages, page.next and f"{page.next.received_at:.7f}_{page.next.key}")


def _bookmark(page: str) -> search.Bookmark | None:
    if not page:
        return None
    if not (parts := re.fullmatch(r"(-?[0-9]{1,20}\.[0-9]{7})_([0-9]{1,18})", page)):
        raise HttpError(400, "`page` must be the `next_page` of an earlier reply.")
    return search.Bookmark(float(parts[1]), int(parts[2]))
