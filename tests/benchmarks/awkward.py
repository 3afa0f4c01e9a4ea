"""Other mail's delay while the worst that we know of is going on."""

import asyncio
import glob
import os
import time
from contextlib import suppress

import psutil

from tests.benchmarks.rig import gmaild, percentile, send_steadily, stage, timing
from tests.support import mail, until
from tests.support.world import TOKEN

VICTIMS = 40
_AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}
HEAD = "From: MAILER-DAEMON@example.org\nSubject: Undeliverable\n"


def _parts(*parts):
    return "Content-Type: multipart/mixed; boundary=b\n\n" + "".join(f"--b\n{part}\n" for part in parts) + "--b--\n"


def _odd_bounce():
    return HEAD + 'Content-Type: multipart/report; a="' + (";" * 498 + "\n ") * 130 + "\n\nx"


def _blank_html():
    return _parts(*["Content-Type: text/html\n\n" + "<blockquote>" * 10 + "<pre>&#128512;" + "\n" * 10**6 + "x"] * 4)


def _form_lines():
    return "Subject: Form\n\nhi\n" + ("Name: " + "1a " * 60 + "\n") * 20_000


def _long_names():
    name = "\x01" * 1990
    return _parts(*[f'Content-Type: a/b; name="{name}"\nContent-ID: <{name}>\n\nx'] * 500)


ROWS = {
    "odd bounce": lambda: _odd_bounce().encode(),
    "blank HTML": lambda: _blank_html().encode(),
    "form lines": lambda: _form_lines().encode(),
    "long names": lambda: _long_names().encode(),
    "hanging receiver": lambda: mail(files={"a.pdf": os.urandom(4_000_000)}),
    "killed workers": lambda: mail(files={"a.pdf": os.urandom(4_000_000)}),
    "clock steps back": mail,
}


async def awkward():
    figures = {}
    for name, compose in ROWS.items():
        figures |= {f"{name}: {label}": value for label, value in (await _row(name, compose())).items()}
    return figures


async def _row(name, raw):
    """Forty mailboxes get the mail, a webhook is sent its content, and a reader asks for it. Ordinary mail trickles
    into the other mailboxes meanwhile."""
    async with stage() as world:
        world.use_pull()  # a push's token would be refused once the clock has stepped
        victims = [world.add(f"victim{number}@other.example") for number in range(VICTIMS)]
        delays = timing(world, world.add_receiver(include=["reply_text"], mailboxes=["*@acme.com"]))
        other = world.add_receiver("other", include=["reply_text", "attachments"], mailboxes=["*@other.example"])
        other.answer = lambda event: asyncio.Event().wait if name == "hanging receiver" else 204
        (offset := world.folder / "offset").write_text("+0\n")
        async with gmaild(world, **_faked_clock(offset) if name == "clock steps back" else {}) as subject:
            for box in victims:  # now, since encoding it would hold up this process, and so the measurement
                box.drops_notifications = True
                sent = box.deliver(raw)
                box.drops_notifications = False

            async def disturb():
                await asyncio.sleep(1)
                offset.write_text("-1d\n")
                for box in victims:
                    box.notify()
                while True:
                    await asyncio.sleep(0.5)
                    for child in subject.process.children() if name == "killed workers" else ():
                        with suppress(psutil.NoSuchProcess):
                            child.kill()
                    for path in (f"/v1/mailboxes/{victims[-1].address}/messages/{sent}", "/v1/search?limit=50"):
                        async with world.http.get(world.api_url + path, headers=_AUTHORIZED) as response:
                            await response.read()

            waits = []
            tasks = [asyncio.create_task(work) for work in (_probe(world, waits), disturb())]
            await send_steadily(world, rate=25, seconds=20)
            await until(lambda: len(delays) == len(world.sent_at))
            for task in tasks:
                task.cancel()
            peak = subject.megabytes()
    return {"p99 ms": percentile(delays, 99), "longest /healthz ms": max(waits) * 1000, "peak MB": peak}


async def _probe(world, waits):
    while True:
        began = time.perf_counter()
        await world.get("/healthz")
        waits.append(time.perf_counter() - began)
        await asyncio.sleep(0.05)


def _faked_clock(offset):
    """Needs Debian's faketime."""
    [library] = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")  # noqa: PTH207
    settings = {"TIMESTAMP_FILE": str(offset), "CACHE_DURATION": "1", "DONT_FAKE_MONOTONIC": "1"}
    settings["FORCE_MONOTONIC_FIX"] = "0"  # or the library also shifts the timed waits of Python's own lock
    return {"LD_PRELOAD": library} | {f"FAKETIME_{name}": value for name, value in settings.items()}
