"""Google's own Pub/Sub emulator, which comes with gcloud."""

import asyncio
import base64
import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

from tests.support.process import free_port, launch


def find_emulator():
    gcloud = shutil.which("gcloud")
    found = gcloud and Path(gcloud).resolve().parents[1] / "platform/pubsub-emulator/bin/cloud-pubsub-emulator"
    return found if found and found.exists() and shutil.which("java") else None


@asynccontextmanager
async def emulated_pubsub(world):
    """Takes the place of the simulator's Pub/Sub. Yields a function that makes a topic and its subscription."""
    port, publishing = free_port(), set()
    root = f"http://127.0.0.1:{port}"

    async def call(method, name, body):
        async with world.http.request(method, f"{root}/v1/{name}", json=body) as response:
            assert response.status in (200, 409), await response.text()

    async def provision(topic, subscription, **settings):
        await call("PUT", topic, {})
        await call("PUT", subscription, {"topic": topic, **settings})

    def forward(topic, data, extras=None):
        body = {"messages": [{"data": base64.b64encode(data).decode()}]}
        publishing.add(asyncio.create_task(call("POST", f"{topic}:publish", body)))

    jar = next((find_emulator().parents[1] / "lib").glob("*.jar"))  # its script would outlive a kill
    async with launch("--host=127.0.0.1", f"--port={port}", command=["java", "-jar", os.fspath(jar)]) as emulator:
        await emulator.line("Server started")
        draining = asyncio.create_task(emulator.process.stdout.read())
        world.config["google"]["endpoints"]["pubsub"], world.pubsub.publish = root, forward
        yield provision
        await asyncio.gather(*publishing)
        draining.cancel()
