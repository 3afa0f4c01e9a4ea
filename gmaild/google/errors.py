"""Google's refusals, classified by what to do about them."""

import re
from contextlib import suppress
from datetime import datetime

import msgspec

from gmaild.errors import GmaildError
from gmaild.problems import Problem
from gmaild.runtime.clock import DAY, MINUTE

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

    def __init__(self, problem: Problem | str, until: float | None = None) -> None:
        super().__init__(problem)
        self.until = until


class MinuteSpent(Throttled):
    """This mailbox's units for the minute, as opposed to the project's, or too many calls at once."""


class Rejected(GoogleError):
    """This request only. Some of these pass on a retry."""

    kind = "rejected"

    def __init__(self, message: str, status: int = 0, *, is_invalid: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.is_invalid = is_invalid  # what was sent is at fault, and not the state of the project


class NotFound(Rejected):
    """Google's own JSON 404. Any other 404 comes from a proxy or a wrong URL, and proves nothing."""

    kind = "not_found"


class TooLarge(Rejected):
    kind = "too_large"


class AccessDenied(GoogleError):
    """This mailbox, until a person acts."""

    kind = "access_denied"


class AccountChanged(AccessDenied):
    """The address now leads to other mail than that which is stored."""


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


def classify(status: int, body: bytes, now: float, retry_after: str = "", *, is_gmail: bool = True) -> GoogleError:
    """For a reply from Gmail, Pub/Sub, the Directory or IAM."""
    reply = _decode(body)
    error = reply.error if isinstance(reply.error, _Error) else _Error(reply.message)
    reasons = {error.status, *(item.reason for item in error.errors + error.details)}
    text, said = error.message.lower(), _quote(status, error.message)
    if status == 407:
        return Transient(Problem.of("proxy_failed", said="answered 407"))
    if "dailyLimitExceeded" in reasons:
        return Throttled(Problem.of("daily_limit", said=said), now + 15 * MINUTE)
    if status == 429 or reasons & _RATE_REASONS or "rate limit exceeded" in text:
        until = _retry_time(error.message, retry_after, now)
        is_minute = not until and ("per user" in text or "userRateLimitExceeded" in reasons)
        return MinuteSpent(said) if is_minute else Throttled(said, until)
    if status >= 499 or status == 408 or not isinstance(reply.error, _Error):  # 499 is Google's own cancelling
        return Transient(said)
    if reasons & {"accessNotConfigured", "SERVICE_DISABLED"}:
        return SetupBroken(Problem.of("api_disabled", said=said))
    if "domainPolicy" in reasons:
        return SetupBroken(Problem.of("app_blocked", said=said))
    if reasons & {"insufficientPermissions", "ACCESS_TOKEN_SCOPE_INSUFFICIENT"} or "metadata scope" in text:
        if not is_gmail:
            return SetupBroken(Problem.of("wrong_cloud_scope", said=said))
        return AccessDenied(Problem.of("wrong_scope", said=said, scope=READ_SCOPE))
    if "delegation denied" in text:
        return AccessDenied(Problem.of("other_account", said=said))
    if "mail service not enabled" in text:
        return AccessDenied(Problem.of("no_gmail", said=said))
    if status == 401:
        return AccessDenied(Problem.of("token_refused", said=said))
    if status == 404:
        return NotFound(said, status)
    return Rejected(said, status, is_invalid=status == 413 or "INVALID_ARGUMENT" in reasons)


def _retry_time(message: str, retry_after: str, now: float) -> float | None:
    if named := re.search(r"Retry after (\d{4}-\S+Z)", message):
        with suppress(ValueError):
            return min(datetime.fromisoformat(named[1]).timestamp(), now + DAY)
    return now + min(int(retry_after), DAY) if re.fullmatch(r"[0-9]{1,9}", retry_after) else None


def classify_watch(error: Rejected, topic: str) -> GoogleError:
    said = str(error)
    text = said.lower()
    if "precondition check failed" in text:
        return error
    if "only one user push notification client" in text:
        return WatchConflict(Problem.of("watch_taken", said=said))
    if "invalid topicname" in text:
        return WatchRefused(Problem.of("topic_elsewhere", said=said, topic=topic))
    if isinstance(error, NotFound):
        return WatchRefused(Problem.of("no_topic", said=said, topic=topic))
    if "not authorized" in text:
        return WatchRefused(Problem.of("topic_closed", said=said, topic=topic, publisher=GMAIL_PUBLISHER))
    return WatchRefused(Problem.of("see_doctor", said=said))


def classify_token(status: int, body: bytes, remedy: Problem) -> GoogleError:
    """For a reply from the token endpoint. `remedy` says how this grant is given again."""
    reply = _decode(body)
    code = reply.error if isinstance(reply.error, str) else ""
    text, said = reply.error_description.lower(), _quote(status, f"{code}: {reply.error_description}".strip(": "))
    if status == 407:
        return classify(status, body, 0)
    if status == 429:
        return Throttled(said)
    if status >= 500 or code in ("", "internal_failure", "server_error", "temporarily_unavailable"):
        return Transient(said)
    if code == "deleted_client":
        return SetupBroken(Problem.of("client_deleted", said=said))
    if "short-lived token" in text:
        return SetupBroken(Problem.of("clock_wrong", said=said))
    if "jwt signature" in text:
        return SetupBroken(Problem.of("key_deleted", said=said))
    if "robot is disabled" in text or "no valid verifier" in text:
        return SetupBroken(Problem.of("service_account_off", said=said))
    if code == "admin_policy_enforced":
        return AccessDenied(Problem.of("blocked_by_their_admin", said=said))
    if any(words in text for words in ("account has been deleted", "invalid impersonation", "account restricted")):
        return AccessDenied(Problem.of("account_closed", said=said))
    if "invalid email" in text or "not a valid email" in text:
        return AccessDenied(Problem.of("no_such_user", said=said))
    return (AccessDenied if code == "invalid_grant" else SetupBroken)(Problem.of("grant_refused", remedy, said=said))
