"""Connects to PostgreSQL by a URL as libpq reads it, and puts each failure into a cause and a remedy."""

import re
import ssl
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from gmaild.problems import Problem

if TYPE_CHECKING:
    import asyncpg

CONNECT_SECONDS = 10.0
STATEMENT_SECONDS = 60.0
FILE_OPTIONS = {"sslrootcert", "sslcert", "sslkey", "sslcrl", "passfile"}
_OPTIONS = FILE_OPTIONS | {"host", "port", "user", "password", "dbname", "application_name", "target_session_attrs"}
_OPTIONS |= {"sslpassword", "ssl_min_protocol_version", "ssl_max_protocol_version", "sslnegotiation", "connect_timeout"}
_CHOICES = {
    "sslmode": ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
}
_BY_SQLSTATE = {
    "28P01": "postgres_login_refused",
    "28000": "postgres_login_refused",
    "3D000": "postgres_missing",
    "42501": "postgres_not_allowed",
    "25006": "postgres_read_only",
}


class DatabaseUrl(str):
    @classmethod
    def parse(cls, value: object) -> Self:
        url = cls(value)
        try:
            is_valid = bool(re.fullmatch(r"postgres(?:ql)?://[^\s#]*", url)) and ("," in url or urlsplit(url).port != 0)
        except ValueError:
            is_valid = False
        if re.match(r"postgres(?:ql)?\+", url):
            raise ValueError("begin the URL with postgresql://, and leave out the driver's name after the +")
        if not is_valid:
            example = '"postgresql://gmaild:password@db.acme.com/mail"'
            raise ValueError(f"expected a URL such as {example}. In a password, write / as %2F, # as %23 and ? as %3F")
        if urlsplit(url).netloc.count("@") > 1:
            raise ValueError("in a user or a password, write @ as %40")
        if url.options.get("channel_binding") == "require":
            raise ValueError(
                "gmaild does not support channel_binding=require. To prove the server by its certificate instead, "
                "end the URL with ?sslmode=verify-full&sslrootcert=system"
            )
        for name, given in url.options.items():
            if name in _CHOICES and given not in _CHOICES[name]:
                raise ValueError(f"gmaild supports {name} only as {', '.join(_CHOICES[name])}")
            if name not in _OPTIONS | _CHOICES.keys():
                raise ValueError(f"gmaild does not support the option {name[:40]}. Take it out of the URL")
        if not url.options.get("connect_timeout", "1").isdecimal():
            raise ValueError("connect_timeout must be a whole number of seconds")
        if url.options.get("sslrootcert") == "system" and url.options.get("sslmode", "verify-full") != "verify-full":
            raise ValueError("sslrootcert=system needs sslmode=verify-full")
        return url

    @property
    def options(self) -> dict[str, str]:
        return dict(parse_qsl(self.partition("?")[2], keep_blank_values=True))

    @property
    def user(self) -> str:
        return self.options.get("user") or unquote(urlsplit(self).username or "") or "YOUR_USER"

    @property
    def host(self) -> str:
        return self.options.get("host") or urlsplit(self).netloc.rpartition("@")[2] or "the local socket"


async def connect(url: DatabaseUrl) -> "asyncpg.Connection[Any]":
    import asyncpg  # not at the top: most daemons have no [[database]]

    options: dict[str, Any] = {"application_name": "gmaild"} | url.options
    tls, timeout = None, float(options.pop("connect_timeout", 0)) or CONNECT_SECONDS
    for unknown_to_asyncpg in ("channel_binding", "gssencmode"):
        options.pop(unknown_to_asyncpg, None)
    if options.get("sslrootcert") == "system":
        tls = ssl.create_default_context()
        if "sslcert" in options:
            tls.load_cert_chain(options["sslcert"], options.get("sslkey"), options.get("sslpassword"))
    return await asyncpg.connect(
        f"{url.partition('?')[0]}?{urlencode(options)}",
        ssl=tls,
        timeout=timeout,
        command_timeout=STATEMENT_SECONDS,
        statement_cache_size=0,  # PgBouncer may give each transaction another connection
    )


def explain(error: Exception, url: DatabaseUrl, schema: str) -> Problem | None:
    """None if the error is not PostgreSQL's. A server's words are left out where they could quote mail."""
    import asyncpg

    state, facts = str(getattr(error, "sqlstate", "")), {"host": url.host, "schema": schema, "user": url.user}
    facts["remedy"] = (
        "In the URL, set sslrootcert to its CA's file or to `system`, and check sslmode and the host's name"
    )
    if isinstance(error, asyncpg.PostgresError):
        may_quote_mail = state.startswith(("22", "23", "P0")) and "constraint" not in str(error.args[0])
        said = f"error {state}" if may_quote_mail else str(error.args[0])[:200]
        is_pooler_login = state == "08P01" and re.search("authentication failed|no such user", said)
        code = "postgres_missing" if "no such database" in said else _BY_SQLSTATE.get(state, "postgres_failed")
        return Problem.of("postgres_login_refused" if is_pooler_login else code, None, said=said, **facts)
    if isinstance(error, ssl.SSLCertVerificationError):
        return Problem.of("postgres_tls_failed", None, said=error.verify_message, **facts)
    if isinstance(error, asyncpg.TargetServerAttributeNotMatched):
        return Problem.of("postgres_read_only", None, said="no host matches target_session_attrs", **facts)
    if isinstance(error, asyncpg.ClientConfigurationError):
        if "root certificate" in str(error):
            return Problem.of("postgres_tls_failed", None, said="there is no root certificate to check it by", **facts)
        return Problem.of("postgres_failed", None, said="its URL is not valid", **facts)
    if "rejected SSL upgrade" in str(error):
        facts["remedy"] = "Turn TLS on there. For a server on this machine, you can take sslmode out of the URL instead"
        return Problem.of("postgres_tls_failed", None, said="it has no TLS", **facts)
    if isinstance(error, ssl.SSLError):
        return Problem.of("postgres_tls_failed", None, said=error.reason or "no reason given", **facts)
    if isinstance(error, FileNotFoundError | PermissionError) and url.options.keys() & FILE_OPTIONS:
        return Problem.of("postgres_tls_failed", None, said=f"a file that the URL names: {error.strerror}", **facts)
    if isinstance(error, OSError | asyncpg.InterfaceError | asyncpg.InternalClientError):
        return Problem.of("no_connection", host=url.host, kind=getattr(error, "strerror", None) or type(error).__name__)
    return None
