"""A page token holds a row's number in the whole store. It is encrypted, or a key could count other tenants' mail."""

import base64
import hashlib
import struct

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from gmaild.store.mail.search import Bookmark
from gmaild.web.errors import HttpError

_LAYOUT = struct.Struct("!dq")


def write(bookmark: Bookmark, main_token: str) -> str:
    return base64.urlsafe_b64encode(_cipher(main_token).encrypt(_LAYOUT.pack(*bookmark), None)).decode().rstrip("=")


def read(token: str, main_token: str) -> Bookmark | None:
    try:
        sealed = base64.urlsafe_b64decode(token + "=")
        return Bookmark(*_LAYOUT.unpack(_cipher(main_token).decrypt(sealed, None))) if token else None
    except (ValueError, InvalidTag):
        raise HttpError(400, "`page` must be the `next_page` of an earlier reply.") from None


def _cipher(main_token: str) -> AESSIV:
    return AESSIV(hashlib.sha256(f"page tokens {main_token}".encode()).digest())
