"""The real daemon on the spare account, from a change in Gmail to a signed webhook."""

import asyncio
import json
import re
import secrets
import signal
import tempfile
import time
import tomllib
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import tomli_w
from aiohttp import web
from standardwebhooks import Webhook

from gmaild.config.reader import read_text
from gmaild.config.values import new_secret
from gmaild.errors import GmaildError
from gmaild.runtime import files
from tests.live.assumptions import Result, confirmed_after, confirmed_if
from tests.support.process import launch

EVENTS = ["message.added", "message.changed", "message.deleted", "mailbox.resynced"]
KEPT_TABLES = ("google", "network", "pull", "push", "quota")  # so none of the config's own destinations gets mail


def _with_absolute_paths(table, folder):
    if not isinstance(table, dict):
        return table
    return {
        key: str(folder / Path(value).expanduser()) if key.endswith("_file") else _with_absolute_paths(value, folder)
        for key, value in table.items()
    }


class RunningDaemon:
    def __init__(self, account, quiet_for):
        self.quiet_for = quiet_for
        self.account, self.secret, self.token = account, new_secret(), secrets.token_hex(16)
        self.received = []  # each event with a valid signature, and when it came

    def config(self, path, hook):
        given = tomllib.loads(read_text(path))
        [mailbox] = (one for one in given["mailbox"] if one["address"].lower() == self.account.address)
        mailbox = {key: mailbox[key] for key in ("address", "credentials_file") if key in mailbox}
        return _with_absolute_paths({name: given[name] for name in KEPT_TABLES if name in given}, path.parent) | {
            "mailbox": [_with_absolute_paths(mailbox, path.parent)],
            "api": {"listen": "127.0.0.1:0", "token": self.token},
            "sync": {"backfill": "none", "poll_interval": "1h"},  # so that only a notification can bring mail
            "webhook": [
                {
                    "name": "live",
                    "url": hook,
                    "secret": self.secret,
                    "include": ["text", "attachments"],
                    "events": EVENTS,
                }
            ],
        }

    async def receive(self, request):
        self.received.append((Webhook(self.secret).verify(await request.read(), request.headers), time.monotonic()))
        return web.Response(status=204)

    async def ask(self, method, path, **query):
        headers = {"Authorization": f"Bearer {self.token}"}
        async with self.http.request(method, f"{self.url}/v1/{path}", params=query, headers=headers) as response:
            return json.loads(await response.read())

    def about_mailbox(self, action, **query):
        return self.ask("POST", f"mailboxes/{self.account.address}/{action}", **query)

    async def event_after(self, change, kind, message=None):
        """The event, and the seconds from the start of the change to its webhook."""
        await asyncio.sleep(self.quiet_for)  # until gmaild has stopped reading on its own
        began = time.monotonic()
        made = await change()
        message = message or (made[0] if isinstance(made, tuple) else None)

        def find():
            for event, at in self.received:
                if (event["type"], event["data"].get("message", {}).get("id")) == (kind, message) and at > began:
                    return event, at - began
            return None

        async def has_come():
            return find()

        await self.account.seconds_until(has_come)
        return made, *(find() or (None, None))


@asynccontextmanager
async def running(account, config_path, quiet_for):
    """On a database of its own, which is deleted afterwards."""
    daemon = RunningDaemon(account, quiet_for)
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gmaild-live-")))
        await (runner := web.ServerRunner(web.Server(daemon.receive, access_log=None))).setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        config = daemon.config(config_path.absolute(), f"http://127.0.0.1:{runner.addresses[0][1]}/")
        files.write_private(folder / "config.toml", tomli_w.dumps(config))
        process = await stack.enter_async_context(launch("run", "--config", folder / "config.toml"))
        try:
            daemon.url = re.search(r"http://[\d.:]+", await process.line("is running"))[0]
        except AssertionError:
            raise GmaildError(f"gmaild did not start:\n{process.output}") from None
        daemon.http = await stack.enter_async_context(aiohttp.ClientSession())
        try:
            yield daemon
        finally:
            with suppress(aiohttp.ClientError, ProcessLookupError):
                await daemon.about_mailbox("stop")  # which ends the watch
                await process.wait(signal.SIGTERM)


async def checks(daemon):
    """Yields each check's name and its Result."""
    account = daemon.account

    async def has_started():
        return (await daemon.ask("GET", f"mailboxes/{account.address}"))["state"] != "starting"

    seconds, status = await account.seconds_until(has_started), await daemon.ask("GET", f"mailboxes/{account.address}")
    is_live = status["state"] == "live" and not status["error"]
    why = f"it is {status['state']} ({status['error_code']}). `gmaild doctor` says why"
    yield "enrol and watch", confirmed_after(seconds if is_live else None, why)
    if status["state"] != "live":
        yield "the rest of the path", Result("not tried", "the mailbox does not sync")
        return
    probe = await daemon.about_mailbox("probe", wait=min(account.patience, 120))
    yield "notification", confirmed_after(probe.get("seconds"), "none came for a renewal of the watch")
    (message, word), event, seconds = await daemon.event_after(account.insert, "message.added")
    yield "new mail", confirmed_after(seconds, "no webhook came")
    if event is None:
        yield "the rest of the path", Result("not tried", "it needs that message")
        return
    content = event["data"]["message"]
    is_whole = word in (content["text"] or "") and [one["size"] for one in content["attachments"]] == [len(word)]
    yield "its content", confirmed_if(is_whole, "its text or its attachment differs")
    found = [one["id"] for one in (await daemon.ask("GET", "search", q=word))["messages"]]
    yield "search", confirmed_if(found == [message], "it was not found")
    *_, seconds = await daemon.event_after(lambda: account.add_label(message, "STARRED"), "message.changed", message)
    yield "a label change", confirmed_after(seconds, "no webhook came")
    differences = await daemon.about_mailbox("verify")
    differing = [name for name in ("missing", "deleted", "relabelled", "error") if differences.get(name)]
    yield "verify", confirmed_if(not differing, f"it reports: {', '.join(differing)}")
    *_, seconds = await daemon.event_after(lambda: daemon.about_mailbox("resync"), "mailbox.resynced")
    yield "resync", confirmed_after(seconds, "it did not end")
    *_, seconds = await daemon.event_after(lambda: account.delete(f"messages/{message}"), "message.deleted", message)
    yield "a deletion", confirmed_after(seconds, "no webhook came")
