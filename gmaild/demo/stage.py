"""The simulated company that the demo runs against: its mailboxes, its webhook receiver and its config."""

import json
import random
import secrets
import socket
from pathlib import Path

from aiohttp import web

from gmaild.config.values import new_secret
from gmaild.runtime import files
from gmaild.runtime.clock import DAY
from gmaild.simulator import Simulator, traffic
from gmaild.simulator.project import OWNER, PROJECT, PROJECT_NUMBER

TEAMS = ("support", "billing", "sales", "orders", "jobs", "security")
_REPLIES = {422: "KeyError: 'customer_id'", 503: "upstream connect error"}
CUSTOMERS = ("orders@harbour-cafe.example", "buying@fjord.example")


class Stage:
    def __init__(self) -> None:
        self.google = Simulator()
        self.google.app.router.add_post("/receiver/{name}", self._receive)
        self.chance = random.Random()
        self.boxes = [self.google.mailbox(f"{team}@acme.example") for team in TEAMS]
        self.customers = [self.google.mailbox(address) for address in CUSTOMERS]
        self.google.oauth.accounts_to_choose = list(CUSTOMERS)
        self.token = secrets.token_urlsafe(24)
        self.receiver_status = 204
        for kind in ("reply", "bounce", "forgery"):
            self.boxes[0].deliver(traffic.compose(self.boxes[0].address, self.chance, kind), ["INBOX"], age=600)
        for box in self.boxes:
            for _ in range(12):
                box.deliver(
                    traffic.compose(box.address, self.chance), ["INBOX"], age=self.chance.uniform(0.01, 20) * DAY
                )

    async def _receive(self, request: web.Request) -> web.Response:
        return web.Response(status=self.receiver_status, text=_REPLIES.get(self.receiver_status))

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
"""
        files.write_private(folder / "config.toml", text)
        return folder / "config.toml"
