"""The simulated company that the demo runs against: its mailboxes, their mail and its config."""

import asyncio
import json
import random
import secrets
import socket
from email.message import EmailMessage
from pathlib import Path

from gmaild.config.values import new_secret
from gmaild.demo.receivers import Receivers
from gmaild.runtime import files
from gmaild.runtime.clock import DAY
from gmaild.simulator import Simulator, traffic
from gmaild.simulator.project import OWNER, PROJECT, PROJECT_NUMBER

TEAMS = ("support", "billing", "sales", "orders", "jobs", "security")
CUSTOMERS = ("orders@harbour-cafe.example", "buying@fjord.example")
_CONVERSATION = (  # the subject changes, so Gmail would start a new thread
    ("The grinder is leaking", "The new grinder leaks oil from its base."),
    ("Re: The grinder is leaking (urgent)", "It is serial number 5521.\n\n> The new grinder leaks oil from its base."),
)


class Stage:
    def __init__(self) -> None:
        self.google = Simulator()
        self.receivers = Receivers()
        self.google.app.router.add_routes(self.receivers.routes())
        self.chance = random.Random()
        self.boxes = [self.google.mailbox(f"{team}@acme.example") for team in TEAMS]
        self.customers = [self.google.mailbox(address) for address in CUSTOMERS]
        self.google.oauth.accounts_to_choose = list(CUSTOMERS)
        self.token = secrets.token_urlsafe(24)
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

    async def write_a_conversation(self, pause: float) -> None:
        """Has a customer write twice, whom no one answers, and a vendor send an invoice."""
        support, billing = self.boxes[:2]
        for number, (subject, text) in enumerate(_CONVERSATION):
            message = EmailMessage()
            message["From"] = f"Harbour Café <{CUSTOMERS[0]}>"
            message["To"] = support.address
            message["Subject"] = subject
            message["Message-ID"] = f"<grinder-{number}@harbour-cafe.example>"
            message.set_content(text)
            if number:
                message["In-Reply-To"] = "<grinder-0@harbour-cafe.example>"
            else:
                message.add_attachment("day,drops\nMonday,12\n", subtype="csv", filename="leaks.csv")
            support.deliver(message.as_bytes())
            await asyncio.sleep(pause)
        billing.deliver(traffic.compose(billing.address, self.chance, "invoice"))

    def write_config(self, folder: Path, lift_quota: bool) -> Path:
        files.write_private(folder / "key.json", json.dumps(self.google.oauth.service_account_key()))
        files.write_private(folder / "admin.json", json.dumps(self.google.oauth.user_grant(OWNER)))
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as another:
            port, connect = one.getsockname()[1], f"127.0.0.1:{another.getsockname()[1]}"
        client = self.google.oauth.web_client(f"http://{connect}/connect/callback")
        files.write_private(folder / "client.json", json.dumps(client))
        files.create_folder(folder / "secrets")
        files.write_private(folder / "secrets/webhook", new_secret())
        files.write_private(folder / "secrets/zendesk", "Authorization: Bearer for-the-demo")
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
labels = ["INBOX", "SENT"]
poll_interval = "5s"

[quota]
mailbox_per_minute = {1_200_000 if lift_quota else 6000}
{mailboxes}
[[webhook]]
name = "demo-program"
url = "{self.google.url}/program"
secret_file = "secrets/webhook"

[[webhook]]
name = "demo-desk"
service = "zendesk"
url = "{self.google.url}/desk"
headers_file = "secrets/zendesk"
mailboxes = ["support@acme.example"]

[[webhook]]
name = "demo-invoices"
url = "{self.google.url}/books"
secret_file = "secrets/webhook"
mailboxes = ["billing@acme.example"]
query = "from:vendor.example is:verified has:attachment"
include = ["attachments", "attachment_text"]

[[webhook]]
name = "demo-escalations"
url = "{self.google.url}/chat"
format = "slack"
mailboxes = ["support@acme.example"]
query = "subject:grinder"
unanswered_for = "5s"
"""
        files.write_private(folder / "config.toml", text)
        return folder / "config.toml"
