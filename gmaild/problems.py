"""What can be wrong. A problem is a code with its facts, and this is the one place where it is put into words."""

from typing import Literal

from msgspec import Struct

# These are public, as `error_code`. Those of a mailbox are in order, the worst first.
MailboxCode = Literal[
    "account_changed",
    "access_lost",
    "fetches_refused",
    "scope_empty",
    "unreachable",
    "fetches_failing",
    "quota_spent",
    "behind",
    "late",
    "watch_refused",
    "subscription_broken",
    "silence",
]
STOPS_SYNC: frozenset[MailboxCode] = frozenset({"account_changed", "access_lost", "fetches_refused"})

_RESTORE = (
    "Stop gmaild, move that file away, put the latest backup in its place and start again: mail since the backup "
    "comes from Gmail. With no backup, starting without the file enrols every mailbox afresh."
)
PUBLIC = {
    "account_changed": (
        "this is not the account that was enrolled, or it has been emptied: {cause}. Nothing was erased. For a new "
        "owner, save the old mail with `gmaild export`, "
        "then run `gmaild purge {address}` and `gmaild start {address}`. "
        "If the owner did delete it all, run `gmaild resync {address} --accept`."
    ),
    "access_lost": "{cause}",
    "fetches_refused": "Gmail hands over no mail, which waits there: {cause}. Check that the account is not suspended.",
    "scope_empty": (
        "no mail can be stored, because there is no label named {labels}. Create it in Gmail, or correct `labels`. "
        "The mail of this time is then announced."
    ),
    "unreachable": "sync is held up, and resumes by itself: {cause}",
    "fetches_failing": "mail cannot be fetched, so it waits in Gmail, and is tried again: {cause}",
    "quota_spent": (
        "the day's Gmail quota is spent, so new mail waits. It resumes by itself. "
        "Raise quota.project_per_day if Google allows more, or store headers only."
    ),
    "behind": (
        "{count} messages wait for Gmail's quota, which takes about {minutes} minutes. None is lost. "
        "quota.discover, or storing headers only, may be faster."
    ),
    "late": "mail is late, and none is lost: {cause}",
    "watch_refused": "Gmail refuses to watch this mailbox, so mail arrives by polling. {cause}",
    "subscription_broken": "notifications cannot be pulled, so mail arrives by polling. {cause}",
    "silence": "polling keeps finding mail for which no notification came. Run `gmaild doctor` to see why.",
    # The daemon's
    "storage_full": "cannot write to {path}: {said}. Free some space; nothing is lost, and sync resumes.",
    "database_locked": "another program holds the write lock of {path}. End it; nothing is lost, and sync resumes.",
    "database_damaged": "{path} is damaged ({said}). " + _RESTORE,
    "reload_failed": "the reload failed, so the old config stays in use. {said}",
    "restart_needed": "changes to {keys} wait for a restart.",
    "directory_failed": "the directory {name} was not listed, so its members stay as they were: {cause}",
    "destination_failing": "{name}: {cause}. Nothing is lost, and it is being tried again.",
    "destination_behind": (
        "{name} is owed {count} events or rows, which are late. Nothing is lost. See whether the receiver is slow"
    ),
    "dead_letters": "{name} has dead letters ({count}). Mend the receiver, then resend with `gmaild dead-letters`.",
    "erasure_unfinished": "An erasure has yet to clear {place}, and is being tried again: {cause}",
    "key_missing": (
        "the secrets of {name} cannot be decrypted, because {path} lacks the encryption key that they were saved "
        "with. Add that key as one more line of the file, and reload."
    ),
    "bad_settings": "the stored settings of {name} do not pass this release's checks: {said} Change or delete it.",
    "out_of_files": "the process may open only {limit} files, and needs more. Raise LimitNOFILE, or `ulimit -n`",
    "reader_down": (
        "a worker that reads mail cannot run ({said}). That mail waits, and is tried again. "
        "Check the machine's memory, and the limits on files and processes"
    ),
    "unreadable": "the message cannot be read within gmaild's limits: {said}. Its raw form is whole",
    "cannot_judge": (
        "gmaild cannot tell whether the message meets {clause}, because {cause}. Look at it, and then resend or "
        "discard it"
    ),
    "fault": "a fault in gmaild ({kind}). The log has its trace",
    # A call's, to Google or to a destination
    "receiver_refused": "the receiver answered {status}",
    "redirected": "the receiver answered {status}, and redirects are not followed: correct the url",
    "no_reply": "no reply within {seconds} s",
    "no_connection": "no answer from {host} ({kind}). Check the network, and that it is running",
    "dns_failed": "the name {host} is not found in DNS. Check its spelling, or set network.proxy",
    "certificate_refused": (
        "the certificate of {host} is not trusted: {said}. Renew it, or put its CA in network.ca_file"
    ),
    "tls_failed": "{host} does not speak TLS as expected ({said}). Check https:// and the port",
    "proxy_failed": "the proxy {said}. Check network.proxy or HTTPS_PROXY, and its credentials",
    "publish_refused": (
        "{cause}. Check that {topic} exists, that gmaild has roles/pubsub.publisher on it, and the billing"
    ),
    "publish_failed": "{cause}",
    "archive_failed": "the archive cannot be written: {said}",
    "template_failed": "a template cannot be used on this event: {said}",
    "nothing_remembered": (
        "a request was accepted, but `remember` found nothing in the reply ({said}). The thread's next mail will "
        "start anew. Compare `remember` with the reply, which is among the destination's attempts"
    ),
    "possible_loop": (
        "one machine has sent {count} mails in a row, each soon after a request, so the desk may be mailing its "
        "own notices "
        "here. If so, stop them or exclude that sender in `query`. If not, resend this in ten minutes"
    ),
    "oauth_failed": "oauth.token_url gave no token: {cause}. Check the client's id, secret and scope",
    "postgres_login_refused": (
        "PostgreSQL at {host} refused the login ({said}). Check the user and password in the URL, and pg_hba.conf"
    ),
    "postgres_missing": "PostgreSQL at {host} has no such database ({said}). Create it, or correct the URL",
    "postgres_not_allowed": (
        "the PostgreSQL user lacks a right ({said}). As an admin, and in the URL's database, run "
        "`CREATE SCHEMA {schema} AUTHORIZATION {user}`, or make that user the owner of the schema and its tables"
    ),
    "postgres_read_only": "PostgreSQL at {host} is read-only ({said}). Point the URL at the primary server",
    "postgres_tls_failed": ("TLS to PostgreSQL at {host} failed ({said}). {remedy}"),
    "postgres_unsuitable": "gmaild cannot use this PostgreSQL database: {said}",
    "postgres_not_ours": (
        "another gmaild, or another database file, wrote the rows in the schema {schema}, so they are left as "
        "they are. "
        "Check store.path, or set `schema` to a name of its own. To replace them with this store's mail, run "
        "`gmaild destination take-over {name}`"
    ),
    "postgres_rows_refused": (
        "PostgreSQL refuses to write or delete some rows ({count}), such as message {message_id} in {address} "
        "({said}). "
        "Look for an index, constraint or trigger of your own. Other rows go on, and these are tried again"
    ),
    "postgres_failed": "PostgreSQL at {host} failed ({said}). Its own log has more",
    "too_large": "the event is over max_bytes ({limit}) even without its content",
}
_GOOGLE_SAID = "{said}. "
_CAUSES = {
    "said": "{said}",
    "text_unparsed": "not all of its text could be read",
    "parts_unparsed": "not all of its parts could be read",
    "headers_unparsed": "not all of its headers could be read",
    "not_handed_over": "Gmail has not handed it over",
    "vouched_by_group": "it came through a Google Group, and the group's word that Gmail verified it cannot be proved",
    "waits_for_quota": "it waits for Gmail's quota",
    "no_known_cause": "no call has failed. See whether the machine is overloaded, and run `gmaild doctor`",
    "reader_open": "another program has the database open",
    "left_the_config": "it was taken out of the config. Put it back, or clear it yourself",
    "history_behind": "Gmail's history is behind the stored cursor",
    "nothing_in_common": "Gmail has none of the {count} stored messages",
    "rejected_again": "{cause}, again and again. Check that this account has Gmail and is active.",
    "listing_failed": "a listing failed, and will be tried again: {cause}",
    "directory_empty": "it came back empty. If it really is, take it out of the config.",
    "no_subscription": "The subscription {name} does not exist: run `gmaild setup`.",
    "pull_failed": "{cause} (pulling {name}). Run `gmaild doctor`.",
    "daily_limit": _GOOGLE_SAID + "Lower quota.project_per_day, or ask Google for more.",
    "api_disabled": _GOOGLE_SAID + "Enable that API in the project with `gcloud services enable`.",
    "app_blocked": _GOOGLE_SAID + "Ask a Workspace admin to allow this app under Security > API controls.",
    "wrong_scope": _GOOGLE_SAID + "The token has the wrong scope: Gmail needs {scope} without gmail.metadata.",
    "wrong_cloud_scope": _GOOGLE_SAID + "On a Google VM, give the VM the cloud-platform access scope, and restart it.",
    "other_account": _GOOGLE_SAID + "The credentials belong to another account: run `gmaild login` for this one.",
    "no_gmail": _GOOGLE_SAID + "This account has no Gmail: give it a licence, or leave it out of the config.",
    "token_refused": "{said}, even to a fresh token. Renew the credentials; `gmaild doctor` shows which.",
    "watch_taken": _GOOGLE_SAID
    + "Another program in this project watches the mailbox. Stop it, or set sync.take_over_watch.",
    "topic_elsewhere": _GOOGLE_SAID + "{topic} must be in the project that the credentials belong to: move the topic.",
    "no_topic": _GOOGLE_SAID + "The topic {topic} does not exist: run `gmaild setup`.",
    "topic_closed": _GOOGLE_SAID + "Grant roles/pubsub.publisher on {topic} to {publisher}: `gmaild setup` does so.",
    "see_doctor": _GOOGLE_SAID + "Run `gmaild doctor`.",
    "clock_wrong": _GOOGLE_SAID + "This machine's clock is wrong: run `timedatectl set-ntp true`.",
    "key_deleted": _GOOGLE_SAID
    + "The service account file is no longer valid: make a new google.service_account_file.",
    "service_account_off": _GOOGLE_SAID + "The service account is disabled or deleted: see IAM > Service accounts.",
    "blocked_by_their_admin": _GOOGLE_SAID
    + "Only an admin of this user's own Workspace can allow the app, under Security > API controls.",
    "account_closed": _GOOGLE_SAID
    + "This user's account is deleted, suspended or restricted. Others are not affected.",
    "no_such_user": _GOOGLE_SAID + "The Workspace has no such user: check the address.",
    "client_deleted": _GOOGLE_SAID
    + "The OAuth client was deleted, as Google does with unused ones. Restore it within 30 days, under APIs & Services "
    "> Credentials: logging in again will not help.",
    "grant_refused": _GOOGLE_SAID + "{cause}",
    "log_in": "Run `gmaild login {address}`. If this happens weekly, the OAuth app is still in Testing: publish it.",
    "reconnect": (
        "Send its owner a link from `gmaild connect-link --address {address}`: it resumes with no mail missed."
    ),
    "log_in_to_gcloud": "Run `gcloud auth application-default login`.",
    "check_client": "Check the OAuth client file, and try again.",
    "check_account": "Check that {account} exists and is enabled.",
    "delegate": (
        "Check that the account is active, and that admin.google.com > Security > API controls > "
        "Domain-wide delegation grants {scope} to {client}."
    ),
}
_WORDS = PUBLIC | _CAUSES


class Problem(Struct, frozen=True, omit_defaults=True):
    """Stored as JSON, so a code, and the facts that its words name, must stay for as long as a database may hold it."""

    code: str
    facts: dict[str, str | int] = {}
    cause: "Problem | None" = None

    @classmethod
    def of(cls, code: str, cause: "Problem | None" = None, **facts: str | int) -> "Problem":
        return cls(code, facts, cause)

    @classmethod
    def fault(cls, error: BaseException) -> "Problem":
        return cls.of("fault", kind=type(error).__name__)

    def __str__(self) -> str:
        return _WORDS[self.code].format(cause=self.cause, **self.facts)
