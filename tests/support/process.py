"""The `gmaild` command as a process of its own. GMAILD names another install of it to test."""

import asyncio
import os
import re
import secrets
import socket
import sys
from contextlib import asynccontextmanager, suppress

from tests.support import PATIENCE

COMMAND = [os.environ["GMAILD"]] if "GMAILD" in os.environ else [sys.executable, "-m", "gmaild"]


def free_port():
    """Below the ports that the kernel hands out, so that no connection takes it before it is used."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", 10_000 + secrets.randbelow(22_000))) as probe:
            return probe.getsockname()[1]


class Running:
    def __init__(self, process):
        self.process = process
        self.output = ""

    async def line(self, containing):
        async with asyncio.timeout(PATIENCE):
            while line := (await self.process.stdout.readline()).decode():
                self.output += line
                if containing in line:
                    return line.strip()
        raise AssertionError(f"it ended without saying {containing!r}:\n{self.output}")

    def type(self, line):
        self.process.stdin.write(f"{line}\n".encode())

    async def wait(self, signal=None):
        if signal:
            self.process.send_signal(signal)
        async with asyncio.timeout(PATIENCE):
            self.output += (await self.process.stdout.read()).decode()
            return await self.process.wait()


@asynccontextmanager
async def launch(*arguments, command=COMMAND, **environment):
    inherited = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}  # so no browser opens
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    # In a group of its own, so that Ctrl-C reaches only the caller, which then ends it in good order.
    process = await asyncio.create_subprocess_exec(
        *command, *map(str, arguments), env=inherited | environment, start_new_session=True, **pipes
    )
    try:
        yield Running(process)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


@asynccontextmanager
async def daemon_process(world, *flags, **environment):
    """Runs the daemon for a World on the real clock, and aims that World's requests at it."""
    async with launch("run", "--config", world.write_config(), *flags, **environment) as daemon:
        world.api_url = re.search(r"http://[\d.:]+", await daemon.line("is running"))[0]
        yield daemon
