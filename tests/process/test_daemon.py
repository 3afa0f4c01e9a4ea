"""`gmaild run` as systemd runs it: signals, readiness, logs and sudden death."""

import asyncio
import json
import random
import signal
import socket

from tests.support import mail, until
from tests.support.process import daemon_process, launch
from tests.support.receiver import SECRET
from tests.support.world import TOKEN, labels_in_gmail


async def test_after_kills_at_any_instant_each_message_is_announced_once_and_delivered(real_world):
    world, chance = real_world, random.Random(3)
    boxes, receiver = [world.add(f"user{n}@acme.com") for n in range(4)], world.add_receiver()
    async with daemon_process(world):
        await world.until_live()
    for _ in range(6):
        for box in boxes:
            ids = [box.deliver(mail()) for _ in range(10)]
            box.relabel(ids[0], add=["STARRED"])
        calls = world.gmail.counts["get"] + chance.randrange(1, 40)
        async with daemon_process(world) as daemon:
            await until(lambda: world.gmail.counts["get"] >= calls, pause=0.0005)  # noqa: B023
            await daemon.wait(signal.SIGKILL)
    sent = sorted(key for box in boxes for key in box.messages)
    async with daemon_process(world):
        await until(lambda: {event["data"]["message"]["id"] for event in receiver.events} == set(sent))
        assert sorted(await world.announced()) == sent
        assert [await world.stored(box) for box in boxes] == [labels_in_gmail(box) for box in boxes]
        assert {event["id"] for event in receiver.events} == {event["id"] for event in await world.events()}


async def test_systemd_is_told_of_readiness_health_reload_and_stop(real_world):
    world, loop, box = real_world, asyncio.get_running_loop(), real_world.add()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.setblocking(False)

        async def told(text):
            while text not in (await loop.sock_recv(systemd, 1000)).decode():
                pass

        address = "@" + systemd.getsockname()[1:].decode()
        async with daemon_process(world, NOTIFY_SOCKET=address, WATCHDOG_USEC="300000") as daemon:
            await told("READY=1")
            await told("WATCHDOG=1\nSTATUS=1 live")
            world.add("sales@acme.com"), world.write_config()
            daemon.process.send_signal(signal.SIGHUP)
            await told("RELOADING=1")
            await told("STATUS=2 live")
            world.gmail.before_reply = lambda call: asyncio.Event().wait()
            calls, _ = world.gmail.counts["history"], box.deliver(mail())
            await until(lambda: world.gmail.counts["history"] > calls)
            async with world.request("/v1/events/stream"):  # neither this nor the call that hangs holds up the stop
                status, _ = await asyncio.gather(daemon.wait(signal.SIGTERM), told("STOPPING=1"))
    assert (status, world.gmail.counts["stop"]) == (0, 0)


async def test_a_second_daemon_on_the_same_database_is_refused(real_world):
    async with daemon_process(real_world), launch("run", "--config", real_world.path) as second:
        assert (await second.wait(), "another gmaild is using" in second.output) == (1, True)


async def test_even_debug_logs_are_json_and_hold_no_mail_and_no_secret(real_world):
    world = real_world
    world.config["log"] = {"format": "json", "level": "debug"}
    box, receiver = world.add(), world.add_receiver(headers={"Authorization": "hunter2"})
    receiver.config["url"] += "?key=hunter2"
    receiver.answer = lambda event: 500
    async with daemon_process(world) as daemon:
        await world.until_live()
        box.deliver(mail("zeppelin", "zeppelin", "zeppelin@example.org"))
        await daemon.line("the receiver answered 500")
        await world.get("/v1/search", q="(zeppelin", expect=400)
        await daemon.wait(signal.SIGTERM)
    assert {json.loads(line)["level"] for line in daemon.output.splitlines()} == {"debug", "info", "warning"}
    assert [word for word in ("zeppelin", "hunter2", "ya29.", TOKEN, SECRET[6:]) if word in daemon.output] == []
