"""Routes that make, list and withdraw connect links. gmaild/connect/ serves them."""

import secrets
from datetime import datetime

from msgspec import Struct

from gmaild.config.values import Duration, Email, Tag, Url
from gmaild.errors import NotNow
from gmaild.registry import edits
from gmaild.registry.entries import digest
from gmaild.runtime.clock import DAY, to_datetime
from gmaild.store.admin import links
from gmaild.store.admin.links import Link
from gmaild.web.errors import HttpError
from gmaild.web.routing import Call, Endpoints

LONGEST_LIFE = 90 * DAY

routes = Endpoints()


class LinkRequest(Struct, kw_only=True):
    """With an `address`, no other account can use the link."""

    address: Email | None = None
    tags: list[Tag] = []
    return_url: Url | None = None
    expires_in: Duration = Duration(7 * DAY)

    def __post_init__(self) -> None:
        if self.expires_in > LONGEST_LIFE:
            raise ValueError('expires_in may be "90d" at most')


class ConnectLink(Struct):
    """`url` is shown only this once."""

    id: str
    url: str
    expires_at: datetime


class OpenLink(Struct):
    id: str
    address: str | None
    tags: list[str]
    expires_at: datetime


class OpenLinkList(Struct):
    links: list[OpenLink]


def _shown(link: Link) -> OpenLink:
    return OpenLink(link.id, link.address, link.tags, to_datetime(link.expires_at))


@routes.add("GET", "/v1/connect-links", "main token")
async def list_connect_links(call: Call) -> OpenLinkList:
    """List the links that can still be used."""
    return OpenLinkList(list(map(_shown, await call.services.readers.read(links.usable, call.now))))


@routes.add("DELETE", "/v1/connect-links/{id}", "main token", audit="link.delete")
async def withdraw_connect_link(call: Call) -> OpenLink:
    """Withdraw a link."""
    for link in await call.services.readers.read(links.usable, call.now):
        if link.id == call.request.match_info["id"] and await call.services.db.write(links.use, link):
            await call.services.revocations.record("link.delete", link.digest)
            return _shown(link)
    raise HttpError(404, "no link with that id can still be used. `gmaild connect-link --list` lists them.")


@routes.add("POST", "/v1/connect-links", "main token", body=LinkRequest, status=201)
async def add_connect_link(call: Call) -> ConnectLink:
    """Make a link with which someone can connect their mailbox, once."""
    asked, services = edits.checked(edits.in_seconds(call.body, "expires_in"), LinkRequest), call.services
    if services.config.connect is None:
        raise NotNow("links need a [connect] table in the config. docs/install.md shows how.")
    if address := asked.address and asked.address.lower():
        edits.row_for_link(services.registry, address, asked.tags)
    secret, expires_at = secrets.token_urlsafe(32), call.now + asked.expires_in
    link = Link(digest(secret), address, asked.tags, asked.return_url, expires_at)
    await services.db.write(links.add, link)
    call.audit("link.add", address or "anyone")
    return ConnectLink(link.id, f"{services.config.connect.url}/{secret}", to_datetime(expires_at))
