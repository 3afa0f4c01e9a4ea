"""The simulated company that the demo runs against: its mailboxes, its webhook receiver and its config."""

import asyncio
import json
import random
import secrets
import socket
from pathlib import Path

from aiohttp import web

from gmaild.config.values import new_secret
from gmaild.runtime import files
from gmaild.runtime.clock import DAY
from gmaild.runtime.terminal import printable
from gmaild.simulator import Simulator, traffic
from gmaild.simulator.project import OWNER, PROJECT, PROJECT_NUMBER

TEAMS = ("support", "billing", "sales", "orders", "jobs", "security")
_REPLIES = {422: "KeyError: 'customer_id'", 503: "upstream connect error"}
CUSTOMERS = ("orders@harbour-cafe.example", "buying@fjord.example")

_DESK = "          The help desk says: "
_THREAD = (
    ("The grinder is leaking", "The new grinder leaks oil from its base."),
    ("Re: The grinder is leaking", "It is serial number 5521.\n\n> The new grinder leaks oil from its base."),
)


class Stage:
    def __init__(self) -> None:
        self.google = Simulator()
        self.google.app.router.add_post("/receiver/{name}", self._receive)
        self.google.app.router.add_post("/desk/tickets", self._open_ticket)
        self.google.app.router.add_post("/desk/tickets/{number}/comments", self._add_comment)
        self.tickets = 0
        self.chance = random.Random()
        self.boxes = [self.google.mailbox(f"{team}@acme.example") for team in TEAMS]
        self.customers = [self.google.mailbox(address) for address in CUSTOMERS]
        self.google.oauth.accounts_to_choose = list(CUSTOMERS)
        self.token = secrets.token_urlsafe(24)
        self.receiver_status = 204
        for kind in ("reply", "bounce", "forgery"):
            self.boxes[0].deliver(traffic.compose(self.boxes[0].address, self.chance, kind), ["INBOX"], age=600)
        self._write_the_past()

    def _write_the_past(self) -> None:
        """Enough for every recipe to show a result."""
        billing, sales = self.boxes[1:3]
        for kind in ("invoice", "invoice", "forgery"):
            billing.deliver(traffic.compose(billing.address, self.chance, kind), ["INBOX"], age=DAY)
        thread = sales.deliver(traffic.compose(sales.address, self.chance, "reply"), ["INBOX"], age=DAY)
        answer = f"From: {sales.address}\nTo: {CUSTOMERS[0]}\nSubject: Re: Your order\n\nNew boxes are on their way.\n"
        sales.deliver(answer.encode(), ["SENT"], thread_id=thread, age=DAY - 1800)
        for box in self.boxes:
            for _ in range(12):
                box.deliver(
                    traffic.compose(box.address, self.chance), ["INBOX"], age=self.chance.uniform(0.01, 20) * DAY
                )

    async def _receive(self, request: web.Request) -> web.Response:
        return web.Response(status=self.receiver_status, text=_REPLIES.get(self.receiver_status))

    async def _open_ticket(self, request: web.Request) -> web.Response:
        subject, self.tickets = (await request.json())["subject"], self.tickets + 1
        print(f"{_DESK}ticket {self.tickets} is opened: {printable(subject, 70)}", flush=True)
        return web.json_response({"id": self.tickets}, status=201)

    async def _add_comment(self, request: web.Request) -> web.Response:
        text = (await request.json())["text"]
        print(f"{_DESK}ticket {request.match_info['number']} has a new comment: {printable(text, 70)}", flush=True)
        return web.Response(status=204)

    async def write_a_thread(self, pause: float) -> None:
        thread = None
        for subject, text in _THREAD:
            raw = f"From: Harbour Cafe <{CUSTOMERS[0]}>\nTo: {self.boxes[0].address}\nSubject: {subject}\n\n{text}\n"
            delivered = self.boxes[0].deliver(raw.encode(), thread_id=thread)
            thread = thread or delivered
            await asyncio.sleep(pause)

    def write_config(self, folder: Path, lift_quota: bool) -> Path:
        files.write_private(folder / "key.json", json.dumps(self.google.oauth.service_account_key()))
        files.write_private(folder / "admin.json", json.dumps(self.google.oauth.user_grant(OWNER)))
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as another:
            port, connect = one.getsockname()[1], f"127.0.0.1:{another.getsockname()[1]}"
        client = self.google.oauth.web_client(f"http://{connect}/connect/callback")
        files.write_private(folder / "client.json", json.dumps(client))
        if lift_quota:
            self.google.gmail.units_per_minute = None
        endpoints = "".join(f'{name} = "{url}"\n' for name, url in self.google.endpoints.items())
        mailboxes = "".join(f'\n[[mailbox]]\naddress = "{box.address}"\n' for box in self.boxes)
        text = f"""[google]
topic = "projects/{PROJECT}/topics/gmail"
project_number = {PROJECT_NUMBER}
service_account_file = "key.json"

[google.endpoints]
{endpoints}
[pull]
subscription = "projects/{PROJECT}/subscriptions/gmaild"

[api]
listen = "127.0.0.1:{port}"
token = "{self.token}"

[connect]
url = "http://{connect}/connect"
listen = "{connect}"
client_file = "client.json"
name = "Acme"

[sync]
poll_interval = "5s"

[quota]
mailbox_per_minute = {1_200_000 if lift_quota else 6000}
{mailboxes}
[[webhook]]
name = "helpdesk"
url = "{self.google.url}/receiver/helpdesk"
secret = "{new_secret()}"

[[webhook]]
name = "tickets"
url = "{self.google.url}/desk/tickets"
mailboxes = ["{self.boxes[0].address}"]
query = "from:{CUSTOMERS[0]}"
include = ["reply_text"]
body.subject = "{{{{ message.subject }}}}"
body.text = "{{{{ message.reply_text }}}}"
remember = "{{{{ response.id }}}}"
followup.url = "{self.google.url}/desk/tickets/{{{{ remembered }}}}/comments"
followup.body.text = "{{{{ message.reply_text | one_line }}}}"
"""
        files.write_private(folder / "config.toml", text)
        return folder / "config.toml"
