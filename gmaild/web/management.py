"""Endpoints about the daemon itself."""

from msgspec import Struct

from gmaild import __version__
from gmaild.web.health import Alive
from gmaild.web.routing import Call, Endpoints

routes = Endpoints()


class Identity(Struct):
    name: str
    read_only: bool
    version: str


@routes.add("GET", "/v1/whoami", "any key")
async def whoami(call: Call) -> Identity:
    """Say which key this is."""
    return Identity(call.access.name, not call.access.may_administer, __version__)


@routes.add("POST", "/v1/reload", "main token", audit="reload")
async def reload_config(call: Call) -> Alive:
    """Read the config file again, as SIGHUP does. Answers 422, and changes nothing, if the file is bad."""
    await call.services.reload()
    return Alive("ok")
