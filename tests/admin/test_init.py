"""`gmaild init` writes a config that works."""

import tomllib

from gmaild.admin.check import load
from tests.support import mail
from tests.support.world import run_command


async def test_answers_to_its_questions_lead_to_flowing_mail(world):
    world.use_pull()
    box, receiver, path = world.google.mailbox("help@acme.com"), world.add_receiver(), world.path
    answers = ["Help@acme.com", "", "", str(world.folder / "key.json"), "", "123456789012", receiver.config["url"]]
    assert "gmaild setup" in await run_command("init", "--config", path, input="\n".join(answers) + "\n")
    secrets = {file.name: file.stat().st_mode & 0o777 for file in (world.folder / "secrets").iterdir()}
    assert secrets == dict.fromkeys(["api-token", "webhook", "service-account.json"], 0o600)
    world.config = tomllib.loads(path.read_text())
    world.config["google"]["endpoints"] = world.google.endpoints
    await world.start()
    box.deliver(mail())
    await world.settle()
    assert receiver.subjects == ["Hello"]


async def test_flags_need_no_questions_and_each_config_has_its_own_secrets(tmp_path):
    flags = ["--mailbox", "someone@gmail.com", "--mode", "poll"]
    for name in ("a", "b"):
        assert "gmaild login someone@gmail.com" in await run_command("init", "--config", tmp_path / name / "c", *flags)
    first, second = load(tmp_path / "a/c"), load(tmp_path / "b/c")
    assert (first.topic, first.mailbox[0].credentials_file.name) == (None, "someone@gmail.com.json")
    assert first.api.token != second.api.token
    assert "is there already" in await run_command("init", "--config", tmp_path / "a/c", *flags, expect=2)
    assert load(tmp_path / "a/c") == first


async def test_a_bad_answer_leaves_no_file_behind(tmp_path):
    flags = ["--mailbox", "not-an-address", "--account", "personal", "--mode", "poll"]
    assert "expected one address" in await run_command("init", "--config", tmp_path / "c", *flags, expect=2)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


async def test_pushes_are_not_signed_by_the_account_that_can_read_mail(world):
    flags = ["--mailbox", "help@acme.com", "--mode", "push", "--push-url", "https://mail.example.com/pubsub"]
    flags += ["--service-account-file", world.folder / "key.json", "--project-number", 1]
    await run_command("init", "--config", world.path, *flags)
    assert load(world.path).push.service_account == "gmaild-push@acme.iam.gserviceaccount.com"
