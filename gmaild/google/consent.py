"""Asks a person for lasting access to read their mail: OAuth's code flow, with PKCE. For `login` and for links."""

import base64
import hashlib
import secrets
from collections.abc import Mapping
from typing import Literal

from yarl import URL

from gmaild.errors import GmaildError
from gmaild.google.auth import AccessToken, TokenReply
from gmaild.google.client import Google
from gmaild.google.credentials import OAuthClient, UserGrant
from gmaild.google.errors import READ_SCOPE
from gmaild.google.resources import Profile
from gmaild.mail.addresses import canonical
from gmaild.problems import Problem

Why = Literal["access_denied", "scope_missing", "no_refresh_token", "wrong_account"]


class NotGranted(GmaildError):
    def __init__(self, why: Why, detail: str = "") -> None:
        super().__init__(why)
        self.why = why
        self.detail = detail  # Google's word for a refusal, or the account that was used


class Consent:
    def __init__(self, google: Google, client: OAuthClient, redirect_uri: str, address: str | None) -> None:
        """With an `address`, no other account will do."""
        self.state = secrets.token_urlsafe(24)
        self._verifier = secrets.token_urlsafe(64)
        self._google = google
        self._client = client
        self._form = {"client_id": client.client_id, "redirect_uri": redirect_uri}
        self._address = address

    @property
    def page(self) -> str:
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self._verifier.encode()).digest()).decode().rstrip("=")
        asked = {"response_type": "code", "scope": READ_SCOPE, "state": self.state, "access_type": "offline"}
        asked |= {"code_challenge": challenge, "code_challenge_method": "S256"}
        # Without `consent`, Google gives a refresh token only the first time.
        asked |= (
            {"prompt": "consent", "login_hint": self._address}
            if self._address
            else {"prompt": "consent select_account"}
        )
        return str(URL(self._google.endpoints.consent).update_query(self._form | asked))

    def is_answered_by(self, answer: Mapping[str, str]) -> bool:
        return secrets.compare_digest(answer.get("state", "").encode(errors="replace"), self.state.encode())

    async def redeem(self, answer: Mapping[str, str]) -> tuple[str, UserGrant]:
        """The mailbox's address, and its grant."""
        if "code" not in answer:
            raise NotGranted("access_denied", answer.get("error", "")[:80])
        code = answer["code"].encode(errors="replace").decode()
        proof = {"code": code, "code_verifier": self._verifier, "client_secret": self._client.client_secret}
        form = self._form | proof | {"grant_type": "authorization_code"}
        reply = await self._google.auth.exchange(form, Problem.of("check_client"))
        if READ_SCOPE not in (reply.scope or READ_SCOPE).split():
            raise NotGranted("scope_missing")
        if not reply.refresh_token:
            raise NotGranted("no_refresh_token")
        owner = await self._owner(reply)
        if self._address and canonical(owner) != canonical(self._address):
            raise NotGranted("wrong_account", owner)
        return self._address or owner, UserGrant(
            self._client.client_id, self._client.client_secret, reply.refresh_token
        )

    async def _owner(self, reply: TokenReply) -> str:
        async def mint() -> TokenReply:
            return reply

        http, url = self._google.http, f"{self._google.endpoints.gmail}/gmail/v1/users/me/profile"
        return (await http.call(AccessToken(http.clock, mint), "GET", url)).decode(Profile).email_address.lower()
