"""The reader shows all of a mail, and lets none of it run or load anything."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.support import BOUNCE, mail, shared, until
from tests.support.browser import PHONE, open_page
from tests.support.world import TOKEN

pytestmark = pytest.mark.asyncio(loop_scope="session")

in_both_browsers = pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)


def on_page(page, expression):
    return until(lambda: page.evaluate(f"Boolean({expression})"), pause=0.05)


async def visit(page, world):
    await page.goto(f"{world.api_url}/#token={TOKEN}")
    await on_page(page, "document.querySelector('.verdict')")


async def go(page, view):
    await page.evaluate(f"(document.querySelector('main').replaceChildren(), location.hash = '#/{view}')")


async def read(page, world, box, raw, **options):
    sent = box.deliver(raw, **options)
    await world.advance(5)
    await go(page, f"mail/{box.address}/{sent}")
    await on_page(page, "document.querySelector('.mail footer')")


def in_frame(page, expression):
    """`expression` is of `frame` and its `mail`."""
    script = "(frame => (mail => mail?.body && EXPRESSION)(frame?.contentDocument))(document.querySelector('iframe'))"
    return on_page(page, script.replace("EXPRESSION", expression))


@in_both_browsers
async def test_awkward_html_is_shown_whole_on_a_phone(world, page):
    folder, box = shared("reader-mail"), world.add()
    await world.start()
    await page.set_viewport_size(PHONE)
    await visit(page, world)
    loaded = "[...mail.images].filter(image => image.naturalWidth).length"
    fits = (
        "mail.documentElement.scrollWidth <= frame.clientWidth && "
        "mail.documentElement.scrollHeight <= frame.clientHeight"
    )
    wanted = {
        "receipt": (
            "(range => (range.selectNodeContents(mail.querySelector('td') ?? mail), "
            "range.toString() == '120' && range.getClientRects().length == 1))(mail.createRange())"
        ),
        "h100": f"frame.clientHeight > 1000 && {fits}",
        "vh": (
            f"mail.body.textContent.includes('END') && frame.clientHeight > 160 && frame.clientHeight < 600 && {fits}"
        ),
        "news": f"{loaded} && frame.clientHeight > 400 && {fits}",
        "outlook": f"{loaded} && Math.abs(mail.images[0].width / mail.images[0].height - 2) < 0.05 && {fits}",
        "cids": f"{loaded} == 4 && [...mail.querySelectorAll('td, div')].every(node => /blob:/.test(node.outerHTML))",
        "many": f"mail.images.length > 30 && {loaded} == mail.images.length",
    }
    for name, expression in wanted.items():
        await read(page, world, box, (folder / f"{name}.eml").read_bytes())
        assert await in_frame(page, expression), name


async def test_every_part_an_attached_message_and_an_invitation_are_readable(world, page):
    folder, box = shared("reader-mail"), world.add()
    await world.start()
    await visit(page, world)
    for name, texts in {
        "mixed": ["pay to account 12345"],
        "forward": ["The pallet arrived broken", "Original complaint.eml"],
        "invite": ["Invitation: Budget review", "Room 4", "invite.ics"],
    }.items():
        await read(page, world, box, (folder / f"{name}.eml").read_bytes())
        for text in texts:
            await expect(page.locator(".mail").get_by_text(text).first).to_be_visible()
    await page.get_by_role("button", name="Show plain text").click()
    await expect(page.locator("pre")).to_be_visible()


async def test_the_reader_gives_the_verdict_folds_quotes_and_scrolls_to_the_message(world, page):
    box = world.add()
    await world.start()
    await visit(page, world)
    verdict = "mx.google.com; dmarc=fail header.from=example.org"
    text = "See https://a.example/x.\n\nOn 1 May 2026, Pat <p@a.example> wrote:\n> Shall we?"
    first = box.deliver(mail())
    for _ in range(30):
        box.deliver(mail(), thread_id=first)
    await read(
        page, world, box, mail(text=text, Reply_To="x@evil.example", Authentication_Results=verdict), thread_id=first
    )
    await expect(page.get_by_role("link", name="https://a.example/x", exact=True)).to_be_in_viewport()
    await expect(page.locator(".envelope")).to_contain_text(re.compile("may be forged.*Reply-Tox@evil.example"))
    await expect(page.locator("pre", has_text="Shall we?")).to_be_hidden()
    await page.get_by_text("Quoted text").click()
    await expect(page.locator("pre", has_text="Shall we?")).to_be_visible()
    await read(page, world, box, mail(html='<p>Yes</p><blockquote type="cite">Shall we?</blockquote>'))
    await in_frame(page, "mail.querySelector('details:not([open]) blockquote') != null")
    await read(page, world, box, BOUNCE)
    await expect(page.locator(".note")).to_contain_text("Not deliveredgone@example.org · 5.1.1")


@in_both_browsers
async def test_markup_in_mail_neither_runs_nor_loads_anything(world, page):
    connections = []
    trap = await asyncio.start_server(lambda _, writer: (connections.append(1), writer.close()), "127.0.0.1")
    url = f"http://127.0.0.1:{trap.sockets[0].getsockname()[1]}/"
    markup = f"<img src={url} onerror=top.document.title=`ran`>"
    body = f"""<meta http-equiv=refresh content="0;url={url}"><link rel=preconnect href={url}><base href={url}>
        <link rel=stylesheet href={url}><style>@import url({url}); p {{background: url({url})}}</style>{markup}
        <script>top.document.title='ran'</script><script src={url}></script><iframe src={url}></iframe>
        <svg onload="top.document.title='ran'"><image href="{url}"/></svg><video poster={url}></video>
        <img name=body><img name=querySelectorAll><img src=/no-such-route><object data={url}></object>
        <form action={url}><button>Submit</button></form>
        <a href="javascript:top.document.title='ran'">Click</a><p>End"""
    box, receiver = world.add(), world.add_receiver()
    receiver.answer = lambda event: 422
    await world.start()
    sent = box.deliver(mail(markup, markup, f'"{markup}" <a@example.org>', body, {markup: b"x"}))
    await world.advance(10)
    box.relabel(sent, add=[box.create_label(markup)])
    await world.advance(10)
    await visit(page, world)
    for view in ("events", "destination/helpdesk", f"mailbox/{box.address}", "search"):
        await go(page, view)
        await on_page(page, "document.querySelector('main').textContent.split('onerror').length > 4")
        assert await page.evaluate("document.querySelector('main img')") is None
    await go(page, f"mail/{box.address}/{sent}")
    await in_frame(page, "Document.prototype.querySelector.call(mail, 'p')?.textContent.includes('End')")
    await in_frame(
        page, "([...Document.prototype.querySelectorAll.call(mail, 'a, button')].map(one => one.click()), true)"
    )
    await page.evaluate("fetch('healthz').then(reply => reply.ok)")  # whatever the mail asked for was asked before this
    assert (await page.evaluate("document.title"), connections) == ("Message · gmaild", [])
    assert "no-such-route" not in await page.evaluate(
        "JSON.stringify(frames[0].performance.getEntriesByType('resource').filter(one => one.transferSize))"
    )
    trap.close()


@in_both_browsers
async def test_layouts_that_would_hide_text_or_shrink_it_are_undone(world, page):
    folder, box = shared("reader-mail"), world.add()
    await world.start()
    await page.set_viewport_size(PHONE)
    await visit(page, world)
    full_size = "mail.body.style.zoom == 1 && mail.documentElement.scrollWidth <= frame.clientWidth"
    unfolded = "frame.height > 60 && !mail.querySelector('details') && /ANSWER1|FWDBODY/.test(mail.body.innerText)"
    wanted = {
        "abs": "frame.clientHeight > 900",
        "fixed": full_size,
        "overflow": full_size,
        "rtl": "frame.contentWindow.getComputedStyle(mail.querySelector('table')).direction == 'rtl'",
        "anchors": f"{full_size} && mail.querySelector('[href^=tel]')",
        **dict.fromkeys(("inline", "bottom", "fwd-gmail", "fwd-outlook"), unfolded),
    }
    for name, expression in wanted.items():
        await read(page, world, box, (folder / f"{name}.eml").read_bytes())
        assert await in_frame(page, f"mail.querySelector('table, div') && {expression}"), name


async def test_pictures_links_and_invitations_are_shown_as_they_were_meant(world, page):
    folder, box = shared("reader-mail"), world.add()
    await world.start()
    await visit(page, world)
    for name, text in {
        "inv-allday": r"\(one day\)Tue,? 5 Jan 2027, all day",
        "inv-custom": r"\d:00 [A-Z]{3}",
        "inv-weekly": r"every week on Tuesday.*code 4411",
        "inv-decline": "Declined: Kick-off",
    }.items():
        await read(page, world, box, (folder / f"{name}.eml").read_bytes())
        await expect(page.locator(".invitation")).to_have_text(re.compile(text))
    await read(page, world, box, (folder / "iphone.eml").read_bytes())
    await on_page(page, "document.querySelector('.photos img').naturalWidth")
    await read(page, world, box, (folder / "anchors.eml").read_bytes())
    await page.frame_locator("iframe").get_by_text("Jump to story 4").click()
    await expect(page.frame_locator("iframe").get_by_text("Story 4", exact=True)).to_be_in_viewport()
    await read(page, world, box, mail(text="(see https://a.example/A_(b)), or (https://a.example/c)."))
    await expect(page.locator("pre a")).to_have_text(["https://a.example/A_(b)", "https://a.example/c"])
    await read(page, world, box, (folder / "fwd-att.eml").read_bytes())
    outer, inner = [page.locator("iframe").nth(number).content_frame.locator("img[src^=blob]") for number in (0, 1)]
    assert await outer.screenshot() != await inner.screenshot()
    await page.get_by_role("button", name="Show plain text").click()
    await expect(page.locator("pre", has_text="INNERBODY")).to_be_visible()


async def test_nothing_that_a_mail_shows_is_hidden_and_a_false_sender_is_named(world, page):
    folder, box = shared("reader-mail"), world.add()
    await world.start()
    await visit(page, world)
    style = "frame.contentWindow.getComputedStyle"
    wanted = {
        **dict.fromkeys(("answers-apple", "answers-gmail"), "mail.body.innerText.includes('Forty crates')"),
        "answers-picture": "mail.images[0]?.naturalWidth && !mail.querySelector('details')",
        "white-on-html": f"{style}(mail.documentElement).backgroundColor == 'rgb(17, 17, 17)'",
        "white-on-remote": f"mail.querySelector('h1') && {style}(mail.querySelector('h1')).color == 'rgb(26, 31, 39)'",
        "spaced-links": "[...mail.links].filter(link => link.host == 'vendor.example').length == 3",
    }
    for name, expression in wanted.items():
        await read(page, world, box, (folder / f"{name}.eml").read_bytes())
        assert await in_frame(page, expression), name
    await read(page, world, box, (folder / "answers-plain.eml").read_bytes())
    await expect(page.locator("pre", has_text="NEXT TUESDAY")).to_be_visible()
    for name, text in {
        "forged-name": "thief@evil.examplename is another address",
        "forged-own-domain": "may be forged",
    }.items():
        await read(page, world, box, (folder / f"{name}.eml").read_bytes())
        await expect(page.locator("details[open].card > summary")).to_contain_text(text)


async def test_an_invitation_shows_all_its_events_and_its_rule_in_words(world, browser):
    folder, box = shared("reader-mail"), world.add()
    await world.start()
    wanted = {
        "inv-tz": [r"Sun,? 10 Jan.*every week on Monday, in the organiser's time zone, where it begins on Mon"],
        "inv-month": ["every month on the second Tuesday"],
        "inv-pub": ["Flight out", "Flight back"],
        "inv-one": ["Cancelled, for one occurrence only"],
        "inv-two": [r"every week on TuesdayNot on Tue,? 12 Jan", r"one occurrence.*20 Jan.*Instead of Tue,? 19 Jan"],
    }
    async with open_page(browser, timezone_id="Europe/London") as page:
        await visit(page, world)
        for name, texts in wanted.items():
            await read(page, world, box, (folder / f"{name}.eml").read_bytes())
            await expect(page.locator(".invitation")).to_have_text(list(map(re.compile, texts)))


async def test_a_hit_inside_a_file_leads_to_the_word(world, page):
    box = world.add()
    await world.start()
    box.deliver(mail("Ledger", files={"a.txt": ("Mullers\n" * 500 + "Müller, PO-88213").encode()}))
    await world.advance(5)
    await visit(page, world)
    await go(page, "search?q=muller+PO-88213+subject:ledger")
    await page.get_by_role("link", name="Ledger").click()
    await expect(page.locator("mark")).to_have_text(["Müller", "PO-88213"])
    await expect(page.locator("mark").first).to_be_in_viewport()
