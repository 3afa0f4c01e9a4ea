"""Doctor's checks of this machine and its way out: files, disk, systemd, the network, and the connect listener."""

import re
import secrets
import shlex
import shutil
import subprocess
from collections.abc import AsyncIterator, Iterator
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Literal

import aiohttp
from msgspec import Struct
from yarl import URL

from gmaild.config import Config, schema
from gmaild.config.reader import secret_files
from gmaild.google.client import Google
from gmaild.google.credentials import read_web_client
from gmaild.google.errors import GoogleError
from gmaild.mail import content
from gmaild.net.outgoing import explain
from gmaild.notes import Note
from gmaild.sandbox import confinement
from gmaild.sandbox.process import ReaderDown
from gmaild.sandbox.scheduler import Sandbox, Source

DISK_FAILS_BELOW, DISK_WARNS_BELOW = 64 << 20, 1 << 30
MAX_CLOCK_SKEW = 60
SYSTEMD_FOR_FOLDERS = 251  # from which LoadCredential= takes a folder
UNITS = Path("/etc/systemd/system")


class Finding(Struct):
    """`unknown` is a check that could not be made. It is no failure, and no pass."""

    check: str
    status: Literal["ok", "warning", "failed", "unknown"]
    detail: str
    fix: str | None = None


def _private_files(path: Path, config: Config) -> list[Path]:
    private = [
        *dict.fromkeys(secret_files(config, path)),
        config.store.path,
        config.token_path,
        config.key_path,
        config.google.service_account_file,
    ]
    private += [table.key_file for table in (config.push, config.api, config.connect) if table]
    private += [
        config.connect.client_file if config.connect else None,
        *(mailbox.credentials_file for mailbox in config.mailbox),
    ]
    return [file for file in private if file and file.exists()]


def file_modes(path: Path, config: Config) -> Finding:
    exposed = [str(file) for file in _private_files(path, config) if file.stat().st_mode & 0o007]
    if exposed:
        fix = shlex.join(["chmod", "o=", *exposed])
        return Finding("file_modes", "failed", "every user can read files with secrets or mail", fix)
    return Finding("file_modes", "ok", "secrets and mail are private")


async def workers(path: Path, config: Config) -> AsyncIterator[Finding]:
    async with Sandbox() as sandbox:
        try:
            await sandbox.read(content.attachments, Source.of(b""))
        except ReaderDown as error:
            yield Finding("workers", "failed", str(error))
            return
    readable = [folder.resolve() for folder in confinement.readable_paths()]
    exposed = [file for file in _private_files(path, config) if any(map(file.resolve().is_relative_to, readable))]
    if sandbox.lacks:
        yield Finding("workers", "warning", str(Note.of("workers_not_confined", lacks=sandbox.lacks)))
    elif exposed:
        yield Finding(
            "workers", "warning", f"{exposed[0]} is among the code that workers may read", "Move it elsewhere."
        )
    else:
        yield Finding("workers", "ok", "those that read mail are confined by Landlock and seccomp")


def disk(config: Config) -> Finding:
    folder = next(folder for folder in config.store.path.parents if folder.exists())
    free = shutil.disk_usage(folder).free
    detail = f"{free / 2**30:.2f} GB free in {folder}"
    if free >= DISK_WARNS_BELOW:
        return Finding("disk", "ok", detail)
    fix = "Free some space, or set store.keep_mail."
    return Finding("disk", "failed" if free < DISK_FAILS_BELOW else "warning", detail, fix)


def systemd(path: Path) -> Iterator[Finding]:
    """Only where gmaild's unit is installed."""
    if not (list(UNITS.glob("gmaild*.service")) and shutil.which("systemctl")):
        return
    said = subprocess.run(["systemctl", "--version"], capture_output=True, text=True, check=False).stdout
    if not (found := re.match(r"systemd (\d+)", said)):
        yield Finding("systemd", "unknown", "`systemctl --version` gave no version")
    elif int(found[1]) >= SYSTEMD_FOR_FOLDERS:
        yield Finding("systemd", "ok", f"version {found[1]} can hand over the secrets folder")
    else:
        given = "".join(file.read_text() for file in UNITS.glob("gmaild*.service.d/*.conf"))
        lines = [
            f"LoadCredential=secrets_{file.name}:{file}"
            for file in sorted((path.absolute().parent / "secrets").glob("*"))
        ]
        if all(line in given for line in lines):
            yield Finding("systemd", "ok", f"version {found[1]}, and a drop-in names each secret")
        else:
            fix = " | ".join(["Run `systemctl edit gmaild`, and add these lines: [Service]", "LoadCredential=", *lines])
            yield Finding(
                "systemd",
                "failed",
                f"version {found[1]} cannot hand over a folder of secrets; {SYSTEMD_FOR_FOLDERS} can",
                fix,
            )


async def network_and_clock(google: Google) -> AsyncIterator[Finding]:
    url = URL(google.endpoints.token)
    proxy = google.network.proxy_for(url.scheme, url.host or "", url.port)
    try:
        reply = await google.http.send("POST", str(url), {}, form={})  # refused, but dated and uncached
    except GoogleError as error:
        yield Finding("network", "failed", str(error))
        yield Finding("clock", "unknown", "Google's time could not be read")
        return
    if reply.status == 407:
        yield Finding("network", "failed", "the proxy answered 407", "Put its user and password in network.proxy.")
    else:
        yield Finding(
            "network", "ok", f"{url.host} answers" + (f", through the proxy {proxy.host}:{proxy.port}" if proxy else "")
        )
    try:
        skew = google.http.clock.now() - parsedate_to_datetime(reply.headers.get("Date", "")).timestamp()
    except ValueError:
        yield Finding("clock", "unknown", "Google's reply has no date")
        return
    if abs(skew) > MAX_CLOCK_SKEW:
        yield Finding("clock", "failed", f"{skew:+.0f} s from Google's", "timedatectl set-ntp true")
    else:
        yield Finding("clock", "ok", f"within {abs(skew) + 1:.0f} s of Google's")


async def connect(google: Google, table: schema.Connect, project_number: int | None) -> AsyncIterator[Finding]:
    client, callback = read_web_client(table.client_file), f"{table.url}/callback"
    owner = client.client_id.partition("-")[0]
    if project_number and owner.isdecimal() and int(owner) != project_number:
        yield Finding(
            "connect",
            "failed",
            f"the web client is from project {owner}, not {project_number}",
            "Make it in the topic's project.",
        )
    elif client.redirect_uris is None or callback not in client.redirect_uris:
        fix = f"Add {callback} to the client's authorised redirect URIs, and download its file again."
        yield Finding("connect", "warning", "the client's file does not list the callback, and may be out of date", fix)
    else:
        yield Finding("connect", "ok", f"the web client may return to {callback}")
    fix = f"Check that {table.url} reaches {table.listen}, with its path."
    try:
        unknown_link = f"{table.url}/{secrets.token_urlsafe(32)}"  # a shorter one gets 404, as a wrong path does
        async with google.http.session.get(unknown_link, timeout=aiohttp.ClientTimeout(total=10)) as reply:
            is_ours = reply.status == 410  # as for any link that was never made
    except (aiohttp.ClientError, TimeoutError) as error:
        yield Finding("connect", "failed", str(explain(error, table.url)), fix)
    else:
        yield (
            Finding("connect", "ok", f"{table.url} answers")
            if is_ours
            else Finding("connect", "failed", f"{table.url} answered {reply.status}", fix)
        )
