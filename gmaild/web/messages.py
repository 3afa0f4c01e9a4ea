"""Endpoints that list, search and read mail."""

import asyncio
import re
import sys
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Annotated
from urllib.parse import quote

from aiohttp import web
from msgspec import Meta, Struct

from gmaild.mail import best_effort, content, detail, sections
from gmaild.mail.attachments import safe_name
from gmaild.model import Attachment, AttachmentText, Included, Message, MessageDetail
from gmaild.sandbox.scheduler import Source
from gmaild.store.mail.mail_loader import NotStored
from gmaild.web.routing import Call, Endpoints, Limit, Parameters, json_response
from gmaild.web.view import View, no_such_attachment

DOWNLOAD_TIME_LIMIT = 120
MESSAGE = "/v1/mailboxes/{address}/messages/{id}"
SearchQuery = Annotated[str, Meta(description="In Gmail's search syntax.")]


routes = Endpoints()


class MessageList(Struct):
    """Newest first. Pass `next_page` as `page` for more. `hint` may say why a search found nothing, and `notes`
    what it could not cover. `found_in` gives, for "mailbox/id", the attachments whose text has the words."""

    messages: list[Message]
    next_page: str | None
    hint: str | None = None
    notes: list[str] = []
    found_in: dict[str, list[int]] = {}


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
    include: list[Included] = []


class ThreadParameters(Parameters):
    include: list[Included] = []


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
    page = await View(call).listing(call.mailbox().address, asked.limit, asked.page)
    return MessageList(page.messages, page.next_page)


@routes.add("GET", "/v1/search", "any key")
async def search_messages(call: Call, asked: SearchParameters) -> MessageList:
    """Search stored mail."""
    view = View(call)
    page = await view.search(asked.q, asked.mailbox, asked.limit, asked.page)
    view.note_search(asked.mailbox)
    found = await view.with_content(page.messages, asked.include)
    return MessageList(found, page.next_page, page.hint, page.notes, page.found_in)


@routes.add("GET", "/v1/mailboxes/{address}/threads/{id}", "any key", audit="thread.read")
async def get_thread(call: Call, asked: ThreadParameters) -> Thread:
    """Get a thread."""
    view = View(call)
    found = await view.thread(call.request.match_info["address"], id_in_path(call))
    return Thread(id_in_path(call), await view.with_content(found, asked.include))


@routes.add("GET", MESSAGE, "any key", reply=MessageDetail)
@_few_at_once
async def get_message(call: Call) -> web.Response:
    """Get a message with its text, HTML and headers."""
    message = await message_in_path(call)
    name, source = f"{message.mailbox}, message {message.id}", View(call).stored(message)
    original = await View(call).original(message)
    try:
        return json_response(
            await best_effort.read(call.services.sandbox, name, detail.describe, source, message, original)
        )
    except NotStored:
        return json_response(detail.describe(None, "nothing", message))


@routes.add("GET", f"{MESSAGE}/sections", "any key", reply=sections.SectionList)
@_few_at_once
async def list_sections(call: Call) -> web.Response:
    """Get a message's body as a mail program shows it: every part in order, and then each attached message."""
    view = View(call)
    message = await message_in_path(call)
    source = await view.whole(message)
    return json_response(await call.services.sandbox.read(sections.as_json, source, await view.original(message)))


@routes.add("GET", f"{MESSAGE}/raw", "any key", media_type="message/rfc822")
@_few_at_once
async def download_raw(call: Call) -> web.Response:
    """Download a message exactly as Gmail has it."""
    return _download(await (await _raw(call)).load(), "".join(safe_name(f"{id_in_path(call)}.eml")), "message/rfc822")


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
        raise no_such_attachment(await call.services.sandbox.read(content.attachments, source))
    return _download(found[1], found[0].save_as, "application/octet-stream")  # never the sender's own content type


@routes.add("GET", f"{MESSAGE}/attachments/{{index}}/text", "any key", reply=AttachmentText)
@_few_at_once
async def get_attachment_text(call: Call) -> web.Response:
    """Get the text that is inside an attachment, or the reason why there is none."""
    return json_response(await View(call).attachment_text(await message_in_path(call), _index(call)))


def _index(call: Call) -> int:
    written = call.request.match_info["index"]
    return int(written) if re.fullmatch("0|[1-9][0-9]{0,5}", written) else sys.maxsize


def id_in_path(call: Call) -> str:
    return call.request.match_info["id"].encode(errors="replace").decode()


async def message_in_path(call: Call) -> Message:
    return await View(call).message(call.request.match_info["address"], id_in_path(call))


async def _raw(call: Call) -> Source:
    return await View(call).whole(await message_in_path(call))


def _download(file: bytes, name: str, content_type: str) -> web.Response:
    ascii_name = re.sub(r"[^A-Za-z0-9 ._-]", "_", name)
    disposition = f"attachment; filename=\"{ascii_name}\"; filename*=UTF-8''{quote(name, safe='')}"
    return web.Response(body=file, content_type=content_type, headers={"Content-Disposition": disposition})
