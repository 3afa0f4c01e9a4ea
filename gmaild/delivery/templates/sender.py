"""Sends events through a webhook's templates. `exchange` makes the requests for one event."""

import re
from datetime import datetime

import msgspec
from yarl import URL

from gmaild.delivery.http_caller import HttpCaller
from gmaild.delivery.sender import WITH_CONTENT, Clients, Outcome, OutgoingEvent, Sender, ShownFollowup, ShownRequest
from gmaild.delivery.templates.exchange import Exchange, Failed
from gmaild.delivery.templates.loops import LONGEST_CHAIN, Loops
from gmaild.delivery.templates.plan import Plan
from gmaild.delivery.templates.request import Rendered, Template
from gmaild.model import Address
from gmaild.problems import Problem
from gmaild.registry.entries import digest

MAX_SHOWN_ITEMS = 10


class _Mail(msgspec.Struct):
    received_at: datetime | None = None
    sender: Address | None = msgspec.field(default=None, name="from")
    automatic: bool = False
    correspondent: Address | None = None
    reply_to: list[Address] = []

    @property
    def machine(self) -> str | None:
        """Names the machine that may have sent it. Each visitor of a form counts as another, but each ticket's own
        address for replies does not."""
        if not self.sender:
            return None
        if self.automatic:
            return self.sender.address.lower()
        if self.correspondent in self.reply_to and self.correspondent and self.correspondent != self.sender:
            return re.sub(r"\+.*(?=@)|\d", "", self.correspondent.address.lower())
        return None


class _Data(msgspec.Struct):
    message: _Mail = msgspec.field(default_factory=_Mail)
    reason: str = ""


class _Event(msgspec.Struct):
    data: _Data


class TemplateSender(Sender):
    is_repeat_harmful = True

    def __init__(self, clients: Clients, caller: HttpCaller, plan: Plan) -> None:
        self._clients = clients
        self._caller = caller
        self._plan = plan
        self._has_lookups = bool(plan.first.find or (plan.followup and plan.followup.find))
        self._began_at = clients.clock.now()
        self._tried: set[str] = set()  # the ids of events that have not yet been sent whole
        self._loops = Loops()
        self.gap = plan.min_interval
        if plan.remember:  # a ticket's number means nothing at another desk. A query may hold a token that changes
            self.remembers_for = digest(plan.first.request.url.partition("?")[0])

    def needs_mail(self, event_type: str) -> bool:
        has_files = any(template.file for template in self._plan.templates())
        return (has_files or bool(self._plan.wanted.include)) and event_type in WITH_CONTENT

    async def send(self, outgoing: OutgoingEvent) -> Outcome:
        envelope = outgoing.envelope
        message = envelope.data.message
        if message and message.content == "unavailable" and "message.fetched" in self._plan.types:
            return Outcome(skipped="content_to_come")
        data = msgspec.json.decode(outgoing.body, type=_Event).data
        received_at = data.message.received_at.timestamp() if data.message.received_at else 0
        machine = data.message.machine if self._plan.remember else None
        if machine and self._loops.is_loop(machine, received_at, self._clients.clock.now()):
            return Outcome(Problem.of("possible_loop", count=LONGEST_CHAIN), blames_event=True, is_final=True)
        may_be_repeat = self._has_lookups and (
            envelope.id in self._tried
            or data.reason == "stored"
            or await outgoing.journal.may_have_been_sent(self._began_at)
        )
        self._tried.add(envelope.id)
        try:
            outcome = await Exchange(self._clients, self._caller, self._plan, outgoing).run(may_be_repeat=may_be_repeat)
        except Failed as failure:
            return failure.outcome
        self._tried.discard(envelope.id)
        if machine and not outcome.skipped:
            self._loops.note_sent(machine, received_at, self._clients.clock.now())
        return outcome

    async def show(self, outgoing: OutgoingEvent) -> ShownRequest | Problem:
        plan = self._plan
        exchange = Exchange(self._clients, self._caller, plan, outgoing)
        try:
            before = [one for template in plan.before for one in await _shown(exchange, template)]
            [first] = await _shown(exchange, plan.first.request)
        except Failed as failure:
            return failure.outcome.problem or Problem("fault")
        shown = ShownRequest(first.method, first.url, first.body, before=before)
        exchange.progress.remembered = "REMEMBERED"
        exchange.progress.opened = True
        for template in ([plan.followup.request] if plan.followup else []) + plan.after:
            try:
                later = await _shown(exchange, template._replace(url=_with_placeholders(template.url)))
            except Failed:  # as when it needs a remembered value of another type
                continue
            if template in plan.after:
                shown.after += later
            else:
                [shown.followup] = later
        return shown


def _with_placeholders(url: str) -> str:
    return re.sub(r"\{\{[^}]*\b(?:response|replies)\b[^}]*\}\}", "REPLY", url)


async def _shown(exchange: Exchange, template: Template) -> list[ShownFollowup]:
    """Shows a request even if its `when` depends on replies, since those have not come."""
    when = None
    if template.when and re.search(r"\b(?:response|replies|remembered|opened|refused_files)\b", template.when):
        when = template.when
        template = template._replace(
            when=None, url=_with_placeholders(template.url.replace("{{ remembered }}", "REMEMBERED"))
        )
    shown = []
    for item in range(MAX_SHOWN_ITEMS):
        rendered = (await exchange.render(template, item)).take()
        if rendered.url:
            shown.append(
                ShownFollowup(template.method, _without_secrets(rendered.url, template), _body_of(rendered), when)
            )
        if item + 1 >= rendered.items:
            break
    return shown


def _without_secrets(rendered: str, template: Template) -> str:
    url = URL(rendered, encoded=True).with_user(None)
    has_fixed_query = url.query_string and "{" not in template.url.partition("?")[2]  # which may be a secret
    return f"{url.with_query(None)}?…" if has_fixed_query else str(url)


def _body_of(rendered: Rendered) -> object:
    body = msgspec.json.decode(rendered.body or b"null")
    return {"file": rendered.file.save_as, "fields": body} if rendered.file else body
