"""Behind a proxy, under a monitor, with few files, and after the loss of the machine."""

import asyncio
import json
import os
import re
import shutil
import signal
import sqlite3
import ssl
import subprocess
import sys
import tomllib
from collections import defaultdict
from contextlib import AsyncExitStack, closing

import pytest
import trustme

from gmaild.runtime.clock import Clock
from tests.support import ROOT, mail, require, until
from tests.support.process import COMMAND, daemon_process, free_port, launch
from tests.support.receiver import SECRET
from tests.support.world import TOKEN, World


async def test_every_call_goes_through_a_real_proxy_to_a_private_ca(tmp_path):
    program, port = require(shutil.which("tinyproxy"), "tinyproxy"), free_port()
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "proxy.conf").write_text(f"Port {port}\nListen 127.0.0.1\nBasicAuth pat hunter2\n")
    async with (
        World(tmp_path, Clock(), tls=tls) as world,
        launch("-d", "-c", tmp_path / "proxy.conf", command=[program]) as proxy,
    ):
        await proxy.line("Accepting connections")
        world.use_pull()
        box, receiver = world.add(), world.add_receiver()
        network = world.config["network"] = {"no_proxy": []}
        for password, fault in (("wrong", "proxy"), ("hunter2", "certificate")):
            network["proxy"] = f"http://pat:{password}@127.0.0.1:{port}"
            said = await world.command("doctor", expect=1)
            assert (f"the {fault}" in said, "hunter2" in said) == (True, False), said
        network["ca_file"] = "ca.pem"
        async with daemon_process(world):
            await world.until_live()
            box.deliver(mail("through"))
            assert await until(lambda: receiver.subjects) == ["through"]
            proxy.process.kill()
            assert (await world.post("/v1/destinations/helpdesk/test"))["error"]


async def test_the_api_speaks_tls_and_takes_a_renewed_certificate_at_a_reload(world):
    world.config["api"] |= {"certificate_file": "api.pem", "key_file": "api.pem"}
    for begin in (world.start, world.reload):
        authority, trusting = trustme.CA(), ssl.create_default_context()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(world.folder / "api.pem")
        authority.configure_trust(trusting)
        await begin()
        async with world.http.get(f"{world.api_url}/healthz", ssl=trusting) as reply:
            assert (reply.status, reply.url.scheme) == (200, "https")


async def test_status_exits_as_a_monitoring_plugin_does(world):
    box, receiver = world.add(), world.add_receiver()
    await world.start()
    await world.command("status", "--check")
    receiver.answer = lambda event: 500
    box.deliver(mail())
    await world.advance(5)
    await world.command("status", "--check")
    await world.advance(60)
    await world.command("status", "--check", expect=1)
    await world.stop()
    await world.command("status", "--check", expect=2)
    assert json.loads(await world.command("status", "--json"))["running"] is False


async def test_hangups_during_start_up_and_a_burst_with_few_files_do_no_harm(real_world):
    boxes = [real_world.add_user(f"user{number}@acme.com") for number in range(300)]
    limited = ["sh", "-c", 'ulimit -n 256; exec "$@"', "sh", *COMMAND]
    async with launch("run", "--config", real_world.write_config(), command=limited) as daemon:
        await until((real_world.folder / "gmaild.db").exists, pause=0.001)
        daemon.process.send_signal(signal.SIGHUP)
        real_world.api_url = re.search(r"http://[\d.:]+", await daemon.line("is running"))[0]
        await real_world.until_live()
        real_world.gmail.latency, sent = 0.05, {box.deliver(mail()) for box in boxes for _ in range(2)}

        async def has_all():
            return set(await real_world.announced()) == sent

        await until(has_all, pause=0.2)
        assert (await daemon.wait(signal.SIGTERM), daemon.output.count("WARNING")) == (0, 1), daemon.output
        assert "may open only 256 files" in daemon.output


async def test_a_standby_restored_by_litestream_misses_no_mail_and_repeats_only_under_the_same_ids(real_world):
    world, program = real_world, require(shutil.which("litestream"), "litestream")
    boxes, receiver = [world.add(f"user{number}@acme.com") for number in range(5)], world.add_receiver()
    database, replica, sent = world.folder / "gmaild.db", f"file://{world.folder}/replica", set()

    async def restore(to):
        async with launch("restore", "-o", to, replica, command=[program]) as restoring:
            return await restoring.wait() == 0

    def ids_by_message():
        found = defaultdict(set)
        for event in receiver.events:
            found[event["data"]["message"]["id"]].add(event["id"])
        return found

    async with daemon_process(world) as daemon:
        await world.until_live()
        async with launch("replicate", database, replica, command=[program]):
            await until(lambda: restore(world.folder / "trial.db"), pause=0.2)
            while len(receiver.accepted) < 200:
                sent |= {box.deliver(mail()) for box in boxes}
                await asyncio.sleep(0.05)
            assert (await world.get("/v1/health"))["status"] == "ok"
            sent |= {box.deliver(mail()) for box in boxes}
            daemon.process.kill()
    for file in [*world.folder.glob("gmaild.db*")]:
        file.unlink()
    assert await restore(database)
    async with daemon_process(world):

        async def has_all():
            return set(await world.announced()) == sent == ids_by_message().keys()

        await until(has_all, pause=0.2)
    assert {len(ids) for ids in ids_by_message().values()} == {1}


@pytest.mark.starts_now
async def test_the_recipes_run_as_written(world):
    text, port = (ROOT / "docs/recipes.md").read_text(), str(free_port())
    text = text.replace("9000", port).replace("acme.example", "acme.com")
    receiver, consumer = re.findall(r"(?s)```python\n(.+?)```", text)
    [desk], [crm] = (tomllib.loads(block)["webhook"] for block in re.findall(r"(?s)```toml\n(.+?)```", text)[:2])
    (world.folder / "secrets").mkdir()
    (world.folder / "secrets/hook").write_text(SECRET)
    box, world.config["webhook"] = world.add(), [desk, crm]
    await world.start()
    python = ["env", "-C", world.folder, sys.executable, "-u", "-c"]
    async with launch(receiver, command=python) as running:
        await running.line("Running on")
        for word in ("first", "second"):
            box.deliver(mail(text=f"{word}\n\nOn 1 May 2026, Pat <p@a.example> wrote:\n> Shall we?"))
            await world.advance(5)
            assert (await running.line("evt_")).endswith(f"'{word}'")
            async with launch(consumer, command=python, GMAILD_URL=world.api_url, GMAILD_TOKEN=TOKEN) as consuming:
                assert (await consuming.line("evt_")).endswith(f"'{word}'")
                await until((world.folder / "position").exists)


async def test_a_socks_proxy_is_refused_by_name_and_no_proxy_may_give_a_port(world, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    world.config["network"] = {"no_proxy": [world.google.url.removeprefix("http://")]}
    box = world.add()
    world.add_receiver(url="http://127.0.0.1:2/hook")
    await world.start()
    box.deliver(mail())
    await world.advance(5)
    assert "SOCKS" in (await world.destination())["error"]


async def test_the_documented_restore_leaves_a_sound_replica(real_world):
    world, program = real_world, require(shutil.which("litestream"), "litestream")
    box, database, replica = world.add(), world.folder / "gmaild.db", f"file://{world.folder}/replica"
    unit = (ROOT / "systemd/gmaild-litestream.service").read_text()
    assert "PartOf=gmaild.service" in unit and "WantedBy=gmaild.service" in unit  # which `start` and `stop` imitate
    units = AsyncExitStack()

    async def start():
        daemon = await units.enter_async_context(daemon_process(world))
        units.push_async_callback(daemon.wait, signal.SIGTERM)
        litestream = await units.enter_async_context(launch("replicate", database, replica, command=[program]))
        units.push_async_callback(litestream.wait, signal.SIGTERM)
        await world.until_live()

    async def replica_has_all_mail():
        (copy := world.folder / "copy.db").unlink(missing_ok=True)
        async with launch("restore", "-o", copy, replica, command=[program]) as restoring:
            if await restoring.wait() != 0:
                return False
        with closing(sqlite3.connect(copy)) as sql:
            assert sql.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            return {row[0] for row in sql.execute("SELECT id FROM messages")} == box.messages.keys()

    async with units:
        await start()
        await world.command("backup", world.folder / "backup.db")
        for _ in range(40):
            box.deliver(mail(text=os.urandom(4000).hex()))
        await until(replica_has_all_mail, pause=0.3)
        steps = re.search(r"(?s)## Restore\n\n```sh\n(.+?)```", (ROOT / "docs/operations.md").read_text())[1]
        for step in steps.replace("sudo ", "").splitlines():
            if step.startswith("systemctl"):
                await {"systemctl stop gmaild": units.aclose, "systemctl start gmaild": start}[step]()
            else:
                step = step.replace("/srv/backups/gmaild.db", "backup.db").replace("/var/lib/gmaild/", "")
                subprocess.run(step.replace("-o gmaild -g gmaild", "").split(), cwd=world.folder, check=True)
        box.deliver(mail())
        await until(replica_has_all_mail, pause=0.3)
