"""Writes each message, or its chosen attachments, to a folder or a bucket. A name depends only on the message."""

import asyncio
import mimetypes
from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
from yarl import URL

from gmaild import files
from gmaild.config import schema
from gmaild.delivery.sender import MAX_RESPONSE_CHARACTERS, WITH_CONTENT, Clients, Envelope, Opened, Outcome, Sender
from gmaild.errors import ConfigError
from gmaild.mail.attachments import safe_name
from gmaild.model import Attachment
from gmaild.network import Network
from gmaild.problems import Problem

Files = list[tuple[str, bytes]]
Put = Callable[[str, bytes], Awaitable[Outcome | None]]
_REFUSALS = {
    "PermissionDeniedError": "the store denies access. Check the keys in `options`, and their rights",
    "UnauthenticatedError": "the store does not accept the keys in `options`",
    "NotFoundError": "the store has no such bucket",
    "FileNotFoundError": "the store has no such bucket",
}


class ArchiveSender(Sender[Files]):
    carries_files = True

    def __init__(self, clients: Clients, table: schema.Archive) -> None:
        self._table = table
        self._put = _folder(table) if table.url.startswith("file:") else bucket(table, clients.network)

    def needs_mail(self, event_type: str) -> bool:
        return event_type in WITH_CONTENT

    def prepare(self, body: bytes, opened: Opened | None) -> Files | Outcome:
        message = msgspec.json.decode(body)["data"].get("message", {})
        if message.get("content") in (None, "unavailable"):  # `message.fetched` follows
            return []
        if opened is None or opened.raw is None:
            return Outcome(Problem.of("archive_failed", said="this message's content is not stored"), blames_event=True)
        day, mark = message["received_at"][:10], _plain(message["id"])
        start = f"{_plain(message['mailbox'])}/{day[:7]}/{day}"
        if self._table.save == "raw":
            name = f"{start} {_plain(message['subject'][:80]) or 'no subject'} {mark}"
            return [(f"{name}.json", msgspec.json.encode(message)), (f"{name}.eml", opened.raw)]
        chosen = (
            (file, part)
            for file, part in zip(opened.mail.summary.attachments, opened.mail.files, strict=True)
            if self._wants(file)
        )
        return [
            (f"{start} {{}} {mark}-{file.index}{{}}".format(*safe_name(file.save_as)), part.content())
            for file, part in chosen
        ]

    def _wants(self, file: Attachment) -> bool:
        kind = file.content_type
        if kind == "application/octet-stream":  # as which many a mailer sends a PDF
            kind = mimetypes.guess_type(file.save_as)[0] or kind
        types = [pattern.lower() for pattern in self._table.types or ["*"]]
        return not file.inline and any(
            fnmatchcase(one, pattern) for one in (kind, file.content_type) for pattern in types
        )

    async def send(self, envelope: Envelope, prepared: Files) -> Outcome:
        for name, content in prepared:
            if failure := await self._put(name, content):
                return failure
        return Outcome()


def _plain(text: str) -> str:
    cleaned = " ".join(text.replace("{", "(").replace("}", ")").split())
    return cleaned and "".join(safe_name(cleaned + ".x"))[:-2].strip()


def _folder(table: schema.Archive) -> Put:
    root = Path(unquote(table.url.removeprefix("file://")))

    def write(name: str, content: bytes) -> None:
        root.parent.stat()  # so that a volume which is not mounted is an outage, and not a folder on the wrong disk
        with files.replacing(root / name, for_group=True) as draft:
            draft.write_bytes(content)

    async def put(name: str, content: bytes) -> Outcome | None:
        try:
            await asyncio.to_thread(write, name, content)
        except OSError as error:
            said = (
                f"{error.strerror} in {root}. Check that it is there and has room; "
                f"under systemd it needs ReadWritePaths="
            )
            return Outcome(Problem.of("archive_failed", said=said))
        return None

    return put


def bucket(table: schema.Archive, network: Network) -> Put:
    try:
        from obstore.exceptions import BaseError
        from obstore.store import from_url
    except ImportError:
        raise ConfigError(
            "s3:// and gs:// need the extra `cloud`: run `pip install '.[cloud]'` in gmaild's folder."
        ) from None
    options: dict[str, Any] = dict(table.options)
    usual = "https://storage.googleapis.com" if table.url.startswith("gs:") else "https://s3.amazonaws.com"
    client: dict[str, Any] = {
        "timeout": "300s",
        "connect_timeout": "10s",
        "allow_http": options.pop("allow_http", False),
    }
    try:
        endpoint = URL(str(options.get("endpoint") or options.get("base_url") or usual))
        client["allow_http"] = client["allow_http"] or endpoint.scheme == "http"
        client |= network.for_object_store(endpoint)
        store = from_url(table.url, config=options, client_options=client, retry_config={"max_retries": 0})  # type: ignore[call-overload]
    except (BaseError, ValueError) as error:
        raise ConfigError(f"the store's options are refused: {str(error).partition(chr(10))[0][:200]}") from None

    async def put(name: str, content: bytes) -> Outcome | None:
        try:
            await store.put_async(name, content, use_multipart=False)
        except (BaseError, OSError) as error:  # its text has the file's name, which is mail, so it is not for the log
            said = _REFUSALS.get(
                type(error).__name__, "the store failed. `gmaild destination attempts` has what it said"
            )
            return Outcome(Problem.of("archive_failed", said=said), response=str(error)[:MAX_RESPONSE_CHARACTERS])
        return None

    return put
