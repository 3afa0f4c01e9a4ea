"""Running gmaild from the dashboard, and never acting on the wrong thing."""

import re
from datetime import UTC, datetime

import pytest
from aiohttp import web
from playwright.async_api import expect
from standardwebhooks import Webhook

from tests.support import mail, until
from tests.support.browser import PHONE, visit

pytestmark = pytest.mark.asyncio(loop_scope="session")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def fill_in(page, opener, **fields):
    await button(page, opener).click()
    for name, value in fields.items():
        await page.locator(f"dialog [name={name}]").fill(value)
    await page.keyboard.press("Enter")


async def secret_shown(page):
    secret = await page.locator("dialog input[readonly]").input_value()
    await button(page, "Done").click()
    return secret


async def confirm(page, name, label):
    await button(page, name).click()
    await button(page.locator("dialog"), label).click()


async def test_a_double_click_stops_one_mailbox_and_its_row_stays_put(world, page):
    for name in "abc":
        world.add(f"{name}@acme.com")
    await world.start()
    await visit(page, world)
    await button(page, "Stop a@acme.com").dblclick(delay=150)
    await expect(button(page, "Start a@acme.com")).to_be_focused()
    await expect(page.locator("tbody tr").first).to_contain_text("a@acme.com")
    assert [box["state"] for box in (await world.get("/v1/mailboxes"))["mailboxes"]] == ["stopped", "live", "live"]
    await page.get_by_label("Filter mailboxes").fill("stop")
    await expect(page.locator("tbody tr")).to_have_count(1)


async def test_every_dead_letter_is_reached_and_nothing_is_done_in_bulk_unasked(world, page):
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: lambda: as_reply(status=422, text="<b>no such customer</b>")
    await world.start()
    for number in range(23):
        box.deliver(mail(f"Note {number}"))
    await world.advance(24 * 3600, step=600)  # after three in a row, each is given an hour
    receiver.answer = lambda event: 204
    await visit(page, world, "Destinations")
    await page.get_by_role("link", name="helpdesk").click()
    await expect(page.get_by_text("<b>no such customer</b>").first).to_be_visible()
    await button(page, "Next").click()
    await expect(page.locator(".letters li")).to_have_count(3)
    await page.get_by_role("button", name="Resend event").first.press("Enter")
    await expect(page.locator(".letters li")).to_have_count(2)
    await page.keyboard.press("Enter")
    await button(page, "Resend all").press("Enter")
    await expect(button(page, "No")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(button(page, "Resend all")).to_be_focused()
    await confirm(page, "Discard all", "Discard all")
    await expect(page.get_by_text("22 events are discarded")).to_be_visible()
    assert await until(lambda: receiver.subjects) == ["Note 20"]


async def as_reply(**reply):
    return web.Response(**reply)


@pytest.mark.parametrize("size", [{"width": 1280, "height": 800}, PHONE], ids=["desktop", "phone"])
async def test_a_mailbox_a_destination_and_a_key_are_made_used_and_deleted(world, page, size):
    world.add(), world.google.mailbox("new@acme.com"), world.allow_links()
    receiver = world.add_receiver("crm")
    world.config["webhook"].clear()
    await world.start()
    await page.set_viewport_size(size)
    await visit(page, world)
    await fill_in(page, "Connect link", tags="customer")
    assert (await world.connect(world.google.mailbox("someone@gmail.com"), await secret_shown(page)))[0] == 200
    await fill_in(page, "Add mailbox", address="nonsense")
    await expect(page.locator("dialog .error")).to_contain_text("expected one address")
    await page.locator("dialog [name=address]").fill("new@acme.com")
    await page.keyboard.press("Enter")
    await fill_in(page, "Edit tags", tags="sales, eu")
    await expect(page.locator(".tags .tag")).to_have_text(["eu", "sales"])
    await confirm(page, "Delete new@acme.com", "Delete")
    await page.get_by_role("link", name="support@acme.com").click()
    await expect(page.get_by_text("From the config file")).to_be_visible()

    await page.get_by_role("link", name="Destinations").click()
    await fill_in(page, "Add destination", name="crm", url=receiver.config["url"], query="invoice")
    assert (await secret_shown(page)).startswith("whsec_")
    await fill_in(page, "Edit crm", query="", mailboxes="tag:customer")
    await expect(page.locator(".tags .tag")).to_have_text(["mailboxes: tag:customer"])
    await button(page, "Send a test").click()
    await expect(page.locator(".attempts li")).to_have_text([re.compile("204")])
    await confirm(page, "Delete crm", "Delete")
    await expect(page.get_by_text("There are none yet")).to_be_visible()

    await page.get_by_role("link", name="Keys").click()
    await fill_in(page, "Make a key", name="portal", mailboxes="tag:customer")
    token = await secret_shown(page)
    assert [box["address"] for box in (await world.get("/v1/mailboxes", token=token))["mailboxes"]] == [
        "someone@gmail.com"
    ]
    await confirm(page, "Revoke portal", "Revoke")
    await expect(page.get_by_text("portal is revoked")).to_be_visible()
    await world.get("/v1/whoami", token=token, expect=401)
    await world.get("/v1/mailboxes/new@acme.com", expect=404)


async def test_a_person_connects_their_mailbox_in_a_browser(world, page):
    world.allow_links(), world.google.mailbox("someone@gmail.com")
    world.google.oauth.accounts_to_choose = ["someone@gmail.com"]
    await world.start()
    link = (await world.make("connect-links"))["url"]
    await page.goto(link)
    await expect(page.locator("body")).to_contain_text(re.compile("Acme.*read", re.S | re.I))
    await page.get_by_role("button").click()
    await button(page, "Cancel").click()
    await expect(page.get_by_text("You did not agree")).to_be_visible()
    await page.go_back()
    await button(page, "Allow").click()
    await expect(page.get_by_role("heading")).to_contain_text("connected")
    assert await world.types() == ["mailbox.connected"]
    assert (await page.goto(link)).status == 410


async def test_an_edit_sends_only_what_was_changed_and_can_be_previewed(world, page):
    box = world.add()
    await world.start()
    box.deliver(mail("Invoice 7")), box.deliver(mail("Lunch"))
    await world.advance(5)
    url, body = "http://127.0.0.1:9/tickets", {"title": "{{ message.subject }}"}
    templates = {"body": body, "remember": "{{ response.id }}", "followup": {"url": f"{url}/more", "body": body}}
    await world.make("destinations", name="desk", url=url, timeout="5s", max_bytes="1MB", **templates)
    await visit(page, world, "Destinations")
    await page.get_by_role("link", name="desk").click()
    await button(page, "Edit desk").click()
    await page.locator("dialog [name=query]").fill("invoice -label:nosuch")
    await page.locator("dialog [name='followup.body']").fill('{"note": "{{ message.snippet }}"}')
    await button(page, "Preview").click()
    await expect(page.locator(".preview")).to_contain_text(re.compile('nosuch.*1 mailbox.*"title": "Invoice 7"', re.S))
    await world.get("/v1/destinations/desk", method="PATCH", body={"once_per_mail": True})
    async with page.expect_request(lambda request: request.method == "PATCH") as sent:
        await button(page, "Save").click()
    changed = {"query": "invoice -label:nosuch", "followup": {"body": {"note": "{{ message.snippet }}"}}}
    assert (await sent.value).post_data_json == changed
    await expect(page.get_by_text("Saved.")).to_be_visible()
    assert {"timeout", "max_bytes", "once_per_mail"} <= (await world.destination("desk"))["settings"].keys()


async def test_a_key_that_is_made_is_shown_whatever_is_pressed_meanwhile(world, page):
    world.add()
    await world.start()
    await visit(page, world, "Keys")
    held = []
    await page.route(
        re.compile("/v1/keys"), lambda route: held.append(route) if route.request.post_data else route.fallback()
    )
    await fill_in(page, "Make a key", name="slow", mailboxes="*@acme.com")
    await until(lambda: held)
    await button(page, "Cancel").click()
    await page.keyboard.press("Escape"), await page.keyboard.press("Escape")
    await held[0].continue_()
    await page.locator("dialog input[readonly]").press("Enter")
    await expect(page.locator("dialog .error")).to_be_empty()
    assert (await world.get("/v1/whoami", token=await secret_shown(page)))["name"] == "slow"


async def test_mail_is_replayed_and_erased_after_a_count_and_a_rule_and_a_link_are_managed(world, page):
    box, receiver = world.google.mailbox("new@acme.com"), world.add_receiver()
    world.allow_links()
    await world.start()
    await world.make("mailboxes", address=box.address), await world.make("connect-links", tags=["trial"])
    await world.advance(5)
    kept, _ = box.deliver(mail("Order")), box.deliver(mail("Payslip"))
    await world.advance(5)
    await visit(page, world)
    await page.get_by_role("button", name="Withdraw link").click()
    await button(page.locator("dialog"), "Withdraw").click()
    await expect(page.get_by_text("Open connect links")).to_be_hidden()
    await page.get_by_role("link", name=box.address).click()
    await fill_in(page, "Edit labels and rule", never_store="subject:payslip")
    await expect(page.get_by_text("subject:payslip")).to_be_visible()

    await page.goto(f"{world.api_url}/#/erase?q=payslip")
    await button(page, "Show what would be erased").click()
    await expect(page.locator(".results li")).to_contain_text("Payslip")
    assert len(await world.stored(box)) == 2
    await confirm(page, "Erase 1 message", "Erase")
    await expect(page.get_by_text("Erased 1 message")).to_be_visible()
    assert list(await world.stored(box)) == [kept]

    await page.goto(f"{world.api_url}/#/destination/helpdesk")
    await button(page, "Replay").click()
    await page.get_by_label("Send again").select_option("replay-stored")
    await button(page, "Count").click()
    await expect(page.locator("dialog")).to_contain_text("will be sent 1 message")
    await button(page.locator("dialog"), "Replay").click()
    await until(lambda: receiver.subjects == ["Order", "Payslip", "Order"])


async def test_a_new_signing_secret_is_shown_once_and_signs_the_next_event(world, page):
    box, receiver = world.add(), world.add_receiver("crm")
    world.config["webhook"].clear()
    await world.start()
    old = (await world.make("destinations", name="crm", url=receiver.config["url"]))["secret"]
    await visit(page, world, "Destinations")
    await page.get_by_role("link", name="crm").click()
    await confirm(page, "New secret", "New secret")
    new = await secret_shown(page)
    box.deliver(mail())
    await world.advance(5)
    ((body, headers),) = receiver.accepted
    sent_at = datetime.fromtimestamp(int(headers["webhook-timestamp"]), UTC)
    assert new != old
    assert headers["webhook-signature"] == Webhook(new).sign(headers["webhook-id"], sent_at, body.decode())
