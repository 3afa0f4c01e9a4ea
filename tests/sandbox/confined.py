"""Prints what a worker can do and read. The tests run it under the unit's rules, on any Python that has gmaild."""

import asyncio
import json
import os
import sys
from pathlib import Path

from gmaild.mail.documents.attachment import read_text
from gmaild.mail.packing import parse_and_pack
from gmaild.mail.parse import NOWHERE
from gmaild.sandbox.scheduler import Sandbox, Source
from tests.sandbox import parsers


async def main(secret_file, mail_file):
    mail = Source.of(await asyncio.to_thread(Path(mail_file).read_bytes))
    async with Sandbox() as sandbox:
        can = await sandbox.read(parsers.what_it_can_do, Source.of(b""), secret_file, os.getpid())
        summary, _ = await sandbox.read(parse_and_pack, mail, "whole", "full", NOWHERE)
        text = (await sandbox.read(read_text, mail, 0, slow=True)).unpack().text
    print(json.dumps({"lacks": sandbox.lacks, "can": can, "invitation": summary.invitation.summary, "pdf": text}))


asyncio.run(main(*sys.argv[1:]))
