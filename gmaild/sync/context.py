"""What every part of a mailbox's sync is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gmaild.google.gmail import Gmail
from gmaild.registry.entries import MailboxSettings
from gmaild.runtime.clock import Clock
from gmaild.sandbox.scheduler import Sandbox
from gmaild.store.database import Database
from gmaild.store.transaction import MailboxRef


class Deployment(NamedTuple):
    """What is the same for every mailbox, until a restart."""

    topic: str | None  # None means polling only
    is_shard: bool
    owns: Callable[[str], bool]


@dataclass
class Context:
    """Only MailboxSync assigns to it."""

    owner: MailboxRef
    db: Database
    clock: Clock
    sandbox: Sandbox
    deployment: Deployment
    settings: MailboxSettings
    gmail: Gmail
