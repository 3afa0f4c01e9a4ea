"""How every outgoing call leaves: through which proxy, trusting whom, and within how many open files."""

import errno
import ipaddress
import os
import resource
import ssl
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any
from urllib.request import getproxies_environment

import aiohttp
from yarl import URL

from gmaild.config import schema
from gmaild.errors import ConfigError
from gmaild.problems import Problem

ENOUGH_FILES = 1024
MOST_FILES = 16384
_DIRECT = ("localhost", "127.0.0.0/8", "::1", "metadata.google.internal", "169.254.169.254")


def allow_more_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):  # a container may forbid it
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_FILES)), hard))


def file_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


class _SocksProxy(aiohttp.ClientError):
    pass


class Network:
    def __init__(self, table: schema.Network) -> None:
        environment = getproxies_environment()
        self.ca_file = table.ca_file
        self._proxies = {
            scheme: table.proxy or environment.get(scheme) or environment.get("all") for scheme in ("http", "https")
        }
        unlisted = [*_DIRECT, *environment.get("no", "").replace(",", " ").split()]
        self._direct = [entry.lower() for entry in (unlisted if table.no_proxy is None else table.no_proxy)]
        self.proxy_for = lru_cache(maxsize=1024)(self._proxy_for)

    def _proxy_for(self, scheme: str, host: str, port: int | None) -> URL | None:
        proxy = self._proxies.get(scheme)
        if not proxy or any(_is_within(host, entry.removesuffix(f":{port}")) for entry in self._direct):
            return None
        return URL(proxy if "://" in proxy else f"http://{proxy}")

    @cached_property
    def tls(self) -> ssl.SSLContext | bool:
        if not self.ca_file:
            return True
        context = ssl.create_default_context()
        try:
            context.load_verify_locations(self.ca_file)
        except OSError as error:
            raise ConfigError(
                f"cannot use {self.ca_file} ({error.strerror}). Give a file of PEM certificates."
            ) from None
        return context

    def for_object_store(self, endpoint: URL) -> dict[str, str]:
        """obstore's client is not aiohttp. It reads the environment too, unless it is given a proxy of its own."""
        proxy = self.proxy_for(endpoint.scheme, endpoint.host or "", endpoint.port)
        options = {
            "proxy_url": str(proxy or "http://127.0.0.1:1"),
            "proxy_excludes": ",".join(self._direct) if proxy else "*,0.0.0.0/0,::/0",
        }
        return options | ({"root_certificate": self.ca_file.read_text()} if self.ca_file else {})

    def session(self, share_of_files: float) -> aiohttp.ClientSession:
        """aiohttp's own `trust_env` would cost a thread for every call, and would read ~/.netrc too."""
        proxy_for, files = self.proxy_for, min(file_limit(), MOST_FILES)

        class Request(aiohttp.ClientRequest):
            def update_proxy(self, *_: Any) -> None:
                proxy = proxy_for(self.url.scheme, self.url.host or "", self.url.port)
                if proxy and proxy.scheme.startswith("socks"):
                    raise _SocksProxy
                super().update_proxy(proxy, None, None)

        # An idle connection counts against no limit of the pool's, so where files are few it is not kept for long.
        connector = aiohttp.TCPConnector(
            limit=max(int(files * share_of_files), 4),
            keepalive_timeout=60 if files >= ENOUGH_FILES else 1,
            ssl=self.tls,
        )
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), request_class=Request)


def _is_within(host: str, entry: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    domain = entry.lstrip("*.")
    return entry == "*" or host == domain or host.endswith(f".{domain}")


def explain(error: BaseException, url: str) -> Problem:
    """Never the error's own text: it can carry the request, token and all."""
    host = URL(url).host or ""
    if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
        return Problem.of("out_of_files", limit=file_limit())
    match error:
        case _SocksProxy():
            return Problem.of(
                "proxy_failed", said="from ALL_PROXY or HTTPS_PROXY is SOCKS, and gmaild needs an HTTP one"
            )
        case aiohttp.ClientHttpProxyError():
            return Problem.of("proxy_failed", said=f"answered {error.status} for {host}")
        case aiohttp.ClientProxyConnectionError():
            return Problem.of("proxy_failed", said=f"{error.host}:{error.port} cannot be reached")
        case aiohttp.ClientConnectorCertificateError():
            return Problem.of(
                "certificate_refused", host=error.host, said=getattr(error.certificate_error, "verify_message", "")
            )
        case aiohttp.ClientConnectorDNSError():
            return Problem.of("dns_failed", host=error.host)
        case aiohttp.ClientSSLError():
            return Problem.of(
                "tls_failed", host=error.host, said=getattr(error.os_error, "reason", None) or "no reason given"
            )
        case aiohttp.ClientConnectorError() if error.errno and error.errno > 0:
            return Problem.of("no_connection", host=host, kind=os.strerror(error.errno))
    return Problem.of("no_connection", host=host, kind=type(error).__name__)
