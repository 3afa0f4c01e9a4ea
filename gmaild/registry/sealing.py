"""Encrypts the secrets that are stored in the database, with a key that is kept outside it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from gmaild.errors import ConfigError
from gmaild.runtime import files


class Sealer:
    """The file has a key on each line. The first encrypts, and any of them decrypts."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def seal(self, secrets: dict[str, Any]) -> bytes:
        from cryptography.fernet import Fernet

        try:
            if not self.path.exists():
                files.write_private(self.path, Fernet.generate_key().decode() + "\n")
            return bytes(self._cipher().encrypt(json.dumps(secrets).encode()))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "it holds something other than keys"
            raise ConfigError(
                f"cannot use {self.path}: {cause}. Put the right file back, or set store.key_file."
            ) from None

    def open(self, sealed: bytes) -> dict[str, Any] | None:
        """None without the right key."""
        from cryptography.fernet import InvalidToken

        with suppress(OSError, ValueError, InvalidToken):
            return dict(json.loads(self._cipher().decrypt(sealed)))
        return None

    def under_first_key(self, sealed: bytes) -> bytes:
        """The same secrets, sealed again if it took a later key to open them."""
        from cryptography.fernet import InvalidToken

        with suppress(OSError, ValueError, InvalidToken):
            with suppress(InvalidToken):
                self._cipher(1).decrypt(sealed)
                return sealed
            return bytes(self._cipher().rotate(sealed))
        return sealed

    def _cipher(self, keys: int | None = None) -> Any:
        from cryptography.fernet import Fernet, MultiFernet

        return MultiFernet(map(Fernet, self.path.read_text(encoding="utf-8-sig").split()[:keys]))
