"""The dashboard says only what is so, and marks or renews what has gone stale."""

import pytest
from playwright.async_api import expect

from tests.dashboard.test_acting import button, confirm
from tests.support import mail
from tests.support.browser import visit

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def go(page, world, view):
    await page.goto(f"{world.api_url}/#/{view}")


async def test_stored_mail_that_is_only_in_line_is_not_done_and_a_star_is_not_the_mail(world, page):
    box, down = world.add(backfill="all"), world.add_receiver()
    world.add_receiver("stars", events=["message.changed"])
    down.answer = lambda event: 503
    old = [box.deliver(mail(), age=1000) for _ in range(3)]
    await world.start()
    await world.post("/v1/destinations/helpdesk/replay-stored")
    box.relabel(old[0], add=["STARRED"])
    await world.advance(5)
    await visit(page, world, "Destinations")
    await expect(page.get_by_text("0 of 3")).to_be_visible()
    await go(page, world, f"mail/{box.address}/{old[0]}")
    await expect(page.locator(".attempts li", has_text="stars").locator(".badge")).to_have_text(
        "only a change was sent"
    )


async def test_resend_all_sends_no_more_than_it_asked_about_and_discarding_turns_nothing_green(world, page):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 422
    await world.start()
    box.deliver(mail("First"))
    await world.advance(120)
    await visit(page, world)
    await go(page, world, "destination/helpdesk")
    await button(page, "Resend all").click()
    box.deliver(mail("Second"))
    await world.advance(120)
    await button(page.locator("dialog"), "Resend all").click()
    await expect(page.get_by_text("1 event is back in line")).to_be_visible()
    await world.advance(7200, step=600)
    await expect(page.locator(".letters li")).to_have_count(2)
    await confirm(page, "Discard all", "Discard all")
    await expect(page.get_by_text("2 events are discarded")).to_be_visible()
    await world.restart()
    await visit(page, world, "Destinations")
    await expect(page.locator("h2 .badge")).to_have_text("last attempt failed")
