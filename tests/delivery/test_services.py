"""Each hosted service gets the customer, the files and the replies, once. These are stand-ins, and no real service."""

import json
import shutil
import tomllib
from email import message_from_bytes, policy

import pytest
from click.testing import CliRunner

from gmaild.cli import main
from gmaild.delivery import services
from gmaild.runtime import files
from gmaild.runtime.clock import DAY, MINUTE
from tests.support import ROOT, answer, form, letter, mail
from tests.support.stand_ins import DESKS, LARGEST_FILE, HubSpot
from tests.test_docs import blocks

FILES = {"photo.pdf": b"%PDF-1", "huge.pdf": bytes(LARGEST_FILE + 1)}
each_desk = pytest.mark.parametrize("name", DESKS)


def from_the_manual(world, name, root, header="Authorization: Bearer a-token", project=None):
    (world.folder / "secrets").mkdir()
    files.write_private(world.folder / "secrets/zendesk", header)
    [table] = tomllib.loads(blocks(ROOT / "docs/help-desks.md", "toml")[0])["webhook"]
    table |= {"service": name, "url": root, "mailboxes": ["support@acme.com"]} | (
        {"project": project} if project else {}
    )
    world.config["webhook"] = [table]
    world.config["sync"]["labels"] = ["INBOX", "SENT"]
    return world.add()


@pytest.fixture(autouse=True)
def _no_pause_between_requests(monkeypatch):
    """GitHub's is in real time."""
    table_of = services.table_of
    monkeypatch.setattr(services, "table_of", lambda *given: table_of(*given) | {"min_interval": None})


async def serving(world, service, name):
    desk = service.answer = DESKS[name]()
    box = from_the_manual(world, name, service.root, project=desk.project)
    await world.start()
    await world.advance(5)
    return box, desk


@each_desk
async def test_a_conversation_is_one_whole_ticket(world, service, name):
    box, desk = await serving(world, service, name)
    old = box.deliver(letter("old"), [], age=200 * DAY)
    await world.advance(5)
    box.deliver(form("leaks", "Pat <pat@example.org>"))
    box.deliver(answer("toner", To="shop@example.net"), ["SENT"])
    box.relabel(old, add=["INBOX"])
    await world.advance(5)
    [ticket] = desk.tickets.values()
    ticket.is_open = False
    box.deliver(answer("ours", "leaks"), ["SENT"])
    await world.advance(5)
    assert not ticket.is_open and "ours" in ticket.texts[1]
    box.deliver(letter("again", "leaks", "ours", files=FILES))
    await world.advance(5)
    assert ticket.is_open and "pat@example.org" in ticket.texts[0] and ticket.requester in (None, "pat@example.org")
    assert ticket.files == ([] if name == "github" else ["photo.pdf"])
    assert "again" in "".join(ticket.texts[2:]) and "huge.pdf" in ticket.texts[-1]
    desk.tickets[1] = None
    box.deliver(letter("deleted", "leaks"))
    await world.advance(5)
    assert list(desk.tickets) == [1, 2] and (await world.get("/v1/health"))["status"] == "ok"


@each_desk
async def test_a_lost_reply_or_a_restore_repeats_no_ticket_and_no_comment(world, service, name):
    box, desk = await serving(world, service, name)
    await world.command("backup", world.folder / "copy")
    lost = set()
    service.loses_reply = lambda one: one.method != "GET" and one.path not in lost and not lost.add(one.path)
    box.deliver(letter("a")), box.deliver(letter("b", "a"))
    await world.advance(MINUTE)
    await world.stop()
    shutil.copy(world.folder / "copy", world.folder / "gmaild.db")
    await world.start()
    box.deliver(letter("c", "a"))
    await world.advance(MINUTE)
    assert len(lost) >= 2 and [len(ticket.texts) for ticket in desk.tickets.values()] == [3]


@each_desk
async def test_bare_or_huge_mail_opens_a_ticket(world, service, name):
    box, desk = await serving(world, service, name)
    box.deliver(b"To: a@b.example\n\n"), box.deliver(mail("<b>" * 200, "<i>\n" * 50_000))
    await world.advance(5)
    assert len(desk.tickets) == 2


async def test_jiras_way_of_saying_bad_token_is_an_outage_and_makes_no_dead_letter(world, service):
    box, desk = await serving(world, service, "jira")
    service.answer = lambda request: (400, {}, {"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"})
    box.deliver(letter("a")), box.deliver(letter("b"))
    await world.advance(10 * MINUTE)
    status = await world.destination("desk")
    assert (status["dead_letters"], status["degraded"], "401" in status["error"]) == (0, True, True)
    service.answer = desk
    await world.advance(6 * MINUTE)
    assert len(desk.tickets) == 2


async def test_hubspot_links_each_mail_to_its_contact_once(world, service):
    crm = service.answer = HubSpot()
    box = from_the_manual(world, "hubspot", service.root)
    service.loses_reply = lambda request: request.path.endswith("/emails") and len(crm.mails) == 1
    await world.start()
    box.deliver(letter("a", files={"a.pdf": b"%PDF"})), box.deliver(answer("b", "a", Cc="sam@acme.com"), ["SENT"])
    box.deliver(letter("note", sender="sam@acme.com")), box.deliver(letter("news", List_Id="<news.example>"))
    await world.advance(10)
    theirs, ours = (one["properties"] for one in crm.mails)
    assert (crm.contacts, {one["associations"][0]["to"]["id"] for one in crm.mails}) == (["pat@example.org"], {"1"})
    assert (theirs["hs_email_direction"], theirs["hs_attachment_ids"], ours["hs_email_direction"]) == (
        "INCOMING_EMAIL",
        "1",
        "EMAIL",
    )
    assert json.loads(ours["hs_email_headers"]) == {
        "from": {"email": "support@acme.com"},
        "to": [{"email": "pat@example.org"}],
        "cc": [{"email": "sam@acme.com"}],
    }


@pytest.mark.parametrize("name", services.NAMES)
async def test_a_printed_service_is_a_block_that_passes_the_check(world, service, name):
    printed = CliRunner().invoke(main, ["service", name]).output.replace("https://SITE", service.root)
    world.config |= tomllib.loads(printed.replace("PROJECT", "acme"))
    await world.start()
    assert "POST" in await world.command("destination", "test", name, "--dry-run")


async def test_a_setting_of_the_users_own_wins(world, service):
    await world.start()
    table = {"service": "zendesk", "url": service.root, "body": {"ticket": {"priority": "high"}}}
    ticket = (await world.make("previews", expect=200, **table))["request"]["body"]["ticket"]
    assert (ticket["priority"], ticket["requester"]["email"]) == ("high", "billing@vendor.example")


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"service": "zendsk"}, "expected one of freshdesk"),
        ({"service": "jira"}, "project is missing"),
        ({"service": "zendesk", "url": "http://127.0.0.1:1/api/v2/tickets"}, "root of the site"),
    ],
)
async def test_a_mistake_names_its_remedy(world, table, said):
    world.config["webhook"] = [{"name": "desk", "url": "http://127.0.0.1:1"} | table]
    assert said in await world.command("check", expect=2)


async def test_the_block_for_n8n_sends_each_mail_with_its_header(world):
    [table] = tomllib.loads(blocks(ROOT / "docs/help-desks.md", "toml")[1])["webhook"]
    receiver, box = world.add_receiver(), world.add("support@acme.example")
    (world.folder / "secrets").mkdir()
    files.write_private(world.folder / "secrets/n8n", "X-Key: a")
    files.write_private(world.folder / "secrets/webhook", receiver.config["secret"])
    world.config["webhook"] = [table | {"url": receiver.config["url"]}]
    await world.start()
    box.deliver(letter("a"))
    await world.advance(5)
    assert (receiver.events[0]["data"]["message"]["reply_text"].strip(), receiver.accepted[0][1]["x-key"]) == ("a", "a")


@each_desk
@pytest.mark.parametrize("flags", [["--stored"], ["--after", 0]], ids=["stored", "events"])
async def test_a_replay_adds_nothing_to_a_ticket_and_leaves_it_closed(world, service, name, flags):
    box, desk = await serving(world, service, name)
    box.deliver(letter("a", files=FILES)), box.deliver(letter("b", "a", files=FILES))
    await world.advance(5)
    desk.tickets[1].is_open, before = False, len(service.received)
    await world.command("replay", "desk", *flags)
    await world.advance(MINUTE)
    assert {request.method for request in service.received[before:]} == {"GET"}
    box.deliver(letter("c", "a"))
    await world.advance(5)
    assert list(desk.tickets) == [1] and desk.tickets[1].is_open


async def test_a_reply_that_is_only_a_small_picture_has_the_picture_and_not_the_quote(world, service):
    box, desk = await serving(world, service, "zendesk")
    reply = message_from_bytes(letter("b", "a"), policy=policy.default)
    quote = '<div>On 4 Jan 2027 at 10:12, a@b.example wrote:</div><blockquote type="cite">It smokes.</blockquote>'
    reply.set_content(f'<img src="cid:shot">{quote}', subtype="html")
    reply.add_related(b"\x89PNG\r\n", "image", "png", cid="<shot>", filename="shot.png", disposition="inline")
    box.deliver(letter("a")), box.deliver(reply.as_bytes())
    await world.advance(5)
    assert (desk.tickets[1].files, "smokes" in desk.tickets[1].texts[1]) == (["shot.png"], False)


async def test_mail_that_arrives_in_the_first_second_is_sent_with_no_lookup(world, service):
    desk = service.answer = DESKS["zendesk"]()
    box = from_the_manual(world, "zendesk", service.root)
    world.clock.time = int(world.clock.time) + 1.1
    await world.start(settle=False)
    await world.advance(0.2)
    box.deliver(letter("leaks"))
    await world.advance(5)
    assert len(desk.tickets) == 1
    assert [request.method for request in service.received] == ["POST"]
