"""Who is asking, and which mailboxes they may see."""

import hmac
import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from gmaild import files
from gmaild.config import Config
from gmaild.config.reader import read_text
from gmaild.web.services import Services


@dataclass(frozen=True)
class Access:
    name: str
    mailboxes: frozenset[str] | None  # None for the main token, which alone may change anything

    def sees(self, address: str) -> bool:
        return self.mailboxes is None or address in self.mailboxes

    def narrow(self, asked: Iterable[str]) -> frozenset[str] | None:
        return frozenset(filter(self.sees, asked)) if asked else self.mailboxes


NOBODY = Access("", frozenset())


def identify(services: Services, authorization: str) -> Access | None:
    scheme, _, token = authorization.partition(" ")
    offered = token.strip().encode(errors="replace")
    if scheme.lower() != "bearer" or not offered:
        return None
    if hmac.compare_digest(offered, services.main_token.encode()):
        return Access("main", None)
    for key in services.fleet.config.api.key:
        if hmac.compare_digest(offered, key.token.encode()):
            return Access(key.name, frozenset(key.mailboxes))
    return None


def main_token(config: Config, *, create: bool = False) -> str:
    if config.api.token:
        return config.api.token
    if create and not (config.token_path.exists() and read_text(config.token_path).strip()):
        files.write_private(config.token_path, secrets.token_urlsafe(32) + "\n")
    return read_text(config.token_path).strip()
