"""Compares JSON with what a release gave. It may have gained, and must not have lost."""

from tests.support import ROOT

FIXTURES = ROOT / "tests/fixtures"
PROSE = {"description", "title", "version"}


def losses(released, current, where=""):
    if isinstance(released, dict) and isinstance(current, dict):
        keys = released if where.endswith("/properties") else released.keys() - PROSE
        return [loss for key in keys for loss in losses(released[key], current.get(key), f"{where}/{key}")]
    if isinstance(released, list) and isinstance(current, list):
        return [f"{where}: {old}" for old in released if all(losses(old, new) for new in current)]
    return [] if released == current else [where]
