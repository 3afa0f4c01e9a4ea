"""The `gmaild` command."""

import signal
import sys


def main() -> None:
    if sys.argv[1:2] == ["run"]:  # before any slow import. The daemon takes the signal once it can reload
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    from gmaild import cli

    cli.main()


if __name__ == "__main__":
    main()
