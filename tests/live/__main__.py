"""The command: it refuses what is not meant, runs the checks, cleans up and writes the report."""

import argparse
import json
import platform
import sys
from pathlib import Path

import uvloop

from gmaild import __version__
from gmaild.admin.check import load_checked
from gmaild.errors import GmaildError
from gmaild.google.client import Google
from gmaild.google.credentials import read_user_grant
from gmaild.google.errors import GoogleError
from gmaild.runtime.clock import Clock
from tests.live import assumptions, whole_path
from tests.live.account import Account
from tests.live.assumptions import Result


def parse_arguments(arguments):
    parser = argparse.ArgumentParser(prog="make live", usage="make live CONFIG=FILE MAILBOX=ADDRESS WRITER=FILE")
    parser.add_argument("--config", default="")
    parser.add_argument("--mailbox", default="", type=str.lower)
    parser.add_argument("--writer", default="")
    parser.add_argument("--report", type=Path, default=Path("live-report.json"))
    parser.add_argument("--patience", type=float, default=100, help="seconds to wait for each thing")
    parser.add_argument("--quiet-for", type=float, default=25, help="seconds to wait before each change")
    parsed = parser.parse_args(arguments)
    if not parsed.mailbox:
        parser.error("this test adds mail to a mailbox and deletes it again. Say which spare one, as MAILBOX=ADDRESS.")
    if not (parsed.config and parsed.writer):
        parser.error("give CONFIG and WRITER too. docs/live-test.md shows how to make them.")
    return parsed


async def try_assumption(check, account):
    try:
        return await check(account)
    except GoogleError as error:
        print(f"  ({error})")  # Google's own words may name the mailbox, so they stay out of the report
        return Result("not tried", f"a call failed ({error.kind})")


async def run(asked):
    config, results = load_checked(Path(asked.config)), {}
    if asked.mailbox not in (mailbox.address for mailbox in config.mailbox):
        raise GmaildError(f"{asked.mailbox} is not a [[mailbox]] of {asked.config}. Check both.")
    if config.shard or not config.topic:
        raise GmaildError(f"{asked.config} needs [pull] or [push], and no [shard].")

    def note(name, result):
        results[name] = result._asdict()
        delay = "" if result.seconds is None else f"{result.seconds:.2f} s"
        print(f"{result.verdict:<10} {name:<22} {delay or result.note}".rstrip(), flush=True)

    async with Google(config, Clock()) as google:
        account = Account(google, read_user_grant(Path(asked.writer)), asked.mailbox, asked.patience)
        await account.head()  # Google refuses this if the credential is another account's
        try:
            async with whole_path.running(account, Path(asked.config), asked.quiet_for) as daemon:
                async for name, result in whole_path.checks(daemon):
                    note(name, result)
            for name, check in assumptions.CHECKS.items():
                note(name, await try_assumption(check, account))
        finally:
            left = await account.clean_up()
            for path in left:
                print(f"This could not be deleted, so delete it in Gmail: {path}")
            setting = {"gmaild": __version__, "python": platform.python_version(), "pull": bool(config.pull)}
            report = setting | {"results": results, "left_behind": len(left), "shapes": account.shapes}
            asked.report.write_text(json.dumps(report, indent=2) + "\n")
            print(f"The report is {asked.report}. It holds no address, mail or token.")
    return int(any(result["verdict"] == "refuted" for result in results.values()))


if __name__ == "__main__":
    try:
        sys.exit(uvloop.run(run(parse_arguments(sys.argv[1:]))))
    except (GmaildError, OSError) as error:
        print(f"make live: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
