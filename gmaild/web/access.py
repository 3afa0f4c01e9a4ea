"""Who is asking, and which mailboxes they may see."""

import hmac
import secrets
from dataclasses import dataclass

from gmaild.config import Config
from gmaild.config.reader import read_text
from gmaild.mail.query import Query, limit_of_key
from gmaild.registry.entries import digest
from gmaild.runtime import files
from gmaild.runtime.clock import NEVER, to_datetime
from gmaild.web.errors import HttpError
from gmaild.web.services import Services


@dataclass(frozen=True)
class Access:
    name: str
    mailboxes: frozenset[str] | None  # those that it may see, as of now. None is all
    may_administer: bool = False
    limit: Query | None = None  # it sees only mail that matches. web/view.py applies this
    expires_at: float = NEVER

    def sees(self, address: str) -> bool:
        return self.mailboxes is None or address in self.mailboxes


NOBODY = Access("", frozenset())
MAIN = Access("main", None, may_administer=True)


def identify(services: Services, authorization: str) -> Access:
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() != "bearer" or not (token := token.strip()):
        raise HttpError(401, "send the API token as `Authorization: Bearer TOKEN`.")
    if hmac.compare_digest(token.encode(errors="replace"), services.main_token.encode()):
        return MAIN
    snapshot, remedy = services.registry.snapshot, "Ask for a new one."
    if not (key := snapshot.keys.get(digest(token))):
        if digest(token) in services.revocations.revoked_keys:
            raise HttpError(401, f"this API key has been revoked. {remedy}")
        raise HttpError(401, f"gmaild does not know this token: it is mistyped, or has been taken away. {remedy}")
    if key.expires_at and services.clock.now() >= key.expires_at:
        raise HttpError(401, f"this API key expired at {to_datetime(key.expires_at):%Y-%m-%d %H:%M} UTC. {remedy}")
    limit = limit_of_key(key.query) if key.query else None
    return Access(key.name, snapshot.addresses(key.selection), limit=limit, expires_at=key.expires_at or NEVER)


def main_token(config: Config, *, create: bool = False) -> str:
    if config.api.token:
        return config.api.token
    if create and not (config.token_path.exists() and read_text(config.token_path).strip()):
        files.write_private(config.token_path, secrets.token_urlsafe(32) + "\n")
    return read_text(config.token_path).strip()
