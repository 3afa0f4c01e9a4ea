"""The units, as systemd reads them."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, require


@pytest.mark.parametrize(
    ("name", "instance"), [("gmaild", "gmaild"), ("gmaild@", "gmaild@1"), ("gmaild-litestream",) * 2]
)
def test_a_unit_is_valid_and_its_exposure_is_at_most_one_and_a_half(tmp_path, name, instance):
    analyze, unit = require(shutil.which("systemd-analyze"), "systemd-analyze"), tmp_path / f"{instance}.service"
    text = (ROOT / f"systemd/{name}.service").read_text()
    unit.write_text(re.sub(r"/usr/local/bin/\w+", sys.executable, text))  # `verify` wants a program that exists
    for arguments in (["verify", "--recursive-errors=no"], ["security", "--offline=true", "--threshold=15"]):
        result = subprocess.run([analyze, *arguments, unit], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
