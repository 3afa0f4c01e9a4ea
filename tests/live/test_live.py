"""`make live` against the simulator: it confirms what holds, refutes what is broken, and leaves nothing behind."""

import json
import re
import sys

import pytest

from gmaild.admin.check import load
from gmaild.google.client import Google
from gmaild.google.credentials import read_user_grant
from gmaild.simulator import replies
from tests.live import assumptions, whole_path
from tests.live.account import Account
from tests.support import ROOT, mail, until
from tests.support.process import launch

BY_SMTP = b"Received: from a.example by mx.google.com with ESMTPS\n"
GMAILS = b"Authentication-Results: mx.google.com; spf=pass smtp.mailfrom=a@a.example\n"

BREAKS = {
    "listing": lambda world, box: setattr(world.gmail, "listing_lag", 1000),
    "verdict": lambda world, box: box.deliver(BY_SMTP + b"Authentication-Results: a.example; spf=pass\n" + GMAILS),
    "inserted": lambda world, box: setattr(world.google.writing, "marks_inserted_mail", False),
    "discarding": lambda world, box: box.unrecorded_labels.add("SPAM"),
    "minimal": lambda world, box: setattr(world.gmail, "minimal_has_history_id", False),
    "deleted-label": lambda world, box: setattr(world.gmail, "unknown_label", lambda label: replies.invalid("No.")),
    "expired-cursor": lambda world, box: setattr(world.gmail, "knows_expired_cursors", False),
}


@pytest.fixture
def box(real_world):
    box, real_world.gmail.units_per_minute = real_world.add("spare@acme.com"), None
    box.notification_gap = 0
    box.deliver(BY_SMTP + GMAILS + mail("Private zeppelinword"))
    real_world.write_json("writer.json", real_world.google.oauth.writer_grant(box.address))
    return box


@pytest.fixture
async def account(real_world, box):
    async with Google(load(real_world.write_config()), real_world.clock) as google:
        yield Account(google, read_user_grant(real_world.folder / "writer.json"), box.address, patience=0.3)


async def live(world, *flags):
    given = ["--config", world.write_config(), "--writer", world.folder / "writer.json"]
    command = [sys.executable, "-m", "tests.live", "--report", str(world.folder / "report.json")]
    async with launch(*given, *flags, command=command, PYTHONPATH=str(ROOT)) as running:
        return await running.wait(), running.output


async def test_it_confirms_the_whole_path_cleans_up_and_reports_nothing_private(real_world, box):
    own_destination, before = real_world.add_receiver(), (dict(box.messages), dict(box.labels))
    status, said = await live(real_world, "--mailbox", box.address, "--quiet-for", 0)
    assert status == 0, said
    report = (real_world.folder / "report.json").read_text()
    confirmed = [name for name, one in json.loads(report)["results"].items() if one["verdict"] == "confirmed"]
    assert {"notification", "new mail", "a deletion", *BREAKS} <= set(confirmed)
    assert re.findall(r"@|zeppelinword|gmaildlive|refresh|[0-9a-f]{16}", report) == []
    assert (box.messages, box.labels) == before
    assert box.watch is None
    assert own_destination.attempts == 0


@pytest.mark.parametrize("name", BREAKS)
async def test_a_check_says_refuted_when_its_assumption_is_broken(real_world, box, account, name):
    BREAKS[name](real_world, box)
    assert (await assumptions.CHECKS[name](account)).verdict == "refuted"


async def test_the_path_is_refuted_when_no_notification_comes(real_world, box, account):
    box.drops_notifications, results = True, {}
    async with whole_path.running(account, real_world.path, quiet_for=0) as daemon:

        async def is_live():
            return (await daemon.ask("GET", f"mailboxes/{box.address}"))["state"] == "live"

        await until(is_live)
        async for name, result in whole_path.checks(daemon):
            results[name] = result.verdict
    assert results["notification"] == "refuted"


@pytest.mark.parametrize(
    ("flags", "writer", "said"),
    [
        ([], "spare@acme.com", "Say which spare one"),
        (["--mailbox", "ceo@acme.com"], "spare@acme.com", "is not a [[mailbox]]"),
        (["--mailbox", "spare@acme.com"], "ceo@acme.com", "another account"),
    ],
)
async def test_it_writes_only_to_the_mailbox_that_it_was_told(real_world, box, flags, writer, said):
    other = real_world.google.mailbox("ceo@acme.com")
    real_world.write_json("writer.json", real_world.google.oauth.writer_grant(writer))
    head, (status, output) = box.head, await live(real_world, *flags)
    assert status == 2
    assert said in output
    assert box.head == head
    assert not other.history


def test_every_row_of_the_docs_has_its_check():
    table = (ROOT / "docs/live-test.md").read_text().partition("## What is assumed of Google")[2]
    assert re.findall(r"(?m)^\| `([a-z-]+)` \|", table) == list(assumptions.CHECKS)
