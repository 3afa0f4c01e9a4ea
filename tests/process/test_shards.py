"""Two shards become three while mail keeps coming: on Google's Pub/Sub emulator if it is there."""

import asyncio
import itertools
import signal
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from gmaild.config.schema import Shard
from gmaild.errors import GmaildError
from tests.support import mail, until
from tests.support.emulator import emulated_pubsub, find_emulator
from tests.support.files import with_files
from tests.support.process import daemon_process
from tests.support.world import SUBSCRIPTION, TOPIC


@asynccontextmanager
async def shards(world, count, provision):
    """Yields a function that merges their announcements."""
    urls, daemons = [], []

    async def announced():
        found = []
        for world.api_url in urls:
            found += await world.announced()
        return found

    async with AsyncExitStack() as stack:
        for index in range(count):
            world.google.provision(f"{TOPIC}-{index}", f"{SUBSCRIPTION}-{index}")
            if provision:
                await provision(f"{TOPIC}-{index}", f"{SUBSCRIPTION}-{index}")
            daemons.append(await stack.enter_async_context(daemon_process(world, "--shard", index)))
            urls.append(world.api_url)
            await world.until_live()
        yield announced
        for daemon in daemons:
            assert await daemon.wait(signal.SIGTERM) == 0


async def test_going_from_two_shards_to_three_loses_and_repeats_nothing(real_world):
    world, sent = real_world, []
    world.config |= {"shard": {"count": 2}, "store": {"path": "shard-{shard}.db"}}
    world.config["sync"]["poll_interval"] = "1h"  # so that only notifications can bring the mail
    boxes, receiver = [world.add(f"user{n}@acme.com") for n in range(12)], world.add_receiver(events=["message.added"])
    receiver.answer = lambda event: 503  # so that undelivered events must move too

    async def traffic():
        for box in itertools.cycle(boxes):
            sent.append(box.deliver(mail()))
            await asyncio.sleep(0.05)

    async with AsyncExitStack() as stack:
        provision = await stack.enter_async_context(emulated_pubsub(world)) if find_emulator() else None
        async with shards(world, 2, provision) as announced:
            flowing = asyncio.create_task(traffic())
            stack.callback(flowing.cancel)
            await until(lambda: receiver.attempts >= 24)
        before, backups = [box.watch.topic for box in boxes], [world.folder / "0.bak", world.folder / "1.bak"]
        for index, backup in enumerate(backups):
            await world.command("backup", backup, "--shard", index)
        world.config["shard"]["count"] = 3
        assert "Give one backup of every old shard" in await world.command("adopt", backups[0], "--shard", 2, expect=1)
        for index in (0, 1, 2, 2):
            await world.command("adopt", *backups, "--shard", index)
        receiver.answer = lambda event: 204
        async with shards(world, 3, provision) as announced:
            enough = len(sent) + 24
            await until(
                lambda: len(sent) >= enough and f"{TOPIC}-2" in {box.watch and box.watch.topic for box in boxes}
            )
            flowing.cancel()
            await until(lambda: len(receiver.events) >= len(sent))
            assert sorted(await announced()) == sorted(e["data"]["message"]["id"] for e in receiver.events) == sent
            await until(lambda: all(box.watch for box in boxes))
    moved = [box.watch.topic for box, topic in zip(boxes, before, strict=True) if box.watch.topic != topic]
    assert (set(moved), world.gmail.counts["stop"]) == ({f"{TOPIC}-2"}, len(moved))


async def test_a_database_of_another_layout_is_not_run_until_it_is_adopted(world):
    world.use_pull()
    await world.start()
    await world.stop()
    world.config["shard"] = {"count": 2}
    with pytest.raises(GmaildError, match="gmaild adopt"):
        await world.start()


@pytest.fixture
async def backup_before_two_shards(world):
    world.use_pull()
    for number in range(6):
        world.add(f"user{number}@acme.com")
    await world.start()
    await world.stop()
    await world.command("backup", world.folder / "single.db")
    world.config["shard"] = {"count": 2}
    return world.folder / "single.db"


async def test_adopt_refuses_a_shard_that_was_started_without_it(world, backup_before_two_shards, caplog):
    world.config["store"]["path"] = "shard-{shard}.db"
    await world.advance(60)
    await world.start()
    await world.stop()
    assert "starts afresh" in caplog.text
    assert "move it away" in await world.command("adopt", backup_before_two_shards, expect=1)
    (world.folder / "shard-0.db").unlink()
    assert "gave up 0 and kept 0" in await world.command("adopt", backup_before_two_shards)


async def test_two_shards_cannot_adopt_into_one_file_and_a_command_names_the_right_shard(
    world, backup_before_two_shards
):
    await world.command("adopt", backup_before_two_shards)
    assert "Put {shard} in" in await world.command("adopt", backup_before_two_shards, "--shard", 1, expect=1)
    elsewhere = next(box["address"] for box in world.config["mailbox"] if Shard(count=2).owner_of(box["address"]))
    assert "Try --shard 1" in await world.command("verify", elsewhere, expect=1)


async def test_shards_share_one_table_and_tickets_and_files_move_with_a_new_count(world, postgres, desk):
    world.use_pull()
    world.config |= {"database": [postgres.config()], "webhook": [desk.config()]}
    boxes = [world.add(f"user{number}@acme.com") for number in range(6)]
    await world.start()
    threads = [box.deliver(with_files({"a.txt": box.address.encode() + b" clause"})) for box in boxes]
    await world.advance(5)
    await world.stop()
    await world.command("backup", world.folder / "single.db")
    world.config |= {"shard": {"count": 2}, "store": {"path": "shard-{shard}.db"}}
    for box, thread in zip(boxes, threads, strict=True):
        box.deliver(mail(text="Again", To=box.address), thread_id=thread)
    found, rows = [], []
    for index in (0, 1):
        world.config["shard"]["index"] = index
        world.google.provision(f"{TOPIC}-{index}", f"{SUBSCRIPTION}-{index}")
        await world.command("adopt", world.folder / "single.db")
        found += [line.split()[3] for line in (await world.command("search", "clause")).splitlines()]
        await world.start()
        await world.stop()
        rows.append(len(await postgres.labels()))
    assert 6 < rows[0] < rows[1] == 12 and sorted(found) == threads
    assert list(desk.tickets.values()) == [["See the files.", "Again"]] * 6
