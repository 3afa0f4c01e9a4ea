"""The dashboard in a real browser: what it shows, and that it is true."""

import re

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect

from gmaild.simulator import replies
from tests.support import mail, until
from tests.support.browser import PHONE, open_page, visit
from tests.support.process import free_port
from tests.support.world import TOKEN

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_signing_in_by_keyboard_leads_to_the_verdict_and_the_remedy(world, page):
    world.add(), setattr(world.add("sales@acme.com"), "is_revoked", True)
    await world.start()
    await page.goto(world.api_url)
    for token, heading in (("wrong", "does not know this token"), (TOKEN, "1 mailbox is not syncing")):
        await expect(page.get_by_label("API token")).to_be_focused()
        await page.keyboard.type(f"{token}\n")
        await expect(page.get_by_text(heading)).to_be_visible()
    await expect(page.locator(".problems")).to_contain_text("Domain-wide delegation")
    await expect(page.locator("tbody tr").first).to_contain_text("sales@acme.com")
    await page.get_by_role("button", name="Stop sales@acme.com").click()
    await expect(page.get_by_role("heading", name="1 mailbox is stopped")).to_be_visible()
    await expect(page.get_by_role("button", name="Start sales@acme.com")).to_be_focused()
    await page.get_by_role("button", name="Sign out").click()
    await page.reload()
    await expect(page.get_by_label("API token")).to_be_visible()


async def test_new_mail_appears_without_a_reload_even_across_a_restart(world, page):
    box, world.api_listen = world.add(), f"127.0.0.1:{free_port()}"
    await world.start()
    await visit(page, world, "Events")
    await expect(page.get_by_text("No events yet")).to_be_visible()
    assert TOKEN not in page.url
    box.deliver(mail("first"))
    await expect(page.get_by_role("link", name="first")).to_be_visible()
    await world.stop()
    await expect(page.get_by_text("gmaild is not answering")).to_be_visible()
    for _ in range(60):  # more than a fresh page would ask for
        box.deliver(mail("meanwhile"))
    await world.start()
    await expect(page.locator(".events li")).to_have_count(61)
    await expect(page.get_by_text("gmaild is not answering")).to_be_hidden()


async def test_search_leads_to_a_message_and_its_attachment(world, page):
    box = world.add()
    await world.start()
    box.deliver(mail("Lunch"))
    box.deliver(mail("Invoice 7", html="<style>p{color:red}</style><p>Due today", files={"bill.pdf": b"%PDF"}))
    await world.advance(5)
    await visit(page, world, "Search")
    for query, shown in (
        ("form:x", "unknown operator"),
        ("absent", "Nothing matches"),
        ("has:attachment", "Invoice 7"),
    ):
        await page.get_by_label("Search mail").fill(query)
        await page.keyboard.press("Enter")
        await expect(page.get_by_text(shown)).to_be_visible()
    await page.locator(".results a").click()
    await expect(page.frame_locator("iframe").get_by_text("Due today")).to_have_css("color", "rgb(255, 0, 0)")
    async with page.expect_download() as started:
        await page.get_by_role("button", name="bill.pdf").click()
    download = await started.value
    assert (download.suggested_filename, (await download.path()).read_bytes()) == ("bill.pdf", b"%PDF")


async def test_a_dead_letter_is_resent_with_a_button(world, page):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 422
    await world.start()
    box.deliver(mail("refused"))
    await world.advance(10)
    receiver.answer = lambda event: 204
    await visit(page, world, "Destinations")
    await page.get_by_role("link", name="helpdesk").click()
    await page.get_by_role("button", name="Resend event").click()
    await expect(page.get_by_text("delivering")).to_be_visible()
    assert await until(lambda: receiver.subjects) == ["refused"]


async def test_a_limited_key_sees_only_its_mailboxes_and_no_buttons(world, page):
    world.add("hidden@acme.com"), world.add_receiver()
    world.config["api"]["key"] = [{"name": "crm", "token": "k" * 20, "mailboxes": [world.add().address]}]
    await world.start()
    await visit(page, world, token="k" * 20)
    await expect(page.locator("tbody tr")).to_have_text([re.compile("^support@acme.com")])
    await expect(page.locator("nav a")).to_have_text(["Overview", "Waiting", "Events", "Search"])
    await expect(page.locator("tbody button")).to_have_count(0)


async def test_five_thousand_mailboxes_are_sorted_filtered_and_fit_a_phone(world, page):
    box = world.add()
    await world.start()
    status = await world.status(box)
    many = {"mailboxes": [status | {"address": f"user{number:04}@acme.com"} for number in range(5000)]}
    await page.route("**/v1/mailboxes?*", lambda route: route.fulfill(json=many))
    await page.set_viewport_size({"width": 360, "height": 700})
    await visit(page, world)
    await expect(page.get_by_text("1–50 of 5,000")).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    for _ in range(2):
        await page.get_by_role("button", name=re.compile("^Mailbox")).click()
    await expect(page.locator("tbody tr").first).to_contain_text("user4999@")
    await page.get_by_label("Filter mailboxes").fill("USER123")
    await expect(page.locator("tbody tr")).to_have_count(10)


async def test_a_hung_daemon_is_said_to_be_in_view_and_search_goes_on_trying(world, page):
    box = world.add()
    await world.start()
    box.deliver(mail("Lunch"))
    await visit(page, world)
    await expect(page.get_by_role("heading", name="Mail is flowing")).to_be_visible()
    await page.route(re.compile("healthz|/v1/"), lambda route: None)
    await page.mouse.wheel(0, 2000)
    await expect(page.get_by_text("gmaild is not answering")).to_be_in_viewport()
    await expect(page.get_by_role("heading", name="No answer from gmaild")).to_be_attached()
    await page.get_by_role("link", name="Search").click()
    await page.unroute_all(behavior="ignoreErrors")
    await expect(page.get_by_role("link", name="Lunch")).to_be_visible()


async def test_results_say_where_mail_is_and_why_there_are_none(world, page):
    box = world.add()
    await world.start()
    binned = box.deliver(mail("Binned"))
    await world.advance(5)
    box.relabel(binned, add=["TRASH"], remove=["INBOX"])
    await world.advance(5)
    await page.set_viewport_size(PHONE)
    await visit(page, world, "Search")
    await page.get_by_label("Search mail").fill("in:anywhere")
    await page.keyboard.press("Enter")
    await expect(page.locator(".results .badge")).to_have_text("trash")
    for query, place, shown in (
        ("in:inbx", ".empty", 'Nothing matches. There is no label "inbx". The nearest is "inbox".'),
        ("😀😀 a form:x b", "mark", "form:x"),
    ):
        await page.get_by_label("Search mail").fill(query)
        await page.keyboard.press("Enter")
        await expect(page.locator(place)).to_have_text(shown)


async def test_more_results_come_once_and_back_and_a_new_tab_keep_their_place(world, page):
    box = world.add()
    await world.start()
    for number in range(120):
        box.deliver(mail(f"Note {number}"))
    await world.advance(5)
    await visit(page, world, "Search")
    links = page.locator(".results a")
    await page.get_by_role("button", name="Show more").dblclick()
    await expect(links).to_have_count(100)
    await page.keyboard.press("Tab")
    await expect(links.nth(50)).to_be_focused()
    scrolled = await page.evaluate("scrollY")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("Some text.").last).to_be_visible()
    await page.go_back()
    await expect(links.nth(50)).to_be_focused()
    assert (await links.count(), await page.evaluate("scrollY"), scrolled > 0) == (100, scrolled, True)
    async with page.context.expect_page() as opening:
        await links.nth(50).click(modifiers=["Control"])
    await expect((await opening.value).get_by_role("heading", name="Note 69")).to_be_visible()


async def test_events_are_filtered_by_the_address_and_lead_back_to_the_oldest(world, page):
    box, sales = world.add(), world.add("sales@acme.com")
    await world.start()
    for number in range(70):
        box.deliver(mail(f"Note {number}"))
    sales.deliver(mail("Order")), sales.deliver(mail("Lunch"))
    await world.advance(5)
    await visit(page, world, "Events")
    await page.get_by_role("button", name="Show older").click()
    await expect(page.get_by_text("There are no older events")).to_be_visible()
    await expect(page.locator(".events li")).to_have_count(72)
    await page.get_by_label("Mailbox address").fill("sales@acme.com")
    await page.get_by_label("Type").select_option("message.added")
    await page.get_by_label("Query").fill("order")
    await page.keyboard.press("Enter")
    await page.reload()
    await expect(page.locator(".events li")).to_have_text([re.compile("Order")])


@pytest.mark.parametrize(("scheme", "size"), [("light", {"width": 1280, "height": 800}), ("dark", PHONE)])
async def test_every_view_is_accessible_and_fits(world, page, scheme, size):
    box, receiver = world.add(tags=["desk"]), world.add_receiver()
    world.add("sales@acme.com").is_revoked = True
    receiver.answer = lambda event: 422
    await world.start()
    await world.make("keys", name="crm", mailboxes=["tag:desk"])
    sent = box.deliver(mail(text="Yes https://a.example\n\n> Shall we?", files={"a.pdf": b"x"}))
    await world.advance(10)
    await page.emulate_media(color_scheme=scheme)
    await page.set_viewport_size(size)
    await visit(page, world)
    views = {
        "": "tbody tr",
        f"mailbox/{box.address}": ".events li",
        "events": ".filters ~ * .events li",
        "destination/helpdesk": ".letters li",
        "keys": ".keys li",
        "search": ".results li",
        "audit": ".events li",
        "erase": "form.padded",
        f"mail/{box.address}/{sent}": ".drawer .attempts",
        "destinations": "dialog",
    }
    for view, last_drawn in views.items():
        await page.goto(f"{world.api_url}/#/{view}")
        if last_drawn == "dialog":
            await page.get_by_role("button", name="Add destination").click()
        await expect(page.locator(last_drawn).first).to_be_visible()
        faults = (await Axe().run(page)).response["violations"]
        assert [(fault["id"], fault["nodes"][0]["html"]) for fault in faults] == [], view
        assert await page.evaluate("document.documentElement.scrollWidth") == size["width"], view


async def test_a_search_leads_to_the_file_with_the_words_and_to_what_became_of_the_mail(world, page):
    box = world.add()
    world.add_receiver(), world.add_receiver("picky", query="is:starred")
    await world.start()
    forged = "mx.google.com; dmarc=fail header.from=example.org"
    box.deliver(mail("Order", files={"order.txt": b"seven pallets"}, Authentication_Results=forged))
    await world.advance(30)
    await visit(page, world, "Search")
    await page.get_by_label("Search mail").fill("pallets")
    await page.keyboard.press("Enter")
    await expect(page.locator(".results li")).to_contain_text(re.compile("may be forged.*Found in order.txt"))
    await page.locator(".results a").click()
    await expect(page.get_by_text("seven pallets")).to_be_visible()
    await expect(page.locator(".attempts")).to_contain_text(re.compile("helpdeskdelivered.*pickyfiltered.*is:starred"))
    await page.get_by_role("link", name="Audit log").click()
    await expect(page.locator(".events li").first).to_contain_text("message.read")
    await page.get_by_label("Action").fill("nothing")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("No entry matches")).to_be_visible()
    await page.go_back()
    await expect(page.locator(".events li").first).to_be_visible()
    await expect(page.get_by_label("Action")).to_have_value("")


async def test_the_verdict_does_not_say_that_mail_flows_while_gmail_fails(world, page):
    box = world.add()
    await world.start()
    world.gmail.fault = lambda call: replies.Refusal(503, "backendError", "The service is currently unavailable.")
    box.deliver(mail())
    await world.advance(5)
    await visit(page, world)
    await expect(page.get_by_role("heading", name="Calls to Gmail are failing for 1 mailbox")).to_be_visible()
    world.gmail.fault = lambda call: None
    await world.advance(120)
    await page.reload()
    await expect(page.get_by_role("heading", name="Mail is flowing")).to_be_visible()


async def test_a_tap_on_the_table_does_not_freeze_its_order(world, browser):
    _, failing = world.add("a@acme.com"), world.add("b@acme.com")
    await world.start()
    async with open_page(browser, viewport=PHONE, has_touch=True, is_mobile=True) as page:
        await visit(page, world)
        await page.locator("tbody tr").first.locator(".badge").tap()
        failing.is_revoked = True
        failing.deliver(mail())
        await world.advance(5)
        await expect(page.locator("tbody tr").first).to_contain_text("b@acme.com")
