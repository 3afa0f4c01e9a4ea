"""Endpoints that read the event log: by the page, by long polling, and as server-sent events."""

import asyncio
import re
from dataclasses import replace
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from gmaild.delivery.json_sender import add_content
from gmaild.delivery.sender import WITH_CONTENT, decode_envelope, mail_of
from gmaild.mail import query
from gmaild.mail.content import Wanted, with_content
from gmaild.model import Event, EventType, Included
from gmaild.runtime.clock import MINUTE, NEVER
from gmaild.store.delivery import events
from gmaild.store.delivery.events import DEFAULT_TYPES, FeedPage, Filter, Pruned
from gmaild.store.mail import messages
from gmaild.store.paging import MAX_PAGE_BYTES
from gmaild.store.readers import Readers
from gmaild.store.transaction import Logged
from gmaild.web.access import identify
from gmaild.web.errors import HttpError
from gmaild.web.messages import SearchQuery
from gmaild.web.routing import Call, Endpoints, Limit, Parameters, Seq, json_response
from gmaild.web.view import View

HEARTBEAT = 15.0
POLLS_AUDITED_EVERY = 10 * MINUTE  # for each key, or one consumer would fill the log
STREAM_PAGE = 100
MAX_EVENT_BYTES = 16 << 20  # with its content
MAILBOXES_WAITED_FOR_BY_NAME = 50

routes = Endpoints()


class EventList(Struct):
    """Oldest first. Pass `next_after` as `after` for more: it also moves past events that a filter left out."""

    events: list[Event]
    next_after: int


class StreamParameters(Parameters):
    after: Annotated[Seq, Meta(description="Start after this seq. 0 is the oldest event kept.")] | None = None
    last: Annotated[int, Meta(ge=0, le=500, description="Without `after`: start this many events back.")] | None = None
    type: list[EventType] = []
    mailbox: list[str] = []
    q: SearchQuery = ""
    include: list[Included] = []


class FeedParameters(StreamParameters):
    before: Annotated[Seq, Meta(description="With `last`: count back from this seq, and stop short of it.")] | None = (
        None
    )
    limit: Limit = 100
    wait: Annotated[float, Meta(ge=0, le=60, description="Seconds to wait if there is nothing yet.")] = 0


class FeedReader:
    def __init__(self, call: Call, asked: StreamParameters) -> None:
        self._call = call
        self._asked = asked
        self._tail = call.services.db.tail
        self._query = query.parse(asked.q) if asked.q.strip() else None
        self._filter = self._current_filter()

    def _current_filter(self) -> Filter:
        return View(self._call).events(frozenset(self._asked.type) or DEFAULT_TYPES, self._asked.mailbox, self._query)

    @property
    def _readers(self) -> Readers:
        return (
            self._call.services.searchers if self._query or self._filter.limit_of_key else self._call.services.readers
        )

    def check_access(self) -> None:
        """A key can expire or be revoked, and its tags can come to cover other mailboxes, while it waits."""
        self._call.access = identify(self._call.services, self._call.request.headers["Authorization"])
        if not all(self._call.access.sees(address.lower()) for address in self._asked.mailbox):
            raise HttpError(401, "this API key may no longer see that mailbox.")
        is_by_name = bool(self._asked.mailbox)  # and then the mailbox may be deleted, and added again, meanwhile
        mailboxes = self._filter.mailboxes if is_by_name else self._call.access.mailboxes
        self._filter = replace(self._filter, mailboxes=mailboxes, limit_of_key=self._call.access.limit)

    async def start(self, last: int, before: int | None = None) -> int:
        if last == 0 and self._call.access.may_administer:
            return self._tail.last_seq
        if last == 0:
            own = await self._readers.read(
                events.newest, replace(self._filter, types=DEFAULT_TYPES, query=None), self._call.now, 0
            )
            return self._shown_position(own)
        return await self._readers.read(events.newest, self._filter, self._call.now, last, before or 2**62)

    def _shown_position(self, own: int) -> int:
        """For a key that has had all of its own events. The seq of another's event would tell it when that came, so
        it is given a whole minute that no event can fall before any more. That keeps it ahead of retention."""
        now = self._call.now
        return max(
            own, int(max((now // MINUTE - 2) * MINUTE, now - self._call.services.config.store.keep_events) * 1e6)
        )

    async def next_page(self, after: int, limit: int, wait: float) -> FeedPage:
        """Empty only if the log holds nothing more that is wanted, and nothing came within `wait`."""
        time = asyncio.get_running_loop().time
        deadline, scanned = time() + wait, after
        while True:
            seen_through = self._tail.last_seq  # taken before the read, so that no commit falls between the two
            page = self._from_memory(scanned, limit) or await self._readers.read(
                events.read, scanned, self._filter, self._call.now, limit
            )
            if self._filter.limit_of_key:  # `next_after` may be the seq of an event that it must not know of
                after = page.events[-1].seq if page.events else after
            elif page.next_after != scanned:
                after = page.next_after
            scanned = max(page.next_after, seen_through * page.is_last)
            if page.events or self._tail.is_closing or (page.is_last and time() >= deadline):
                break
            if page.is_last and self._tail.last_seq == seen_through:
                mailboxes = self._filter.mailboxes
                are_few = mailboxes is not None and len(mailboxes) <= MAILBOXES_WAITED_FOR_BY_NAME
                seconds = min(deadline - time(), self._call.access.expires_at - self._call.now)
                await self._tail.wait(mailboxes if are_few else None, seconds)
            self.check_access()
        if page.is_last:
            after = scanned if self._call.access.may_administer else self._shown_position(after)
        return await self._with_content(page._replace(next_after=after))

    def _from_memory(self, after: int, limit: int) -> FeedPage | None:
        if self._query or self._filter.limit_of_key or not after or (recent := self._tail.since(after)) is None:
            return None
        mailboxes = self._filter.mailboxes
        own = [routed.event for routed in recent if mailboxes is None or routed.address in mailboxes]
        found = [event for event in own if event.type in self._filter.types]
        if len(found) > limit:
            return FeedPage(found[:limit], found[limit - 1].seq, is_last=False)
        return FeedPage(found, own[-1].seq if own else after, is_last=True)

    async def _with_content(self, page: FeedPage) -> FeedPage:
        filled, size = [], 0
        for event in page.events if self._asked.include else ():
            filled.append(event._replace(body=await self._filled(event)) if event.type in WITH_CONTENT else event)
            if (size := size + len(filled[-1].body)) > MAX_PAGE_BYTES:
                return FeedPage(filled, event.seq, is_last=False)
        return page._replace(events=filled or page.events)

    async def _filled(self, event: Logged) -> bytes:
        envelope, services = decode_envelope(event.body), self._call.services
        address, message_id = envelope.data.mailbox or "", envelope.data.message.id if envelope.data.message else ""
        wanted = Wanted(frozenset(self._asked.include), MAX_EVENT_BYTES)
        # Deleted mail may still be held, but only for a destination.
        if not await services.readers.read(messages.is_visible, address, message_id):
            return with_content(None, "nothing", event.body, wanted)
        self._call.audit("message.read", f"{address}/{message_id}", address)
        name, mail = f"event {event.seq}", mail_of(envelope, services.readers)
        return (await add_content(services.dispatcher.clients, name, mail, event.body, wanted)).take()


@routes.add("GET", "/v1/events", "any key", reply=EventList)
async def list_events(call: Call, asked: FeedParameters) -> web.Response:
    """Read the event log. Answers 410 if events after a non-zero `after` have been pruned."""
    reader = FeedReader(call, asked)
    after = (
        await reader.start(asked.last, asked.before)
        if asked.after is None and asked.last is not None
        else asked.after or 0
    )
    page = await reader.next_page(after, asked.limit, asked.wait)
    now = call.services.clock.monotonic()
    if page.events and now >= call.services.feed_audited_at.get(call.access.name, 0) + POLLS_AUDITED_EVERY:
        call.services.feed_audited_at[call.access.name] = now
        call.audit("feed.read", ", ".join(asked.mailbox) or "its mailboxes", scope=call.mailboxes(asked.mailbox))
    found = [msgspec.Raw(event.body) for event in page.events if event.seq < (asked.before or NEVER)]
    return json_response(
        {
            "events": found,
            "next_after": min(page.next_after, max(asked.before - 1, 0) if asked.before else page.next_after),
        }
    )


@routes.add("GET", "/v1/events/stream", "any key", media_type="text/event-stream")
async def stream_events(call: Call, asked: StreamParameters) -> web.StreamResponse:
    """Follow the event log, by default from now. `Last-Event-ID` wins over `after`."""
    reader, after = FeedReader(call, asked), asked.after
    if resume := call.request.headers.get("Last-Event-ID"):
        if not re.fullmatch(r"[0-9]{1,16}", resume):
            raise HttpError(400, "Last-Event-ID must be the `id` of an earlier event.")
        after = int(resume)
    page = await reader.next_page(await reader.start(asked.last or 0) if after is None else after, STREAM_PAGE, 0)
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
    await response.prepare(call.request)
    call.audit("feed.follow", ", ".join(asked.mailbox) or "its mailboxes", scope=call.mailboxes(asked.mailbox))
    while not call.services.db.tail.is_closing:
        frames = b"".join(b"id: %d\ndata: %b\n\n" % (event.seq, event.body) for event in page.events)
        # A heartbeat has an id too, so that a reader that has had no event yet resumes from the right place.
        await response.write(frames or b": heartbeat\nid: %d\n\n" % page.next_after)  # waits for a slow reader
        try:
            reader.check_access()
            page = await reader.next_page(page.next_after, STREAM_PAGE, HEARTBEAT)
        except (Pruned, HttpError):
            break  # and reconnecting gets the 410 or the 401
    return response
