"""A config error names the file, the key and the fix. A file as people save it reads as a clean one."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmaild.admin.check import load
from gmaild.config.schema import Shard
from gmaild.config.values import Duration, Lookback
from gmaild.errors import ConfigError
from gmaild.runtime.clock import NEVER
from gmaild.simulator.oauth import OAuth
from tests.support import ROOT
from tests.support.world import run_command

GOOGLE = '[google]\ntopic = "projects/acme/topics/gmail"\nservice_account_file = "key.json"\n'
HOOK = '[[webhook]]\nname = "a"\nurl = "https://a.example"\n'
SECRET = 'secret = "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQ="\n'
MISTAKES = {
    "[sync]\npoll_intervall = '5m'": 'unknown setting "sync.poll_intervall". Did you mean "sync.poll_interval"',
    "[log]\nfile = 'a'": 'unknown setting "log.file". The settings here are: format, level',
    "[sync]\npoll_interval = 300": 'sync.poll_interval: expected a duration from 1 second to 100 years, such as "90s"',
    "[store]\nkeep_mail = '6m'": 'store.keep_mail: "m" could be minutes or months',
    "[sync]\nlabels = 'INBOX'": "sync.labels: expected a list in [brackets]",
    "[sync]\ncontent = 'body'": 'sync.content: expected one of "full", "headers"',
    "[sync]\ncontent = “full”": "Use straight quotes",
    "[sync]\ncontent =\xa0'full'": "no-break spaces",
    "[mailbox]\naddress = 'a@b.c'": "write each as [[mailbox]]",
    "[[mailbox]]\naddress = 'a@b.c, d@e.f'": "mailbox[0].address: expected one address",
    "[[mailbox]]\naddress = 'a@b.c'\n[[mailbox]]\naddress = 'A@b.c'": '"a@b.c" appears 2 times',
    "[[mailbox]]\naddress = 'a@b.c'\ncredentials_file = 'key.json'": "is not an authorized_user file",
    "[push]\nurl = 'https://a.example'": "push.service_account is missing",
    "[push]\nservice_account = 'a@b.c'": "push.url is missing",
    "[push]\nurl = 'https://h:80a/x'\nservice_account = 'a@b.c'": "push.url: expected a URL",
    "[pull]\nsubscription = 'gmaild'": 'such as "projects/acme/subscriptions/gmaild"',
    "[api]\nlisten = '8081'": "api.listen: expected a host and a port",
    "[api]\ntoken = 'hunter2'": "api.token: expected 16 or more characters",
    "[api]\ntoken_file = 'absent'": "api.token_file: cannot read",
    "[shard]\nindex = 2\ncount = 2": "index must be from 0 to 1",
    HOOK: "secret is missing",
    HOOK + "secret = 'hunter2'": 'secret must be "whsec_" and base64',
    HOOK + SECRET + "events = ['message.new']": 'webhook[0].events[0]: expected one of "destination.dead_letter"',
    HOOK + SECRET + "query = 'form:a'": "query of a: at character 1",
    HOOK + SECRET + "headers_file = 'bare'": "webhook[0].headers_file: write each line of the file as `Name: value`",
    "a = " + "[" * 5000: "not valid TOML",
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "key.json").write_text(json.dumps(OAuth.service_account_key()))
    (tmp_path / "bare").write_text("hunter2\n")
    return tmp_path / "config.toml"


@pytest.mark.parametrize("mistake", MISTAKES, ids=range(len(MISTAKES)))
async def test_a_mistake_is_named_with_its_fix_and_without_any_secret(path, mistake):
    path.write_text(GOOGLE + mistake)
    output = await run_command("check", "--config", path, expect=2)
    assert output.startswith(f"gmaild: {path}: ")
    assert (MISTAKES[mistake] in output, "hunter2" in output) == (True, False), output


async def test_a_file_saved_on_windows_reads_the_same_and_another_encoding_is_named(path):
    text = GOOGLE + '[api]\ntoken_file = "token"\n[sync]\nlabels = ["Büro"]\n'
    path.with_name("token").write_text("\ufeff" + "t" * 20 + "\r\n")
    path.write_text(text)
    clean = load(path)
    path.write_text("\ufeff" + text.replace("\n", "\r\n"))
    assert (load(path), clean.api.token) == (clean, "t" * 20)
    path.write_text(text, encoding="utf-16")
    assert "Save it again as UTF-8" in await run_command("check", "--config", path, expect=2)


def test_an_accent_typed_as_a_separate_mark_is_the_same_letter(path):
    path.write_text(HOOK.replace('"a"', '"cafe\u0301"') + SECRET)
    assert load(path).webhook[0].name == "caf\xe9"


def test_under_systemd_a_secret_is_read_from_the_credentials_directory(path, monkeypatch):
    path.write_text('[api]\ntoken_file = "secrets/api-token"')
    path.with_name("secrets_api-token").write_text("t" * 20)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(path.parent))
    assert load(path).api.token == "t" * 20
    path.write_text('[api]\ntoken_file = "secrets/added-since"')
    with pytest.raises(ConfigError, match="needs `systemctl restart`"):
        load(path)


def test_the_example_loads_as_it_is_and_with_every_setting_switched_on(path):
    text = (ROOT / "config.example.toml").read_text()
    path.write_text(text)
    assert [mailbox.address for mailbox in load(path).mailbox] == ["support@acme.com", "sales@acme.com"]
    path.with_name("secrets").mkdir()
    for name in ("api-token", "crm-token", "webhook"):
        (path.parent / "secrets" / name).write_text(f"whsec_{name[0] * 32}")
    (path.parent / "secrets/zendesk").write_text("Authorization: Bearer a-token")
    path.write_text(re.sub(r"(?m)^# (?!keyless)(\[|\w+ = )", r"\1", text))
    assert [destination.name for destination in load(path).destinations] == [
        "desk",
        "helpdesk",
        "warehouse",
        "invoices",
        "reports",
    ]


def test_durations_are_read_as_people_write_them():
    written = ("90s", "1 y", "1h30m", "1.5H", "2w", "none", "All")
    assert [Lookback.parse(text) for text in written] == [90, 365 * 86400, 5400, 5400, 14 * 86400, 0, NEVER]


@given(st.text("0123456789.smhdw -e٣", max_size=12))
def test_a_duration_is_in_range_or_refused(text):
    try:
        assert 1 <= Duration.parse(text) <= 36500 * 86400
    except ValueError as error:
        assert "expected a duration" in str(error)


def test_a_new_shard_takes_its_share_and_no_other_mailbox_moves():
    def owners(count):
        return [Shard(count=count).owner_of(f"user{n}@acme.com") for n in range(900)]

    moved = [after for before, after in zip(owners(2), owners(3), strict=True) if before != after]
    assert (set(moved), 250 < len(moved) < 350) == ({2}, True)


@pytest.mark.parametrize(
    ("table", "key", "value"),
    [
        ("api", "token", "${GMAILD_API_TOKEN}"),
        ("api", "token", "$GMAILD_API_TOKEN"),
        ("api", "token", "${GMAILD_API_TOKEN:-changeme}"),
        ("webhook", "headers", {"Authorization": "Bearer ${TOKEN}"}),
        ("webhook", "url", "https://example.com/hook?key=${KEY}"),
    ],
)
async def test_the_name_of_a_variable_is_no_secret(world, table, key, value):
    tables = {"api": world.config["api"], "webhook": world.add_receiver().config}
    tables[table][key] = value
    assert f"{key}_file" in await world.command("check", expect=2)
