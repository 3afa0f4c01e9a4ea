"""A webhook that shapes its own request, and remembers the ticket for each thread."""

import json

import pytest

from gmaild.delivery.templates import engine
from gmaild.runtime.clock import HOUR, MINUTE
from tests.support import mail


async def started(world, desk, **more):
    world.config["webhook"] = [desk.config(**more)]
    box = world.add()
    await world.start()
    return box


NOWHERE = "http://127.0.0.1:9/tickets"


async def test_a_thread_is_one_ticket_across_a_crash_and_starts_over_once_it_is_closed(world, desk):
    box = await started(world, desk)
    thread = box.deliver(mail(text="It broke."))
    box.deliver(mail(text="Also the lid."), thread_id=thread), box.deliver(mail(text="Another matter."))
    await world.advance(2)
    box.deliver(mail(text="Any news?"), thread_id=thread)
    await world.settle()
    await world.crash()
    await world.start()
    desk.solved.add(1)
    box.deliver(mail(text="Hello?"), thread_id=thread), box.deliver(mail(text="Still there?"), thread_id=thread)
    await world.advance(5)
    assert desk.tickets == {
        1: ["It broke.", "Also the lid.", "Any news?"],
        2: ["Another matter."],
        3: ["Hello?", "Still there?"],
    }


async def test_a_follow_up_waits_for_its_first_request(world, desk):
    box, desk.status = await started(world, desk), 503
    box.deliver(mail(text="Two"), thread_id=box.deliver(mail(text="One")))
    await world.advance(MINUTE)
    desk.status = None
    await world.advance(5 * MINUTE)
    assert desk.tickets == {1: ["One", "Two"]}


async def test_colleagues_copies_of_a_conversation_share_a_ticket(world, desk):
    other = world.add("sales@acme.com")
    box = await started(world, desk, once_per_mail=True)
    box.deliver(mail(text="One"))
    await world.advance(5)
    other.deliver(mail(text="Two"), thread_id=other.deliver(mail(text="One")))
    await world.advance(5)
    assert desk.tickets == {1: ["One", "Two"]}


async def test_what_is_remembered_ends_with_the_threads_mail_and_with_a_new_url(world, desk):
    box = await started(world, desk)
    deleted, kept = box.deliver(mail(text="One")), box.deliver(mail(text="Two"))
    await world.advance(5)
    box.delete(deleted)
    await world.advance(5)
    box.deliver(mail(text="Three"), thread_id=deleted)
    await world.advance(5)
    world.config["webhook"][0]["url"] += "/of-another-team"
    await world.reload()
    box.deliver(mail(text="Four"), thread_id=kept)
    await world.advance(5)
    assert list(desk.tickets.values()) == [["One"], ["Two"], ["Three"], ["Four"]]


async def test_a_reply_without_the_value_is_a_problem_and_is_not_sent_again(world, desk):
    box, desk.reply = await started(world, desk), lambda number: {"id": number}
    box.deliver(mail())
    await world.advance(HOUR)
    assert (len(desk.tickets), (await world.destination("desk"))["error_code"]) == (1, "nothing_remembered")
    assert "response.ticket" in await world.command("status")


async def test_mail_stays_a_value_and_one_that_fails_blocks_nothing(world, desk):
    subject = 'a/../b?c=1#", "admin": true, "d": "{{ 7*7 }}'
    body = {"text": "Re {{ message.subject }}", "labels": "{{ message.labels }}", "by": "{{ message.forwarded.from }}"}
    box = await started(world, desk, url=desk.root + "/t/{{ message.subject }}/new", body=body)
    for each in ("..", "", subject):
        box.deliver(mail(each))
    await world.advance(2)
    [(path, sent, headers)] = desk.requests
    assert sent == {"text": f"Re {subject}", "labels": ["INBOX", "UNREAD"], "by": None}
    assert (path.count("/"), "?" in path, headers["webhook-id"]) == (3, False, (await world.events())[2]["id"])
    letters = (await world.get("/v1/destinations/desk/dead-letters"))["dead_letters"]
    assert [letter["error_code"] for letter in letters] == ["template_failed"] * 2


VALUES = {"m": {"none": None, "text": "a <b>\n c", "people": [{"name": "Jo"}, {"name": "Al"}], "yes": True}}


@pytest.mark.parametrize(
    ("template", "result"),
    [
        ("[{{ m.none }}{{ m.none.a.b }}{{ m.none | upper }}{{ '' ~ m.none }}{{ m.none | truncate(5) }}]", "[]"),
        ("{{ m.none or 1 }}{{ m.none | default(2) }}{{ m.none is none }}{% for a in m.none %}x{% endfor %}", "12true"),
        ("{{ m.text | one_line | truncate(4) }}", "a <…"),
        ("{{ m.text | as_html }}", "a &lt;b&gt;<br>\n c"),
        ("{{ m.people | map(attribute='name') | join(', ') }}", "Jo, Al"),
        ("{{ m.people }}", VALUES["m"]["people"]),
        ("{{ m.people[0] | tojson }} {{ m.yes }}", '{"name":"Jo"} true'),
    ],
)
def test_what_a_template_gives(template, result):
    assert engine.evaluate("body", template, VALUES) == result


@pytest.mark.parametrize(
    "template",
    [
        "{{ m.items }}",
        "{{ m.clear() }}",
        "{{ debug() }}",
        "{% include '/etc/passwd' %}",
        "{{ 'a' * 10**9 }}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    ],
)
def test_a_template_reaches_nothing_and_ends(template):
    with pytest.raises(engine.TemplateError):
        engine.evaluate("body", template, VALUES)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (
            {"body": {"a": ["Hi {{ message.subjekt }}"]}},
            "body.a[0]: at character 7: there is no `message.subjekt`. Did",
        ),
        ({"body": {"a": "{% if not message.id %}{{ 1 | shout }}{% endif %}"}}, "no filter `shout`"),
        ({"body": {"a": "{{ message.html }}"}}, 'Add "html" to include'),
        ({"body": {"a": "{% for f in message.attachments %}{{ f.text }}{% endfor %}"}}, "f.text"),
        ({"body": {"a": "{{ message.id "}}, "syntax error"),
        ({"events": ["message.added", "mailbox.failed"]}, "sample mailbox.failed"),
        ({"remember": "{{ reply.id }}"}, "remember: at character 4"),
        ({"remember": "response.id"}, "remember: it must be a template"),
        ({"url": NOWHERE, "followup": {"url": NOWHERE + "/{remembered}", "body": {}}}, "as {{remembered}}"),
        ({"body": {"a": "{{ message.to.address }}"}}, "`message.to` is a list"),
        ({"body": {"a": "{{ message.id | truncate(20, true) }}"}}, "truncate takes only a length"),
        ({"url": "http://{{ message.subject }}/a"}, "choose the host"),
        ({"url": "http://elsewhere.example/a"}, "followup.url must have"),
    ],
)
async def test_a_mistake_is_named_before_any_mail(world, desk, settings, said):
    await world.start()
    assert said in (await world.make("destinations", expect=400, **desk.config(**settings)))["detail"]
    world.config["webhook"] = [desk.config(**settings)]
    assert said in await world.command("check", expect=2)


async def test_a_token_is_kept_and_renewed_and_its_secret_stays_sealed(world, desk):
    box, oauth = world.add(), {"token_url": f"{desk.root}/token", "client_id": "gmaild", "client_secret": "wrong"}
    await world.start()
    await world.make("destinations", **desk.config(oauth=oauth))
    box.deliver(mail()), box.deliver(mail())
    await world.advance(5)
    assert "401 (invalid_client)" in (await world.destination("desk"))["error"]
    await world.command("destination", "change", "desk", "oauth.client_secret=the-desks-secret")
    await world.advance(5)
    assert (len(desk.tickets), len(desk.tokens)) == (2, 1)
    desk.tokens.append("revoked")
    box.deliver(mail())
    await world.advance(1760)
    box.deliver(mail())
    await world.settle()
    assert (len(desk.tickets), len(desk.tokens)) == (4, 4)
    shown = (await world.destination("desk"))["settings"]
    assert (shown["oauth"].keys(), world.on_disk("the-desks-secret")) == ({"token_url", "client_id"}, [])


async def test_the_command_takes_tables_and_prints_a_request_without_sending_it(world, desk):
    await world.start()
    (file := world.folder / "body.toml").write_text('\ufefftext = "{{ message.subject }}"\r\n')
    url = f"url=http://user:password@127.0.0.1:{desk.port}/tickets?key=password"
    await world.command("destination", "add", "desk", url, f"body=@{file}", "headers.X-Team=sales")
    printed = await world.command("destination", "test", "desk", "--dry-run")
    assert f"POST {desk.root}/tickets?…" in printed and "Invoice 4821" in printed and not desk.requests
    sent = json.loads(await world.command("destination", "test", "desk", "--json"))
    assert (desk.requests[0][1], desk.requests[0][2]["X-Team"]) == (sent["request"]["body"], "sales")
    assert "body=@FILE" in await world.command("destination", "change", "desk", "body=text", expect=2)


async def test_a_setting_that_slipped_into_the_body_is_a_warning(world, desk):
    world.config["webhook"] = [desk.config(body={"ticket": {"subject": "Hello", "query": "invoice"}})]
    assert "query is a field of the body" in await world.command("check")
    world.config["webhook"] = [desk.config(body={"query": "mutation { open }"})]
    assert "field of the body" not in await world.command("check")


async def test_a_dry_run_also_prints_the_follow_up(world, desk):
    world.config["webhook"] = [desk.config()]
    await world.start()
    assert f"PUT {desk.root}/tickets/REMEMBERED" in await world.command("destination", "test", "desk", "--dry-run")


async def test_a_follow_up_waits_for_a_first_request_that_is_in_a_colleagues_lane(world, desk):
    support, sales = world.add(), world.add("sales@acme.com")
    world.config["webhook"] = [desk.config(once_per_mail=True)]
    await world.start()
    desk.status = 503
    support.deliver(mail(text="One"))
    await world.advance(120, step=30)
    thread = sales.deliver(mail(text="One"))
    await world.advance(2)
    desk.status = None
    sales.deliver(mail(text="Two"), thread_id=thread)
    await world.advance(400, step=30)
    assert desk.tickets == {1: ["One", "Two"]}


@pytest.mark.parametrize(
    ("meanwhile", "tickets"),
    [("deleted", {1: ["One", "Two", "Three"]}), ("closed", {1: ["One"], 2: ["Two", "Three"]})],
)
async def test_a_ticket_that_colleagues_share_does_not_split(world, desk, meanwhile, tickets):
    support, sales = world.add(), world.add("sales@acme.com")
    world.config["webhook"] = [desk.config(once_per_mail=True)]
    await world.start()

    async def deliver(box, text, thread=None):
        sent = box.deliver(mail(text=text), thread_id=thread)
        await world.advance(2)
        return sent

    threads = {box: await deliver(box, "One") for box in (support, sales)}
    desk.solved |= {1} if meanwhile == "closed" else set()
    await deliver(sales, "Two", threads[sales])
    if meanwhile == "deleted":
        support.delete(threads[support])
        await world.advance(5)
    last = sales if meanwhile == "deleted" else support
    await deliver(last, "Three", threads[last])
    assert desk.tickets == tickets


async def test_a_thread_that_is_deleted_opens_no_further_ticket(world, desk):
    box, body = world.add(), {"text": "{{ event.type }}"}
    config = desk.config(body=body, include=[], events=["message.added", "message.deleted"])
    world.config["webhook"] = [config | {"followup": config["followup"] | {"body": body}}]
    await world.start()
    first = box.deliver(mail("One"))
    await world.advance(2)
    desk.status = 503
    second = box.deliver(mail("Two"), thread_id=first)
    await world.advance(2)
    box.delete(first), box.delete(second)
    await world.advance(5)
    desk.status = None
    await world.advance(60)
    assert list(desk.tickets) == [1]
    assert desk.tickets[1].count("message.added") == 2


async def test_a_lost_encryption_key_does_not_drop_the_follow_up_unseen(world, desk):
    world.add()
    await world.start()
    await world.make("destinations", **(config := desk.config()))
    world.services.config.key_path.unlink()
    await world.restart()
    changes = {"url": config["url"]}
    refusal = await world.get("/v1/destinations/desk", method="PATCH", body=changes, expect=409)
    assert "give followup again" in refusal["detail"]
    changes["followup"] = config["followup"]
    assert "followup" in (await world.get("/v1/destinations/desk", method="PATCH", body=changes))["settings"]


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("to | unique | map(attribute='n') | list", [1, 2]),
        ("[nobody == none, nobody != none, to == None]", [True, False, False]),
        ("(to + cc) | length", 3),
        ("'' | default('x', true) ~ nobody | d('y')", "xy"),
        ("to[0] | items | list", [["n", 1]]),
        ("[cc[0].address, (cc | first).address]", [None, None]),
        ("'Order A-17 is late' | regex('[A-Z]-([0-9]+)')", "17"),
        ("'No order' | regex('[0-9]+')", None),
        ("'2026-12-31T23:30:00Z' | date('%d.%m.%Y %H:%M', 'Europe/Berlin')", "01.01.2027 00:30"),
        ("nobody | date", None),
        ("[to[0].__class__, to[0].keys, to[0].items.__self__]", [None, None, None]),
        ("lines | code_block", "    one\n    @acme\n\n    two"),
        ("lines | indent(2)", "one\n  @acme\n\n  two"),
    ],
)
def test_an_expression_gives_what_jinja_would(expression, result):
    values = {"to": [{"n": 1}, {"n": 2}, {"n": 1}], "cc": [], "nobody": None, "lines": "one\r@acme\r\n\ntwo\n"}
    assert engine.evaluate("body", f"{{{{ {expression} }}}}", values) == result
