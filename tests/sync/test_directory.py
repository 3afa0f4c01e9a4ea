"""Mailboxes from the Workspace directory."""

import pytest

from gmaild.runtime.clock import HOUR
from gmaild.simulator import replies
from tests.support import mail

ADMIN = "admin@acme.com"


@pytest.fixture
def staff(world):
    names = {"admin": "/", "sales1": "/Sales", "sales2": "/Sales/Europe", "ops": "/Salesforce", "noreply-a": "/Sales"}
    boxes = {name: world.google.mailbox(f"{name}@acme.com") for name in names}
    for name, unit in names.items():
        boxes[name].org_unit = unit
    world.google.mailbox("abroad@acme.org")
    directory = world.google.directory
    directory.admins, directory.page_size = {ADMIN}, 2
    directory.groups = {"team@acme.com": ["ops@acme.com", "inner@acme.com"], "inner@acme.com": ["sales2@acme.com"]}
    return boxes


async def live(world):
    boxes = (await world.get("/v1/mailboxes"))["mailboxes"]
    return {box["address"].partition("@")[0] for box in boxes if box["state"] == "live"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({"domain": "acme.com"}, {"admin", "sales1", "sales2", "ops"}),
        ({"org_unit": "/sales"}, {"sales1", "sales2"}),
        ({"group": "team@acme.com"}, {"ops", "sales2"}),
    ],
)
async def test_a_domain_an_org_unit_or_a_group_is_enrolled(world, staff, source, expected):
    world.config["directory"] = [{"admin": ADMIN, "exclude": ["NoReply-*"], **source}]
    await world.start()
    assert await live(world) == expected


async def test_joiners_are_enrolled_and_leavers_are_stopped_with_their_mail_kept(world, staff):
    world.config["directory"] = [{"admin": ADMIN, "org_unit": "/Sales"}]
    await world.start()
    kept = staff["sales1"].deliver(mail())
    await world.settle()
    staff["ops"].org_unit, staff["sales1"].org_unit, staff["sales2"].is_suspended = "/Sales", "/", True
    await world.advance(HOUR, step=60)
    assert await live(world) == {"ops", "noreply-a"}
    assert (staff["sales1"].watch, list(await world.stored(staff["sales1"]))) == (None, [kept])


@pytest.mark.parametrize("fault", ["error", "empty"])
async def test_a_failed_or_empty_listing_removes_no_one_even_after_a_restart(world, staff, fault):
    world.config["directory"] = [{"admin": ADMIN, "group": "team@acme.com"}]
    await world.start()
    world.google.directory.fault = replies.backend_error() if fault == "error" else None
    world.google.directory.lists_nobody = True
    await world.restart()
    assert await live(world) == {"ops", "sales2"}
    assert [concern["source"] for concern in (await world.get("/v1/health"))["concerns"]] == ["directory"]


async def test_a_renamed_user_keeps_the_same_mailbox_and_misses_nothing(world, staff):
    world.config["directory"] = [{"admin": ADMIN, "org_unit": "/Salesforce"}]
    box = staff["ops"]
    await world.start()
    world.google.rename(box, "operations@acme.com")
    await world.advance(HOUR - 20, step=60)
    del world.google.project.mailboxes["ops@acme.com"]  # so that nothing rests on the old address still working
    sent = [box.deliver(mail())]
    await world.advance(600)
    await world.restart()
    sent.append(box.deliver(mail()))
    await world.settle()
    [status] = (await world.get("/v1/mailboxes"))["mailboxes"]
    assert (status["address"], status["state"], await world.announced()) == ("ops@acme.com", "live", sent)
    assert "operations@acme.com" in status["warning"]
