"""Random mixes of changes, faults and restarts must end with the store equal to Gmail."""

import asyncio
import itertools
import random
import tempfile
from collections import defaultdict
from pathlib import Path

import uvloop
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from gmaild.clock import DAY
from gmaild.simulator import replies
from tests.support import mail
from tests.support.world import World, labels_in_gmail

RAW = mail()
LABELS = st.sets(st.sampled_from(["INBOX", "INBOX", "UNREAD", "STARRED", "TRASH"]), max_size=2)
ERRORS = st.sampled_from(
    [replies.backend_error, replies.over_quota, replies.too_concurrent, replies.precondition_failed]
)
has_mail = precondition(lambda self: self.box.messages)


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        random.seed(1)
        self.runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self.folder = tempfile.TemporaryDirectory()
        self.world = self.run(World(Path(self.folder.name)).__aenter__())
        del self.world.config["google"]["service_account_file"]
        self.box = self.world.add_user()
        self.old = set()
        self.ever_in_scope = set()
        self.owed = set()  # must be announced, unless it is deleted
        self.labels_over_time = defaultdict(list)
        self.has_had_a_gap = False
        self.cursor = 0

    def run(self, work):
        return self.runner.run(work)

    def act(self, change):
        async def on_the_loop():
            change()

        self.run(on_the_loop())
        self.ever_in_scope |= self.in_scope()
        if self.cursor < self.box.oldest_cursor:  # the documented limit: mail that comes and leaves inside a gap
            self.owed.clear()
        self.owed |= self.in_scope() - self.old
        for key, message in self.box.messages.items():
            self.labels_over_time[key].append(sorted(message.labels))

    def in_scope(self):
        return {key for key, message in self.box.messages.items() if "INBOX" in message.labels}

    def pick(self, number):
        return list(self.box.messages)[number % len(self.box.messages)]

    @initialize(
        records=st.sampled_from(["then", "today", "absent"]),
        page_size=st.sampled_from([1, 3, 500]),
        lag=st.sampled_from([0, 0, 3]),
        backfill=st.sampled_from(["none", "all"]),
        fetches_fail=st.sampled_from([[False], [True, False, False]]),
    )
    def begin(self, records, page_size, lag, backfill, fetches_fail):
        self.old = {self.box.deliver(RAW, age=DAY) for _ in range(2)}
        self.box.labels_in_records, self.box.history_lag, self.world.gmail.page_size = records, lag, page_size
        self.world.config["sync"]["backfill"] = backfill
        turns = itertools.cycle(fetches_fail)
        self.world.gmail.fault = lambda call: replies.backend_error() if call.method == "get" and next(turns) else None
        self.run(self.world.start())
        self.act(lambda: None)

    @rule(labels=LABELS, count=st.integers(1, 3))
    def mail_arrives(self, labels, count):
        self.act(lambda: [self.box.deliver(RAW, labels) for _ in range(count)])

    @rule()
    def mail_arrives_in_the_inbox(self):
        self.act(lambda: self.box.deliver(RAW))

    @rule(flips=st.lists(st.sampled_from(["INBOX", "UNREAD"]), min_size=2, max_size=4))
    def mail_arrives_and_is_handled_at_once(self, flips):
        self.mail_arrives_in_the_inbox()
        for label in flips:
            self.labels_change(-1, {label}, adding=label not in self.box.messages[self.pick(-1)].labels)

    @has_mail
    @rule(which=st.integers(0, 50), labels=LABELS, adding=st.booleans())
    def labels_change(self, which, labels, adding):
        self.act(lambda: self.box.relabel(self.pick(which), **{"add" if adding else "remove": labels}))

    @has_mail
    @rule(which=st.integers(0, 50))
    def mail_is_deleted(self, which):
        self.act(lambda: self.box.delete(self.pick(which)))

    @rule(copies=st.sampled_from([0, 1, 3]))
    def notifications_are_lost_or_repeated(self, copies):
        self.world.pubsub.copies = copies

    @rule(
        error=ERRORS, method=st.sampled_from(["history", "get", "list", "profile", "labels"]), times=st.integers(1, 6)
    )
    def google_fails(self, error, method, times):
        left = [error] * times
        self.world.gmail.fault = lambda call: left.pop()() if call.method == method and left else None

    @rule()
    def history_expires(self):
        self.act(self.box.expire_history)
        self.has_had_a_gap = True

    @rule(calls=st.integers(0, 3))
    def the_daemon_dies_in_mid_call(self, calls):
        async def die():
            cut, left = asyncio.Event(), list(range(calls))

            async def hold(call):
                if not left:
                    cut.set()
                    await asyncio.Event().wait()
                left.pop()

            self.world.gmail.before_reply = hold
            waits = [asyncio.create_task(self.world.advance(3)), asyncio.create_task(cut.wait())]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            for wait in waits:
                wait.cancel()
            await self.world.stop()
            self.world.gmail.before_reply = None
            await self.world.start(settle=False)

        self.run(die())

    @rule(seconds=st.sampled_from([0, 2, 40]))
    def time_passes(self, seconds):
        self.run(self.world.advance(seconds))

    @invariant()
    def the_cursor_only_rises(self):
        if self.world.daemon:
            before, self.cursor = self.cursor, self.world.supervisor.mailboxes[self.box.address].history.cursor
            assert before <= self.cursor <= self.box.head

    def teardown(self):
        try:
            if self.world.daemon:
                self.run(self.check_the_end())
        finally:
            self.run(self.world.__aexit__())
            self.runner.close()
            self.folder.cleanup()

    async def check_the_end(self):
        self.world.gmail.fault = lambda call: None
        await self.world.advance(20 * 60, step=30)
        stored, events = await self.world.stored(self.box), await self.world.events("message.")
        assert stored == labels_in_gmail(self.box, stored)
        assert self.owed & self.box.messages.keys() <= stored.keys() <= self.ever_in_scope
        announced = await self.world.announced()
        assert len(announced) == len(set(announced))
        assert stored.keys() - self.old <= set(announced)
        assert len({event["id"] for event in events}) == len(events)
        assert replayed(events) == {key: labels for key, labels in stored.items() if key in announced}
        if not self.has_had_a_gap:  # after one, changes apply to stale labels until the resync ends
            assert_labels_only_move_forward(events, self.labels_over_time)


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


TestHistories = Histories.TestCase
TestHistories.settings = settings(max_examples=60, stateful_step_count=30, phases=[Phase.generate])
