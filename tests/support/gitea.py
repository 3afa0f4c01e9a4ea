"""A real Gitea server on loopback, with a repository acme/desk."""

import os
import shutil
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp

from tests.support import require, until
from tests.support.process import free_port, launch

_SETTINGS = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$20
[cron.update_checker]
ENABLED = false
"""


@asynccontextmanager
async def gitea():
    """Gives a client that is signed in, the server's root, and its token."""
    program, port = require(shutil.which("gitea"), "gitea"), free_port()
    with tempfile.TemporaryDirectory(dir=os.environ.get("PYTEST_DEBUG_TEMPROOT")) as folder:
        (settings := Path(folder, "custom/conf/app.ini")).parent.mkdir(parents=True)
        settings.write_text(_SETTINGS.format(port=port))
        place = {"command": [program], "GITEA_WORK_DIR": folder, "HOME": folder}
        user = "--username acme --password trial-pass-1 --email acme@example.org --must-change-password=false"
        for line in (
            "migrate",
            f"admin user create {user}",
            "admin user generate-access-token -u acme --scopes all --raw",
        ):
            async with launch(*line.split(), **place) as step:
                assert await step.wait() == 0, step.output
        token = step.output.split()[-1]
        signed_in = {"headers": {"Authorization": f"Bearer {token}"}, "raise_for_status": True}
        async with (
            launch("web", "--quiet", **place),
            aiohttp.ClientSession(f"http://127.0.0.1:{port}", **signed_in) as client,
        ):

            async def made_the_repository():
                with suppress(aiohttp.ClientConnectionError):
                    return await client.post("/api/v1/user/repos", json={"name": "desk"})

            await until(made_the_repository, pause=0.1)
            yield client, f"http://127.0.0.1:{port}", token
