"""The kinds of value that a config key can take, each with the words that tell a user what was expected."""

import base64
import binascii
import re
import secrets
from contextlib import suppress
from typing import Annotated, Self

from msgspec import Meta
from yarl import URL

from gmaild.runtime.clock import DAY, HOUR, MINUTE, NEVER

_SECONDS_PER = {"s": 1.0, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}
_AMOUNT = r"(\d{1,9}(?:\.\d{1,9})?) ?([smhdwy])"
_MIN_SECRET_BYTES = 16

EXPECTED_BY_PATTERN: dict[str, str] = {}


def _form(pattern: str, expected: str) -> Meta:
    anchored = rf"\A(?:{pattern})\Z"
    EXPECTED_BY_PATTERN[anchored] = expected
    return Meta(pattern=anchored)


def _resource(kind: str, example: str) -> Meta:
    pattern = rf"projects/[\w.:-]+/{kind}/[A-Za-z][\w.~+%-]{{2,240}}"
    return _form(pattern, f'a full name such as "projects/acme/{kind}/{example}"')


_ADDRESS = r"[\w.!#$%&'*+=^`{|}~-]{1,200}@[\w.*-]{1,200}"
Email = Annotated[str, _form(r"[\w.!#$%&'*+=^`{|}~-]+@[\w.-]+", 'one address, such as "support@acme.com"')]
_TAG = r"\w[\w.-]{0,63}"
Tag = Annotated[str, _form(_TAG, 'one word, such as "sales"')]
Selector = Annotated[
    str,
    _form(rf"{_ADDRESS}|\*|tag:{_TAG}", 'one address, a pattern such as "*@acme.com", or a tag such as "tag:sales"'),
]
Domain = Annotated[str, _form(r"[\w-]+(?:\.[\w-]+)+", 'a domain such as "acme.com"')]
MediaType = Annotated[str, _form(r"[\w.+-]+/(?:[\w.+-]+|\*)", 'a media type such as "application/pdf" or "image/*"')]
Name = Annotated[str, _form(r"\w[\w. -]{0,63}", "up to 64 letters, digits, spaces, dots and dashes")]
SqlName = Annotated[
    str, _form(r"[a-z_][a-z0-9_]{0,62}", 'lower-case letters, digits and underscores, such as "gmaild"')
]
Token = Annotated[str, _form(r"[!-~]{16,512}", "16 or more characters, no spaces: try `openssl rand -hex 32`")]
HeaderName = Annotated[str, _form(r"[A-Za-z0-9_-]+", 'a header name such as "Authorization"')]
HeaderValue = Annotated[str, _form(r"[ -~]*", "one line of ASCII")]
Topic = Annotated[str, _resource("topics", "gmail")]
Subscription = Annotated[str, _resource("subscriptions", "gmaild")]


class Duration(float):
    """Seconds, written as "90s", "5m" or "1h30m"."""

    words: tuple[tuple[str, float], ...] = ()

    @classmethod
    def parse(cls, value: object) -> Self:
        text = value.strip().lower() if isinstance(value, str) else ""
        if text in (words := dict(cls.words)):
            return cls(words[text])
        if len(text) < 100 and re.fullmatch(f"(?:{_AMOUNT} ?)+", text, re.ASCII):
            seconds = sum(float(amount) * _SECONDS_PER[unit] for amount, unit in re.findall(_AMOUNT, text))
            if 1 <= seconds <= 36500 * DAY:
                return cls(seconds)
        others = "".join(f', or "{word}"' for word in words)
        raise ValueError(f'expected a duration from 1 second to 100 years, such as "90s", "5m", "24h" or "30d"{others}')


class Interval(Duration):
    words = (("never", NEVER),)


class Size(int):
    """Bytes, written as "50KB" or "25MB"."""

    @classmethod
    def parse(cls, value: object) -> Self:
        if found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([km]?)i?b?", str(value).strip().lower()):
            size = float(found[1]) * {"": 1, "k": 1 << 10, "m": 1 << 20}[found[2]]
            if 4 << 10 <= size <= 100 << 20:
                return cls(size)
        raise ValueError('expected a size from 4 KB to 100 MB, such as "50KB" or "25MB"')


class Age(Duration):
    """How old mail may be. Search takes "6m" for months, and taking it for minutes here would erase an archive."""

    @classmethod
    def parse(cls, value: object) -> Self:
        if re.fullmatch(r"\s*[0-9.]+ ?[mM]\s*", str(value)):
            raise ValueError('"m" could be minutes or months: expected days or seconds, such as "180d" or "360s"')
        return super().parse(value)


class Lookback(Age):
    words = (("none", 0.0), ("all", NEVER))


class Lifetime(Age):
    words = (("forever", NEVER),)


class Url(str):
    @classmethod
    def parse(cls, value: object) -> Self:
        with suppress(ValueError):
            if re.fullmatch(r"https?://\S+", str(value)) and URL(str(value)).host:
                return cls(value)
        raise ValueError('expected a URL such as "https://example.com/path"')


class UrlTemplate(str):
    """A URL that may have templates after its host."""

    @classmethod
    def parse(cls, value: object) -> Self:
        if re.match(r"https?://[^/?#]*\{[{%#]", str(value)):
            raise ValueError(
                'a template may stand only after the host and its "/", so that no mail can choose the host'
            )
        Url.parse(re.sub(r"\{\{.*?\}\}|\{%.*?%\}", "x", str(value)))
        return cls(value)


class StoreUrl(str):
    @classmethod
    def parse(cls, value: object) -> Self:
        if re.fullmatch(r"file:///[^\0?#]*|(?:s3|gs)://[\w.-]+(?:/[^\0?#]*)?", str(value)):
            return cls(value)
        raise ValueError('expected "file:///an/absolute/folder", "s3://bucket/prefix" or "gs://bucket/prefix"')


class Listen(str):
    """HOST:PORT."""

    @classmethod
    def parse(cls, value: object) -> Self:
        match = re.fullmatch(r"(?:[A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", str(value))
        if not match or int(match[1]) > 65535:
            raise ValueError('expected a host and a port, such as "127.0.0.1:8081"')
        return cls(value)

    @property
    def host(self) -> str:
        return self.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.rpartition(":")[2])


def as_written(value: object) -> object:
    """For msgspec, which does not know the types above."""
    return f"{value:.10g}s" if isinstance(value, Duration) else int(value) if isinstance(value, Size) else str(value)


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or bool(re.fullmatch(r"127(?:\.[0-9]{1,3}){3}", host))


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def signing_key(secret: str) -> bytes:
    """The bytes behind a Standard Webhooks secret."""
    try:
        key = base64.b64decode(secret.removeprefix("whsec_").rstrip("=") + "==")
    except (binascii.Error, ValueError):
        key = b""
    if len(key) < _MIN_SECRET_BYTES or not re.fullmatch(r"(whsec_)?[A-Za-z0-9+/]+=*", secret):
        raise ValueError('secret must be "whsec_" and base64: make one with `echo whsec_$(openssl rand -base64 32)`')
    return key
