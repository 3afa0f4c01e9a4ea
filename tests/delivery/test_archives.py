"""Mail as files, in a folder and in a real S3 server."""

import json
import shutil
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from obstore.store import S3Store

from gmaild.admin.check import load
from gmaild.errors import ConfigError
from gmaild.runtime import files
from gmaild.runtime.clock import MINUTE
from tests.support import mail, require, until
from tests.support.files import with_files, zipped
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


@pytest.fixture
async def strict_bucket(world):
    """It lets a file be created and never replaced, or it refuses everything with its reason."""
    bucket = SimpleNamespace(files={}, reason=None, checksums=[])

    async def put(request):
        bucket.checksums.append(request.headers.get("x-amz-checksum-sha256"))
        if bucket.reason or request.path in bucket.files:
            is_create = request.headers.get("If-None-Match") == "*" and not bucket.reason
            return web.Response(status=412 if is_create else 403, text=f"<Error><Code>{bucket.reason}</Code></Error>")
        bucket.files[request.path] = await request.read()
        return web.Response(headers={"ETag": '"1"'})

    async with RawTestServer(put, host="127.0.0.1") as server:
        keys = {"access_key_id": "a", "secret_access_key": "b", "region": "us-east-1", "checksum_algorithm": "SHA256"}
        options = keys | {"endpoint": f"http://127.0.0.1:{server.port}"}
        world.config["archive"] = [{"name": "all", "url": "s3://books", "options": options}]
        yield bucket


async def test_a_retry_succeeds_where_files_cannot_be_replaced(world, strict_bucket):
    box = world.add()
    await world.start()
    box.deliver(mail())
    await world.advance(5)
    await world.command("replay", "all", "--after", 0)
    await world.advance(5)
    assert (await world.destination("all"))["backlog"] == 0
    assert len(strict_bucket.files) == 2
    assert all(strict_bucket.checksums)


async def test_a_long_subject_does_not_hide_the_stores_reason(world, strict_bucket):
    box, strict_bucket.reason = world.add(), "SignatureDoesNotMatch"
    await world.start()
    box.deliver(mail("Счёт на оплату " * 10))
    await world.advance(1)
    assert "SignatureDoesNotMatch" in (await world.get("/v1/destinations/all/attempts"))["attempts"][0]["response"]


@pytest.mark.parametrize("form", ["{}", "# ours\nservice_account_key = {}\nregion = eu"])
def test_a_google_key_of_many_lines_can_go_in_the_options_file(world, form):
    key = json.dumps(world.google.oauth.service_account_key(), indent=2)
    world.config["archive"] = [{"name": "all", "url": "gs://books", "options_file": "options"}]
    (world.folder / "options").write_text(form.format(key))
    assert load(world.write_config()).destinations[0].options["service_account_key"] == key
    (world.folder / "options").write_text(form.format(key[:-20]))
    with pytest.raises(ConfigError, match="not complete"):
        load(world.path)


async def test_types_go_by_what_a_file_is_and_reach_into_zips(world):
    box, root = world.add(), world.folder / "bills"
    world.config["archive"] = [
        {"name": "bills", "url": root.as_uri(), "save": "attachments", "types": ["application/pdf"]}
    ]
    await world.start()
    inner = zipped({"../../two.pdf": b"%PDF-2", "note.txt": b"Hi", "more.zip": zipped({"three": b"%PDF-3"})})
    box.deliver(with_files({"one.bin": b"%PDF-1", "bills.zip": inner}, kind="application/x-download"))
    box.deliver(with_files({"swollen.zip": zipped({"big.pdf": bytes(20 << 20)})}))
    await world.advance(5)
    box.deliver(mail())
    await world.advance(30 * MINUTE)
    box.deliver(mail())
    await world.advance(30 * MINUTE)
    assert sorted(path.read_bytes() for path in root.rglob("*") if path.is_file()) == [b"%PDF-1", b"%PDF-2", b"%PDF-3"]
    assert "a zip in it is past a limit" in str(await world.destination("bills")) + await world.command("dead-letters")
