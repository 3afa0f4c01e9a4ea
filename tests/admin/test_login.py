"""`gmaild login`, as its own process, since it reads the terminal."""

import json
import os

import pytest

from tests.support import mail
from tests.support.process import launch

ADDRESS = "someone@gmail.com"


async def log_in(world, answer):
    client = world.write_json("client.json", world.google.oauth.desktop_client())
    async with launch("login", ADDRESS, "--client", client, "--config", world.write_config()) as login:
        async with world.http.get(await login.line("/consent"), allow_redirects=False) as consent:
            await answer(login, consent.headers["Location"])
        return await login.wait(), login.output


async def paste(login, address):
    login.type(address)


@pytest.mark.parametrize("has_browser", [True, False])
async def test_a_login_writes_a_private_file_that_the_running_daemon_picks_up(world, has_browser):
    async def follow(login, address):
        async with world.http.get(address.replace("state=", "state=x")) as forged:
            assert forged.status == 400
        await world.http.get(address)

    box, file = world.add_user(ADDRESS), world.folder / f"{ADDRESS}.json"
    await world.start()
    world.write_json(file.name, json.loads(file.read_text()) | {"refresh_token": "expired"})
    box.is_revoked, new = True, box.deliver(mail())
    await world.advance(5)
    assert (await world.status(box))["state"] == "failed"
    status, output = await log_in(world, follow if has_browser else paste)
    await world.settle()
    assert (status, "picked it up" in output, file.stat().st_mode & 0o777) == (0, True, 0o600)
    assert await world.announced() == [new]


async def test_consent_by_another_account_is_refused_and_saves_nothing(world):
    world.add(ADDRESS, credentials_file="login.json")
    world.google.oauth.consents_as = world.google.mailbox("other@gmail.com").address
    status, output = await log_in(world, paste)
    assert (status, "that was other@gmail.com" in output, (world.folder / "login.json").exists()) == (1, True, False)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a file for another user")
async def test_under_sudo_the_login_and_its_new_folders_go_to_the_service(world):
    state = world.folder / "state"
    state.mkdir()
    os.chown(state, 12345, 12345)
    world.add(ADDRESS, credentials_file="state/logins/personal/someone.json")
    assert (await log_in(world, paste))[0] == 0
    assert [path.stat().st_uid for path in state.rglob("*")] == [12345] * 3
