"""Consent for one mailbox at a terminal: on a loopback redirect, which can also be pasted back by hand."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web

from gmaild.errors import GmaildError
from gmaild.google.client import Google
from gmaild.google.consent import Consent, NotGranted
from gmaild.google.credentials import OAuthClient
from gmaild.runtime import files
from gmaild.runtime.terminal import on_each_typed_line

PATIENCE = 600
_NOT_LASTING = "Google did not grant lasting access to read mail. Log in again, and tick that box."
_REFUSALS = {
    "access_denied": "Google refused ({detail!r}). Check that the OAuth app allows this user.",
    "scope_missing": _NOT_LASTING,
    "no_refresh_token": _NOT_LASTING,
    "wrong_account": "that was {detail}, not {address}, so nothing was saved. Log in again and choose {address}.",
}


async def log_in(
    google: Google, address: str, client: OAuthClient, path: Path, port: int, show: Callable[[str], None]
) -> None:
    """`show` is given the page that the user must open. Nothing is written unless the grant is this mailbox's."""
    answers = asyncio.Queue[Mapping[str, str]]()

    async def handle(request: web.BaseRequest) -> web.Response:
        if not consent.is_answered_by(request.query):
            return web.Response(status=400, text="This is not the login that gmaild is waiting for.")
        answers.put_nowait(request.query)
        return web.Response(text="You can close this tab, and go back to the terminal.")

    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        consent = Consent(google, client, f"http://127.0.0.1:{runner.addresses[0][1]}", address)
        show(consent.page)
        on_each_typed_line(lambda line: answers.put_nowait(dict(parse_qsl(line.partition("?")[2]))))
        answer = await asyncio.wait_for(answers.get(), PATIENCE)
    except TimeoutError:
        raise GmaildError(f"no answer came in {PATIENCE // 60} minutes. Log in again.") from None
    finally:
        await runner.cleanup()
    if not consent.is_answered_by(answer):
        raise GmaildError("that is not the address this login led to. Log in again, and paste the whole address.")
    try:
        _, grant = await consent.redeem(answer)
    except NotGranted as refusal:
        raise GmaildError(_REFUSALS[refusal.why].format(detail=refusal.detail, address=address)) from None
    files.write_private(path, msgspec.json.format(msgspec.json.encode(grant)).decode() + "\n")
