"""The units, as systemd reads them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support import ROOT, mail, require, until
from tests.support.files import pdf
from tests.support.process import COMMAND, daemon_process, launch


@pytest.mark.parametrize(
    ("name", "instance"), [("gmaild", "gmaild"), ("gmaild@", "gmaild@1"), ("gmaild-litestream",) * 2]
)
def test_a_unit_is_valid_and_its_exposure_is_low(tmp_path, name, instance):
    analyze, unit = require(shutil.which("systemd-analyze"), "systemd-analyze"), tmp_path / f"{instance}.service"
    text = (ROOT / f"systemd/{name}.service").read_text()
    unit.write_text(re.sub(r"/usr/local/bin/\w+", sys.executable, text))  # `verify` wants a program that exists
    threshold = 15 if "litestream" in name else 12  # tenths of systemd's exposure level
    for arguments in (
        ["verify", "--recursive-errors=no"],
        ["security", "--offline=true", f"--threshold={threshold}"],
    ):
        result = subprocess.run([analyze, *arguments, unit], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


CONFINED = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x50001))  # by default, EPERM
for name in os.environ["ALLOWED"].split():
    seccomp.seccomp_rule_add(rules, 0x7FFF0000, seccomp.seccomp_syscall_resolve_name(name.encode()), 0)
assert seccomp.seccomp_load(rules) == 0
ctypes.CDLL(None).prctl(65, 1, 0, 0, 0)  # MemoryDenyWriteExecute, on kernels that have it
os.execv(sys.argv[1], sys.argv[1:])
"""


def system_calls(group):
    listed = subprocess.check_output(["systemd-analyze", "syscall-filter", group], text=True).splitlines()[1:]
    names = [name for name in map(str.strip, listed) if name and not name.startswith("#")]
    return {call for name in names for call in (system_calls(name) if name.startswith("@") else [name])}


def allowed_by_the_unit():
    require(shutil.which("systemd-analyze"), "systemd-analyze")
    allowed = set()
    for denies, groups in re.findall(r"SystemCallFilter=(~?)(.+)", (ROOT / "systemd/gmaild.service").read_text()):
        calls = {call for name in groups.split() for call in (system_calls(name) if name[0] == "@" else [name])}
        allowed = allowed - calls if denies else allowed | calls
    return allowed | system_calls("@chown")  # which gmaild uses only as root, as CI may be


@pytest.mark.parametrize("python", [sys.executable, os.environ.get("NEWEST_PYTHON")], ids=["this", "newest"])
def test_under_the_units_rules_a_worker_reads_a_pdf_and_an_invitation_and_can_do_nothing_else(python, tmp_path):
    event = "UID:1\nSUMMARY:Review\nDTSTART;TZID=Europe/Berlin:20261225T090000"
    invitation = f"BEGIN:VCALENDAR\nMETHOD:REQUEST\nBEGIN:VEVENT\n{event}\nEND:VEVENT\nEND:VCALENDAR\n".encode()
    (tmp_path / "mail").write_bytes(mail(files={"a.pdf": pdf("Marmalade"), "a.ics": invitation}))
    (tmp_path / "secret").write_text("key")
    line = [sys.executable, "-c", CONFINED, require(python, "NEWEST_PYTHON"), "-m", "tests.sandbox.confined"]
    environment = os.environ | {"ALLOWED": " ".join(allowed_by_the_unit())}
    said = json.loads(
        subprocess.check_output([*line, tmp_path / "secret", tmp_path / "mail"], env=environment, cwd=ROOT)
    )
    assert (said["invitation"], said["pdf"]) == ("Review", "Marmalade")
    assert (said["lacks"], said["can"]) == ("", ["read its own code", "read a time zone"])


async def test_without_landlock_mail_is_read_and_status_and_doctor_say_so(real_world):
    allowed = " ".join(call for call in allowed_by_the_unit() if "landlock" not in call)
    box, command = real_world.add(), [sys.executable, "-c", CONFINED, *COMMAND]
    async with daemon_process(real_world, command=command, ALLOWED=allowed):
        await real_world.until_live()
        box.deliver(mail())
        await until(lambda: real_world.events("message.added"))
        assert "run without Landlock," in (await real_world.get("/v1/health"))["notes"][0]
        async with launch("doctor", "--config", real_world.write_config(), command=command, ALLOWED=allowed) as doctor:
            await doctor.line("run without Landlock,")


async def test_a_worker_runs_under_the_units_filter_of_system_calls_and_ends_with_the_daemon(real_world):
    allowed = allowed_by_the_unit()
    box, command = real_world.add(), [sys.executable, "-c", CONFINED, *COMMAND]
    async with daemon_process(real_world, command=command, ALLOWED=" ".join(allowed)) as daemon:
        await real_world.until_live()
        box.deliver(mail(html="<p>Hello", files={"large.pdf": bytes(300_000)}))
        [event] = await until(lambda: real_world.events("message.added"))
        assert event["data"]["message"]["attachments"][0]["size"] == 300_000
        [child, *_] = psutil.Process(daemon.process.pid).children()
        assert child.rlimit(psutil.RLIMIT_FSIZE) == (0, 0)
        assert await daemon.wait(signal.SIGTERM) == 0
    assert not child.is_running()
