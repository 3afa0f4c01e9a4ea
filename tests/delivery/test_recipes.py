"""The recipes for other services, taken from the docs as a user would paste them."""

import re
import signal
import tomllib

import pytest

from gmaild.runtime import files
from tests.mail.test_forwards import GMAIL
from tests.support import ROOT, mail, until
from tests.support.gitea import gitea
from tests.support.process import daemon_process
from tests.test_docs import PAGES, blocks

RECIPES = {re.search('name = "(.+?)"', text)[1]: text for text in blocks(ROOT / "docs/templates.md", "toml")}


def pasted(world, name, root, secret="Authorization: Bearer a-token"):
    (world.folder / "secrets").mkdir()
    files.write_private(world.folder / "secrets" / name, secret)
    world.config["webhook"] = tomllib.loads(re.sub(r"https://[\w.]+", root, RECIPES[name]))["webhook"]
    return world.add(world.config["webhook"][0]["mailboxes"][0])


def strings(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return [value] if inner is None else [leaf for item in inner for leaf in strings(item)]


@pytest.mark.parametrize("name", RECIPES)
async def test_a_recipe_makes_its_requests_even_of_bare_or_huge_mail(world, desk, name):
    box = pasted(world, name, desk.root, "the-desks-secret" if name == "zendesk" else "Authorization: Bearer a-token")
    desk.takes_anything = True
    await world.start()
    box.deliver(mail("<b>" * 200, "<i>\n" * 50_000), thread_id=box.deliver(b"To: a@b.example\n\n"))
    await world.advance(5)
    (_, first, _), (path, second, _) = desk.requests
    assert None not in strings(first) and max(len(str(leaf)) for leaf in strings(second)) < 65_000 * (
        1 + 3 * (name == "freshdesk")
    )
    assert ("/1" in path) == (name != "hubspot") and ("<i>" in str(second)) == (name != "freshdesk")


def test_every_recipe_names_its_mailboxes():
    for text in (text for page in PAGES for text in blocks(page, "toml") if "mailbox.failed" not in text):
        for kind in ("webhook", "archive", "database"):
            assert all("mailboxes" in table for table in tomllib.loads(text).get(kind, [])), text


async def test_a_thread_a_forward_and_a_kill_give_one_issue_in_gitea(real_world):
    async with gitea() as (client, root, token):
        box = pasted(real_world, "issues", root, f"Authorization: Bearer {token}")

        async def get(path):
            return await (await client.get(f"/api/v1/repos/acme/desk/issues{path}")).json()

        async def has_sent(count):
            status = await real_world.get("/v1/destinations/issues/attempts", failed="false")
            return len(status["attempts"]) == count

        async with daemon_process(real_world) as daemon:
            await real_world.until_live()
            thread = box.deliver(mail("Pump", "It leaks, @acme."))
            box.deliver(
                mail("Re: Pump", "Also the lid.\n\nOn 4 Jan 2027 at 10:12, a@b.example wrote:\n> Old"), thread_id=thread
            )
            await until(lambda: has_sent(2), pause=0.05)
            await daemon.wait(signal.SIGKILL)
        box.deliver(mail("Re: Pump", "Any news?"), thread_id=thread)
        box.deliver(mail("Fwd: Pump", f"For you.\n\n{GMAIL}", "sam@acme.example"), thread_id=thread)
        async with daemon_process(real_world):
            await until(lambda: has_sent(4), pause=0.05)
        [issue], comments = await get(""), [" ".join(one["body"].split()) for one in await get("/1/comments")]
    assert (issue["title"], issue["body"]) == ("Pump", "    From buyer@example.org:\n\n    It leaks, @acme.")
    assert comments[:2] == ["From buyer@example.org: Also the lid.", "From buyer@example.org: Any news?"]
    assert re.fullmatch("From sam@acme.example: For you. .* It came broken.", " | ".join(comments[2:]))
