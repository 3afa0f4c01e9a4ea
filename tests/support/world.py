"""The real daemon and the simulator in one loop, over real HTTP and SQLite, on a clock that the test moves."""

import asyncio
import json
from contextlib import AsyncExitStack
from functools import partial

import aiohttp
import tomli_w
from click.testing import CliRunner

from gmaild.admin.check import load_checked
from gmaild.cli import main
from gmaild.config.values import Listen
from gmaild.daemon import Daemon
from gmaild.runtime import files
from gmaild.simulator import Simulator
from gmaild.simulator.project import OWNER, PROJECT_NUMBER
from gmaild.store.delivery.events import DEFAULT_TYPES
from gmaild.store.failures import Unavailable
from tests.support import until
from tests.support.clock import ManualClock
from tests.support.process import free_port
from tests.support.receiver import Receiver

TOPIC, SUBSCRIPTION = "projects/acme/topics/gmail", "projects/acme/subscriptions/gmaild"
PUSH_URL, PUSH_ACCOUNT = "https://mail.example.com/pubsub", "push@acme.iam.gserviceaccount.com"
TOKEN = "the-main-token-0123456789"
NO_QUOTA = {"mailbox_per_minute": 10**8, "project_per_minute": 10**9, "project_per_day": 10**12}


class World:
    def __init__(self, folder, clock=None, **simulator):
        self.folder = folder
        self.path = folder / "config.toml"
        self.clock = clock or ManualClock()
        self.google = Simulator(self.clock.now, **simulator)
        self.google.app.router.add_post("/hooks/{name}", self._receive)
        self.gmail, self.pubsub = self.google.gmail, self.google.pubsub
        self.daemon = None
        self.api_listen = "127.0.0.1:0"
        self._receivers = {}
        self._running = AsyncExitStack()

    async def __aenter__(self):
        await self.google.__aenter__()
        self.http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout())
        self.gmail.units_per_minute = None
        signed = {"serviceAccountEmail": PUSH_ACCOUNT, "audience": PUSH_URL}
        self.google.provision(TOPIC, SUBSCRIPTION, {"pushEndpoint": PUSH_URL, "oidcToken": signed})
        self.write_json("key.json", self.google.oauth.service_account_key())
        self.admin_file = self.write_json("admin.json", self.google.oauth.user_grant(OWNER))
        google = {"topic": TOPIC, "project_number": PROJECT_NUMBER, "service_account_file": "key.json"}
        self.config = {
            "google": google | {"endpoints": self.google.endpoints},
            "push": {"listen": "127.0.0.1:0", "url": PUSH_URL, "service_account": PUSH_ACCOUNT},
            "api": {"listen": "127.0.0.1:0", "token": TOKEN},
            "store": {},
            "sync": {"backfill": "none"},
            "quota": dict(NO_QUOTA),
            "mailbox": [],
            "webhook": [],
        }
        return self

    async def __aexit__(self, *exception):
        await self.stop()
        await self.http.close()
        await self.google.__aexit__()

    # Setting the scene

    def write_json(self, name, value):
        files.write_private(self.folder / name, json.dumps(value))
        return str(self.folder / name)

    def write_config(self):
        files.write_private(self.path, tomli_w.dumps(self.config))
        return self.path

    def add(self, address="support@acme.com", **settings):
        self.config["mailbox"].append({"address": address, **settings})
        return self.google.mailbox(address.lower())

    def add_user(self, address="someone@gmail.com", **settings):
        file = self.write_json(f"{address}.json", self.google.oauth.user_grant(address))
        return self.add(address, credentials_file=file, **settings)

    def add_receiver(self, name="helpdesk", **settings):
        """Unless it has a template, it lists the feed's events. Give `events=None` for a destination's default."""
        receiver = self._receivers[name] = Receiver(name, f"{self.google.url}/hooks/{name}")
        receiver.config |= settings if "body" in settings else {"events": sorted(DEFAULT_TYPES)} | settings
        if receiver.config.get("events", ()) is None:
            del receiver.config["events"]
        self.config["webhook"].append(receiver.config)
        return receiver

    async def _receive(self, request):
        return await self._receivers[request.match_info["name"]].receive(request)

    def use_pull(self):
        del self.config["push"]
        self.config["pull"] = {"subscription": SUBSCRIPTION}
        self.google.provision(TOPIC, SUBSCRIPTION)

    def allow_links(self):
        listen = f"127.0.0.1:{free_port()}"
        url = f"http://{listen}/connect"
        client_file = self.write_json("client.json", self.google.oauth.web_client(f"{url}/callback"))
        self.config["connect"] = {"url": url, "listen": listen, "client_file": client_file, "name": "Acme"}

    def use_real_quota(self):
        del self.config["quota"]
        self.gmail.units_per_minute = 6000

    # The daemon and the clock

    async def start(self, settle=True):
        self.config["api"]["listen"] = self.api_listen
        config = load_checked(self.write_config(), with_logins=False)
        daemon = Daemon(config, partial(load_checked, self.path, with_logins=False, may_be_empty=False), self.clock)
        self.daemon = await self._running.enter_async_context(daemon.running())
        self.services, self.db, addresses = daemon.services, daemon.services.db, daemon.listeners.addresses
        self.supervisor = self.services.supervisor
        self.config["api"]["listen"] = addresses["api"]  # so that commands find it, and a reload sees no change
        config.api.listen = Listen(addresses["api"])
        self.api_url, self.push_url = daemon.api_url, f"http://{addresses.get('push')}/pubsub"
        if "push" in self.config:
            self.pubsub.proxies[PUSH_URL] = self.push_url
        if settle:
            await self.advance(5)

    async def stop(self):
        """Cuts off whatever is under way, as a crash between two commits would."""
        self.pubsub.proxies.clear()
        await self._running.aclose()
        assert not (self.daemon and self.daemon.has_crashed)
        self.daemon = None

    async def crash(self):
        """As a kill does: whatever is not on disk at this moment is lost, queued writes and all."""

        def refuse(jobs, sql):
            raise Unavailable("the process is dead")

        self.db._transact = refuse
        await self.stop()

    async def restart(self):
        await self.stop()
        await self.start()

    async def reload(self):
        self.write_config()
        await self.daemon.reload()
        await self.advance(5)

    def _is_idle(self):
        if self.daemon is None:
            return True
        assert not self.daemon.has_crashed
        pushing = self.pubsub.proxies and any(s.pushing for s in self.pubsub.subscriptions.values())
        pulled = "pull" in self.config and self.pubsub.subscriptions.get(self.services.config.pull_subscription)
        downloading = any(mailbox.fetcher.downloads for mailbox in self.supervisor.mailboxes.values())
        is_busy = downloading or any(queue.depth for queue in self.daemon.queues)
        return not (pushing or (pulled and pulled.unacknowledged) or is_busy)

    async def settle(self):
        """Until the daemon has nothing to do before its next timer."""
        await until(self._is_idle, pause=0.001)

    async def advance(self, seconds, step=0.0):
        """Fires each timer in turn, and lets its work finish. With a `step`, timers that close fire together."""
        end = self.clock.monotonic() + seconds
        await self.settle()
        while self.clock.next_alarm <= end:
            self.clock.move_to(min(end, max(self.clock.next_alarm, self.clock.monotonic() + step)))
            await self.settle()
        self.clock.move_to(end)

    # As a user sees it

    def request(self, path, method="GET", token=TOKEN, headers=None, body=None, **query):
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        return self.http.request(method, self.api_url + path, params=query, headers=headers, json=body)

    async def get(self, path, expect=200, **options):
        async with self.request(path, **options) as response:
            assert response.status == expect, await response.text()
            return await (response.json(content_type=None) if "json" in response.content_type else response.read())

    async def post(self, path, **options):
        return await self.get(path, method="POST", **options)

    async def make(self, what, expect=201, **body):
        return await self.post(f"/v1/{what}", expect=expect, body=body)

    async def connect(self, box, link=None):
        """Follows a link as a browser does, and agrees at Google as `box`. Gives the last page's status and text."""
        link, self.google.oauth.consents_as = link or (await self.make("connect-links"))["url"], box.address
        cookies = aiohttp.CookieJar(unsafe=True)
        async with aiohttp.ClientSession(cookie_jar=cookies) as browser, browser.post(link) as page:
            result = page.status, await page.text()
        await self.advance(5)
        return result

    async def destination(self, name="helpdesk"):
        return await self.get(f"/v1/destinations/{name}")

    async def found(self, query):
        return sorted(message["id"] for message in (await self.get("/v1/search", q=query, limit=500))["messages"])

    def on_disk(self, *words):
        data = b"".join(path.read_bytes() for path in self.folder.glob("gmaild.db*"))
        return [word for word in words if word.encode() in data]

    async def status(self, box):
        return await self.get(f"/v1/mailboxes/{box.address}")

    async def message(self, box, message_id, part="", **options):
        return await self.get(f"/v1/mailboxes/{box.address}/messages/{message_id}{part}", **options)

    async def stored(self, box):
        """Labels by message id."""
        found, page = {}, ""
        while page is not None:
            reply = await self.get(f"/v1/mailboxes/{box.address}/messages", limit=500, page=page)
            found |= {message["id"]: set(message["labels"]) for message in reply["messages"]}
            page = reply["next_page"]
        return found

    async def events(self, prefix=""):
        found, after = [], 0
        while (reply := await self.get("/v1/events", after=after, limit=500))["events"]:
            found, after = found + reply["events"], reply["next_after"]
        return [event for event in found if event["type"].startswith(prefix)]

    async def types(self, prefix=""):
        return [event["type"] for event in await self.events(prefix)]

    async def announced(self):
        return [event["data"]["message"]["id"] for event in await self.events("message.added")]

    async def reasons(self):
        return {e["data"]["message"]["id"]: e["data"]["reason"] for e in await self.events("message.added")}

    async def until_live(self):
        async def all_live():
            return all(box["state"] in ("live", "stopped") for box in (await self.get("/v1/mailboxes"))["mailboxes"])

        await until(all_live)

    def command(self, name, *arguments, **options):
        return run_command(name, *arguments, "--config", self.write_config(), **options)


async def run_command(*arguments, expect=0, **options):
    result = await asyncio.to_thread(
        CliRunner().invoke, main, [*map(str, arguments)], catch_exceptions=False, **options
    )
    assert result.exit_code == expect, result.output
    return result.stdout if "--json" in arguments else result.output


def labels_in_gmail(box, ids=None):
    return {key: message.labels for key, message in box.messages.items() if ids is None or key in ids}
