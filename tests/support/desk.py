"""A help desk with tickets and comments, which can ask for OAuth client credentials."""

from aiohttp import web
from aiohttp.test_utils import RawTestServer

TEXT = {"text": "{{ message.reply_text | trim }}"}


class Desk(RawTestServer):
    def __init__(self):
        super().__init__(self._receive)
        self.tickets, self.solved, self.requests, self.tokens = {}, set(), [], []
        self.reply = lambda number: {"padding": "x" * 200_000, "ticket": {"id": number}}
        self.status = None
        self.refuse = lambda request: None
        self.takes_anything = False

    @property
    def root(self):
        return f"http://127.0.0.1:{self.port}"

    def config(self, **more):
        first = {"name": "desk", "url": f"{self.root}/tickets", "body": TEXT, "include": ["reply_text"]}
        followup = {"method": "PUT", "url": self.root + "/tickets/{{ remembered }}", "body": TEXT}
        return first | {"remember": "{{ response.ticket.id }}", "followup": followup} | more

    async def _receive(self, request):
        if request.path in ("/token", "/oauth/tokens"):
            if (await request.post())["client_secret"] != "the-desks-secret":
                return web.json_response({"error": "invalid_client"}, status=401)
            self.tokens.append(f"token-{len(self.tokens)}")
            return web.json_response({"access_token": self.tokens[-1], "expires_in": 1800})
        if self.status or (self.tokens and request.headers.get("Authorization") != f"Bearer {self.tokens[-1]}"):
            return web.Response(status=self.status or 401)
        if (refusal := self.refuse(request)) is not None:
            return refusal
        body = await request.json()
        self.requests.append((request.raw_path, body, request.headers))
        if self.takes_anything:
            return web.json_response({"id": 1, "key": 1, "number": 1, "ticket": {"id": 1}})
        if request.method == "POST":
            self.tickets[number := len(self.tickets) + 1] = [body.get("text")]
            return web.json_response(self.reply(number), status=201)
        if (number := int(request.path.rpartition("/")[2])) in self.solved:
            return web.Response(status=404)
        self.tickets[number].append(body["text"])
        return web.json_response({})
