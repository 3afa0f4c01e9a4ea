"""A mailbox's life: its one stored state, the acts that change it, and the step that each state calls for. No I/O."""

from typing import Literal, NamedTuple

State = Literal[
    "syncing",
    "stopped",  # by an operator, or by a purge
    "purging",
    "removed",  # from the config or its directory. Its mail stays
    "removed_stopped",
    "removed_purging",
    "deleting",  # through the API
    "deleted",  # its mail is erased, and its watch or its grant may still have to be ended
]
Act = Literal["join", "leave", "delete", "stop", "start", "purge", "finish_erasing"]
Step = Literal["sync", "erase", "end_watch", "revoke", "forget", "rest"]

ERASING: tuple[State, ...] = ("purging", "removed_purging", "deleting")
_REMOVED: tuple[State, ...] = ("removed", "removed_stopped")
_NOT_DELETED: tuple[State, ...] = ("syncing", "stopped", "purging", *_REMOVED, "removed_purging")

_TRANSITIONS: dict[Act, dict[State, State]] = {  # an act changes no state that it does not list
    "join": {
        "removed": "syncing",
        "removed_stopped": "stopped",
        "removed_purging": "purging",
        "deleted": "syncing",
    },
    "leave": {"syncing": "removed", "stopped": "removed_stopped", "purging": "removed_purging"},
    "delete": dict.fromkeys(_NOT_DELETED, "deleting"),
    "stop": {"syncing": "stopped", "removed": "removed_stopped"},
    "start": {"stopped": "syncing"},
    "purge": {"syncing": "purging", "stopped": "purging", **dict.fromkeys(_REMOVED, "removed_purging")},
    "finish_erasing": {"purging": "stopped", "removed_purging": "removed", "deleting": "deleted"},
}


class Remains(NamedTuple):
    """What is left of a mailbox, here and at Google."""

    has_mail: bool
    has_watch: bool
    has_grant_to_revoke: bool
    is_locked: bool  # its credentials cannot be decrypted, so nothing can be ended at Google yet


def after(state: State, act: Act, *, has_mail: bool) -> State:
    if (state, act, has_mail) == ("removed_stopped", "join", False):
        return "syncing"  # a purge stops a mailbox only so that it is not filled again while it is still wanted
    return _TRANSITIONS[act].get(state, state)


def next_step(state: State, remains: Remains) -> Step:
    """Erasing comes first, since it must not wait for Google. The watch ends while the grant still works."""
    if state in ERASING:
        return "erase"
    if state == "syncing":
        return "revoke" if remains.has_grant_to_revoke else "sync"
    if remains.is_locked:
        return "rest"
    if remains.has_watch:
        return "end_watch"
    if remains.has_grant_to_revoke:
        return "revoke"
    return "forget" if state == "deleted" or (state in _REMOVED and not remains.has_mail) else "rest"
