"""What is worth saying and is no fault. A note is a code with its facts, and this is where it is put into words."""

from msgspec import Struct

_WORDS = {
    # Why an event ended as it did at a destination. These are stored
    "type_not_listed": "{type} was not among the destination's events.",
    "query_failed": "It did not match {clause} in the destination's query.",
    "content_to_come": "Gmail had not handed over its content yet.",
    "no_file": "It has no attachment of the types that this archive saves.",
    "when_is_false": "The destination's `when` was false of it.",
    "opens_no_ticket": "Its conversation has no ticket, and the destination's `open_when` was false of it.",
    "waits_for_nothing": "It is not from a person outside the team, so it waits for no answer.",
    "reminder_pending": (
        "It is sent if it is still unanswered at {at} UTC, once gmaild has read the team's mail up to then."
    ),
    "no_longer_waiting": "It was answered in time, or is now in spam or trash.",
    "same_wait": "An earlier mail of the same wait was sent already.",
    "nothing_to_follow": "Nothing was remembered for its conversation any more, and a deletion opens no ticket.",
    "discarded_dead_letter": "It was a dead letter, and an admin discarded it.",
    "discarded_withheld": "It was withheld for longer than events are kept, as its mailbox had left the destination.",
    "discarded_removed": "The destination had been taken out of the config.",
    "sent_again": "It was a dead letter, and the mail has since been put in line again.",
    "copy": (
        "It is a copy of a mail that is no longer stored here, and once_per_mail sends only the first copy. "
        "If that one was erased before it was sent, only a replay of stored mail sends this one."
    ),
    # What `explain` adds
    "copy_of": "It is a copy of message {message_id} in {address}, and once_per_mail sends only the first copy.",
    "only_in_files": (
        "Those words are only inside an attachment. A search finds them there, but a filter is judged before files "
        "are read."
    ),
    "delivered": "{what} was delivered.",
    "waiting": "{what} is waiting to be sent.",
    "withheld": "{what} is withheld, because its mailbox is no longer among the destination's mailboxes.",
    "dead_letter": "{what} is a dead letter: {problem}.",
    "mailbox_not_covered": "{address} was not among the destination's mailboxes.",
    "before_destination": "It arrived before this destination was added, or while it was not in the config.",
    "records_pruned": "It arrived longer ago than events are kept, so there is no record of it.",
    "backfilled": "It came by backfill, which sends nothing. A replay of stored mail sends it if the filters match.",
    "arrival_not_sent": "Its arrival was not sent.",
    "being_retried": "It is being retried: {problem}.",
    "behind_another": "The earlier event {event_id} is being retried: {problem}.",
    "destination_failing": "The destination is failing: {problem}.",
    "in_doubt": "gmaild cannot tell whether it meets {clause}, because {cause}.",
    "rule_refused": "A never_store rule refused it, or an earlier mail of its thread for a label, so it is not stored.",
    "rule_doubted": (
        "A never_store rule could not be judged on it, because not all of it could be read or proved. It is not "
        "stored unless you let it in."
    ),
    "has_row": "It has a row in the database.",
    "row_refused": "PostgreSQL refuses its row ({said}), which is being tried again.",
    "row_to_come": "Its row is not known to be in the database yet.",
    "deleted_not_asked": "It was deleted from Gmail, and the destination's query does not ask for is:deleted.",
    # Health
    "attachments_being_read": (
        "Attachments are being read, with {count} to go. Until then, a search misses their words."
    ),
    "events_withheld": (
        "{name} has withheld events ({count}), because their mailbox is no longer among its mailboxes. If that is a "
        "mistake, correct the destination or the mailbox's tags, and they are sent."
    ),
    "no_mailbox_covered": (
        "No mailbox is among the `mailboxes` of {names}. Check the spelling of its addresses and tags."
    ),
    "revocations_lost": (
        "gmaild is running from a copy of its database from {at} UTC, and {file} was lost. If anyone has since then "
        "revoked an API key or a link, deleted a mailbox or a destination, or purged or erased mail, do that again. "
        "This note goes away after a week."
    ),
    "purged_again": (
        "{address} was purged after the restored backup was made, so it has been purged and stopped again. "
        "If it should sync, run `gmaild start {address}`."
    ),
    "erasing": "Mail is being erased: {done:,} of {total:,} messages so far.",
    "mail_being_reread": (
        "Stored mail is being read again, {percent}% so far. Until then, older mail lacks the newer fields."
    ),
    "workers_not_confined": (
        "The workers that read mail run without {lacks}, so a parser that is taken over could read gmaild's files or, "
        "without seccomp, reach the network. They need Linux 5.13 or later with Landlock on, libseccomp, and this "
        "release's systemd unit."
    ),
    "log_held_open": (
        "Erased content is still in the write-ahead log, because a reader is open. It goes once the reader has."
    ),
    "members_left_out": "{name} leaves out {members}: {names}",
    "found_by_sweeps": (
        "Sweeps have found {messages} that Gmail's history left out. Such mail is announced as recovered."
    ),
    "rows_in_doubt": (
        "The query of {name} cannot be judged on {messages}, such as {message_id} in {address}. Such mail neither "
        "gains a row nor loses one."
    ),
    "stored_under_rule": (
        "{matches} a never_store rule, which erases nothing by itself. {differs}To erase that mail, run: {command}"
    ),
}


class Note(Struct, frozen=True, omit_defaults=True):
    code: str
    facts: dict[str, str | int] = {}

    @classmethod
    def of(cls, code: str, **facts: str | int) -> "Note":
        return cls(code, facts)

    def __str__(self) -> str:
        return _WORDS[self.code].format(**self.facts)
