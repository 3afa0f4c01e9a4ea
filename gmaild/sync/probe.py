"""A real round trip: Gmail publishes a notification for every watch call."""

import asyncio

from msgspec import Struct

from gmaild.errors import NotNow
from gmaild.sync.mailbox import MailboxSync


class Probe(Struct):
    """`seconds` is null if no notification came. `error` is set if Gmail refused the watch."""

    seconds: float | None
    error: str | None


async def probe(mailbox: MailboxSync, wait: float) -> Probe:
    mailbox.require_syncing()
    if not mailbox.context.deployment.topic:
        raise NotNow("gmaild only polls, so there are no notifications to test. Add [pull] or [push].")
    time, timing, failures = asyncio.get_running_loop().time, mailbox.history.timing, mailbox.watching.backoff
    began, heard = time(), timing.notifications
    mailbox.hurry_watch(renew=True)
    await mailbox.maintain_watch()
    while timing.notifications == heard and not failures.problem and time() < began + wait:
        await asyncio.sleep(0.02)
    seconds = None if timing.notifications == heard else round(time() - began, 3)
    return Probe(seconds, str(failures.problem) if failures.problem else None)
