"""A form loses nothing that was typed or saved, and can set all that the config can."""

import pytest
from playwright.async_api import expect

from tests.dashboard.test_acting import button, fill_in, secret_shown
from tests.support import mail
from tests.support.browser import visit
from tests.support.stand_ins import Jira

pytestmark = pytest.mark.asyncio(loop_scope="session")


def control(page, name):
    return page.locator(f"dialog [name='{name}']")


async def editing(page, world, **settings):
    box = world.add()
    await world.start()
    await world.make("destinations", name="desk", **settings)
    await visit(page, world, "Destinations")
    await page.get_by_role("link", name="desk").click()
    await button(page, "Edit desk").click()
    return box


async def save(page):
    await button(page, "Save").click()
    problem = page.locator("dialog > form > .error:not(:empty)")
    await expect(page.locator("body:not(:has(dialog))").or_(problem)).to_be_attached()
    assert await problem.all_inner_texts() == []


async def test_headers_are_removed_only_when_asked_and_a_large_number_stays_whole(world, page, service):
    box = await editing(page, world, url=service.root, headers={"X-Key": "a"}, body={"board": 9007199254740993})
    await control(page, "headers").fill("Bearer b")
    await button(page, "Save").click()
    await expect(page.locator("dialog > form > .error")).to_contain_text("Line 1 of Headers")
    await control(page, "headers").fill("")
    await control(page, "body").fill((await control(page, "body").input_value()).replace("{", '{"rate": 1.0,'))
    await save(page)
    box.deliver(mail())
    await world.advance(5)
    await button(page, "Edit desk").click()
    await page.get_by_label("Remove the saved headers").check()
    await save(page)
    box.deliver(mail())
    await world.advance(5)
    assert [one.headers.get("X-Key") for one in service.received] == ["a", None]
    assert repr(service.received[0].body) == "{'rate': 1.0, 'board': 9007199254740993}"


async def test_escape_back_and_a_change_of_kind_keep_what_was_typed(world, page):
    world.add()
    await world.start()
    await visit(page, world, "Destinations")
    await button(page, "Add destination").click()
    await control(page, "url").fill("http://127.0.0.1:9/typed")
    for kind in ("archive", "webhook"):
        await control(page, "kind").select_option(kind)
    for _ in range(2):
        await control(page, "url").press("Escape")
        await button(page, "No").click()
        await expect(page.locator("dialog")).to_have_count(1)
    await page.go_back()
    await expect(page.locator(".verdict")).to_be_attached()
    await expect(control(page, "url")).to_have_value("http://127.0.0.1:9/typed")
    await control(page, "url").press("Escape")
    await button(page, "Discard").click()
    await expect(page.locator("dialog")).to_have_count(0)


async def test_any_setting_can_be_changed_and_a_secret_is_made_when_one_is_needed(world, page):
    url = "http://127.0.0.1:9/tickets"
    followup = {"url": url, "body": {"a": 1}, "start_over_if": "{{ false }}"}
    await editing(page, world, url=url, body={"a": 1}, remember="{{ response.id }}", followup=followup, timeout="5s")
    await control(page, "followup.start_over_on").fill("404, 405")
    await page.get_by_text("Other settings").click()
    await control(page, "others").fill((await control(page, "others").input_value()).replace("5s", "9s"))
    await button(page, "Preview").click()
    await expect(page.locator(".preview")).to_contain_text("1 mailbox")
    await control(page, "query").fill("invoice")
    await expect(page.locator(".preview")).to_have_text("The form has changed since the preview.")
    await save(page)
    settings = (await world.destination("desk"))["settings"]
    assert (settings["timeout"], settings["followup"]["start_over_on"]) == ("9s", [404, 405])
    assert settings["followup"]["start_over_if"] == "{{ false }}"
    await button(page, "Edit desk").click()
    await page.get_by_text("Other settings").click()
    for name in ("body", "remember", "followup.body", "followup.start_over_on", "others"):
        await control(page, name).fill("")
    await button(page, "Save").click()
    assert (await secret_shown(page)).startswith("whsec_")
    assert (await world.destination("desk"))["saved_secrets"] == ["url", "secret"]


async def test_a_scope_is_chosen_from_the_mailboxs_labels_and_a_tag_with_a_space_is_refused(world, page):
    box = world.google.mailbox("new@acme.com")
    box.create_label("Smith, Jones")
    world.add()
    await world.start()
    await world.make("mailboxes", address=box.address)
    await world.advance(5)
    await visit(page, world, box.address)
    await button(page, "Edit labels and rule").click()
    await page.get_by_label("Smith, Jones").check()
    await button(page, "Save").click()
    await expect(page.locator("dialog")).to_have_count(0)
    await fill_in(page, "Edit tags", tags="Key Accounts")
    await expect(page.locator("dialog .error")).to_contain_text("one word")
    status = await world.status(box)
    assert (sorted(status["labels"]), status["tags"]) == (["INBOX", "Smith, Jones"], [])


async def test_a_desk_is_chosen_from_a_list_and_a_reminder_gets_its_hours(world, page, service):
    box, desk = world.add(labels=["INBOX", "SENT"]), Jira()
    service.answer = desk
    await world.start()
    await visit(page, world, "Destinations")
    await button(page, "Add destination").click()
    await control(page, "service").select_option(label="Jira")
    await expect(control(page, "project")).to_have_attribute("placeholder", "SUP")
    for name, value in {
        "name": "desk",
        "url": service.root,
        "project": "SUP",
        "headers": "Authorization: Basic a",
    }.items():
        await control(page, name).fill(value)
    await button(page, "Add").click()
    await expect(button(page, "Edit desk")).to_be_visible()
    box.deliver(mail("Pump"))
    await world.advance(5)
    assert [ticket.subject for ticket in desk.tickets.values()] == ["Pump"]
    await button(page, "Edit desk").click()
    await page.get_by_text("Reminder").click()
    hours = {"from": "09:00", "to": "17:00", "zone": "Europe/Berlin", "holidays": "2027-01-01"}
    for name, value in {"unanswered_for": "4h", **{f"business_hours.{key}": one for key, one in hours.items()}}.items():
        await control(page, name).fill(value)
    await page.get_by_label("mon", exact=True).check()
    await save(page)
    settings = (await world.destination("desk"))["settings"]
    assert (settings["service"], settings["unanswered_for"]) == ("jira", "4h")
    assert settings["business_hours"] == hours | {"days": ["mon"], "holidays": ["2027-01-01"]}
