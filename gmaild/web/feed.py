"""Routes that read the event log: by the page, by long polling, and as server-sent events."""

import asyncio
import re
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from gmaild.mail import query
from gmaild.model import Event, EventType
from gmaild.store import events
from gmaild.store.events import FeedPage, Pruned
from gmaild.store.transaction import Filter
from gmaild.web.access import identify
from gmaild.web.messages import SearchQuery
from gmaild.web.routing import Call, Limit, Parameters, Problem, Routes, Seq, json_response

HEARTBEAT = 15.0
STREAM_PAGE = 100

routes = Routes()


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


class FeedParameters(StreamParameters):
    limit: Limit = 100
    wait: Annotated[float, Meta(ge=0, le=60, description="Seconds to wait if there is nothing yet.")] = 0


class _Reader:
    def __init__(self, call: Call, asked: StreamParameters) -> None:
        self._call = call
        self._bell = call.services.bell
        search = query.parse(asked.q) if asked.q.strip() else None
        self._filter = Filter(frozenset(asked.type) or None, call.mailboxes(asked.mailbox), search)
        self._read = (call.services.searchers if search else call.services.readers).read

    async def start(self, last: int) -> int:
        if last == 0:
            return self._call.services.fleet.db.last_seq
        return await self._read(events.newest, self._filter, self._call.now, last)

    async def next_page(self, after: int, limit: int, wait: float) -> FeedPage:
        """Empty only if the log holds nothing more that is wanted, and nothing came within `wait`."""
        time = asyncio.get_running_loop().time
        deadline = time() + wait
        while True:
            ring = self._bell.next_ring  # taken before the read, so that no commit falls between the two
            page = await self._read(events.read, after, self._filter, self._call.now, limit)
            if page.events or self._bell.is_closing or (page.is_last and time() >= deadline):
                return page
            after = page.next_after
            if page.is_last:
                await self._bell.wait(ring, deadline - time())


@routes.add("GET", "/v1/events", "any key", reply=EventList)
async def list_events(call: Call, asked: FeedParameters) -> web.Response:
    """Read the event log. Answers 410 if events after a non-zero `after` have been pruned."""
    reader = _Reader(call, asked)
    after = await reader.start(asked.last) if asked.after is None and asked.last is not None else asked.after or 0
    page = await reader.next_page(after, asked.limit, asked.wait)
    return json_response({"events": [msgspec.Raw(event.body) for event in page.events], "next_after": page.next_after})


@routes.add("GET", "/v1/events/stream", "any key", "text/event-stream")
async def stream_events(call: Call, asked: StreamParameters) -> web.StreamResponse:
    """Follow the event log, by default from now. `Last-Event-ID` wins over `after`."""
    reader, after = _Reader(call, asked), asked.after
    if resume := call.request.headers.get("Last-Event-ID"):
        if not re.fullmatch(r"[0-9]{1,16}", resume):
            raise Problem(400, "Last-Event-ID must be the `id` of an earlier event.")
        after = int(resume)
    page = await reader.next_page(await reader.start(asked.last or 0) if after is None else after, STREAM_PAGE, 0)
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
    await response.prepare(call.request)
    authorization = call.request.headers["Authorization"]
    while not call.services.bell.is_closing and identify(call.services, authorization) == call.access:
        frames = b"".join(b"id: %d\ndata: %b\n\n" % event for event in page.events)
        # A heartbeat has an id too, so that a reader that has had no event yet resumes from the right place.
        await response.write(frames or b": heartbeat\nid: %d\n\n" % page.next_after)  # waits for a slow reader
        try:
            page = await reader.next_page(page.next_after, STREAM_PAGE, HEARTBEAT)
        except Pruned:
            break  # and reconnecting gets the 410
    return response
