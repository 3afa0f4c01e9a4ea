"""How fast attachments are read, and what that does to other mail."""

import asyncio
import sqlite3
import time
from contextlib import closing
from email import message_from_bytes, policy

from tests.benchmarks.rig import MAIL, gmaild, percentile, send_steadily, stage, timing
from tests.support import until
from tests.support.files import docx, pdf, with_files

FILES = 600


def _document(number):
    """Ten pages of prose, as a PDF or a Word file."""
    texts = (
        message_from_bytes(next(MAIL), policy=policy.default).get_body(("plain",)).get_content() for _ in range(10)
    )
    pages = [f"{number} " + "".join(c for c in text[:2500] if c.isascii() and c not in "()\\<&") for text in texts]
    return docx(*pages) if number % 2 else pdf(*pages)


async def documents():
    async with stage() as world:
        senders = [world.add(f"files{number}@other.example") for number in range(20)]
        delays = timing(world, world.add_receiver(mailboxes=["*@acme.com"]))
        mails = [with_files({"document": _document(number)}) for number in range(FILES)]
        async with gmaild(world) as subject:

            def read():
                with closing(sqlite3.connect(subject.database)) as sql:
                    return sql.execute("SELECT count(*) FROM documents WHERE state = 'read'").fetchone()[0]

            began, cpu = time.perf_counter(), subject.cpu()
            for number, raw in enumerate(mails):
                senders[number % len(senders)].deliver(raw)
            await asyncio.sleep(2.5)  # the burst that brings them is not what is measured
            trickle = asyncio.create_task(send_steadily(world, rate=25, seconds=600))
            await until(lambda: read() == FILES, pause=0.1)
            trickle.cancel()
            return {
                "documents/s": FILES / (time.perf_counter() - began),
                "documents per CPU second, with all else": FILES / (subject.cpu() - cpu),
                "other mail, p99 ms": percentile(delays, 99),
            }
