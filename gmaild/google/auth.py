"""Access tokens: one per mailbox, refreshed once however many wait for it."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import jwt
import msgspec

from gmaild.config import schema
from gmaild.errors import ConfigError
from gmaild.google.credentials import (
    Credentials,
    ServiceAccountKey,
    UserGrant,
    read_either,
    read_service_account,
    read_user_grant,
)
from gmaild.google.errors import READ_SCOPE, AccessDenied, Rejected, SetupBroken, Transient, classify_token
from gmaild.google.http import Http
from gmaild.problems import Problem
from gmaild.runtime.clock import HOUR, Clock

PUBSUB_SCOPE = "https://www.googleapis.com/auth/pubsub"
REFRESH_EARLY = 225.0


class TokenReply(msgspec.Struct):
    access_token: str
    expires_in: float = HOUR
    refresh_token: str | None = None
    scope: str | None = None


class AccessToken:
    def __init__(self, clock: Clock, mint: Callable[[], Awaitable[TokenReply]]) -> None:
        self._clock = clock
        self._mint = mint
        self._value = ""
        self._stale_at = 0.0
        self._refresh: asyncio.Task[str] | None = None

    async def get(self) -> str:
        if self._clock.monotonic() < self._stale_at:
            return self._value
        if self._refresh is None:
            self._refresh = asyncio.create_task(self._renew())
            # Its error is read here, in case nobody waits for it any more.
            self._refresh.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._refresh)  # one waiter's cancellation must not fail the others

    def forget(self, token: str) -> None:
        if token == self._value:
            self._stale_at = 0.0

    async def _renew(self) -> str:
        try:
            grant = await self._mint()
        finally:
            self._refresh = None
        self._value = grant.access_token
        self._stale_at = self._clock.monotonic() + max(grant.expires_in - REFRESH_EARLY, grant.expires_in / 2)
        return self._value


class _SignedJwt(msgspec.Struct, rename="camel"):
    signed_jwt: str


class Auth:
    """Makes each kind of AccessToken from the [google] table."""

    def __init__(self, http: Http, google: schema.Google) -> None:
        self._http = http
        self._endpoints = google.endpoints
        self._keyless_account = google.keyless_service_account
        self.key = read_service_account(google.service_account_file) if google.service_account_file else None
        # The metadata server is asked only when the config says so: never as a fallback for a missing key.
        self.project = self._token(partial(self._sign, self.key, PUBSUB_SCOPE) if self.key else self._ask_metadata)

    def mailbox(self, address: str, credentials: Credentials) -> AccessToken:
        if credentials.file or credentials.grant or credentials.problem:
            return self._token(partial(self._refresh_user, address, credentials))
        return self.delegated(address, READ_SCOPE)

    def delegated(self, subject: str, scope: str) -> AccessToken:
        sign = partial(self._sign, self.key) if self.key else self._sign_remotely
        return self._token(partial(sign, scope, subject))

    def from_file(self, path: Path) -> AccessToken:
        """Someone with more rights over Pub/Sub than the daemon has."""
        credentials = read_either(path)
        if isinstance(credentials, ServiceAccountKey):
            return self._token(partial(self._sign, credentials, PUBSUB_SCOPE))
        return self._token(partial(self._refresh, credentials, Problem.of("log_in_to_gcloud")))

    async def exchange(self, form: dict[str, str], remedy: Problem) -> TokenReply:
        reply = await self._http.send("POST", self._endpoints.token, {}, form=form)
        if reply.status != 200:
            raise classify_token(reply.status, reply.read(), remedy)
        return reply.decode(TokenReply)

    def _token(self, mint: Callable[[], Awaitable[TokenReply]]) -> AccessToken:
        return AccessToken(self._http.clock, mint)

    async def revoke(self, grant: UserGrant) -> None:
        reply = await self._http.send("POST", self._endpoints.revoke, {}, form={"token": grant.refresh_token})
        if reply.status not in (200, 400):  # 400: it has ended already
            raise Transient(f"Google answered {reply.status} when asked to revoke a grant")

    async def _refresh_user(self, address: str, credentials: Credentials) -> TokenReply:
        if credentials.problem:
            raise AccessDenied(credentials.problem)
        if credentials.grant:
            return await self._refresh(credentials.grant, Problem.of("reconnect", address=address))
        try:
            grant = read_user_grant(credentials.file or Path())  # read each time, so that a new login needs no restart
        except ConfigError as error:
            raise AccessDenied(str(error)) from None
        return await self._refresh(grant, Problem.of("log_in", address=address))

    async def _refresh(self, grant: UserGrant, remedy: Problem) -> TokenReply:
        client = {"client_id": grant.client_id, "client_secret": grant.client_secret}
        return await self.exchange(
            {"grant_type": "refresh_token", "refresh_token": grant.refresh_token} | client, remedy
        )

    def _claims(self, issuer: str, audience: str, scope: str, subject: str | None) -> dict[str, str | int]:
        now = int(self._http.clock.now())
        claims: dict[str, str | int] = {"iss": issuer, "aud": audience, "scope": scope, "iat": now, "exp": now + 3600}
        return claims | {"sub": subject} if subject else claims

    async def _sign(self, key: ServiceAccountKey, scope: str, subject: str | None = None) -> TokenReply:
        claims = self._claims(key.client_email, key.token_uri, scope, subject)
        assertion = jwt.encode(claims, key.signer, "RS256", {"kid": key.private_key_id})
        if subject is None:
            return await self._present(assertion, Problem.of("check_account", account=key.client_email))
        return await self._present(assertion, Problem.of("delegate", client=f"client id {key.client_id}", scope=scope))

    async def _sign_remotely(self, scope: str, subject: str) -> TokenReply:
        account = str(self._keyless_account)
        url = f"{self._endpoints.iam}/v1/projects/-/serviceAccounts/{account}:signJwt"
        payload = json.dumps(self._claims(account, schema.GOOGLE_TOKEN_URL, scope, subject))
        try:
            signed = (await self._http.call(self.project, "POST", url, {"payload": payload})).decode(_SignedJwt)
        except (Rejected, AccessDenied) as error:
            needs = f"the cloud-platform access scope, and roles/iam.serviceAccountTokenCreator on {account}"
            raise SetupBroken(f"signJwt failed. {error}. This VM's service account needs {needs}.") from None
        return await self._present(
            signed.signed_jwt, Problem.of("delegate", client=f"the numeric client id of {account}", scope=scope)
        )

    async def _present(self, assertion: str, remedy: Problem) -> TokenReply:
        form = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion}
        return await self.exchange(form, remedy)

    async def _ask_metadata(self) -> TokenReply:
        if not self._keyless_account:
            raise SetupBroken(
                "no service account is configured. Set google.service_account_file, or give --credentials."
            )
        url = f"{self._endpoints.metadata}/computeMetadata/v1/instance/service-accounts/default/token"
        reply = await self._http.send("GET", url, {"Metadata-Flavor": "Google"})
        if 400 <= reply.status < 429:
            raise SetupBroken(f"the metadata server answered {reply.status}. Attach a service account to this VM.")
        return reply.decode(TokenReply)
