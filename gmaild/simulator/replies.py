"""Google's replies, in its shapes and with its wording."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import msgspec
from aiohttp import web

Json = dict[str, Any]
_CHUNK = 64 << 10
_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Refusal(Exception):
    def __init__(self, code: int, reason: str, message: str, status: str | None = None) -> None:
        self.code = code
        errors = [{"message": message, "domain": "global", "reason": reason}]
        self.body: Json = {
            "error": {"code": code, "message": message, "errors": errors, "status": status or _STATUS_NAMES[code]}
        }


class TokenRefusal(Refusal):
    def __init__(self, code: int, error: str, description: str) -> None:
        self.code, self.body = code, {"error": error, "error_description": description}


def not_found() -> Refusal:
    return Refusal(404, "notFound", "Requested entity was not found.")


def backend_error() -> Refusal:
    return Refusal(500, "backendError", "Backend Error")


def precondition_failed(message: str = "Precondition check failed.") -> Refusal:
    return Refusal(400, "failedPrecondition", message, "FAILED_PRECONDITION")


def too_concurrent() -> Refusal:
    return Refusal(429, "rateLimitExceeded", "Too many concurrent requests for user.")


def over_quota() -> Refusal:
    limit = "quota metric 'Total Query Cost' and limit 'Units per minute per user'"
    return Refusal(403, "rateLimitExceeded", f"Quota exceeded for {limit} of service 'gmail.googleapis.com'.")


def invalid(message: str) -> Refusal:
    return Refusal(400, "invalidArgument", message)


def without_empty(body: Json) -> Json:
    """Google leaves out empty lists and absent values."""
    return {key: value for key, value in body.items() if value is not None and value != []}


def json_reply(body: Json | None, status: int = 200) -> web.Response:
    if body is None:
        return web.Response(status=204)
    is_large = len(body.get("raw", "")) > _CHUNK
    content = _in_chunks(body) if is_large else msgspec.json.encode(body)
    return web.Response(body=content, status=status, content_type="application/json")


async def _in_chunks(message: Json) -> AsyncIterator[bytes]:
    """Encoding many large messages whole would stall every other reply."""
    raw = message.pop("raw")
    yield msgspec.json.encode(message).removesuffix(b"}") + b',"raw":"'
    for start in range(0, len(raw), _CHUNK):
        yield raw[start : start + _CHUNK].encode()
        await asyncio.sleep(0)  # a write gives way only once the socket is full
    yield b'"}'


@web.middleware
async def refusals(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        return json_reply(refusal.body, refusal.code)
