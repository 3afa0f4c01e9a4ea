"""A change to what exists is all or nothing, and wakes only what changed."""

import pytest

from gmaild.runtime.clock import MINUTE
from gmaild.simulator import replies
from tests.support import mail, until


async def test_an_empty_file_is_refused_and_a_half_written_one_loses_no_event(world):
    box, receiver = world.add(), world.add_receiver()
    await world.start()
    world.path.write_text("")
    await world.post("/v1/reload", expect=422)
    world.config["webhook"].clear()
    await world.reload()
    box.deliver(mail("meanwhile"))
    await world.advance(9 * MINUTE)
    assert receiver.subjects == []
    world.config["webhook"].append(receiver.config)
    await world.reload()
    assert receiver.subjects == ["meanwhile"]


@pytest.mark.parametrize("is_another", [True, False])
async def test_a_backlog_never_goes_to_a_destination_that_may_not_see_it(world, is_another):
    hr, sales, old = (
        world.add("hr@acme.com"),
        world.add("sales@acme.com"),
        world.add_receiver("crm", mailboxes=["hr@acme.com"]),
    )
    old.answer = lambda event: 500
    await world.start()
    hr.deliver(mail("salaries"))
    await world.advance(5)
    world.config["webhook"].clear()
    if is_another:
        await world.reload()
    new = world.add_receiver("other", mailboxes=[sales.address])
    new.config["name"] = "crm"
    await world.reload()
    sales.deliver(mail("order"))
    await world.advance(10 * MINUTE)
    assert new.subjects == ["order"]


async def test_nothing_of_a_mailbox_is_sent_after_its_purge(world):
    box, receiver = world.add(), world.add_receiver()
    release = receiver.hold_replies()
    await world.start()
    for _ in range(15):
        box.deliver(mail())
    await until(lambda: receiver.attempts and world.gmail.counts["get"] == 15)
    await world.post(f"/v1/mailboxes/{box.address}/purge")
    release.set()
    await world.advance(MINUTE)
    assert receiver.attempts == 1


async def test_a_reload_that_changes_nothing_does_nothing_and_a_bad_one_changes_nothing(world):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 500
    await world.start()
    box.deliver(mail())
    await world.advance(100)
    before = world.gmail.counts["units"], receiver.attempts
    await world.post("/v1/reload")
    await world.settle()
    assert (world.gmail.counts["units"], receiver.attempts) == before
    world.config["api"]["token"], receiver.config["query"] = "another-token-0123456789", "form:x"
    world.write_config()
    await world.post("/v1/reload", expect=422)
    assert (await world.destination())["backlog"] == 1


async def test_a_missing_credentials_file_fails_only_its_mailbox(world):
    box, lost = world.add(), world.add_user()
    (world.folder / f"{lost.address}.json").unlink()
    await world.start()
    assert [(await world.status(one))["state"] for one in (box, lost)] == ["live", "failed"]
    assert f"{lost.address}.json" in await world.command("check", expect=2)


async def test_a_mailbox_that_is_purged_removed_and_added_again_syncs(world):
    world.add(), (box := world.add("leaver@acme.com"))
    await world.start()
    await world.post(f"/v1/mailboxes/{box.address}/purge")
    table = world.config["mailbox"].pop()
    await world.reload()
    await world.advance(12 * MINUTE)
    assert world.on_disk(box.address) == []
    world.config["mailbox"].append(table)
    await world.reload()
    assert (await world.status(box))["state"] == "live"


async def test_failing_labels_block_no_mail_and_kinds_of_failure_are_counted_apart(world):
    box = world.add()
    await world.start()
    left = [lambda: replies.invalid("Bad Request"), *[replies.backend_error] * 4]

    def fault(call):
        return replies.backend_error() if call.method == "labels" else left.pop()() if left else None

    world.gmail.fault = fault
    sent = box.deliver(mail(), ["INBOX", box.create_label("New")])
    await world.advance(3 * MINUTE)
    assert (await world.announced(), await world.types("mailbox.")) == ([sent], ["mailbox.degraded"])
