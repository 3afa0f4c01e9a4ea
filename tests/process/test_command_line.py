"""Help and completion."""

import sys

import pytest

from gmaild.cli import main
from tests.support.process import launch
from tests.support.world import run_command


@pytest.mark.parametrize("flag", ["--help", "--version"])
async def test_help_and_version_do_not_import_the_daemon(flag):
    async with launch(flag, command=[sys.executable, "-X", "importtime", "-m", "gmaild"]) as process:
        assert await process.wait() == 0
    imported = {line.rpartition("|")[2].strip() for line in process.output.splitlines()}
    assert imported & {"gmaild.cli", "gmaild.daemon", "gmaild.config", "aiohttp", "asyncio"} == {"gmaild.cli"}


@pytest.mark.parametrize("name", main.commands)
async def test_the_example_in_each_help_uses_only_flags_that_exist(name):
    usage, example = (await run_command(name, "--help")).split(f"Example: gmaild {name}")
    assert [word for word in example.split() if word.startswith("--") and word not in usage] == []


async def test_the_shell_can_complete_commands_and_flags():
    for words, expected in (("gmaild doc", "doctor"), ("gmaild export --format ma", "maildir")):
        shell = {"_GMAILD_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        assert await run_command(env=shell) == f"plain,{expected}\n"
