"""Many mailboxes, large mail, and a large store."""

import asyncio
import base64
import itertools
import os
import random
import time
from functools import cache, partial

import msgspec
import zstandard

from gmaild.mail.packing import Fetched, pack
from gmaild.mail.parse import VERSION, parse
from gmaild.runtime.clock import DAY, Clock
from gmaild.store import meta
from gmaild.store.open_database import open_database
from gmaild.store.sync import mailboxes
from gmaild.store.transaction import MailboxRef
from gmaild.sync import effects
from tests.benchmarks import corpus
from tests.benchmarks.rig import MAIL, gmaild, percentile, push_stale, stage, timing, warm_burst
from tests.support import until

STORED = 1_000_000


async def _burst_of(count):
    async with stage(count) as world, gmaild(world) as subject:
        return await warm_burst(world, subject)


async def fleet():
    few, many = await _burst_of(300), await _burst_of(5000)
    return many | {"CPU, 5,000 / 300 mailboxes": many["CPU ms/message"] / few["CPU ms/message"]}


async def large_mail():
    return await _large_mail_at_once(count=50, attached_bytes=19_400_000)  # 25 MB as mail


async def all_staff():
    return await _large_mail_at_once(count=200, attached_bytes=4_000_000)


async def _large_mail_at_once(count, attached_bytes):
    """The other mailboxes get ordinary mail meanwhile."""
    head = b"Subject: large\r\nContent-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    raw = head + base64.encodebytes(os.urandom(attached_bytes))
    async with stage() as world:
        receiver, sent = world.add_receiver(), world.sent_at
        delays = timing(world, receiver)
        async with gmaild(world) as subject:
            for box in world.boxes[:count]:
                box.drops_notifications = True
                box.deliver(raw)
                box.drops_notifications = False
            began, done = time.perf_counter(), asyncio.Future()
            pushing = asyncio.create_task(push_stale(world, done, pause=0.02))
            for box in world.boxes[:count]:
                box.notify()
            for box in itertools.cycle(world.boxes[count:]):
                if len(receiver.accepted) - len(delays) == count:
                    break
                sent[box.deliver(next(MAIL))] = time.perf_counter()
                await asyncio.sleep(0.2)
            done.set_result(time.perf_counter() - began)
            await until(lambda: len(delays) == len(sent))
            return {
                "seconds": done.result(),
                "peak MB": subject.megabytes(),
                "database MB": subject.database.stat().st_size / 2**20,
                "other mail p50 ms": percentile(delays, 50),
                "other mail longest ms": max(delays),
                "push p99 ms": percentile(await pushing, 99) * 1000,
                "fetches repeated": world.gmail.counts["get"] - count - len(sent),
            }


async def purge():
    return await _remove(30_000, lambda world, box: world.post(f"/v1/mailboxes/{box.address}/purge"))


async def erasure():
    return await _remove(
        5000, lambda world, box: world.post("/v1/erasures", body={"q": "in:inbox", "mailboxes": [box.address]})
    )


async def _remove(count, request):
    async with stage() as world:
        large, *others = world.boxes
        delays = timing(world, world.add_receiver(mailboxes=[box.address for box in others]))
        async with gmaild(world) as subject:
            large.drops_notifications = True
            for _ in range(count):
                large.deliver(next(MAIL))
            large.drops_notifications = False
            large.notify()
            await subject.until_stored(count)
            await subject.until_quiet()
            began = time.perf_counter()
            purging = asyncio.create_task(request(world, large))
            in_turn = itertools.cycle(others)  # Gmail would not notify of a mailbox's second mail in one second
            while not purging.done():
                world.sent_at[next(in_turn).deliver(next(MAIL))] = time.perf_counter()
                await asyncio.sleep(0.05)
            seconds = time.perf_counter() - began
            await until(lambda: len(delays) == len(world.sent_at))
            assert not (await purging).get("erasing")
            return {
                "seconds": seconds,
                "other mail p50 ms": percentile(delays, 50),
                "other mail longest ms": max(delays),
            }


async def store():
    async with stage() as world:
        path = world.folder / "gmaild.db"
        seqs = await _fill(path, [box.address for box in world.boxes])
        figures = {"bytes/message": path.stat().st_size / STORED}
        async with gmaild(world) as subject:
            pick, words = random.Random(1).choice, corpus.VOCABULARY
            requests = {
                "list": lambda: world.get(f"/v1/mailboxes/{pick(world.boxes).address}/messages"),
                "feed": lambda: world.get("/v1/events", after=pick(seqs)),
                "feed of a mailbox": lambda: world.get(
                    "/v1/events", after=pick(seqs), mailbox=pick(world.boxes).address
                ),
                "search, one match": lambda: world.get(
                    "/v1/search", q=f"subject:ref{pick(range(corpus.TEXTS, STORED))}"
                ),
                "search, a sender": lambda: world.get("/v1/search", q=f"from:sender{pick(range(500))}"),
                "search, a rare word": lambda: world.get("/v1/search", q=pick(words[20_000:])),
                "search, a common word": lambda: world.get("/v1/search", q=pick(words[:50])),
            }
            for name, request in requests.items():
                figures[f"{name} p95 ms"] = percentile([await _milliseconds(request) for _ in range(100)], 95)
            full = await warm_burst(world, subject)
    empty = await _burst_of(300)  # now, since the machine's speed drifts while the store is filled
    return figures | {
        "messages/s": full["messages/s"],
        "ingest, empty / full": empty["messages/s"] / full["messages/s"],
    }


async def _milliseconds(request):
    began = time.perf_counter()
    await request()
    return (time.perf_counter() - began) * 1000


async def _fill(path, addresses):
    """Through the daemon's own parser and store, without the network. Returns some seqs from all over the log."""
    seqs, now, writing = [], time.time(), asyncio.sleep(0)

    def admit(batch, tx):
        for number, message in batch:
            effects.admit(tx, owners[number % len(owners)], message, "arrived")
        seqs.append(tx.commit.last_seq)

    @cache
    def prepared(number):
        mail = parse(raw := next(raws))
        return len(raw), mail.summary, pack(raw, mail, addresses[number % len(addresses)])

    def read(number):
        """Each text is parsed once, and its copies differ in their subject's entry in the index."""
        size, summary, body = prepared(number % corpus.TEXTS)
        words = [*body.words[:4], f"{body.words[4]} ref{number}", *body.words[5:]]
        state = (frozenset({"INBOX"}), "1", now - 365 * DAY * (1 - number / STORED), size)
        return number, Fetched(
            f"{number:016x}",
            f"{number:016x}",
            *state,
            "full",
            summary,
            body._replace(words=words, packed_words=zstandard.compress(msgspec.json.encode(words), 1)),
        )

    async with open_database(path, Clock()) as db:
        owners, raws = [MailboxRef(await db.write(mailboxes.create, one), one) for one in addresses], corpus.messages()
        await db.write(meta.put, "parser_version", VERSION)
        for first in range(0, STORED, 250):
            batch = [read(number) for number in range(first, first + 250)]
            await writing
            writing = db.write(partial(admit, batch))
            await asyncio.sleep(0)
    return seqs
