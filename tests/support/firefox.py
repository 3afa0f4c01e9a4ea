"""The little of a page that the mail frame's tests need, over WebDriver BiDi: Playwright drives only its own
Firefox."""

import itertools
import json
import os
import re
import shutil
import signal
from contextlib import asynccontextmanager

import aiohttp

from tests.support import require
from tests.support.process import launch

_LOOPBACK_ONLY = 'user_pref("network.dns.forceResolve", "127.0.0.1");\nuser_pref("network.trr.mode", 5);\n'


class FirefoxPage:
    def __init__(self, socket):
        self._socket, self._numbers, self.place = socket, itertools.count(1), {}

    async def ask(self, method, **parameters):
        await self._socket.send_json({"id": next(self._numbers), "method": method, "params": parameters})
        reply = await self._socket.receive_json()
        assert reply["type"] == "success", reply
        return reply["result"]

    async def goto(self, url):
        await self.ask("browsingContext.navigate", url=url, wait="complete", **self.place)

    async def set_viewport_size(self, size):
        await self.ask("browsingContext.setViewport", viewport=size, **self.place)

    async def evaluate(self, expression):
        wrapped = f"Promise.resolve({expression}).then(value => JSON.stringify(value ?? null))"
        reply = await self.ask("script.evaluate", expression=wrapped, target=self.place, awaitPromise=True)
        return json.loads(reply["result"]["value"])


@asynccontextmanager
async def open_firefox(folder):
    found = map(shutil.which, (os.environ.get("FIREFOX", "firefox-esr"), "firefox"))
    program = require(next(filter(None, found), None), "Firefox (set FIREFOX if it is not on the PATH)")
    (folder / "user.js").write_text(_LOOPBACK_ONLY)
    flags = ("--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", 0)
    async with launch(*flags, command=[program], HOME=str(folder)) as firefox, aiohttp.ClientSession() as http:
        url = re.search(r"ws://\S+", await firefox.line("WebDriver BiDi listening"))[0]
        async with http.ws_connect(f"{url}/session") as socket:
            page = FirefoxPage(socket)
            await page.ask("session.new", capabilities={})
            page.place = {"context": (await page.ask("browsingContext.create", type="tab"))["context"]}
            yield page
        firefox.process.send_signal(signal.SIGTERM)
