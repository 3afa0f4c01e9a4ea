"""`gmaild demo`, as a newcomer meets it."""

import json
import re
import signal
import tomllib
from pathlib import Path

import aiohttp
from yarl import URL

from tests.support import ROOT, mail, until
from tests.support.process import launch
from tests.support.world import run_command
from tests.test_docs import blocks


async def test_the_demo_shows_mail_serves_the_whole_dashboard_and_heals():
    async with launch("demo") as demo, aiohttp.ClientSession(raise_for_status=True) as http:
        link = URL((await demo.line("Dashboard")).split()[1])
        files = ["index.html"]
        for name in files:
            text = await (await http.get(link.origin() / "dashboard" / name)).text()
            files += set(re.findall(r'"(?:dashboard|\.)/([a-z-]+\.\w+)"', text)) - set(files)
        assert {"app.js", "style.css", "icon.svg", "mail-frame.html"} < set(files)
        config = Path(re.search("GMAILD_CONFIG=(.+?);", await demo.line("Commands"))[1])
        running = [table | {"name": "", "url": ""} for table in tomllib.loads(config.read_text())["webhook"]]
        assert all(
            tomllib.loads(text)["webhook"][0] | {"name": "", "url": ""} in running
            for text in blocks(ROOT / "README.md", "toml")
        )
        for said in (
            "ticket 1 is opened, with leaks.csv: The grinder is leaking\n",
            "ticket 1 has a new comment: It is serial number 5521.\n",
            "twelve pallets of espresso beans",
            "no one has answered",
        ):
            assert said in demo.output or await demo.line(said)
        headers = {"Authorization": f"Bearer {link.fragment.removeprefix('token=')}"}
        assert (await (await http.get(link.origin() / "v1/search", headers=headers)).json())["messages"]

        async def an_invoice_is_found_by_its_pdf():
            reply = await http.get(link.origin() / "v1/search" % {"q": "espresso"}, headers=headers)
            return (await reply.json())["messages"]

        await until(an_invoice_is_found_by_its_pdf, pause=0.2)
        for word, outcome in (
            ("expire", "mailbox.resynced"),
            ("revoke", "mailbox.failed"),
            ("mend", "mailbox.recovered"),
        ):
            demo.type(word)
            await demo.line(outcome)
        assert await demo.wait(signal.SIGINT) == 0
    invoices = re.findall(r"invoice-\d+.pdf reads", demo.output)
    assert len(invoices) == len(set(invoices))


async def test_the_demo_delivers_the_users_own_mail(tmp_path):
    async with launch("demo", "--mail", tmp_path) as demo:
        assert (await demo.wait(), "no .eml files" in demo.output) == (2, True)
    (tmp_path / "1.EML").write_bytes(mail("My own", Message_ID="<1@example.org>"))
    (tmp_path / "2.eml").write_bytes(mail("Re: My own", "One more thing", In_Reply_To="<1@example.org>"))
    async with launch("demo", "--mail", tmp_path) as demo:
        config = re.search("GMAILD_CONFIG=(.+?);", await demo.line("Commands"))[1]
        assert "My own" in await demo.line("message.added")
        await demo.line("Re: My own")
        found = json.loads(await run_command("search", "own", "--json", "--config", config))["messages"]
        assert len({message["thread_id"] for message in found}) == 1
        assert await demo.wait(signal.SIGTERM) == 0
