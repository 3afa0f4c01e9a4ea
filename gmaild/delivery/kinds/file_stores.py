"""Where an archive's files go: a folder, or a bucket. A method that fails gives an Outcome."""

import asyncio
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from yarl import URL

from gmaild.delivery.sender import MAX_RESPONSE_CHARACTERS, Outcome
from gmaild.delivery.spool import Spool
from gmaild.errors import ConfigError
from gmaild.net.outgoing import Network
from gmaild.problems import Problem
from gmaild.runtime import files

_REFUSALS = {
    "PermissionDeniedError": "the store denies access. Check the credentials in `options`, and their rights",
    "UnauthenticatedError": "the store does not accept the credentials in `options`",
    "NotFoundError": "the store has no such bucket",
    "FileNotFoundError": "the store has no such bucket",
}


class Folder:
    def __init__(self, url: str) -> None:
        self._root = Path(unquote(url.removeprefix("file://")))
        self._threads = ThreadPoolExecutor(2, "archive")  # its own, so that a volume which hangs holds up nothing else
        self._threads.submit(files.remove_drafts, self._root, "*/*/")

    async def prepare(self, *, is_new: bool) -> Outcome | None:
        """The folder is made only once. If it vanishes, making it again could put mail on the wrong disk."""

        def make() -> None:
            self._root.parent.stat()
            files.create_folder(self._root, 0o750)

        return await self._run(make) if is_new else None

    async def put(self, name: str, spool: Spool, number: int) -> Outcome | None:
        def write() -> None:
            self._root.stat()
            with files.replacing(self._root / name, for_group=True) as draft, draft.open("wb") as file:
                file.writelines(spool.chunks(number))

        return await self._run(write)

    async def delete(self, folder: str, is_chosen: Callable[[str], bool], *, dry_run: bool) -> int | Outcome:
        """Gives how many it deleted."""
        chosen: list[Path] = []

        def unlink() -> None:
            self._root.stat()
            chosen.extend(path for path in (self._root / folder).glob("*") if is_chosen(path.name))
            for path in () if dry_run else chosen:
                path.unlink(missing_ok=True)

        return await self._run(unlink) or len(chosen)

    async def _run(self, work: Callable[[], None]) -> Outcome | None:
        try:
            await asyncio.get_running_loop().run_in_executor(self._threads, work)
            return None
        except FileNotFoundError:
            said = f"the folder {self._root} is not there. Mount its volume, or make the folder"
        except OSError as error:
            said = f"{error.strerror} in {self._root}. Check that it has room; under systemd it needs ReadWritePaths="
        return Outcome(Problem.of("archive_failed", said=said))


class Bucket:
    def __init__(self, url: str, given: Mapping[str, object], network: Network) -> None:
        try:
            from obstore.exceptions import BaseError
            from obstore.store import from_url
        except ImportError:
            raise ConfigError(
                "s3:// and gs:// need the extra `cloud`: run `pip install '.[cloud]'` in gmaild's folder."
            ) from None
        options: dict[str, Any] = dict(given)
        usual = "https://storage.googleapis.com" if url.startswith("gs:") else "https://s3.amazonaws.com"
        if url.startswith("s3:") and not any("endpoint" in option for option in options):
            options.setdefault("checksum_algorithm", "SHA256")  # Object Lock needs one; other servers may refuse it
        client: dict[str, Any] = {
            "timeout": "300s",
            "connect_timeout": "10s",
            "allow_http": options.pop("allow_http", False),
        }
        try:
            endpoint = URL(str(options.get("endpoint") or options.get("base_url") or usual))
            client["allow_http"] = client["allow_http"] or endpoint.scheme == "http"
            client |= network.for_object_store(endpoint)
            self._store = from_url(url, config=options, client_options=client, retry_config={"max_retries": 0})  # type: ignore[call-overload]
        except (BaseError, ValueError) as error:
            raise ConfigError(f"the store's options are refused: {str(error).partition(chr(10))[0][:200]}") from None

    async def prepare(self, *, is_new: bool) -> Outcome | None:
        return None

    async def put(self, name: str, spool: Spool, number: int) -> Outcome | None:
        from obstore.exceptions import AlreadyExistsError, BaseError, PermissionDeniedError

        content = await spool.piece(number)
        try:
            try:
                await self._store.put_async(name, content, use_multipart=False)
            except PermissionDeniedError:  # a bucket may allow new files and no replacing, and this may be a retry
                with suppress(AlreadyExistsError):
                    await self._store.put_async(name, content, mode="create")
        except (BaseError, OSError) as error:  # its text has the file's name, which is mail, so it is not for the log
            said = _REFUSALS.get(
                type(error).__name__, "the store failed. `gmaild destination attempts` has what it said"
            )
            return Outcome(Problem.of("archive_failed", said=said), response=_without_names(str(error), name))
        return None

    async def delete(self, folder: str, is_chosen: Callable[[str], bool], *, dry_run: bool) -> int | Outcome:
        from obstore.exceptions import BaseError

        count = 0
        try:
            async for page in self._store.list(folder):
                for path in (file["path"] for file in page if is_chosen(file["path"])):
                    if not dry_run:
                        await self._store.delete_async(path)
                    count += 1
        except (BaseError, OSError) as error:
            said = _REFUSALS.get(type(error).__name__, "the store failed")
            return Outcome(Problem.of("archive_failed", said=f"{said}. Erasing needs the rights to list and to delete"))
        return count


def _without_names(said: str, name: str) -> str:
    """The store repeats the file's name before its reason, and a long subject would push that out of sight."""
    return re.sub(r"https?://\S+|\S*%[0-9A-F]{2}\S*", "…", said.replace(name, "…"))[:MAX_RESPONSE_CHARACTERS]
