"""The spare account, as the live test reads and changes it with its own credential."""

import asyncio
import base64
import secrets
import time
from contextlib import suppress
from email.message import EmailMessage
from email.utils import formatdate

from gmaild.errors import GmaildError
from gmaild.google.auth import AccessToken
from gmaild.google.errors import GoogleError, NotFound
from gmaild.problems import Problem


def shape_of(value):
    """Field names and types, and no value."""
    if isinstance(value, dict):
        return {key: shape_of(item) for key, item in value.items()}
    if isinstance(value, list):
        return list({repr(shape): shape for shape in map(shape_of, value)}.values())
    return type(value).__name__


class Account:
    """It remembers all that it makes, and changes or deletes nothing else."""

    def __init__(self, google, grant, address, patience):
        self.address, self.patience = address, patience
        self.shapes = {}  # of the replies to each method
        self._google, self._grant = google, grant
        self._token = AccessToken(google.http.clock, self._mint)
        self._made = []  # paths

    async def _mint(self):
        names = ("client_id", "client_secret", "refresh_token")
        form = {name: getattr(self._grant, name) for name in names} | {"grant_type": "refresh_token"}
        reply = await self._google.auth.exchange(form, Problem.of("said", said="Make the WRITER file again."))
        if "https://mail.google.com/" not in (reply.scope or "").split():
            raise GmaildError("the WRITER file lacks the scope https://mail.google.com/. See docs/live-test.md.")
        return reply

    async def call(self, name, path, method="GET", body=None):
        url = f"{self._google.endpoints.gmail}/gmail/v1/users/{self.address}/{path}"  # by address, never as "me"
        reply = (await self._google.http.call(self._token, method, url, body)).decode(dict)
        if (shape := shape_of(reply)) not in self.shapes.setdefault(name, []):
            self.shapes[name].append(shape)
        return reply

    async def head(self):
        return (await self.call("getProfile", "profile"))["historyId"]

    async def insert(self, **headers):
        """Gives the id, and a word that only this message has. Nothing is sent to anyone."""
        mail, word = EmailMessage(), f"gmaildlive{secrets.token_hex(6)}"
        usual = {"From": "test@gmaild.example", "To": self.address, "Subject": f"Test {word}", "Date": formatdate()}
        for name, value in (headers | usual | {"Message-ID": f"<{word}@gmaild.example>"}).items():
            mail[name.replace("_", "-")] = value
        mail.set_content(f"gmaild's live test made this message, and deletes it again. {word}")
        mail.add_attachment(word.encode(), maintype="application", subtype="octet-stream", filename="test.bin")
        body = {"raw": base64.urlsafe_b64encode(mail.as_bytes()).decode(), "labelIds": ["INBOX", "UNREAD"]}
        made = (await self.call("messages.insert", "messages", "POST", body))["id"]
        self._made.append(f"messages/{made}")
        return made, word

    async def add_label(self, message, label):
        await self.call("messages.modify", f"messages/{message}/modify", "POST", {"addLabelIds": [label]})

    async def create_label(self):
        made = (await self.call("labels.create", "labels", "POST", {"name": f"gmaild-{secrets.token_hex(4)}"}))["id"]
        self._made.append(f"labels/{made}")
        return made

    async def delete(self, path):
        assert path in self._made
        with suppress(NotFound):
            await self.call(f"{path.partition('/')[0]}.delete", path, "DELETE")
        self._made.remove(path)

    async def records_of(self, message, start):
        reply = await self.call("history.list", f"history?startHistoryId={start}&maxResults=500")
        return [one for one in reply.get("history", ()) if message in (stub["id"] for stub in one["messages"])]

    async def seconds_until(self, check):
        """None if it does not come true in time."""
        began = time.monotonic()
        while not await check():
            if time.monotonic() - began > self.patience:
                return None
            await asyncio.sleep(min(self.patience / 50, 1))
        return time.monotonic() - began

    async def clean_up(self):
        """Gives the paths of what could not be deleted."""
        for path in list(self._made):
            with suppress(GoogleError):
                await self.delete(path)
        return self._made
