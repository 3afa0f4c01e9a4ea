"""Who is asking, and which mailboxes they may see."""

import hmac
import secrets
from dataclasses import dataclass

from gmaild.config import Config
from gmaild.config.reader import read_text
from gmaild.registry.entries import digest
from gmaild.runtime import files
from gmaild.store.admin.audit import OWN_NAMES
from gmaild.web.services import Services


@dataclass(frozen=True)
class Access:
    name: str
    mailboxes: frozenset[str] | None  # those that it may see, as of now. None is all
    may_administer: bool = False

    @property
    def logged_as(self) -> str:
        """An older config may give a key one of the audit log's own names."""
        return f"{self.name} (key)" if self.name in OWN_NAMES and not self.may_administer else self.name

    def sees(self, address: str) -> bool:
        return self.mailboxes is None or address in self.mailboxes


NOBODY = Access("", frozenset())
MAIN = Access("main", None, may_administer=True)


def identify(services: Services, authorization: str) -> Access | None:
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        return None
    if hmac.compare_digest(token.strip().encode(errors="replace"), services.main_token.encode()):
        return MAIN
    snapshot = services.registry.snapshot
    key = snapshot.keys.get(digest(token.strip()))
    return Access(key.name, snapshot.addresses(key.selection)) if key else None


def main_token(config: Config, *, create: bool = False) -> str:
    if config.api.token:
        return config.api.token
    if create and not (config.token_path.exists() and read_text(config.token_path).strip()):
        files.write_private(config.token_path, secrets.token_urlsafe(32) + "\n")
    return read_text(config.token_path).strip()
