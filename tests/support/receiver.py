"""A webhook receiver that records what it accepted."""

import asyncio
import json

from aiohttp import web

SECRET = "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LTEyMzQ="


class Receiver:
    def __init__(self, name, url):
        self.config = {"name": name, "url": url, "secret": SECRET}
        self.answer = lambda event: 204  # a status, or a whole response
        self.attempts = 0
        self.accepted = []

    @property
    def events(self):
        return [json.loads(body) for body, _ in self.accepted]

    @property
    def subjects(self):
        return [event["data"]["message"]["subject"] for event in self.events]

    def hold_replies(self):
        """Until the event that this returns is set."""
        released = asyncio.Event()

        async def reply():
            await released.wait()
            return web.Response(status=204)

        self.answer = lambda event: reply
        return released

    async def receive(self, request):
        self.attempts += 1
        body = await request.read()
        answer = self.answer(json.loads(body))
        response = web.Response(status=answer) if isinstance(answer, int) else await answer()
        if response.status < 300:
            self.accepted.append((body, dict(request.headers)))
        return response
