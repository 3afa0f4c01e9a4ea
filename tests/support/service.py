"""A service that records each request, and leaves the reply to a function."""

from typing import Any, NamedTuple

from aiohttp import web
from aiohttp.test_utils import RawTestServer


class Received(NamedTuple):
    method: str
    path: str
    body: Any
    query: dict
    headers: dict


class Service(RawTestServer):
    def __init__(self):
        super().__init__(self._receive)
        self.received = []
        self.answer = lambda request: (201, {"id": len(self.received)})
        self.loses_reply = lambda request: False

    @property
    def root(self):
        return f"http://127.0.0.1:{self.port}"

    async def _receive(self, request):
        request = request.clone(client_max_size=100 << 20)
        if request.content_type == "application/json":
            body = await request.json()
        elif request.content_type in ("multipart/form-data", "application/x-www-form-urlencoded"):
            fields = (await request.post()).items()
            body = {name: one if isinstance(one, str) else (one.filename, _read(one.file)) for name, one in fields}
        else:
            body = await request.read()
        self.received.append(received := Received(request.method, request.path, body, request.query, request.headers))
        answered = self.answer(received)
        status, reply, *headers = answered if isinstance(answered, tuple) else await answered
        if self.loses_reply(received):
            return web.Response(status=504)
        return web.json_response(reply, status=status, headers=dict(*headers))


def _read(file):
    with file:
        return file.read()
