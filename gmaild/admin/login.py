"""OAuth consent for one mailbox: PKCE and state on a loopback redirect, which can also be pasted back by hand."""

import asyncio
import base64
import hashlib
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web
from yarl import URL

from gmaild import files
from gmaild.errors import GmaildError
from gmaild.google.auth import AccessToken, TokenReply
from gmaild.google.client import Google
from gmaild.google.credentials import OAuthClient, UserGrant
from gmaild.google.errors import READ_SCOPE
from gmaild.google.gmail import Profile
from gmaild.terminal import on_each_typed_line

PATIENCE = 600


async def log_in(
    google: Google, address: str, client: OAuthClient, path: Path, port: int, show: Callable[[str], None]
) -> None:
    """`show` is given the page that the user must open. Nothing is written unless the grant is this mailbox's."""
    verifier, redirect = secrets.token_urlsafe(64), _Redirect()
    runner = web.ServerRunner(web.Server(redirect.handle, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        form = {"client_id": client.client_id, "redirect_uri": f"http://127.0.0.1:{runner.addresses[0][1]}"}
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        asked = {"response_type": "code", "scope": READ_SCOPE, "state": redirect.state, "login_hint": address}
        proof = {"code_challenge": challenge, "code_challenge_method": "S256"}
        show(
            str(
                URL(google.endpoints.consent).update_query(
                    form | asked | proof | {"access_type": "offline", "prompt": "consent"}
                )
            )
        )
        code = await redirect.code()
    finally:
        await runner.cleanup()
    form |= {
        "grant_type": "authorization_code",
        "code": code,
        "code_verifier": verifier,
        "client_secret": client.client_secret,
    }
    grant = await google.auth.exchange(form, "Check the OAuth client file, and log in again.")
    if not grant.refresh_token or READ_SCOPE not in (grant.scope or READ_SCOPE).split():
        raise GmaildError("Google did not grant lasting access to read mail. Log in again, and tick that box.")
    if (owner := await _owner(google, grant)) != address:
        raise GmaildError(f"that was {owner}, not {address}, so nothing was saved. Log in again and choose {address}.")
    saved = UserGrant(client.client_id, client.client_secret, grant.refresh_token)
    files.write_private(path, msgspec.json.format(msgspec.json.encode(saved)).decode() + "\n")


async def _owner(google: Google, grant: TokenReply) -> str:
    async def mint() -> TokenReply:
        return grant

    url = f"{google.endpoints.gmail}/gmail/v1/users/me/profile"
    return (
        (await google.http.call(AccessToken(google.http.clock, mint), "GET", url)).decode(Profile).email_address.lower()
    )


class _Redirect:
    def __init__(self) -> None:
        self.state = secrets.token_urlsafe(24)
        self._answers = asyncio.Queue[Mapping[str, str]]()

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if not self._is_ours(request.query):
            return web.Response(status=400, text="This is not the login that gmaild is waiting for.")
        self._answers.put_nowait(request.query)
        return web.Response(text="You can close this tab, and go back to the terminal.")

    async def code(self) -> str:
        on_each_typed_line(lambda line: self._answers.put_nowait(dict(parse_qsl(line.partition("?")[2]))))
        try:
            answer = await asyncio.wait_for(self._answers.get(), PATIENCE)
        except TimeoutError:
            raise GmaildError(f"no answer came in {PATIENCE // 60} minutes. Log in again.") from None
        if not self._is_ours(answer):
            raise GmaildError("that is not the address this login led to. Log in again, and paste the whole address.")
        if "code" not in answer:
            raise GmaildError(
                f"Google refused ({answer.get('error', '')[:80]!r}). Check that the OAuth app allows this user."
            )
        return answer["code"]

    def _is_ours(self, answer: Mapping[str, str]) -> bool:
        return secrets.compare_digest(answer.get("state", "").encode(errors="replace"), self.state.encode())
