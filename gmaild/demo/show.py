"""Runs the demo: sets the project up as a user would, starts the daemon, and prints a line for each event."""

import asyncio
import os
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from gmaild.admin import api_client, setup
from gmaild.admin.check import load_checked
from gmaild.config import Config
from gmaild.daemon import Daemon
from gmaild.demo import mischief
from gmaild.demo.stage import Stage
from gmaild.errors import ConfigError, GmaildError
from gmaild.google.client import Google
from gmaild.mail.mime import Splitter
from gmaild.runtime import logs
from gmaild.runtime.clock import MINUTE, Clock
from gmaild.runtime.terminal import event_line, on_each_typed_line
from gmaild.simulator import traffic
from gmaild.store.delivery import events
from gmaild.store.delivery.events import Filter
from gmaild.web.services import Services

PAUSE = 2.0


async def run(mail_folder: Path | None, duration: float | None) -> None:
    own_mail = (
        sorted(p for p in mail_folder.rglob("*") if p.suffix.lower() == ".eml" and p.is_file()) if mail_folder else []
    )
    if mail_folder and not own_mail:
        raise ConfigError(f'there are no .eml files in {mail_folder}. In Gmail, "Download message" saves one.')
    messages = [path.read_bytes() for path in own_mail]
    logs.configure("text", "error")
    stage = Stage()
    with tempfile.TemporaryDirectory(prefix="gmaild-demo-") as folder:
        async with stage.google:
            path = stage.write_config(Path(folder), lift_quota=bool(messages))
            config = load_checked(path)
            await _set_up(config, path.with_name("admin.json"))
            daemon = Daemon(config, partial(load_checked, path, with_logins=False, may_be_empty=False), Clock())
            daemon.stop_on_signals()
            async with daemon.running():
                async with api_client.connect(config) as client:
                    link = await client.send("POST", api_client.route("connect-links"), {"tags": ["customers"]})
                _introduce(stage, daemon.api_url, link["url"], path)
                daemon.spawn(_print_events(daemon))
                daemon.spawn(_send_mail(stage, daemon.services, messages))
                on_each_typed_line(partial(_break, mischief.Mischief(stage)))
                if duration:
                    asyncio.get_running_loop().call_later(duration, daemon.stopping.set)
                await daemon.serve_until_stopped()


async def _set_up(config: Config, credentials: Path) -> None:
    async with Google(config, Clock()) as google:
        async for step in setup.run(config, google.pubsub_admin(credentials), dry_run=False):
            if step.outcome == "failed":
                raise GmaildError(step.text)


def _introduce(stage: Stage, url: str, link: str, config: Path) -> None:
    command = Path(sys.argv[0]).absolute() if sys.argv[0].endswith("gmaild") else "gmaild"
    print(
        f"""gmaild is running against a simulated Google with {len(stage.boxes)} mailboxes. Ctrl-C stops it.

  Dashboard  {url}/#token={stage.token}
  Connect    {link}
  API        curl -H 'Authorization: Bearer {stage.token}' '{url}/v1/search?q=invoice&limit=1'
  Commands   export GMAILD_CONFIG={config}; {command} status
  Reload     kill -HUP {os.getpid()}

{mischief.HELP}
""",
        flush=True,
    )


async def _send_mail(stage: Stage, services: Services, own_mail: list[bytes]) -> None:
    while any(not mailbox.is_enrolled for mailbox in services.supervisor.mailboxes.values()):
        await asyncio.sleep(0.02)  # mail from before enrolment would be backfilled, and not announced
    threads: dict[str, str] = {}  # by Message-ID
    for raw in own_mail:
        headers, _ = Splitter().headers(raw)
        answered = [*headers.message_ids("in-reply-to"), *headers.message_ids("references")]
        thread = next(filter(None, map(threads.get, answered)), None)
        sent = stage.boxes[0].deliver(raw, thread_id=thread)
        threads |= dict.fromkeys(headers.message_ids("message-id"), thread or sent)
    if not own_mail:
        await stage.write_a_conversation(PAUSE / 2)
        await traffic.run(lambda: [box for box in (*stage.boxes, *stage.customers) if box.watch], stage.chance, PAUSE)


async def _print_events(daemon: Daemon) -> None:
    services, after = daemon.services, 0
    with suppress(BrokenPipeError):
        while not services.db.tail.is_closing:
            seen_through = services.db.tail.last_seq
            page = await services.readers.read(events.read, after, Filter(), 0, 100)
            for event in page.events:
                print(event_line(msgspec.json.decode(event.body)), flush=True)
            after = page.next_after
            if page.is_last and seen_through == services.db.tail.last_seq:
                await services.db.tail.wait(None, MINUTE)
    daemon.stopping.set()


def _break(things: mischief.Mischief, line: str) -> None:
    print(things.do(line.lower()), flush=True)
