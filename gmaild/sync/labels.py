"""Keeps label names, and so the scope, current. History has no record for a label made, renamed or deleted."""

import logging
import random
from collections.abc import Iterable

from gmaild.clock import DAY
from gmaild.store import mailboxes
from gmaild.store.messages import is_system_label
from gmaild.sync import scan
from gmaild.sync.mailbox import Mailbox
from gmaild.sync.scope import Scope

log = logging.getLogger(__name__)


async def current_scope(box: Mailbox, seen: Iterable[str] = ()) -> Scope:
    """Asks Gmail daily, and whenever a label is `seen` that is new. If the scope has grown, this plans its backfill."""
    unknown = {label for label in seen if label not in box.label_names and not is_system_label(label)}
    if box.scope and unknown <= box.unlisted_labels and box.clock.now() < box.labels_due:
        return box.scope
    settings, names = box.settings, await box.gmail.labels()
    if names != (box.label_names or await box.db.read(mailboxes.labels, box.row.key)):
        await box.db.write(mailboxes.save_labels, box.row.key, names)
    scope = Scope.resolve(settings.labels, names, box.row.coverage)
    if scope.missing and scope != box.scope:
        log.warning("%s: %s", box.address, missing_label_warning(scope))
    await scan.plan_backfill(box, scope, settings.backfill)
    box.label_names, box.scope = names, scope
    box.unlisted_labels |= unknown - names.keys()
    if settings is box.settings:  # or a reload came meanwhile, and wants another look
        box.labels_due = box.clock.now() + DAY * random.uniform(0.8, 1.0)
    return scope


def missing_label_warning(scope: Scope) -> str:
    return f"there is no label named {', '.join(scope.missing)}. Create it in Gmail, or correct `labels`."
