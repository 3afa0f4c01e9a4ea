"""The route that makes a connect link. gmaild/connect/ serves it."""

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
    url: str
    expires_at: datetime


@routes.add("POST", "/v1/connect-links", "main token", body=LinkRequest, status=201)
async def add_connect_link(call: Call) -> ConnectLink:
    """Make a link with which someone can connect their mailbox, once."""
    seconds = {"expires_in": f"{life}s"} if type(life := call.body.get("expires_in")) is int else {}
    asked, services = edits.checked(call.body | seconds, LinkRequest), call.services
    if services.config.connect is None:
        raise NotNow("links need a [connect] table in the config. docs/install.md shows how.")
    if address := asked.address and asked.address.lower():
        edits.row_for_link(services.registry, address, asked.tags)
    secret, expires_at = secrets.token_urlsafe(32), call.now + asked.expires_in
    await services.db.write(links.add, Link(digest(secret), address, asked.tags, asked.return_url, expires_at))
    call.audit("link.add", address or "anyone")
    return ConnectLink(f"{services.config.connect.url}/{secret}", to_datetime(expires_at))
