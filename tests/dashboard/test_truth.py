"""The dashboard says only what is so, and marks or renews what has gone stale."""

import re

import pytest
from playwright.async_api import expect

from gmaild.simulator import replies
from tests.dashboard.test_acting import button, confirm
from tests.support import answer, form, letter, mail
from tests.support.browser import PHONE, visit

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


async def test_a_fate_is_kept_fresh_and_back_shows_no_mail_that_was_just_erased(world, page):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 503
    await world.start()
    box.deliver(mail("Payslip"))
    await world.advance(5)
    await visit(page, world, "Search")
    await page.get_by_role("link", name="Payslip").click()
    await expect(page.locator(".attempts .badge")).to_have_text("waiting")
    receiver.answer = lambda event: 204
    await world.advance(60)
    await expect(page.locator(".attempts .badge")).to_have_text("delivered")
    await go(page, world, "erase?q=payslip")
    await button(page, "Show what would be erased").click()
    await confirm(page, "Erase 1 message", "Erase")
    await expect(page.get_by_text("Erased 1 message")).to_be_visible()
    for said in ("This message cannot be shown", "No mail is stored yet"):
        await page.go_back()
        await expect(page.get_by_text(said)).to_be_visible()


async def test_filter_loads_again_and_a_failed_refresh_is_marked_and_then_forgotten(world, page):
    world.add()
    await world.start()
    await visit(page, world)
    await go(page, world, "audit?action=key.add")
    await expect(page.get_by_text("No entry matches")).to_be_visible()
    await world.make("keys", name="portal", mailboxes=["*"])
    await button(page, "Filter").click()
    await expect(page.locator(".events li")).to_contain_text("portal")
    await go(page, world, "")
    await expect(page.locator("tbody tr")).to_have_count(1)
    problem = {"status": 503, "content_type": "application/problem+json", "body": '{"status": 503, "detail": "busy"}'}
    await page.route(re.compile("/v1/health"), lambda route: route.fulfill(**problem))
    await expect(page.get_by_text("may be out of date: busy")).to_be_visible()
    await page.unroute_all()
    await expect(page.get_by_text("may be out of date: busy")).to_be_hidden()
    await expect(page.locator("tbody tr")).to_be_visible()


async def test_a_key_that_has_ended_is_told_how(world, page):
    world.add()
    await world.start()
    keys = [await world.make("keys", name=name, mailboxes=["*"], expires_in=60) for name in ("revoked", "expired")]
    await world.get("/v1/keys/revoked", method="DELETE")
    await world.advance(61)
    for key in keys:
        await page.goto(f"{world.api_url}/#token={key['token']}")
        await expect(page.locator(".sign-in .error")).to_contain_text(key["name"])


async def test_the_overview_has_destinations_decisions_and_the_failing_mailbox_first(world, page):
    box, failing = world.add("a@acme.com", never_store="payslip"), world.add("z@acme.com")
    world.add_receiver("fine"), setattr(world.add_receiver("down"), "answer", lambda event: 503)
    await world.start()
    box.deliver(mail())
    doubted = box.deliver(mail(files={f"{number}.pdf": b"x" for number in range(501)}))
    await world.advance(5)
    world.gmail.fault = lambda call: replies.backend_error() if call.method == "get" else None
    failing.deliver(mail())
    await world.advance(20)
    await visit(page, world)
    await expect(page.locator("[data-key=Destinations] li .badge")).to_have_text(["retrying", "delivering"])
    await expect(page.locator("tbody tr").first).to_contain_text("z@acme.com")
    await page.get_by_label("Filter mailboxes").fill("failing")
    await expect(page.locator("tbody tr")).to_have_count(1)
    world.gmail.fault = lambda call: None
    await page.locator("[data-key='Waiting for a decision']").get_by_role("link", name=box.address).click()
    await confirm(page, f"Let in message {doubted}", "Let in")
    await expect(page.get_by_text("1 mail is being fetched again")).to_be_visible()
    await world.advance(5)
    assert doubted in await world.stored(box)


async def test_who_is_waiting_leads_to_the_whole_conversation_and_to_no_one_elses_mail(world, page):
    box, colleague = world.add(labels=["INBOX", "SENT"]), world.add("sam@acme.com", labels=["INBOX", "SENT"])
    await world.start()
    thread = box.deliver(form("leaks", "pat@example.org"), age=900)
    box.deliver(form("prices", "kim@example.net", subject="Prices"), thread_id=thread, age=800)
    colleague.deliver(answer("ours", "leaks", sender="sam@acme.com"), ["SENT"], age=700)
    for each in (box, colleague):
        each.deliver(letter("again", "leaks", "ours", subject="Still broken"), age=600)
    await world.advance(5)
    await page.set_viewport_size(PHONE)
    await visit(page, world, "Waiting")
    await expect(page.locator(".rows a")).to_have_text(["Prices", "Still broken"])
    await page.get_by_role("link", name="Still broken").click()
    await expect(page.locator("summary .snippet")).to_have_text(["leaks", "ours", "again"])
    is_whole = "tabs => tabs.every(tab => (tab.style.fontSize = '26px') && tab.scrollWidth <= tab.clientWidth)"
    assert await page.locator("nav a").evaluate_all(is_whole)
