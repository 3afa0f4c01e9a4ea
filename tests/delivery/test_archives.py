"""Mail as files, in a folder and in a real S3 server."""

import json
import shutil

from obstore.store import S3Store

from gmaild.runtime import files
from gmaild.runtime.clock import MINUTE
from tests.support import mail, require, until
from tests.support.process import free_port, launch


async def test_a_folder_gets_whole_files_under_safe_names_and_a_missing_one_is_an_outage(world):
    box, root = world.add(), world.folder / "volume/mail"
    world.config["archive"] = [{"name": "all", "url": f"file://{root}"}]
    await world.start()
    sent = box.deliver(raw := mail("../../etc/passwd"))
    await world.advance(MINUTE)
    assert (await world.destination("all"))["error_code"] == "archive_failed"
    root.parent.mkdir()
    await world.advance(5 * MINUTE)
    await world.command("replay", "all", "--after", 0)
    await world.settle()
    message, fields = sorted(path for path in root.parent.rglob("*") if path.is_file())
    assert (message.read_bytes(), json.loads(fields.read_text())["id"], message.parents[2]) == (raw, sent, root)


async def test_chosen_attachments_reach_an_s3_server_that_was_down(world):
    program, data, port = require(shutil.which("minio"), "minio"), world.folder / "s3", free_port()
    (data / "books").mkdir(parents=True)
    options = {
        "endpoint": f"http://127.0.0.1:{port}",
        "region": "us-east-1",
        "access_key_id": "the-user",
        "secret_access_key": "the-password",
    }
    table = {"name": "invoices", "url": "s3://books/in", "save": "attachments", "types": ["application/pdf"]}
    box, world.config["archive"] = world.add(), [table | {"options": options}]
    await world.start()
    box.deliver(mail(files={"Счёт 7.pdf": b"%PDF"})), box.deliver(mail("No file"))
    await world.advance(5)
    assert (await world.destination("invoices"))["backlog"] == 2
    settings = {"MINIO_ROOT_USER": "the-user", "MINIO_ROOT_PASSWORD": "the-password", "HOME": str(world.folder)}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    async with launch("server", "--address", f"127.0.0.1:{port}", data, command=[program], **settings) as server:
        await server.line("API:")
        await world.advance(5 * MINUTE)
        bucket = S3Store("books", **options, client_options={"allow_http": True})
        [file] = await bucket.list().collect_async()
        assert ("Счёт 7" in file["path"], await (await bucket.get_async(file["path"])).bytes_async()) == (True, b"%PDF")


async def test_a_folder_that_vanishes_is_not_made_again_even_after_a_restart(world):
    box, root = world.add(), world.folder / "mail"
    world.config["archive"] = [{"name": "all", "url": f"file://{root}"}]
    await world.start()
    box.deliver(mail())
    await world.advance(5)
    shutil.rmtree(root)
    box.deliver(mail())
    await world.advance(5)
    await world.restart()
    assert "is not there" in (await world.destination("all"))["error"]
    assert not root.exists()
    root.mkdir()
    await world.advance(MINUTE)
    assert len(list(root.rglob("*.eml"))) == 1


async def test_drafts_that_a_kill_left_are_removed_and_one_that_is_being_written_is_not(world):
    month = world.folder / "mail/support@acme.com/2026-12"
    world.config["archive"] = [{"name": "all", "url": f"file://{world.folder}/mail"}]
    with files.replacing(month / "of another shard.eml") as live:
        (left := month / ".gmaild-abcd").write_text("mail")
        await world.start()
        await until(lambda: not left.exists())
        files.remove_drafts(month)
        assert live.exists()
