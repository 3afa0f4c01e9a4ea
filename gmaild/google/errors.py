"""Google's refusals, classified by what to do about them."""

import re
from contextlib import suppress
from datetime import datetime

import msgspec

from gmaild.clock import DAY, MINUTE
from gmaild.errors import GmaildError

GMAIL_PUBLISHER = "gmail-api-push@system.gserviceaccount.com"
READ_SCOPE = "https://www.googleapis.com/auth/gmail.readonly"
_RATE_REASONS = {"rateLimitExceeded", "userRateLimitExceeded", "quotaExceeded", "RESOURCE_EXHAUSTED"}
_MAX_QUOTED = 400


class GoogleError(GmaildError):
    kind: str


class Transient(GoogleError):
    """Retry with backoff."""

    kind = "transient"


class Throttled(GoogleError):
    """Wait: until the given time if Google named one. It counts against neither message nor credentials."""

    kind = "throttled"

    def __init__(self, message: str, until: float | None = None) -> None:
        super().__init__(message)
        self.until = until


class Rejected(GoogleError):
    """This request only. Some of these pass on a retry."""

    kind = "rejected"

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class NotFound(Rejected):
    """Google's own JSON 404. Any other 404 comes from a proxy or a wrong URL, and proves nothing."""

    kind = "not_found"


class TooLarge(Rejected):
    kind = "too_large"


class AccessDenied(GoogleError):
    """This mailbox, until a person acts."""

    kind = "access_denied"


class SetupBroken(AccessDenied):
    """Every mailbox that shares the credentials or the project."""

    kind = "setup_broken"


class WatchRefused(GoogleError):
    """No notifications until a person acts. Polling still works."""

    kind = "watch_refused"


class WatchConflict(WatchRefused):
    pass


class _Reason(msgspec.Struct):
    reason: str = ""


class _Error(msgspec.Struct):
    message: str = ""
    status: str = ""
    errors: list[_Reason] = []
    details: list[_Reason] = []


class _ErrorReply(msgspec.Struct):
    error: _Error | str = ""
    error_description: str = ""
    message: str = ""


def _decode(body: bytes) -> _ErrorReply:
    try:
        return msgspec.json.decode(body, type=_ErrorReply)
    except ValueError:
        return _ErrorReply()


def _quote(status: int, text: str) -> str:
    line = " ".join(text.split())[:_MAX_QUOTED].removesuffix(".")
    return f"Google answered {status}" + (f': "{line}"' if line else "")


def classify(status: int, body: bytes, now: float, retry_after: str = "") -> GoogleError:
    """For a reply from Gmail, Pub/Sub, the Directory or IAM."""
    reply = _decode(body)
    error = reply.error if isinstance(reply.error, _Error) else _Error(reply.message)
    reasons = {error.status, *(item.reason for item in error.errors + error.details)}
    text, said = error.message.lower(), _quote(status, error.message)
    if "dailyLimitExceeded" in reasons:
        return Throttled(f"{said}. Lower quota.project_per_day, or ask Google for more.", now + 15 * MINUTE)
    if status == 429 or reasons & _RATE_REASONS or "rate limit exceeded" in text:
        return Throttled(said, _retry_time(error.message, retry_after, now))
    if status >= 500 or status == 408 or not isinstance(reply.error, _Error):
        return Transient(said)
    if reasons & {"accessNotConfigured", "SERVICE_DISABLED"}:
        return SetupBroken(f"{said}. Enable that API in the project with `gcloud services enable`.")
    if "domainPolicy" in reasons:
        return SetupBroken(f"{said}. Ask a Workspace admin to allow this app under Security > API controls.")
    if reasons & {"insufficientPermissions", "ACCESS_TOKEN_SCOPE_INSUFFICIENT"} or "metadata scope" in text:
        return AccessDenied(f"{said}. The token has the wrong scope: Gmail needs {READ_SCOPE} without gmail.metadata.")
    if "delegation denied" in text:
        return AccessDenied(f"{said}. The credentials belong to another account: run `gmaild login` for this one.")
    if "mail service not enabled" in text:
        return AccessDenied(f"{said}. This account has no Gmail: give it a licence, or leave it out of the config.")
    if status == 401:
        return AccessDenied(f"{said}, even to a fresh token. Renew the credentials; `gmaild doctor` shows which.")
    return NotFound(said, status) if status == 404 else Rejected(said, status)


def _retry_time(message: str, retry_after: str, now: float) -> float | None:
    if named := re.search(r"Retry after (\d{4}-\S+Z)", message):
        with suppress(ValueError):
            return min(datetime.fromisoformat(named[1]).timestamp(), now + DAY)
    return now + min(int(retry_after), DAY) if re.fullmatch(r"[0-9]{1,9}", retry_after) else None


def classify_watch(error: Rejected, topic: str) -> GoogleError:
    text = str(error).lower()
    if "precondition check failed" in text:
        return error
    if "only one user push notification client" in text:
        return WatchConflict(
            f"{error}. Another program in this project watches the mailbox. Stop it, or set sync.take_over_watch."
        )
    if "invalid topicname" in text:
        return WatchRefused(f"{error}. {topic} must be in the project that the credentials belong to: move the topic.")
    if isinstance(error, NotFound):
        return WatchRefused(f"{error}. The topic {topic} does not exist: run `gmaild setup`.")
    if "not authorized" in text:
        return WatchRefused(
            f"{error}. Grant roles/pubsub.publisher on {topic} to {GMAIL_PUBLISHER}: `gmaild setup` does so."
        )
    return WatchRefused(f"{error}. Run `gmaild doctor`.")


def classify_token(status: int, body: bytes, remedy: str) -> GoogleError:
    """For a reply from the token endpoint. `remedy` says how this grant is given again."""
    reply = _decode(body)
    code = reply.error if isinstance(reply.error, str) else ""
    text, said = reply.error_description.lower(), _quote(status, f"{code}: {reply.error_description}".strip(": "))
    if status == 429:
        return Throttled(said)
    if status >= 500 or code in ("", "internal_failure", "server_error", "temporarily_unavailable"):
        return Transient(said)
    if "short-lived token" in text:
        return SetupBroken(f"{said}. This machine's clock is wrong: run `timedatectl set-ntp true`.")
    if "jwt signature" in text:
        return SetupBroken(f"{said}. The key was deleted or disabled: make a new google.service_account_file.")
    if "invalid email" in text or "not a valid email" in text:
        return AccessDenied(f"{said}. The Workspace has no such user: check the address.")
    return AccessDenied(f"{said}. {remedy}") if code == "invalid_grant" else SetupBroken(f"{said}. {remedy}")
