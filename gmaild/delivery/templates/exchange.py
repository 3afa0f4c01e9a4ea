"""The requests for one event: those before, the first or its follow-up, and those after.

Each reply is stored before the next request is made, so a retry or a kill repeats only the one under way.
"""

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, Literal, TypeVar

import msgspec
from yarl import URL

from gmaild.delivery import sample
from gmaild.delivery.http_caller import HttpCaller, HttpRequest
from gmaild.delivery.json_sender import filled
from gmaild.delivery.sender import WITH_CONTENT, Clients, Outcome, OutgoingEvent
from gmaild.delivery.spool import Spool
from gmaild.delivery.templates import encoding, request
from gmaild.delivery.templates.plan import Main, Plan
from gmaild.delivery.templates.request import Rendered, Template
from gmaild.problems import Problem
from gmaild.sandbox.process import ReaderDown, Unreadable
from gmaild.sandbox.scheduler import Held, Source
from gmaild.store.delivery.remembered import NOTHING
from gmaild.store.mail.mail_loader import NotStored

MAX_REPLY_BYTES = 1 << 20
MAX_SIFTED_REPLY_BYTES = 8 << 20  # of a reply that `keep` cuts down
MAX_PROGRESS_BYTES = 4 << 20
DEFAULT_BYTES = 25 << 20

T = TypeVar("T")


class Progress(msgspec.Struct, omit_defaults=True):
    """Where the requests stand, and what later templates see of the earlier ones. It is stored."""

    stage: Literal["before", "after"] = "before"
    step: int = 0
    item: int = 0
    replies: dict[str, Any] = {}
    refused_files: list[str] = []
    response: Any = None
    remembered: Any = None
    opened: bool = False
    has_tried_main: bool = False


class Failed(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

    @classmethod
    def of_template(cls, said: str) -> "Failed":
        return cls(Outcome(Problem.of("template_failed", said=said), blames_event=True, is_final=True))


class Exchange:
    def __init__(self, clients: Clients, caller: HttpCaller, plan: Plan, outgoing: OutgoingEvent) -> None:
        self._clients = clients
        self._caller = caller
        self._plan = plan
        self._outgoing = outgoing
        self._event: bytes | None = None
        self._last: Outcome | None = None
        self.progress = Progress()

    async def run(self, *, may_be_repeat: bool) -> Outcome:
        plan = self._plan
        if (plan.before or plan.after) and (saved := await self._outgoing.journal.load()):
            self.progress = msgspec.json.decode(saved, type=Progress)
        remember = warning = None
        if self.progress.stage == "before":
            self.progress.remembered = msgspec.json.decode(self._outgoing.remembered or b"null")
            if not await self._holds("when", otherwise=True):
                return Outcome(skipped="when_is_false")
            if not self._has_ticket and (why := await self._why_not_open()):
                return Outcome(skipped=why)
            is_found = await self._find(may_be_repeat)
            is_whole_already = is_found and not self.progress.has_tried_main  # as in a replay, or after a restore
            if not is_found and (why := await self._make_main()):
                return Outcome(skipped=why)
            if self.progress.opened and not (is_whole_already and self._has_ticket):
                remember, warning = await self._remember()
            first_step = len(plan.after) if is_whole_already else 0
            self.progress = msgspec.structs.replace(self.progress, stage="after", step=first_step, item=0)
            if plan.after:
                await self._save(remember)
        await self._run_steps(plan.after)
        return (self._last or Outcome())._replace(problem=None, remember=remember, warning=warning)

    async def _find(self, may_be_repeat: bool) -> bool:
        """Returns True if the follow-up or the first request has been made for this mail before."""
        mains = [self._plan.followup] if self._plan.followup and self._has_ticket else []
        lookups = [(main, lookup) for main in (*mains, self._plan.first) for lookup in main.find]
        if not (lookups and may_be_repeat):
            return False
        for main, lookup in lookups:
            if found := (await self._request(lookup, 0, wants_reply=True))[1]:
                self.progress.response = found
                self.progress.opened = main is self._plan.first
                return True
        return False

    async def _make_main(self) -> str | None:
        """Makes the follow-up or else the first request, after those before them. Says why not, if it makes neither."""
        await self._run_steps(self._plan.before)
        self.progress.has_tried_main = True
        if self._plan.after:
            await self._save()
        if self._has_ticket and await self._follow_up():
            return None
        self.progress.remembered = None
        if why := await self._why_not_open():
            return why
        await self._make(self._plan.first)
        self.progress.opened = True
        return None

    @property
    def _has_ticket(self) -> bool:
        return bool(self._plan.followup and self._outgoing.remembered)

    async def _why_not_open(self) -> str | None:
        if self._plan.followup and self._outgoing.envelope.type in ("message.deleted", "message.erased"):
            return "nothing_to_follow"
        return None if await self._holds("open_when", otherwise=True) else "opens_no_ticket"

    async def _follow_up(self) -> bool:
        """Returns False if the ticket takes no more, so that a new one must be opened."""
        if not self._plan.followup or await self._holds("followup.start_over_if", otherwise=False):
            return False
        return await self._make(self._plan.followup)

    async def _make(self, main: Main) -> bool:
        """Returns False if the status says to start over."""
        is_first = main is self._plan.first
        template = main.request._replace(accept=() if is_first else tuple(self._plan.start_over_on))
        wants_reply = bool(self._plan.after or (is_first and self._plan.remember))
        try:
            _, self.progress.response = await self._request(template, 0, wants_reply=wants_reply)
        except Failed as failure:
            if failure.outcome.blames_event and failure.outcome.status and any(one.file for one in self._plan.before):
                await self._outgoing.journal.save(None)  # an upload's token may have expired, so it is made again
            raise
        return not (self._last and self._last.status in template.accept)

    async def _remember(self) -> tuple[bytes | None, Problem | None]:
        if not (self._plan.remember and self._outgoing.envelope.data.message):
            return None, None
        try:
            kept = await self._in_sandbox(request.remember, self._outgoing.body, self._plan.remember, self._known)
        except (Failed, ReaderDown):  # the ticket exists, so this must not be tried again
            kept = Rendered(error="it could not be read")
        self.progress.remembered = msgspec.json.decode(kept.body or NOTHING)
        return kept.body or NOTHING, Problem.of("nothing_remembered", said=kept.error) if kept.error else None

    async def _run_steps(self, steps: list[Template]) -> None:
        progress = self.progress
        while progress.step < len(steps):
            template = steps[progress.step]
            rendered, reply = await self._request(template, progress.item, wants_reply=bool(template.name))
            if template.name and template.for_each:
                earlier = progress.replies.get(template.name) or []
                progress.replies[template.name] = [*earlier, reply][: rendered.items]
            elif template.name:
                progress.replies[template.name] = reply
            if rendered.file and reply is None:
                progress.refused_files.append(rendered.file.save_as)
            progress.item += 1
            if progress.item >= rendered.items:
                progress.step += 1
                progress.item = 0
            if rendered.url:
                await self._save()

    async def _save(self, remember: bytes | None = None) -> None:
        if len(encoded := msgspec.json.encode(self.progress)) > MAX_PROGRESS_BYTES:
            raise Failed.of_template(f"its replies are over {MAX_PROGRESS_BYTES >> 20} MB. Cut them down with `keep`")
        await self._outgoing.journal.save(encoded, remember)

    async def _request(self, template: Template, item: int, *, wants_reply: bool) -> tuple[Rendered, Any]:
        """Returns the request, and its reply. That is None if it was not made, or got a status in `accept`."""
        with await self.render(template, item) as held:
            rendered = held.value._replace(body=b"")
            key = self._idempotency_key(template, item, held.value)
            prepared = await self._prepare(template, held.value, key) if rendered.url else None
        if prepared is None:
            return rendered, None
        content_type, body = prepared
        own_headers = {name.lower(): value for name, value in (template.headers or {}).items()}
        headers = {"idempotency-key": key} | ({"content-type": content_type} if content_type else {}) | own_headers
        most = MAX_SIFTED_REPLY_BYTES if template.keep else MAX_REPLY_BYTES
        url = URL(rendered.url, encoded=True)
        with closing(body):
            if self._last and self._plan.min_interval:
                await asyncio.sleep(self._plan.min_interval)
            began = time.monotonic()
            made = HttpRequest(
                template.method, url, self._outgoing.envelope.id, body, headers, most if wants_reply else 0
            )
            outcome, reply = await self._caller.call(made)
        is_accepted = outcome.status in template.accept and not outcome.slows_down
        self._last = outcome._replace(step=template.step, problem=None if is_accepted else outcome.problem)
        self._outgoing.journal.note(self._last, began)
        if self._last.problem:
            raise Failed(self._last)
        return rendered, None if is_accepted else await self._kept(template, item, reply) if wants_reply else {}

    async def _kept(self, template: Template, item: int, reply: bytes) -> Any:
        if not template.keep:  # with no worker, since a request that has worked must not fail for want of one
            try:
                return msgspec.json.decode(reply)
            except (ValueError, RecursionError):
                return {}
        kept = await self._in_sandbox(request.kept_of, reply, template, await self._event_json(), self._known, item)
        if kept.error:
            raise Failed.of_template(kept.error)
        return msgspec.json.decode(kept.body)

    def _idempotency_key(self, template: Template, item: int, rendered: Rendered) -> str:
        place = (self._outgoing.envelope.id, self._plan.name, template.prefix, item, rendered.url, rendered.file)
        return hashlib.sha256(msgspec.json.encode(place) + rendered.body).hexdigest()[:32]

    async def _prepare(self, template: Template, rendered: Rendered, key: str) -> tuple[str | None, Spool] | None:
        """Returns the body with its type, or None if its file cannot be had."""
        folder = self._clients.spool_folder
        if len(rendered.body) > self._plan.wanted.max_bytes:
            raise Failed.of_template(f"the body is over max_bytes ({self._plan.wanted.max_bytes})")
        if not (rendered.file or template.form):
            return None, await Spool.of([rendered.body], folder)
        mail = self._outgoing.mail if rendered.file else Source.of(b"")
        try:
            with await self._clients.sandbox.hold(encoding.encode, mail, template, rendered, key) as held:
                return held.value and (held.value.content_type, await Spool.of([held.value.body], folder))
        except (NotStored, Unreadable):
            return None

    async def render(self, template: Template, item: int) -> Held[Rendered]:
        source = Source.of(await self._event_json(), self._outgoing.mail.mailbox)
        try:
            held = await self._clients.sandbox.hold(request.render, source, template, self._known, item)
        except Unreadable:
            raise Failed.of_template("it needs too much time or memory") from None
        if held.value.error:
            raise Failed.of_template(str(held.take().error))
        return held

    async def _holds(self, place: str, *, otherwise: bool) -> bool:
        if not (condition := self._plan.conditions.get(place)):
            return otherwise
        verdict = await self._in_sandbox(request.holds, await self._event_json(), place, condition, self._known)
        if isinstance(verdict, str):
            raise Failed.of_template(verdict)
        return verdict

    async def _in_sandbox(self, reader: Callable[..., T], content: bytes, *arguments: object) -> T:
        try:
            return await self._clients.sandbox.read(reader, Source.of(content, self._outgoing.mail.mailbox), *arguments)
        except Unreadable:
            raise Failed.of_template("it needs too much time or memory") from None

    @property
    def _known(self) -> dict[str, Any]:
        names = ("replies", "refused_files", "response", "remembered", "opened")
        return {name: getattr(self.progress, name) for name in names}

    async def _event_json(self) -> bytes:
        """Returns the event with its content. A large one is made again each time, so that waiting holds no memory."""
        if self._event:
            return self._event
        outgoing = self._outgoing
        event = outgoing.body
        if self._plan.wanted.include and outgoing.envelope.type in WITH_CONTENT:
            # `max_bytes` limits the request. The template may cut what it is given down to that.
            wanted = self._plan.wanted._replace(max_bytes=max(self._plan.wanted.max_bytes, DEFAULT_BYTES))
            event = (await filled(self._clients, outgoing, wanted)).take()
        if outgoing.envelope.type == "destination.test":
            event = sample.sample_of_type(self._plan.types[0], event)
        self._event = event if len(event) <= MAX_REPLY_BYTES else None
        return event
