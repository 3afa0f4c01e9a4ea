"""`python -m gmaild.simulator FOLDER ADDRESS...`: an empty Google project, for rehearsing docs/install.md."""

import asyncio
import json
import random
import sys
from contextlib import suppress
from pathlib import Path

from gmaild.simulator import Simulator, traffic
from gmaild.simulator.project import OWNER, PROJECT_NUMBER


async def serve(folder: Path, addresses: list[str]) -> None:
    async with Simulator() as google:
        boxes = [google.mailbox(address.lower()) for address in addresses]
        google.directory.admins.update(box.address for box in boxes)
        oauth = google.oauth
        texts = {
            "key.json": json.dumps(oauth.service_account_key(), indent=2),
            "client.json": json.dumps(oauth.desktop_client(), indent=2),
            "admin.json": json.dumps(oauth.user_grant(OWNER), indent=2),
            "endpoints.toml": "\n[google.endpoints]\n" + "".join(f'{k} = "{v}"\n' for k, v in google.endpoints.items()),
        }
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
        print(
            f"Wrote {', '.join(texts)} to {folder}. The project number is {PROJECT_NUMBER}. Ctrl-C stops.", flush=True
        )
        await traffic.run(lambda: boxes, random.Random(), pause=5)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with suppress(KeyboardInterrupt):
        asyncio.run(serve(Path(sys.argv[1]), sys.argv[2:]))
