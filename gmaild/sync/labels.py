"""Keeps label names, and so the scope, current. History has no record for a label made, renamed or deleted."""

import logging
import random
from collections.abc import Mapping, Set

from gmaild.google.errors import Rejected, Transient
from gmaild.mail import query
from gmaild.mail.words import label_key
from gmaild.runtime import metrics
from gmaild.runtime.clock import DAY, MINUTE, Backoff
from gmaild.store.mail.messages import is_system_label
from gmaild.store.sync import mailboxes
from gmaild.store.sync.mailboxes import Coverage
from gmaild.sync.context import Context
from gmaild.sync.scope import Scope

log = logging.getLogger(__name__)


class Labels:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._stored: dict[str, str] | None = None
        self._unlisted: set[str] = set()  # on messages, though labels.list does not know them
        self.backoff = Backoff()
        self.scope: Scope | None = None
        self.due = 0.0

    @property
    def names(self) -> dict[str, str]:
        return self._stored or {}

    @property
    def _rule_labels(self) -> list[str]:
        """The labels that never_store names, apart from Gmail's own."""
        named = query.labels_in(refused) if (refused := self._context.settings.refused) else []
        return [name for name in named if not is_system_label(name.upper())]

    @property
    def _missing_rule_labels(self) -> list[str]:
        known = {label_key(one) for pair in self.names.items() for one in pair}
        return [name for name in self._rule_labels if label_key(name) not in known]

    @property
    def warning(self) -> str | None:
        missing = self._missing_rule_labels if self.scope else []
        warnings = [self.scope.warning] if self.scope and self.scope.missing else []
        warnings += [f"never_store names the label {name}, which this mailbox does not have." for name in missing]
        return " ".join(warnings) or None

    def make_due(self) -> None:
        self.due = 0
        self.backoff.cut_short()

    async def current_scope(
        self, coverage: Mapping[str, Coverage], seen: Set[str] = frozenset(), *, for_changes: bool = False
    ) -> Scope:
        """Asks Gmail when that is due, and whenever a label is `seen` that is new. If Gmail does not answer, the known
        names will do, unless a change could be lost by them: then this raises."""
        context, now = self._context, self._context.clock.monotonic()
        if self._stored is None:
            self._stored = await context.db.read(mailboxes.labels, context.owner.key)
        unknown = {label for label in seen if label not in self._stored and not is_system_label(label)} - self._unlisted
        may_be_misjudged = (
            for_changes and self.scope is not None and bool(self.scope.missing or (unknown and self.scope.user_labels))
        ) or bool(unknown and self._rule_labels)
        if for_changes and not all(map(is_system_label, seen)) and self._rule_labels and self._missing_rule_labels:
            may_be_misjudged = True  # one of these may have just been given the name that the rule uses
        if self.scope and not (may_be_misjudged or now >= self.due or (unknown and now >= self.backoff.until)):
            return self.scope
        wanted = context.settings.labels
        try:
            await self._ask(unknown)
        except (Transient, Rejected) as error:
            if may_be_misjudged or (not self._stored and Scope.resolve(wanted, {}, coverage).missing):
                raise
            metrics.errors.labels(error.kind).inc()
            self.backoff.fail(error.problem, now, 2, 5 * MINUTE)
            self.due = self.backoff.until
        if wanted != context.settings.labels:  # a reload came meanwhile
            self.due = 0
        scope = Scope.resolve(wanted, self._stored, coverage)
        if scope.missing and scope != self.scope:
            log.warning("%s: %s", context.owner.address, scope.warning)
        self.scope = scope
        return scope

    async def _ask(self, unknown: set[str]) -> None:
        names = await self._context.gmail.labels()
        if names != self._stored:
            await self._context.db.write(mailboxes.save_labels, self._context.owner.key, names)
        self._stored = names
        self._unlisted |= unknown - names.keys()
        self.backoff.clear()
        may_be_renamed = not all(map(is_system_label, names))
        interval = self._context.settings.poll_interval if may_be_renamed else DAY
        self.due = self._context.clock.monotonic() + interval * random.uniform(0.8, 1.0)
