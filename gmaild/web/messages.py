"""Endpoints that list, search and read mail."""

import asyncio
import re
import sys
from collections.abc import Awaitable, Callable, Collection
from contextlib import closing
from functools import wraps
from typing import Annotated
from urllib.parse import quote

from aiohttp import web
from msgspec import Meta, Struct

from gmaild.google.errors import Transient
from gmaild.google.http import NOT_GOOGLES_JSON
from gmaild.mail import best_effort, content, detail, query, sections
from gmaild.mail.attachments import safe_name
from gmaild.model import Attachment, AttachmentText, Message, MessageDetail
from gmaild.priority import Priority
from gmaild.sandbox.scheduler import Source
from gmaild.store.mail import messages, search
from gmaild.store.mail.mail_loader import NotStored, stored_mail
from gmaild.store.readers import Readers
from gmaild.sync.fetch.decode_message import decode_raw
from gmaild.web import page_tokens
from gmaild.web.errors import HttpError
from gmaild.web.routing import Call, Endpoints, Limit, Parameters, json_response

MAX_THREAD = 500
DOWNLOAD_TIME_LIMIT = 120
MESSAGE = "/v1/mailboxes/{address}/messages/{id}"
SearchQuery = Annotated[str, Meta(description="In Gmail's search syntax.")]


routes = Endpoints()


class MessageList(Struct):
    """Newest first. Pass `next_page` as `page` for more. `hint` may say why a search found nothing."""

    messages: list[Message]
    next_page: str | None
    hint: str | None = None


class Thread(Struct):
    """The stored messages of a thread, oldest first: at most the newest 500, or as many as fit in 6 MB."""

    id: str
    messages: list[Message]


class AttachmentList(Struct):
    attachments: list[Attachment]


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
    return await _page(call, call.services.readers, query.EVERYTHING, [call.mailbox().address], asked)


@routes.add("GET", "/v1/search", "any key")
async def search_messages(call: Call, asked: SearchParameters) -> MessageList:
    """Search stored mail."""
    where = (query.parse_search(asked.q), call.mailboxes(asked.mailbox))
    for address in map(str.lower, asked.mailbox or [""]):
        call.audit("search", address or "its mailboxes", address, () if address else call.access.mailboxes)
    found = await _page(call, call.services.searchers, *where, asked)
    if not found.messages:
        found.hint = await call.services.readers.read(search.unknown_label, *where)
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
    name, source = f"{message.mailbox}, message {message.id}", _stored(call, message)
    try:
        return json_response(await best_effort.read(call.services.sandbox, name, detail.describe, source, message))
    except NotStored:
        return json_response(detail.describe(None, "nothing", message))


@routes.add("GET", f"{MESSAGE}/sections", "any key", reply=sections.SectionList)
@_few_at_once
async def list_sections(call: Call) -> web.Response:
    """Get a message's body as a mail program shows it: every part in order, and then each attached message."""
    return json_response(await call.services.sandbox.read(sections.as_json, await _raw(call)))


@routes.add("GET", f"{MESSAGE}/raw", "any key", media_type="message/rfc822")
@_few_at_once
async def download_raw(call: Call) -> web.Response:
    """Download a message exactly as Gmail has it."""
    return _download(await (await _raw(call)).load(), "".join(safe_name(f"{_id(call)}.eml")), "message/rfc822")


@routes.add("GET", f"{MESSAGE}/attachments", "any key", reply=AttachmentList)
@_few_at_once
async def list_attachments(call: Call) -> web.Response:
    """List a message's attachments. Where only headers are stored, this asks Gmail."""
    return json_response(AttachmentList(await call.services.sandbox.read(content.attachments, await _raw(call))))


@routes.add("GET", f"{MESSAGE}/attachments/{{index}}", "any key", media_type="application/octet-stream")
@_few_at_once
async def download_attachment(call: Call) -> web.Response:
    """Download an attachment."""
    source = await _raw(call)
    if not (found := await call.services.sandbox.read(content.attachment, source, _index(call))):
        raise _no_such_attachment(await call.services.sandbox.read(content.attachments, source))
    return _download(found[1], found[0].save_as, "application/octet-stream")  # never the sender's own content type


@routes.add("GET", f"{MESSAGE}/attachments/{{index}}/text", "any key", reply=AttachmentText)
@_few_at_once
async def get_attachment_text(call: Call) -> web.Response:
    """Get the text that is inside an attachment, or the reason why there is none."""
    source, index, files = await _raw(call), _index(call), (await _message(call)).attachments
    if index >= len(files):  # only its headers are stored, or an older parser read it
        files = await call.services.sandbox.read(content.attachments, source)
    if index >= len(files):
        raise _no_such_attachment(files)
    return json_response(await call.services.texts.of(source, files[index]))


def _index(call: Call) -> int:
    written = call.request.match_info["index"]
    return int(written) if re.fullmatch("0|[1-9][0-9]{0,5}", written) else sys.maxsize


def _no_such_attachment(files: list[Attachment]) -> HttpError:
    return HttpError(404, f"the message has {len(files)} attachments, numbered from 0.")


def _id(call: Call) -> str:
    return call.request.match_info["id"].encode(errors="replace").decode()


async def _message(call: Call) -> Message:
    if message := await call.services.readers.read(messages.by_id, call.mailbox().address, _id(call)):
        return message
    raise HttpError(404, "no such message is stored: it was deleted, aged out, or never in scope.")


def _stored(call: Call, message: Message) -> Source:
    return stored_mail(call.services.readers.read, message.mailbox, message.id, message.content, message.size)


async def _raw(call: Call) -> Source:
    """The whole message: from the store, or from Gmail where only its headers are stored."""
    message, mailbox = await _message(call), call.mailbox()
    if message.content == "full":
        return _stored(call, message)
    if not mailbox.is_active:
        raise HttpError(409, "its content is only in Gmail, and the mailbox is stopped. Start it first.")
    # Not at the priority of new mail, which readers could otherwise starve.
    with closing(await mailbox.context.gmail.get(message.id, "raw", Priority.REPAIR)) as reply:
        if (raw := await call.services.sandbox.read(decode_raw, Source(reply.size, reply.load))) is None:
            raise Transient(NOT_GOOGLES_JSON)
    return Source.of(raw)


def _download(file: bytes, name: str, content_type: str) -> web.Response:
    ascii_name = re.sub(r"[^A-Za-z0-9 ._-]", "_", name)
    disposition = f"attachment; filename=\"{ascii_name}\"; filename*=UTF-8''{quote(name, safe='')}"
    return web.Response(body=file, content_type=content_type, headers={"Content-Disposition": disposition})


async def _page(
    call: Call, readers: Readers, wanted: query.Query, mailboxes: Collection[str] | None, asked: PageParameters
) -> MessageList:
    after = page_tokens.read(asked.page, call.services.main_token)
    page = await readers.read(search.find, wanted, mailboxes, call.now, asked.limit, after)
    return MessageList(page.messages, page.next and page_tokens.write(page.next, call.services.main_token))
