"""First sync and repair after an expired cursor, beside lieer. Its host is fixed, so this runs with loopback only.

It needs Debian's notmuch, libnotmuch-dev and iproute2, and `make .tools/lieer`.
"""

import json
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from tests.benchmarks.rig import MAIL, Subject, stage
from tests.support import ROOT, until
from tests.support.process import daemon_process, launch

GMI = ROOT / ".tools/lieer/bin/gmi"
HOSTS = ("gmail.googleapis.com", "www.googleapis.com", "oauth2.googleapis.com")
STORED, MISSED = 2250, 10


async def lieer():
    if not all(map(shutil.which, (GMI, "notmuch", "unshare", "ip", "openssl"))):
        print("skipped: this needs notmuch, libnotmuch-dev, iproute2 and openssl, and then `make .tools/lieer`")
        return {}
    inside = ["unshare", "--map-root-user", "--net", "--mount", sys.executable, "-m", __name__]
    return json.loads(subprocess.run(inside, check=True, stdout=subprocess.PIPE).stdout)


def _isolate(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through `make bench`"
    (folder / "hosts").write_text(f"127.0.0.1 localhost {' '.join(HOSTS)}\n")
    names = ",".join([*(f"DNS:{host}" for host in HOSTS), "IP:127.0.0.1"])
    for line in (
        "ip link set lo up",
        "mount --bind hosts /etc/hosts",
        f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=ca -addext subjectAltName={names}",
    ):
        subprocess.run(line.split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "cert", folder / "key")
    return tls


async def _as_lieer(world, box, certificate):
    maildir, notmuch_config = world.folder / "mail", world.folder / "notmuch-config"
    environment = {"NOTMUCH_CONFIG": str(notmuch_config), "HTTPLIB2_CA_CERTS": certificate}

    async def run(*line):
        async with launch(*line[1:], command=line[:1], **environment) as process:
            assert await process.wait() == 0, process.output

    if not maildir.exists():
        (maildir / "box").mkdir(parents=True)
        notmuch_config.write_text(f"[database]\npath={maildir}\n[new]\ntags=\n")
        await run("notmuch", "new")
        await run(GMI, "init", "--path", maildir / "box", "--no-auth", box.address)
        token = world.google.oauth.issue(box.address, {"gmail.readonly"})["access_token"]
        grant = world.google.oauth.user_grant(box.address) | {"token": token, "expiry": "2099-01-01T00:00:00Z"}
        world.write_json("mail/box/.credentials.gmailieer.json", grant)
    await run(GMI, "pull", "--path", maildir / "box")
    assert len(list((maildir / "box/mail/cur").iterdir())) == len(box.messages)


async def _as_gmaild(world, box, certificate):
    async def is_done():
        status = await world.status(box)
        return status["synced_at"] and not (status["backfill"] or status["resyncing"])

    world.config["sync"]["backfill"] = "all"
    world.config.pop("push", None)
    async with daemon_process(world, SSL_CERT_FILE=certificate) as daemon:
        await Subject(daemon.process.pid, world.folder / "gmaild.db").until_stored(len(box.messages))
        await until(is_done)


async def _compare(folder):
    tls, figures = _isolate(folder), {}
    for name, sync in (("lieer", _as_lieer), ("gmaild", _as_gmaild)):
        async with stage(1, port=443, tls=tls) as world:
            [box] = world.boxes
            for job, count, age in (("first sync", STORED, 3600), ("repair", MISSED, 0)):
                for _ in range(count):
                    box.deliver(next(MAIL), age=age)
                if job == "repair":
                    box.expire_history()
                world.gmail.counts.clear()
                began = time.perf_counter()
                await sync(world, box, str(folder / "cert"))
                figures[f"{name} {job} seconds"] = time.perf_counter() - began
                figures[f"{name} {job} units"] = world.gmail.counts["units"]
                figures[f"{name} {job} fetches"] = world.gmail.counts["get"]
    return figures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(uvloop.run(_compare(Path(scratch)))))
