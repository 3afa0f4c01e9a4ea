"""A real PostgreSQL server on loopback, from Debian."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import asyncpg

from tests.support import require
from tests.support.process import free_port

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
USER = "nobody" if os.getuid() == 0 else None  # it refuses to run as root
_ACCESS = "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
_numbers = count()


class Server:
    def __init__(self, settings="-c fsync=off"):
        require(PROGRAMS, "postgresql")
        self.folder, self.port = Path(tempfile.mkdtemp(dir=os.environ.get("PYTEST_DEBUG_TEMPROOT"))), free_port()
        self._settings = settings
        self.give(self.folder)
        self._run("initdb", "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync")
        (self.folder / "data/pg_hba.conf").write_text(_ACCESS)

    def give(self, path):
        if USER:
            shutil.chown(path, USER)

    def _run(self, program, *arguments):
        line = [PROGRAMS / program, "-D", "data", *arguments]
        subprocess.run(
            line, cwd=self.folder, user=USER, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
        )

    def start(self, more=""):
        self._run(
            "pg_ctl", "-l", "log", "-w", "-o", f"-h 127.0.0.1 -p {self.port} -k '' {self._settings} {more}", "start"
        )

    def stop(self):
        self._run("pg_ctl", "-m", "fast", "stop")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database="postgres", user="admin"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"


class Schema:
    """A schema of its own in the server that tests share."""

    def __init__(self, server):
        self.server, self.name = server, f"mail_{next(_numbers)}"

    def config(self, **more):
        return {"name": "bi", "url": self.server.url(), "schema": self.name} | more

    async def query(self, sql):
        connection = await asyncpg.connect(self.server.url(), server_settings={"search_path": self.name})
        try:
            return (
                [tuple(row) for row in await connection.fetch(sql)] if ";" not in sql else await connection.execute(sql)
            )
        finally:
            await connection.close()

    async def labels(self, box=None):
        rows = await self.query("SELECT mailbox, id, labels FROM messages")
        return {key: set(labels) for address, key, labels in rows if box is None or address == box.address}
