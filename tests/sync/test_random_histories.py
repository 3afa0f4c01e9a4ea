"""Random mixes of changes, faults, an admin's acts and crashes must end with the store equal to Gmail, and with each
event delivered, withheld, a dead letter or filtered. Nothing that was erased may be anywhere, and health may never be
ok while work has been owed for minutes. Each customer has one ticket, and one reminder if no one has answered.

`make histories` runs this file with fresh seeds. A failure names its seed,
which can join SEEDS, or SEEDS_WITH_POSTGRES if it is odd.
"""

import asyncio
import itertools
import logging
import random
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import aiohttp
import pytest
import uvloop

from gmaild.runtime.clock import DAY, HOUR, MINUTE, NEVER
from gmaild.simulator import replies
from tests.support import answer, form, letter, mail, until
from tests.support.postgres import Schema, Server
from tests.support.world import World, labels_in_gmail

SEEDS, SEEDS_WITH_POSTGRES = range(20), range(20, 28)
STEPS = 40
RAW = mail()
MAILS = [mail(f"Mail {number}") for number in range(12)]  # few, so that many are copies of another
LABELS = ["INBOX", "INBOX", "UNREAD", "STARRED", "TRASH"]
ERRORS = [replies.backend_error, replies.over_quota, replies.too_concurrent, replies.precondition_failed]


class Watched:
    """A mailbox in Gmail, and what gmaild must and may know of it."""

    def __init__(self, box):
        self.box = box
        self.ageing = {box.deliver(RAW, age=30 * DAY - MINUTE)}
        box.deliver(RAW, age=DAY)
        self.ever_in_scope, self.labels_over_time = set(), defaultdict(list)
        self.enrol()

    def enrol(self):
        self.old = set(self.box.messages)
        self.untold = set()  # history left them out, so they are found only if they stay in scope
        self.owed = set()  # must be announced, unless it is deleted
        self.has_had_a_gap, self.cursor = False, 0
        self.note()

    def in_scope(self):
        return {key for key, one in self.box.messages.items() if "INBOX" in one.labels and "TRASH" not in one.labels}

    def note(self):
        self.ever_in_scope |= {key for key, one in self.box.messages.items() if "INBOX" in one.labels}
        if self.cursor < self.box.oldest_cursor:  # the documented limit: mail that comes and leaves inside a gap
            self.owed.clear()
        self.owed |= self.in_scope() - self.old - self.untold
        for key, message in self.box.messages.items():
            self.labels_over_time[key].append(sorted(message.labels))

    def check(self, stored, events):
        announced = [event["data"]["message"]["id"] for event in events if event["type"] == "message.added"]
        assert stored == labels_in_gmail(self.box, stored)
        assert self.owed & self.box.messages.keys() | (self.in_scope() - self.old) <= stored.keys()
        came_late = {event["data"]["message"]["id"] for event in events if event["type"] == "message.fetched"}
        may_have_left = {key for key in came_late if self.box.labels_in_records == "absent"}
        assert stored.keys() <= (self.ever_in_scope | may_have_left) - self.ageing
        assert len(announced) == len(set(announced))
        assert stored.keys() - self.old <= set(announced)
        assert len({event["id"] for event in events}) == len(events)
        mirror = {key: labels for key, labels in replayed(events).items() if key not in self.ageing}
        assert mirror == {key: labels for key, labels in stored.items() if key in announced}
        if not self.has_had_a_gap:  # after one, changes apply to stale labels until the resync ends
            assert_labels_only_move_forward(events, self.labels_over_time)


class Tagged:
    """A destination that the API made for a tag, and which mailboxes it has covered from each seq on."""

    def __init__(self, world, addresses):
        self.world, self.receiver = world, world.add_receiver("tagged")
        world.config["webhook"].remove(self.receiver.config)
        self.status, self.receiver.answer = 204, lambda event: self.status
        self.with_tag, self.is_mistyped = addresses, False
        self.coverage = [(0, set(addresses))]

    async def make(self):
        self.made_after = self.world.db.tail.last_seq
        await self.world.make("destinations", **self.receiver.config, mailboxes=["tag:team"])

    async def note(self, address=None, has_tag=False):
        """Just before the change, while nothing else happens."""
        await self.world.settle()
        self.with_tag = self.with_tag | {address} if has_tag else self.with_tag - {address}
        self.coverage.append((self.world.db.tail.last_seq, set() if self.is_mistyped else self.with_tag))

    async def toggle_typo(self):
        self.is_mistyped = not self.is_mistyped
        await self.note()
        change = {"mailboxes": ["tag:taems" if self.is_mistyped else "tag:team"]}
        await self.world.get("/v1/destinations/tagged", method="PATCH", body=change)

    def covers(self, event, at):
        return event["data"]["mailbox"] in [covered for after, covered in self.coverage if after < at][-1]

    async def check(self, events):
        owed = [event for event in events if event["seq"] > self.made_after and self.covers(event, event["seq"])]
        letters = (await self.world.get("/v1/destinations/tagged/dead-letters", limit=500))["dead_letters"]
        settled = {event["seq"] for event in self.receiver.events + [letter["event"] for letter in letters]}
        assert settled <= {event["seq"] for event in owed}
        left = [event for event in owed if event["seq"] not in settled]
        assert not any(self.covers(event, NEVER) for event in left)
        status = await self.world.destination("tagged")
        assert status["backlog"] == 0
        # An event that was cut off in flight is withheld, though the receiver may have had it.
        assert len(left) <= status["withheld"] <= sum(not self.covers(event, NEVER) for event in owed)


class Customers:
    """People who first write through one form, and so in one thread. One is answered at once, and the others never."""

    def __init__(self, world, pick):
        self.box, self.pick = world.add_user("desk@acme.com", labels=["INBOX", "SENT"]), pick
        own = {"mailboxes": [self.box.address], "events": None}
        body = {"mail": "{{ message.snippet }}", "ticket": "{{ remembered }}"}
        self.desk = world.add_receiver("desk", body=body, remember="{{ message.snippet }}", **own)
        self.desk.config["followup"] = {"url": self.desk.config["url"], "body": body}
        self.reminders = world.add_receiver("reminders", unanswered_for="5m", **own)
        self.written, self.thread = defaultdict(list), None

    def write(self, _):
        name = self.pick(["answered", "ignored", "overlooked"])
        address, earlier = f"{name}@example.org", self.written[name]
        key = f"{name}-{len(earlier)}"
        if earlier:
            self.box.deliver(letter(key, *earlier, sender=address, subject=key))
        else:
            sent = self.box.deliver(form(key, address), thread_id=self.thread)
            self.thread = self.thread or sent
        earlier.append(key)
        if name == "answered":
            self.box.deliver(answer(f"{key}-reply", *earlier, sender=self.box.address, To=address), ["SENT"])
            earlier.append(f"{key}-reply")

    def check(self):
        by_ticket = defaultdict(set)
        for request in self.desk.events:
            by_ticket[request["ticket"] or request["mail"]].add(request["mail"])
        assert sorted(map(sorted, by_ticket.values())) == sorted(map(sorted, self.written.values()))
        reminded = {one["id"]: one["data"]["message"]["correspondent"]["address"] for one in self.reminders.events}
        assert sorted(reminded.values()) == [
            f"{name}@example.org" for name in sorted(self.written.keys() - {"answered"})
        ]


class History:
    def __init__(self, world, seed, postgres=None):
        self.world, self.chance, self.crashes = world, random.Random(seed), 0
        pick = self.pick = self.chance.choice
        random.seed(seed)
        del world.config["google"]["service_account_file"]
        world.allow_links()
        self.watched = [Watched(world.add_user(f"user.{name}@gmail.com", tags=["team"])) for name in "ab"]
        self.linked = Watched(world.google.mailbox("user.c@gmail.com"))
        self.watched.append(self.linked)
        for one in self.watched:
            one.box.labels_in_records, one.box.history_lag = pick(["then", "today", "absent"]), pick([0, 0, 3])
            one.box.notifies_as = pick([None, None, one.box.address.replace(".", "", 1)])
        world.gmail.page_size = pick([1, 3, 500])
        world.config["sync"] |= {"backfill": pick(["none", "all"]), "sweep_interval": "10m"}
        world.config["store"] |= {"keep_mail": "30d"} | pick([{}, {"keep_deleted": "1d"}])
        self.everything = world.add_receiver("everything", include=pick([[], ["text"]]))
        self.first_only = world.add_receiver("first", mailboxes=[self.watched[0].box.address])
        self.once = world.add_receiver("once", events=["message.added"], once_per_mail=True)
        self.tagged = Tagged(world, {one.box.address for one in self.watched})
        self.postgres = postgres
        if postgres:
            world.config["database"] = [postgres.config(mailboxes=["tag:team", "tag:private"], include=["text"])]
        self.streamed, self.purges = [], [0]  # seqs
        self.archive = world.folder / "archive"
        world.config["archive"] = [{"name": "files", "url": self.archive.as_uri(), "query": "subject:secret"}]
        self.private = world.add_user("user.d@gmail.com", tags=["private"], never_store="label:HR")
        self.hr_label, self.gone = self.private.create_label("HR"), set()
        self.customers = Customers(world, pick)

    async def run(self):
        await self.world.start()
        await self.tagged.make()
        await self.connect()
        turns = itertools.cycle(self.pick([[False], [True, False, False]]))
        self.world.gmail.fault = lambda call: replies.backend_error() if call.method == "get" and next(turns) else None
        following = asyncio.create_task(self.follow_stream())
        try:
            await self.take_steps()
            await self.check_the_end()
        finally:
            following.cancel()

    async def connect(self):
        link = await self.world.make("connect-links", address=self.linked.box.address, tags=["team"])
        await self.tagged.note(self.linked.box.address, has_tag=True)
        assert (await self.world.connect(self.linked.box, link["url"]))[0] == 200

    async def follow_stream(self):
        """Of the linked mailbox, through crashes and its deletion, as a consumer would."""
        position = "0"
        while True:
            with suppress(aiohttp.ClientError):
                options = {"mailbox": self.linked.box.address, "headers": {"Last-Event-ID": position}}
                async with self.world.request("/v1/events/stream", **options) as stream:
                    async for line in stream.content:
                        position = line[4:].decode().strip() if line.startswith(b"id: ") else position
                        self.streamed += [int(position)] * line.startswith(b"data: ")
            await asyncio.sleep(0.01)

    async def take_steps(self):
        steps = {self.mail_arrives: 5, self.mail_is_handled_at_once: 2, self.history_omits_mail: 1}
        steps |= {self.labels_change: 4, self.mail_is_deleted: 1, self.history_expires: 1, self.purge: 0.3}
        steps |= {self.google_fails: 2, self.receiver_fails: 1, self.notifications_go_wrong: 1}
        steps |= {self.reload: 1, self.time_passes: 3, self.crash: 9}
        steps |= {self.tag_changes: 1, self.selection_changes: 0.7, self.receiver_refuses: 0.7, self.relink: 0.3}
        steps |= {self.mail_is_erased: 1.5, self.archive_comes_or_goes: 0.7, self.a_fault_lasts: 0.5}
        steps |= {self.customers.write: 4}
        steps |= {self.table_is_harmed: 1} if self.postgres else {}
        for step in self.chance.choices(list(steps), list(steps.values()), k=STEPS):
            if asyncio.iscoroutine(waiting := step(self.pick(self.watched))):
                await waiting
            for one in self.watched:
                before, one.cursor = one.cursor, self.world.supervisor.mailboxes[one.box.address].history.cursor
                assert before <= one.cursor <= one.box.head
                one.note()

    def some_labels(self):
        return set(self.chance.sample(LABELS, self.pick([0, 1, 1, 2])))

    def mail_arrives(self, one):
        labels = self.pick([{"INBOX", "UNREAD"}, self.some_labels()])
        for _ in range(self.pick([1, 1, 3])):
            one.box.deliver(self.pick(MAILS), labels)

    def mail_is_handled_at_once(self, one):
        sent = one.box.deliver(RAW)
        for label in self.chance.choices(["INBOX", "UNREAD"], k=self.pick([2, 3, 4])):
            one.note()
            one.box.relabel(sent, **{"remove" if label in one.box.messages[sent].labels else "add": [label]})

    def history_omits_mail(self, one):
        one.box.records_arrivals = self.pick(["bare", "no"])
        one.untold.add(one.box.deliver(RAW))
        one.box.records_arrivals = "yes"

    def labels_change(self, one):
        if one.box.messages:
            one.box.relabel(self.pick(list(one.box.messages)), **{self.pick(["add", "remove"]): self.some_labels()})

    def mail_is_deleted(self, one):
        if one.box.messages:
            one.box.delete(self.pick(list(one.box.messages)))

    def history_expires(self, one):
        one.box.expire_history()
        one.has_had_a_gap = True

    def notifications_go_wrong(self, _):
        self.world.pubsub.copies = self.pick([0, 1, 3])

    def google_fails(self, _):
        left, method = (
            [self.pick(ERRORS)] * self.pick([1, 3, 6]),
            self.pick(["history", "get", "list", "profile", "labels"]),
        )
        self.world.gmail.fault = lambda call: left.pop()() if call.method == method and left else None

    async def a_fault_lasts(self, one):
        method = self.pick(["history", "get"])
        self.world.gmail.fault = lambda call: replies.backend_error() if call.method == method else None
        sent = one.box.deliver(RAW)
        one.note()
        await self.world.advance(7 * MINUTE, step=30)  # past a poll, in case no notification comes
        assert sent not in await self.world.found("hello")
        assert (await self.world.get("/v1/health"))["status"] != "ok"
        self.world.gmail.fault = lambda call: None
        await self.world.advance(10 * MINUTE, step=MINUTE)

    async def mail_is_erased(self, _):
        sent = self.private.deliver(mail("Secret"))
        await self.world.advance(self.pick([0, 2]))
        if self.pick([True, False]):
            self.private.relabel(sent, add=[self.hr_label])
            self.gone.add(sent)
        else:
            stored = set(await self.world.found("subject:secret"))
            await self.world.post("/v1/erasures", body={"q": "subject:secret", "archives": True})
            self.gone |= stored

    def archive_comes_or_goes(self, _):
        away = self.archive.with_name("unmounted")
        if away.exists():
            away.rename(self.archive)
        elif any(self.archive.rglob("*.eml")):
            self.archive.rename(away)

    def receiver_fails(self, _):
        left = [self.pick([500, 429])] * self.pick([1, 4])
        self.pick([self.everything, self.first_only, self.once]).answer = lambda event: left.pop() if left else 204

    def receiver_refuses(self, _):
        self.tagged.status = self.pick([204, 422, 503, 503])

    async def table_is_harmed(self, _):
        await self.world.settle()  # or the two could deadlock
        cut_off = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'gmaild'"
        await self.postgres.query(self.pick([f"DROP SCHEMA IF EXISTS {self.postgres.name} CASCADE;", cut_off]))

    async def tag_changes(self, one):
        has_tag = one.box.address not in self.tagged.with_tag
        await self.tagged.note(one.box.address, has_tag=has_tag)
        change = {"tags": ["team" if has_tag else "taem"]}
        if one is self.linked:
            await self.world.get(f"/v1/mailboxes/{one.box.address}", method="PATCH", body=change)
        else:
            self.world.config["mailbox"][self.watched.index(one)] |= change
            await self.world.reload()

    async def selection_changes(self, _):
        await self.tagged.toggle_typo()

    async def relink(self, _):
        self.world.gmail.fault = lambda call: None
        await self.world.get(f"/v1/mailboxes/{self.linked.box.address}", method="DELETE")
        await self.world.advance(5)
        if self.linked.box.address in self.world.supervisor.mailboxes:  # Google had told it to wait
            await self.world.advance(30 * MINUTE, step=MINUTE)
        self.erased(self.linked)
        await self.connect()

    def erased(self, one):
        for receiver in (self.everything, self.first_only, self.tagged.receiver):
            receiver.accepted = [pair for pair in receiver.accepted if one.box.address.encode() not in pair[0]]
        self.purges.append(self.world.db.tail.last_seq)
        one.enrol()

    async def time_passes(self, _):
        await self.world.advance(self.pick([0, 2, 40]))

    async def reload(self, _):
        """Of a file that is caught half written, and then whole."""
        webhooks, self.world.config["webhook"] = (
            self.world.config["webhook"],
            self.pick([[], self.world.config["webhook"]]),
        )
        await self.world.reload()
        self.world.config["webhook"] = webhooks
        await self.world.reload()

    async def purge(self, one):
        self.world.gmail.fault = lambda call: None
        await self.world.post(f"/v1/mailboxes/{one.box.address}/purge")
        await self.world.advance(5)
        self.erased(one)
        await self.world.post(f"/v1/mailboxes/{one.box.address}/start")
        await self.world.advance(5)

    async def crash(self, _):
        """In the middle of a call, and with whatever is not on disk yet lost."""
        cut, left = asyncio.Event(), list(range(self.pick([0, 1, 2, 4])))

        async def hold(call):
            if not left:
                cut.set()
                await asyncio.Event().wait()
            left.pop()

        self.world.gmail.before_reply = hold
        waits = [asyncio.create_task(self.world.advance(self.pick([0, 3]))), asyncio.create_task(cut.wait())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()
        await self.world.crash()
        self.world.gmail.before_reply, self.crashes = None, self.crashes + 1
        await self.world.start(settle=False)

    async def check_the_end(self):
        self.world.gmail.fault, self.tagged.status = lambda call: None, 204
        if not self.archive.exists():
            self.archive_comes_or_goes(None)
        await self.world.advance(25 * MINUTE, step=60)
        for _ in range(24):  # mail that was announced as unavailable is asked for ever more seldom
            if +self.world.db.owed:
                await self.world.advance(HOUR, step=10 * MINUTE)
        await self.check_nothing_erased_is_anywhere()
        events = await self.world.events()
        for one in self.watched:
            own = [event for event in events if event["data"]["mailbox"] == one.box.address]
            one.check(await self.world.stored(one.box), [event for event in own if "message" in event["data"]])
            if self.postgres:
                is_tagged = one.box.address in self.tagged.with_tag
                assert await self.postgres.labels(one.box) == (await self.world.stored(one.box) if is_tagged else {})
            for receiver, wanted in ((self.everything, own), (self.first_only, own * (one is self.watched[0]))):
                sent = (event["seq"] for event in receiver.events if event["data"]["mailbox"] == one.box.address)
                assert list(dict.fromkeys(sent)) == [event["seq"] for event in wanted]
        await self.tagged.check(events)
        self.customers.check()
        self.check_once_per_mail([event for event in events if event["type"] == "message.added"])
        linked = [event["seq"] for event in events if event["data"]["mailbox"] == self.linked.box.address]
        await until(lambda: not linked or linked[-1] in self.streamed)
        assert [seq for seq in self.streamed if seq in linked] == linked

    async def check_nothing_erased_is_anywhere(self):
        places = [
            *await self.world.stored(self.private),
            *map(str, self.archive.rglob("*")),
            str(await self.world.events()),
        ]
        places += await self.postgres.labels(self.private) if self.postgres else []
        assert [one for one in self.gone if any(one in place for place in places)] == []
        health = await self.world.get("/v1/health")
        has_only_refused = (await self.world.destination("tagged"))["error_code"] == "receiver_refused"
        left = [one for one in health["concerns"] if not (has_only_refused and one["destination"] == "tagged")]
        assert {concern["error_code"] for concern in left} <= {"dead_letters"}

    def check_once_per_mail(self, announcements):
        """A purge ends its claims, so each may let one more copy through, or take an unsent one away.
        So does the erasure of a copy whose delivery was not yet on record."""
        erased = {event["seq"] for event in self.once.events if event["data"]["message"]["id"] in self.gone}
        sent = defaultdict(set)
        for event in self.once.events:
            sent[event["data"]["message"]["fingerprint"]].add(event["seq"])
        assert all(len(seqs - erased) <= len(self.purges) for fingerprint, seqs in sent.items() if fingerprint)
        assert {one["data"]["message"]["fingerprint"] for one in announcements if one["seq"] > self.purges[-1]} <= set(
            sent
        )


def assert_labels_only_move_forward(events, labels_over_time):
    for message in (event["data"]["message"] for event in events):
        if message.get("content") == "full":
            still_ahead = labels_over_time[message["id"]]
            assert message["labels"] in still_ahead
            del still_ahead[: still_ahead.index(message["labels"])]


def replayed(events):
    mirror = {}
    for event in events:
        data, key = event["data"], event["data"]["message"]["id"]
        if event["type"] in ("message.added", "message.fetched"):
            mirror[key] = set(data["message"]["labels"])
        elif event["type"] == "message.deleted":
            mirror.pop(key, None)
        elif key in mirror:
            mirror[key] = (mirror[key] | set(data["added"])) - set(data["removed"])
    return mirror


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_random_history_ends_well(world, seed):
    await History(world, seed).run()


@pytest.mark.parametrize("seed", SEEDS_WITH_POSTGRES)
async def test_a_random_history_ends_with_postgres_equal_to_the_store(world, postgres, seed):
    await History(world, seed, postgres).run()


async def run_until(crashes, server):
    done, seeds, failed = 0, 0, []
    while done < crashes:
        seed, seeds = random.SystemRandom().getrandbits(32), seeds + 1
        with tempfile.TemporaryDirectory() as folder:
            async with World(Path(folder)) as world:
                history = History(world, seed, Schema(server) if seed % 2 else None)
                try:
                    await history.run()
                except Exception:
                    failed.append(seed)
                    print(f"seed {seed} failed", flush=True)
        done += history.crashes
    print(f"{done} crashes in {seeds} histories, of which {len(failed)} failed")
    return bool(failed)


if __name__ == "__main__":
    logging.disable(logging.ERROR)
    with Server() as server:
        sys.exit(uvloop.run(run_until(int(sys.argv[1]), server)))
