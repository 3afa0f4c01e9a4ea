"""Which mail gmaild takes in. A message that is stored stays so, even after it leaves the scope."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from gmaild.mail.words import label_key
from gmaild.store.mail.messages import is_system_label
from gmaild.store.sync.mailboxes import ALL_MAIL, Coverage

NEVER_IN_SCOPE = frozenset({"DRAFT", "CHAT"})
DISCARDED = frozenset({"SPAM", "TRASH"})


@dataclass(frozen=True)
class Scope:
    labels: Mapping[str, str] | None  # ids, each with the name that the config gives; None is all but spam and trash
    missing: tuple[str, ...] = ()  # configured names that this mailbox has no label for

    @classmethod
    def resolve(cls, wanted: Sequence[str], names: Mapping[str, str], before: Mapping[str, Coverage]) -> "Scope":
        def renamed(name: str) -> set[str]:
            return {label for label, covered in before.items() if covered.configured_as == name and label in names}

        found = {name: _ids_for(name, names) or renamed(name) for name in wanted}
        missing = tuple(name for name, ids in found.items() if not ids)
        return cls({label: name for name, ids in found.items() for label in ids} if wanted else None, missing)

    @property
    def listed_labels(self) -> Mapping[str, str]:
        """What to ask `messages.list` for, one at a time."""
        return {ALL_MAIL: ALL_MAIL} if self.labels is None else dict(sorted(self.labels.items()))

    @property
    def user_labels(self) -> list[str]:
        return [label for label in self.labels or () if not is_system_label(label)]

    @property
    def warning(self) -> str:
        missing = f"there is no label named {', '.join(self.missing)}. Create it in Gmail, or correct `labels`."
        return " ".join([missing, *filter(None, map(exclusion_hint, self.missing))])

    def holds(self, labels: Set[str]) -> bool:
        """Spam and trash keep their other labels, so they are in scope only by name."""
        if labels & NEVER_IN_SCOPE:
            return False
        if discarded := labels & DISCARDED:
            return not discarded.isdisjoint(self.labels or ())
        return self.labels is None or not labels.isdisjoint(self.labels)

    def would_hold(self, labels: Set[str]) -> bool:
        """Were it not in spam or trash."""
        return self.holds(labels - DISCARDED)

    def is_entered_by(self, added: Set[str], removed: Set[str]) -> bool:
        if self.labels is None:
            return bool(removed & DISCARDED) and not added & DISCARDED
        return not added.isdisjoint(self.labels)

    def is_left_by(self, added: Set[str], removed: Set[str]) -> bool:
        return self.is_entered_by(added=removed, removed=added)


def exclusion_hint(label: str) -> str | None:
    if not label.startswith(("-", "!")):
        return None
    return f"""`labels` cannot exclude, so "{label}" keeps no mail out. Write never_store = 'label:"{label[1:]}"'."""


def _ids_for(wanted: str, names: Mapping[str, str]) -> set[str]:
    if is_system_label(wanted.upper()):
        return {wanted.upper()}
    exact = {label for label, name in names.items() if wanted.casefold() in (label.casefold(), name.casefold())}
    return exact or {label for label, name in names.items() if label_key(name) == label_key(wanted)}
