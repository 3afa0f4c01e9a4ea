"""Verifies the OIDC token on a push: that Google signed it, for this audience, as the configured account."""

import asyncio
import logging
import re

import jwt

from gmaild.config import schema
from gmaild.google.errors import GoogleError, Transient
from gmaild.google.http import Http
from gmaild.runtime.clock import DAY, HOUR, MINUTE

ISSUERS = ("https://accounts.google.com", "accounts.google.com")
LEEWAY = MINUTE
KEY_FETCH_GAP = 20.0  # anyone can name an unknown key, so this is all that a stranger can cause
FIRST_KEY_FETCH_GAP = 1.0
MAX_REMEMBERED = 1024

log = logging.getLogger(__name__)


class Forged(Exception):
    """The text says which check failed, and never quotes the token."""


class PushVerifier:
    def __init__(self, http: Http, jwks_url: str, push: schema.Push) -> None:
        self._http = http
        self._jwks_url = jwks_url
        self._audiences = [push.url, *push.extra_audiences]
        self._account = push.service_account.lower()
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._keys_stale_at = 0.0
        self._next_fetch_at = 0.0
        self._fetcher = asyncio.Lock()
        self._valid_until: dict[str, float] = {}  # Pub/Sub uses one token for up to an hour

    async def verify(self, token: str) -> None:
        """Raises Forged, or Transient while Google's keys cannot be had."""
        now = self._http.clock.now()
        if self._valid_until.get(token, 0) > now:
            return
        try:
            key = await self._key(jwt.get_unverified_header(token).get("kid"))
            claims = jwt.decode(
                token,
                key,
                algorithms=["RS256"],
                audience=self._audiences,
                issuer=ISSUERS,
                options={"require": ["exp"], "verify_exp": False, "verify_iat": False},  # by our clock, below
            )
        except jwt.InvalidAudienceError:
            raise Forged("the token's audience is not push.url") from None
        except (jwt.PyJWTError, UnicodeError) as error:
            raise Forged(f"the token is missing or invalid ({type(error).__name__})") from None
        if claims["exp"] + LEEWAY <= now:
            raise Forged("the token has expired")
        if str(claims.get("email")).lower() != self._account or claims.get("email_verified") is not True:
            raise Forged("the token's account is not push.service_account")
        if len(self._valid_until) >= MAX_REMEMBERED:
            self._valid_until.clear()
        self._valid_until[token] = claims["exp"] + LEEWAY

    async def _key(self, key_id: str | None) -> jwt.PyJWK:
        clock = self._http.clock
        if key_id not in self._keys or clock.monotonic() >= self._keys_stale_at:
            async with self._fetcher:
                if clock.monotonic() >= self._next_fetch_at:
                    await self._fetch_keys()
                    self._next_fetch_at = clock.monotonic() + (KEY_FETCH_GAP if self._keys else FIRST_KEY_FETCH_GAP)
        if not self._keys:
            raise Transient("Google's signing keys could not be fetched")
        if key_id not in self._keys:
            raise Forged("the token is not signed with one of Google's keys")
        return self._keys[key_id]

    async def _fetch_keys(self) -> None:
        try:
            reply = await self._http.send("GET", self._jwks_url, {})
            self._keys = {key.key_id: key for key in jwt.PyJWKSet.from_dict(reply.decode(dict)).keys}
        except (GoogleError, jwt.PyJWTError) as error:
            log.warning("cannot fetch Google's signing keys, so the known ones stay in use: %s", error)
            return
        max_age = re.search(r"max-age=([0-9]{1,9})", reply.headers.get("Cache-Control", ""))
        self._keys_stale_at = self._http.clock.monotonic() + min(int(max_age[1]) if max_age else HOUR, DAY)
