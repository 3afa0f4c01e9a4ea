"""The parts of the daemon that routes may use."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from gmaild.config import Config
from gmaild.delivery.dispatcher import Dispatcher
from gmaild.google.client import Google
from gmaild.maintenance.attachment_indexer import AttachmentIndexer
from gmaild.maintenance.reparse import Reparser
from gmaild.maintenance.scrubber import Scrubber
from gmaild.privacy.eraser import Eraser
from gmaild.privacy.revocation_log import RevocationLog
from gmaild.problems import Problem
from gmaild.registry.directories import Directories
from gmaild.registry.registry import Registry
from gmaild.runtime.clock import Clock
from gmaild.sandbox.scheduler import Sandbox
from gmaild.store.database import Database
from gmaild.store.mail.attachment_texts import AttachmentTexts
from gmaild.store.readers import Readers
from gmaild.sync.supervisor import Supervisor
from gmaild.web.rule_notes import RuleNotes

MAX_OPENED_MAIL = 4  # each takes a few times its size in memory


@dataclass
class Services:
    clock: Clock
    db: Database
    sandbox: Sandbox
    google: Google
    registry: Registry
    directories: Directories
    supervisor: Supervisor
    dispatcher: Dispatcher
    scrubber: Scrubber
    reparser: Reparser
    texts: AttachmentTexts
    attachment_indexer: AttachmentIndexer
    readers: Readers
    searchers: Readers  # apart from `readers`, so that slow searches hold up only each other
    eraser: Eraser
    revocations: RevocationLog
    rule_notes: RuleNotes
    reload: Callable[[], Awaitable[None]]
    main_token: str = ""  # these two are the daemon's to set
    reload_problem: Problem | None = None
    feed_audited_at: dict[str, float] = field(default_factory=dict)  # by key
    opened_mail: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_OPENED_MAIL))

    @property
    def config(self) -> Config:
        return self.registry.config
