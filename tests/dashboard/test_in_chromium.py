"""The dashboard in a real browser."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.support import mail, until
from tests.support.browser import open_page
from tests.support.process import free_port
from tests.support.world import TOKEN


@pytest.fixture
async def page():
    async with open_page() as opened:
        errors, urls = [], []
        opened.on("pageerror", errors.append)
        opened.on("request", lambda request: urls.append(request.url.partition("#")[0]))
        yield opened
        assert (errors, [url for url in urls if TOKEN in url]) == ([], [])


async def visit(page, world, view=None, token=TOKEN):
    await page.goto(f"{world.api_url}/#token={token}")
    await expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    if view:
        await page.get_by_role("link", name=view, exact=True).click()


async def test_signing_in_by_keyboard_leads_to_the_verdict_and_the_remedy(world, page):
    world.add(), setattr(world.add("sales@acme.com"), "is_revoked", True)
    await world.start()
    await page.goto(world.api_url)
    for token, heading in (("wrong", "does not know that token"), (TOKEN, "1 mailbox is not syncing")):
        await expect(page.get_by_label("API token")).to_be_focused()
        await page.keyboard.type(f"{token}\n")
        await expect(page.get_by_text(heading)).to_be_visible()
    await expect(page.locator(".problems")).to_contain_text("Domain-wide delegation")
    await expect(page.locator("tbody tr").first).to_contain_text("sales@acme.com")
    await page.get_by_role("button", name="Stop sales@acme.com").click()
    await expect(page.get_by_role("heading", name="Mail is flowing")).to_be_visible()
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
    await page.get_by_role("button", name="Resend event").click()
    await expect(page.get_by_text("delivering")).to_be_visible()
    assert await until(lambda: receiver.subjects) == ["refused"]


async def test_markup_in_mail_neither_runs_nor_loads_anything(world, page):
    connections = []
    trap = await asyncio.start_server(lambda _, writer: (connections.append(1), writer.close()), "127.0.0.1")
    url = f"http://127.0.0.1:{trap.sockets[0].getsockname()[1]}/"
    markup = f"<img src={url} onerror=top.document.title=`ran`>"
    body = f"""<meta http-equiv=refresh content="0;url={url}"><link rel=preconnect href={url}><base href={url}>
        <link rel=stylesheet href={url}><style>@import url({url}); p {{background: url({url})}}</style>{markup}
        <script>top.document.title='ran'</script><script src={url}></script><iframe src={url}></iframe>
        <svg onload="top.document.title='ran'"><image href="{url}"/></svg><video poster={url}></video>
        <img name=body><img name=querySelectorAll><img src=/healthz?mail><object data={url}></object>
        <form action={url}><button>Submit</button></form>
        <a href="javascript:top.document.title='ran'">Click</a><p>End"""
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 422
    await world.start()
    sent = box.deliver(mail(markup, markup, f'"{markup}" <a@example.org>', body, {markup: b"x"}))
    await world.advance(10)
    box.relabel(sent, add=[box.create_label(markup)])
    await world.advance(10)
    answered = []
    page.on("response", lambda response: answered.append(response.url))
    for view in ("Events", "Destinations", "Search"):
        await visit(page, world, view)
        await expect(page.locator("main").get_by_text(markup).nth(3)).to_be_attached()
        await expect(page.locator("main img")).to_have_count(0)
    await page.locator(".results a").click()
    for text in ("End", "Click", "Submit"):
        await page.frame_locator("iframe").get_by_text(text, exact=True).click()
    await expect(page.get_by_role("button", name=markup)).to_be_visible()
    await page.evaluate("fetch('healthz')")  # whatever the mail asked for was asked for before this
    assert (await page.title(), connections, [url for url in answered if "?mail" in url]) == (
        "Message · gmaild",
        [],
        [],
    )
    trap.close()


async def test_a_limited_key_sees_only_its_mailboxes_and_no_buttons(world, page):
    world.add("hidden@acme.com"), world.add_receiver()
    world.config["api"]["key"] = [{"name": "crm", "token": "k" * 20, "mailboxes": [world.add().address]}]
    await world.start()
    await visit(page, world, token="k" * 20)
    await expect(page.locator("tbody tr")).to_have_text([re.compile("^support@acme.com")])
    await expect(page.locator("nav a")).to_have_text(["Overview", "Events", "Search"])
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
