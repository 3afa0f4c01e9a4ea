"""[[archive]]: writes each message, or its chosen attachments, to a folder or a bucket.

A file's name depends only on its message, so a retry overwrites itself.
"""

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import closing
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import msgspec

from gmaild.config import schema
from gmaild.config.schema import NOT_EMPTY
from gmaild.config.secret_keys import SECRET, secret
from gmaild.config.values import MediaType, StoreUrl
from gmaild.delivery.kinds.file_stores import Bucket, Folder
from gmaild.delivery.sender import WITH_CONTENT, Clients, DestinationKind, Outcome, OutgoingEvent, Sender
from gmaild.delivery.spool import Spool
from gmaild.mail.attachments import safe_name
from gmaild.mail.chosen_files import chosen_files
from gmaild.net.outgoing import Network
from gmaild.problems import Problem
from gmaild.sandbox.process import Unreadable
from gmaild.sandbox.scheduler import Source
from gmaild.store.mail.mail_loader import NotStored

# The store has other options, which name files on this machine.
_OPTIONS_BY_API = {"endpoint", "region", "access_key_id", "secret_access_key", "session_token", "service_account_key"}
_OPTIONS_BY_API |= {"virtual_hosted_style_request", "allow_http", "checksum_algorithm"}


_ID_IN_NAME = re.compile(r" (\w+)(?:-\d+(?:\.\d+)*)?(?:\.[^.]{0,11})?\Z")
_OPTION = re.compile(r"\s*(\w+)[ \t]*=[ \t]*")


def _option_lines(text: str) -> dict[str, str]:
    """Lines of `name = value`. A value may be a JSON object of many lines, and a Google key may stand alone."""
    options, rest = {}, f"service_account_key = {text}" if text.startswith("{") else text
    while rest := re.sub(r"\A(?:\s*#.*)+", "", rest).strip():
        if not (start := _OPTION.match(rest)):
            raise ValueError("expected lines of `name = value`, or the JSON of a service account's key")
        rest = rest[start.end() :]
        try:
            end = json.JSONDecoder().raw_decode(rest)[1] if rest.startswith("{") else len(rest.partition("\n")[0])
        except (ValueError, RecursionError):
            raise ValueError(f"the JSON of {start[1]} is not complete. Paste the whole key, with its braces") from None
        options[start[1]], rest = rest[:end].strip(' "'), rest[end:]
    return options


class Archive(DestinationKind, kw_only=True):
    kind: ClassVar[str] = "archive"
    copies: ClassVar[schema.Copies] = "files"
    url: Annotated[StoreUrl, SECRET]
    save: Literal["raw", "attachments"] = "raw"
    types: Annotated[list[MediaType], NOT_EMPTY] | None = None
    options: Annotated[dict[str, str | bool], secret(_option_lines)] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if not {"message.added", "message.fetched", "message.changed"}.issuperset(self.events or ()):
            raise ValueError("an archive's events can be message.added, message.fetched and message.changed")
        if self.types and self.save != "attachments":
            raise ValueError('types chooses among attachments: add save = "attachments"')

    @property
    def target(self) -> str:
        return self.url

    @property
    def is_folder(self) -> bool:
        return self.url.startswith("file:")

    def check_offline(self, network: schema.Network) -> None:
        if not self.is_folder:
            Bucket(self.url, self.options, Network(network))

    def check_from_api(self) -> None:
        if self.is_folder:
            raise ValueError("url: only the config file may name a folder on this machine.")
        for option in self.options.keys() - _OPTIONS_BY_API:
            allowed = ", ".join(sorted(_OPTIONS_BY_API))
            raise ValueError(f"options: {option!r} is for the config file only. Here they are {allowed}.")

    def is_secret_in_file(self, key: str) -> bool:
        return key != "url"

    def sender(self, clients: Clients) -> Sender:
        return ArchiveSender(clients, self)


class _Files(NamedTuple):
    names: list[str]
    contents: Spool
    shortfall: str | None = None


class ArchiveSender(Sender):
    def __init__(self, clients: Clients, table: Archive) -> None:
        self._clients = clients
        self._table = table
        self._store = Folder(table.url) if table.is_folder else Bucket(table.url, table.options, clients.network)
        self._writes: set[asyncio.Task[Outcome | None]] = set()

    def needs_mail(self, event_type: str) -> bool:
        return event_type in WITH_CONTENT

    async def send(self, outgoing: OutgoingEvent) -> Outcome:
        if failure := await self._store.prepare(is_new=not self.has_delivered):
            return failure
        message = msgspec.json.decode(outgoing.body)["data"].get("message", {})
        if message.get("content") in (None, "unavailable"):  # `message.fetched` follows
            return Outcome(skipped="content_to_come")
        try:
            if message["content"] != "full":
                raise NotStored("this message's content is not stored")
            chosen = await (self._message if self._table.save == "raw" else self._attachments)(message, outgoing.mail)
        except NotStored as error:
            return Outcome(Problem.of("archive_failed", said=str(error)), blames_event=True)
        with closing(chosen.contents):
            for number, name in enumerate(chosen.names):
                if failure := await self._put(name, chosen.contents, number):
                    return failure
        if chosen.shortfall:
            raise Unreadable(f"{chosen.shortfall}, so some of its files may be missing from the archive")
        return Outcome(skipped=None if chosen.names else "no_file")

    async def _put(self, name: str, contents: Spool, number: int) -> Outcome | None:
        """A write cannot be called back, so it is left to end, and an erasure waits for it."""
        write = asyncio.create_task(self._store.put(name, contents, number))
        self._writes.add(write)
        write.add_done_callback(self._writes.discard)
        return await asyncio.shield(write)

    async def erase(self, address: str, months: Mapping[str, str], *, dry_run: bool) -> int | Problem:
        def is_chosen(name: str) -> bool:
            return bool((found := _ID_IN_NAME.search(name)) and found[1] in months)

        if self._writes and not dry_run:
            await asyncio.wait(self._writes)
        if failure := await self._store.prepare(is_new=not self.has_delivered):
            return failure.problem or 0
        total = 0
        for month in sorted(set(months.values())):
            deleted = await self._store.delete(f"{_plain(address)}/{month}", is_chosen, dry_run=dry_run)
            if not isinstance(deleted, int):
                return deleted.problem or 0
            total += deleted
        return total

    async def _message(self, message: dict[str, Any], mail: Source) -> _Files:
        name = f"{_start_of_name(message)} {_plain(message['subject'][:80]) or 'no subject'} {_plain(message['id'])}"
        with await self._clients.sandbox.load(mail) as held:
            pieces = [msgspec.json.encode(message), held.value]
            return _Files([f"{name}.json", f"{name}.eml"], await Spool.of(pieces, self._clients.spool_folder))

    async def _attachments(self, message: dict[str, Any], mail: Source) -> _Files:
        with await self._clients.sandbox.hold(chosen_files, mail, self._table.types or ["*"], slow=True) as held:
            names, (chosen, shortfall) = [], held.value
            for file in chosen:
                stem, suffix = safe_name(file.name)
                names.append(f"{_start_of_name(message)} {stem} {_plain(message['id'])}-{file.place}{suffix}")
            return _Files(
                names, await Spool.of([file.content for file in chosen], self._clients.spool_folder), shortfall
            )


def _start_of_name(message: dict[str, Any]) -> str:
    day = message["received_at"][:10]
    return f"{_plain(message['mailbox'])}/{day[:7]}/{day}"


def _plain(text: str) -> str:
    cleaned = " ".join(text.replace("{", "(").replace("}", ")").split())
    return cleaned and "".join(safe_name(cleaned + ".x"))[:-2].strip()
