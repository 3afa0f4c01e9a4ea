"""The JSON files that Google hands out: service account keys, users' grants and OAuth clients."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from gmaild.config.reader import read_text
from gmaild.config.schema import GOOGLE_TOKEN_URL
from gmaild.errors import ConfigError
from gmaild.problems import Problem

Filled = Annotated[str, msgspec.Meta(min_length=1)]
T = TypeVar("T")


class ServiceAccountKey(msgspec.Struct, dict=True):
    client_email: Filled
    private_key: Filled
    private_key_id: str = ""
    client_id: str = ""
    project_id: str = ""
    token_uri: str = GOOGLE_TOKEN_URL

    def __post_init__(self) -> None:
        self.signer = _load_key(self.private_key)


@lru_cache(maxsize=8)  # checking a key holds the loop for about 50 ms, and every reload reads it again
def _load_key(pem: str) -> RSAPrivateKey:
    try:
        key = load_pem_private_key(pem.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("its private_key is damaged") from None
    if not isinstance(key, RSAPrivateKey):
        raise ValueError("its private_key is not an RSA key")
    return key


class OAuthClient(msgspec.Struct):
    client_id: Filled
    client_secret: Filled


class WebClient(OAuthClient):
    redirect_uris: list[str] | None = None


class UserGrant(OAuthClient):
    refresh_token: Filled
    type: str = "authorized_user"


class Credentials(msgspec.Struct, frozen=True):
    """How one mailbox is reached. With neither a file nor a grant, that is by delegation."""

    file: Path | None = None
    stamp: str = ""  # differs after a new login, so that a change of the registry can tell it from none
    grant: UserGrant | None = None
    problem: Problem | None = None  # why there are none


class _ClientFile(msgspec.Struct):
    installed: OAuthClient


class _WebClientFile(msgspec.Struct):
    web: WebClient


class _AnyFile(msgspec.Struct):
    type: str = ""


def read_service_account(path: Path) -> ServiceAccountKey:
    remedy = "Download a JSON key from IAM > Service accounts > Keys."
    return _read(path, ServiceAccountKey, "a service account key", remedy)


def read_user_grant(path: Path) -> UserGrant:
    return _read(path, UserGrant, "an authorized_user file", "`gmaild login ADDRESS` writes one.")


def read_oauth_client(path: Path) -> OAuthClient:
    remedy = 'Create an OAuth client of type "Desktop app" under APIs & Services > Credentials, and download it.'
    return _read(path, _ClientFile, "a Desktop OAuth client", remedy).installed


def read_web_client(path: Path) -> WebClient:
    remedy = 'Create an OAuth client of type "Web application" under APIs & Services > Credentials, and download it.'
    return _read(path, _WebClientFile, "a web OAuth client", remedy).web


def read_either(path: Path) -> ServiceAccountKey | UserGrant:
    kind = _read(path, _AnyFile, "a Google credentials file", "Give a service account key or gcloud's own file.").type
    return read_service_account(path) if kind == "service_account" else read_user_grant(path)


def _read(path: Path, kind: type[T], what: str, remedy: str) -> T:
    try:
        return msgspec.json.decode(read_text(path), type=kind)
    except ConfigError as error:
        raise ConfigError(f"{error} {remedy}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not {what} ({error}). {remedy}") from None
