"""Writes each message, or its chosen attachments, to a folder or a bucket. A name depends only on the message."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
from yarl import URL

from gmaild import files
from gmaild.config import schema
from gmaild.delivery.sender import MAX_RESPONSE_CHARACTERS, WITH_CONTENT, Clients, Outcome, Parcel, Sender
from gmaild.delivery.spool import Spool
from gmaild.errors import ConfigError
from gmaild.mail import content
from gmaild.mail.attachments import safe_name
from gmaild.network import Network
from gmaild.problems import Problem
from gmaild.sandbox.process import Unreadable
from gmaild.sandbox.scheduler import Source
from gmaild.store.mail_loader import NotStored

Put = Callable[[str, Spool, int], Awaitable[Outcome | None]]  # writes one piece of a spool under a name
_REFUSALS = {
    "PermissionDeniedError": "the store denies access. Check the keys in `options`, and their rights",
    "UnauthenticatedError": "the store does not accept the keys in `options`",
    "NotFoundError": "the store has no such bucket",
    "FileNotFoundError": "the store has no such bucket",
}


class _Files(NamedTuple):
    names: list[str]
    contents: Spool
    is_complete: bool = True


class ArchiveSender(Sender):
    def __init__(self, clients: Clients, table: schema.Archive) -> None:
        self._clients = clients
        self._table = table
        self._put = _folder(table) if table.url.startswith("file:") else bucket(table, clients.network)

    def needs_mail(self, event_type: str) -> bool:
        return event_type in WITH_CONTENT

    async def send(self, parcel: Parcel) -> Outcome:
        message = msgspec.json.decode(parcel.body)["data"].get("message", {})
        if message.get("content") in (None, "unavailable"):  # `message.fetched` follows
            return Outcome()
        try:
            if message["content"] != "full":
                raise NotStored("this message's content is not stored")
            chosen = await (self._message if self._table.save == "raw" else self._attachments)(message, parcel.mail)
        except NotStored as error:
            return Outcome(Problem.of("archive_failed", said=str(error)), blames_event=True)
        with closing(chosen.contents):
            for number, name in enumerate(chosen.names):
                if failure := await self._put(name, chosen.contents, number):
                    return failure
        if not chosen.is_complete:
            raise Unreadable("it has too many parts, so some of its files may be missing from the archive")
        return Outcome()

    async def _message(self, message: dict[str, Any], mail: Source) -> _Files:
        name = f"{_start_of_name(message)} {_plain(message['subject'][:80]) or 'no subject'} {_plain(message['id'])}"
        held = await self._clients.sandbox.hold(content.unparsed, mail)
        try:
            pieces = [msgspec.json.encode(message), held.value]
            return _Files([f"{name}.json", f"{name}.eml"], await Spool.of(pieces, self._clients.spool_folder))
        finally:
            held.release()

    async def _attachments(self, message: dict[str, Any], mail: Source) -> _Files:
        held = await self._clients.sandbox.hold(content.chosen_files, mail, self._table.types or ["*"])
        try:
            names, (chosen, is_complete) = [], held.value
            for file, _ in chosen:
                stem, suffix = safe_name(file.save_as)
                names.append(f"{_start_of_name(message)} {stem} {_plain(message['id'])}-{file.index}{suffix}")
            return _Files(names, await Spool.of([data for _, data in chosen], self._clients.spool_folder), is_complete)
        finally:
            held.release()


def _start_of_name(message: dict[str, Any]) -> str:
    day = message["received_at"][:10]
    return f"{_plain(message['mailbox'])}/{day[:7]}/{day}"


def _plain(text: str) -> str:
    cleaned = " ".join(text.replace("{", "(").replace("}", ")").split())
    return cleaned and "".join(safe_name(cleaned + ".x"))[:-2].strip()


def _folder(table: schema.Archive) -> Put:
    root = Path(unquote(table.url.removeprefix("file://")))

    threads = ThreadPoolExecutor(2, "archive")  # its own, so that a volume which hangs holds up nothing else

    def write(name: str, chunks: Iterable[bytes]) -> None:
        root.parent.stat()  # so that a volume which is not mounted is an outage, and not a folder on the wrong disk
        with files.replacing(root / name, for_group=True) as draft, draft.open("wb") as file:
            file.writelines(chunks)

    async def put(name: str, spool: Spool, number: int) -> Outcome | None:
        try:
            await asyncio.get_running_loop().run_in_executor(threads, write, name, spool.chunks(number))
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

    async def put(name: str, spool: Spool, number: int) -> Outcome | None:
        try:
            await store.put_async(name, await spool.piece(number), use_multipart=False)
        except (BaseError, OSError) as error:  # its text has the file's name, which is mail, so it is not for the log
            said = _REFUSALS.get(
                type(error).__name__, "the store failed. `gmaild destination attempts` has what it said"
            )
            return Outcome(Problem.of("archive_failed", said=said), response=str(error)[:MAX_RESPONSE_CHARACTERS])
        return None

    return put
