"""Sends a templated request: the first for a thread, or its follow-up once something is remembered."""

from contextlib import closing
from typing import NamedTuple

import msgspec
from yarl import URL

from gmaild.delivery import sample
from gmaild.delivery.http_caller import HttpCaller, HttpRequest
from gmaild.delivery.json_sender import filled
from gmaild.delivery.sender import WITH_CONTENT, Clients, Outcome, OutgoingEvent, Sender, ShownFollowup, ShownRequest
from gmaild.delivery.spool import Spool
from gmaild.delivery.templates import request
from gmaild.delivery.templates.request import Rendered, Template
from gmaild.mail.content import Wanted
from gmaild.problems import Problem
from gmaild.registry.entries import digest
from gmaild.sandbox.process import ReaderDown, Unreadable
from gmaild.sandbox.scheduler import Held, Source
from gmaild.store.delivery.remembered import NOTHING

MAX_REPLY_BYTES = 1 << 20
DEFAULT_BYTES = 25 << 20


class Plan(NamedTuple):
    first: Template
    followup: Template | None
    remember: str | None
    start_over_on: list[int]
    types: list[str]
    wanted: Wanted


class TemplateSender(Sender):
    is_repeat_harmful = True

    def __init__(self, clients: Clients, caller: HttpCaller, plan: Plan) -> None:
        self._clients = clients
        self._caller = caller
        self._plan = plan
        if plan.remember:  # a ticket's number means nothing at another desk. A query may hold a token that changes
            self.remembers_for = digest(plan.first.url.partition("?")[0])

    def needs_mail(self, event_type: str) -> bool:
        return bool(self._plan.wanted.include) and event_type in WITH_CONTENT

    async def send(self, outgoing: OutgoingEvent) -> Outcome:
        plan, message = self._plan, outgoing.envelope.data.message
        if message and message.content == "unavailable" and "message.fetched" in plan.types:
            return Outcome(skipped="content_to_come")
        if outgoing.remembered and plan.followup:
            outcome, _ = await self._call(plan.followup, outgoing, 0)
            if outcome.status not in plan.start_over_on:
                return outcome
            outgoing = outgoing._replace(remembered=None)
        if plan.followup and outgoing.envelope.type in ("message.deleted", "message.erased"):
            return Outcome(skipped="nothing_to_follow")
        outcome, reply = await self._call(plan.first, outgoing, MAX_REPLY_BYTES if plan.remember else 0)
        if outcome.problem or not (plan.remember and message):
            return outcome
        try:
            kept = await self._clients.sandbox.read(request.remember, Source.of(reply), plan.remember, outgoing.body)
        except (Unreadable, ReaderDown) as error:  # the ticket exists, so this must not be tried again
            kept = Rendered(error=str(error))
        warning = Problem.of("nothing_remembered", said=kept.error) if kept.error else None
        return outcome._replace(remember=kept.body or NOTHING, warning=warning)

    async def show(self, outgoing: OutgoingEvent) -> ShownRequest | Problem:
        shown = await self._show(self._plan.first, outgoing)
        if isinstance(shown, ShownRequest) and self._plan.followup:
            later = await self._show(self._plan.followup, outgoing._replace(remembered=b'"REMEMBERED"'))
            if isinstance(later, ShownRequest):  # it fails if it needs a remembered value of another type
                shown.followup = ShownFollowup(later.method, later.url, later.body)
        return shown

    async def _show(self, template: Template, outgoing: OutgoingEvent) -> ShownRequest | Problem:
        rendered = (await self._render(template, outgoing)).take()
        if rendered.error:
            return Problem.of("template_failed", said=rendered.error)
        url = URL(rendered.url, encoded=True).with_user(None)
        has_fixed_query = url.query_string and "{" not in template.url.partition("?")[2]  # which may be a secret
        shown = f"{url.with_query(None)}?…" if has_fixed_query else str(url)
        return ShownRequest(template.method, shown, msgspec.json.decode(rendered.body))

    async def _call(self, template: Template, outgoing: OutgoingEvent, reply_bytes: int) -> tuple[Outcome, bytes]:
        most = self._plan.wanted.max_bytes
        with await self._render(template, outgoing) as held:
            if error := held.value.error or (len(held.value.body) > most and f"the body is over max_bytes ({most})"):
                return Outcome(Problem.of("template_failed", said=error), blames_event=True, is_final=True), b""
            url, body = URL(held.value.url, encoded=True), await Spool.of([held.value.body], self._clients.spool_folder)
        with closing(body):
            headers = {"idempotency-key": outgoing.envelope.id}
            return await self._caller.call(
                HttpRequest(template.method, url, outgoing.envelope.id, body, headers, reply_bytes)
            )

    async def _render(self, template: Template, outgoing: OutgoingEvent) -> Held[Rendered]:
        clients, event = self._clients, outgoing.body
        if self.needs_mail(outgoing.envelope.type):
            # `max_bytes` limits the request. The template may cut what it is given down to that.
            wanted = self._plan.wanted._replace(max_bytes=max(self._plan.wanted.max_bytes, DEFAULT_BYTES))
            event = (await filled(clients, outgoing, wanted)).take()
        if outgoing.envelope.type == "destination.test":
            event = sample.sample_of_type(self._plan.types[0], event)
        try:
            return await clients.sandbox.hold(
                request.render, Source.of(event, outgoing.mail.mailbox), template, outgoing.remembered
            )
        except Unreadable:
            return Held(Rendered(error="it needs too much time or memory"))
