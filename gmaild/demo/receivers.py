"""What the demo's company sends its mail to: a help desk, a chat channel, bookkeeping and a program of its own."""

from aiohttp import web

from gmaild.runtime.terminal import printable

_REPLIES = {422: "KeyError: 'customer_id'", 503: "upstream connect error"}


class Receivers:
    """The help desk answers as Zendesk does."""

    def __init__(self) -> None:
        self.program_status = 204
        self._tickets = 0
        self._uploads: list[str] = []

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/program", self._run_program),
            web.post("/books", self._book),
            web.post("/chat", self._post),
            web.post("/desk/api/v2/uploads", self._upload),
            web.post("/desk/api/v2/tickets", self._open_ticket),
            web.put("/desk/api/v2/tickets/{number}", self._add_comment),
            web.get("/desk/api/v2/tickets{rest:.*}", self._find_nothing),
        ]

    async def _run_program(self, request: web.Request) -> web.Response:
        return web.Response(status=self.program_status, text=_REPLIES.get(self.program_status))

    async def _book(self, request: web.Request) -> web.Response:
        for file in (await request.json())["data"].get("message", {}).get("attachments", ()):
            _say("Bookkeeping", f"{file['save_as']} reads: {file.get('text')}")
        return web.Response(status=204)

    async def _post(self, request: web.Request) -> web.Response:
        _say("The chat", f"no one has answered: {(await request.json())['text']}")
        return web.Response(text="ok")

    async def _upload(self, request: web.Request) -> web.Response:
        self._uploads.append(request.query["filename"])
        return web.json_response({"upload": {"token": str(len(self._uploads) - 1)}}, status=201)

    async def _open_ticket(self, request: web.Request) -> web.Response:
        ticket = (await request.json())["ticket"]
        self._tickets += 1
        files = "".join(f", with {self._uploads[int(token)]}" for token in ticket["comment"]["uploads"])
        _say("The help desk", f"ticket {self._tickets} is opened{files}: {ticket['subject']}")
        return web.json_response({"ticket": {"id": self._tickets}}, status=201)

    async def _add_comment(self, request: web.Request) -> web.Response:
        _, text, *_ = (await request.json())["ticket"]["comment"]["body"].split("\n\n")
        _say("The help desk", f"ticket {request.match_info['number']} has a new comment: {text}")
        return web.json_response({})

    async def _find_nothing(self, request: web.Request) -> web.Response:
        return web.json_response({"tickets": [], "comments": []})


def _say(who: str, text: str) -> None:
    print(f"          {who} says: {printable(text, 100)}", flush=True)
