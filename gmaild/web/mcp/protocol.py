"""POST /mcp: JSON-RPC over Streamable HTTP, in the revision of 2026-07-28 and in those that open with a handshake."""

import base64
import inspect
import re
from contextlib import suppress
from functools import cache
from typing import Any, get_type_hints

import msgspec
from aiohttp import web
from msgspec import UNSET, Struct, UnsetType

from gmaild import __version__
from gmaild.errors import GmaildError
from gmaild.google.quota import OverBudget
from gmaild.web.errors import HttpError, NoSuchMailbox
from gmaild.web.mcp import tools
from gmaild.web.routing import Call, Endpoints, Json, json_response, read_body

STATELESS, WITH_HANDSHAKE = "2026-07-28", ("2025-11-25", "2025-06-18", "2025-03-26")
NOT_JSON, INVALID_REQUEST, NO_SUCH_METHOD, INVALID_PARAMS = -32700, -32600, -32601, -32602
LARGEST_BATCH = 10
HEADER_MISMATCH, UNKNOWN_VERSION = -32020, -32022
_META = "io.modelcontextprotocol/"
_SERVER = {"name": "gmaild", "version": __version__}
_ABOUT = {
    "capabilities": {"tools": {}},
    "instructions": f"Read-only access to a team's Gmail. Begin with search_mail. {tools.NOTICE}",
}
_CACHEABLE = {"ttlMs": 3_600_000, "cacheScope": "private"}
_TOOLS = {tool.__name__: tool for tool in tools.TOOLS}

routes = Endpoints()


class RpcRequest(Struct):
    jsonrpc: str
    method: str
    params: Json = {}
    id: int | str | UnsetType = UNSET


class _Failure(Exception):
    def __init__(self, status: int, code: int, message: str, **data: object) -> None:
        self.status = status
        self._error = {"code": code, "message": message} | ({"data": data} if data else {})

    def reply_to(self, request_id: int | str | None) -> Json:
        return {"jsonrpc": "2.0", "id": request_id, "error": self._error}


@routes.add("POST", "/mcp", "any key", body=RpcRequest, reply=Json | list[Json], reads_own_body=True)
async def call_mcp(call: Call) -> web.Response:
    """The Model Context Protocol, with tools that search, read and wait for mail."""
    _require_own_origin(call.request)
    try:
        body = msgspec.json.decode(await read_body(call.request))
    except (ValueError, RecursionError):
        return json_response(_Failure(400, NOT_JSON, "Parse error").reply_to(None), 400)
    if isinstance(body, list) and 0 < len(body) <= LARGEST_BATCH:  # which only 2025-03-26 has
        replies = [reply for one in body if (reply := (await _reply_to(call, one))[1])]
        return json_response(replies) if replies else web.Response(status=202)
    status, reply = await _reply_to(call, body)
    return json_response(reply, status) if reply else web.Response(status=status)


def _require_own_origin(request: web.Request) -> None:
    """A page can make its own name lead here, so only an origin that is an address proves anything."""
    if origin := request.headers.get("Origin"):
        is_address = re.fullmatch(r"(?:localhost|[\d.]+|\[[\da-f:]+\])(?::\d+)?", request.host.lower())
        if not is_address or origin.partition("://")[2].lower() != request.host.lower():
            raise HttpError(403, "a page of another origin may not call this.")


async def _reply_to(call: Call, body: object) -> tuple[int, Json | None]:
    try:
        asked = msgspec.convert(body, RpcRequest)
    except msgspec.ValidationError as error:
        return 400, _Failure(400, INVALID_REQUEST, f"Invalid request: {error}").reply_to(None)
    if asked.id is UNSET:
        return 202, None
    try:
        is_stateless = _is_stateless(call.request, asked)
        result = await _answer(call, asked, is_stateless)
    except _Failure as failure:
        return failure.status, failure.reply_to(asked.id)
    if is_stateless:
        result |= {"resultType": "complete", "_meta": {f"{_META}serverInfo": _SERVER}}
    return 200, {"jsonrpc": "2.0", "id": asked.id, "result": result}


def _is_stateless(request: web.Request, asked: RpcRequest) -> bool:
    meta, in_header = asked.params.get("_meta"), request.headers.get("MCP-Protocol-Version")
    version = meta.get(f"{_META}protocolVersion") if isinstance(meta, dict) else None
    if version is None and (in_header in (None, *WITH_HANDSHAKE) or asked.method == "initialize"):
        return False
    repeated = {"MCP-Protocol-Version": version or in_header, "Mcp-Method": asked.method}
    repeated |= {"Mcp-Name": asked.params.get("name")} if asked.method == "tools/call" else {}
    differing = [name for name, value in repeated.items() if _header(request, name) != value]
    if (version or in_header) != STATELESS and "MCP-Protocol-Version" not in differing:
        supported = [STATELESS, *WITH_HANDSHAKE]
        raise _Failure(400, UNKNOWN_VERSION, "Unsupported protocol version", supported=supported, requested=in_header)
    if differing:
        raise _Failure(400, HEADER_MISMATCH, f"The header {differing[0]} is missing, or does not match the body")
    for name in ("protocolVersion", "clientCapabilities"):
        if not isinstance(meta, dict) or meta.get(_META + name) is None:
            raise _Failure(400, INVALID_PARAMS, f"params._meta lacks {_META}{name}")
    return True


def _header(request: web.Request, name: str) -> str | None:
    value = request.headers.get(name)
    with suppress(ValueError):
        if value and (wrapped := re.fullmatch(r"=\?base64\?(.*)\?=", value)):
            return base64.b64decode(wrapped[1]).decode()
    return value


async def _answer(call: Call, asked: RpcRequest, is_stateless: bool) -> Json:
    match asked.method, is_stateless:
        case "initialize", False:
            wanted = asked.params.get("protocolVersion")
            return _ABOUT | {
                "protocolVersion": wanted if wanted in WITH_HANDSHAKE else WITH_HANDSHAKE[0],
                "serverInfo": _SERVER,
            }
        case "ping", False:
            return {}
        case "server/discover", True:
            return {**_ABOUT, **_CACHEABLE, "supportedVersions": [STATELESS, *WITH_HANDSHAKE]}
        case "tools/list", _:
            return {"tools": _described_tools(), **(_CACHEABLE if is_stateless else {})}
        case "tools/call", _:
            return await _call_tool(call, asked.params)
    # To a client with a handshake, 404 would mean that its session has ended.
    raise _Failure(404 if is_stateless else 200, NO_SUCH_METHOD, "Method not found")


async def _call_tool(call: Call, params: Json) -> Json:
    if not (tool := _TOOLS.get(str(params.get("name")))):
        raise _Failure(200, INVALID_PARAMS, f"There is no such tool. There are: {', '.join(_TOOLS)}")
    try:
        given = params.get("arguments") or {}
        given = (
            {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given
        )
        result = await tool(call, msgspec.convert(given, _arguments_of(tool), strict=False))
    except msgspec.ValidationError as error:
        names = ", ".join(_arguments_of(tool).__struct_fields__) or "no arguments"
        return _mistake(f"{str(error).replace('$.', '')}. {tool.__name__} takes: {names}.")
    except OverBudget:
        return _mistake("This needs Gmail, and the mailbox's quota is spent. Try again in a minute.")
    except NoSuchMailbox as error:
        return _mistake(f"there is no mailbox {error.address!r}. list_mailboxes lists them.")
    except (HttpError, GmaildError) as error:
        return _mistake(str(error))
    encoded = msgspec.json.encode(result)
    return {"content": [{"type": "text", "text": encoded.decode()}], "structuredContent": msgspec.Raw(encoded)}


def _mistake(how_to_mend: str) -> Json:
    return {"content": [{"type": "text", "text": how_to_mend}], "isError": True}


@cache
def _arguments_of(tool: Any) -> Any:
    return get_type_hints(tool)["asked"]


@cache
def _described_tools() -> list[Json]:
    return [
        {
            "name": name,
            "description": " ".join((inspect.getdoc(tool) or "").split()),
            "inputSchema": next(iter(msgspec.json.schema_components([_arguments_of(tool)])[1].values())),
            "annotations": {"readOnlyHint": True, "destructiveHint": False, "openWorldHint": False},
        }
        for name, tool in _TOOLS.items()
    ]
