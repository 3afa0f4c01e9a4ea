"""Pull and push through Google's own emulator."""

import pytest
from aiohttp import web

from tests.support import mail, until
from tests.support.emulator import emulated_pubsub, find_emulator
from tests.support.world import PUSH_ACCOUNT, PUSH_URL, SUBSCRIPTION, TOPIC, World

pytestmark = pytest.mark.skipif(not find_emulator(), reason="gcloud's Pub/Sub emulator is not installed")


@pytest.mark.parametrize("mode", ["pull", "push"])
async def test_a_notification_through_the_emulator_brings_the_mail(tmp_path, mode):
    async def sign_and_forward(request):  # the emulator sends no token of its own
        headers = {"Authorization": f"Bearer {world.google.oauth.id_token(PUSH_ACCOUNT, PUSH_URL)}"}
        async with world.http.post(world.push_url, data=await request.read(), headers=headers) as response:
            return web.Response(status=response.status)

    world = World(tmp_path)
    world.google.app.router.add_post("/proxy", sign_and_forward)
    async with world, emulated_pubsub(world) as provision:
        if mode == "pull":
            world.use_pull()
        await provision(
            TOPIC, SUBSCRIPTION, pushConfig={"pushEndpoint": f"{world.google.url}/proxy"} if mode == "push" else {}
        )
        box = world.add()
        await world.start()
        new = box.deliver(mail())
        assert await until(world.announced) == [new]  # the clock stands still, so no poll found it
        await world.stop()
