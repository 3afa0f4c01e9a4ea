"""Each of Google's refusals leads to one kind of action."""

import json

import pytest

from gmaild.google import errors
from gmaild.google.errors import classify, classify_token
from gmaild.problems import Problem
from gmaild.simulator.replies import Refusal
from tests.support import shared

NOW = 1_700_000_000


def refusal(code, reason, message):
    return json.dumps(Refusal(code, reason, message, "ANY").body).encode()


@pytest.mark.parametrize(
    ("code", "reason", "message", "kind"),
    [
        (400, "failedPrecondition", "Precondition check failed.", "rejected"),
        (400, "failedPrecondition", "Mail service not enabled", "access_denied"),
        (400, "invalidArgument", "Invalid id value", "rejected"),
        (401, "authError", "Invalid Credentials", "access_denied"),
        (403, "rateLimitExceeded", "Rate Limit Exceeded", "throttled"),
        (403, "userRateLimitExceeded", "User Rate Limit Exceeded", "throttled"),
        (403, "dailyLimitExceeded", "Daily Limit Exceeded", "throttled"),
        (403, "domainPolicy", "The domain administrators have disabled Gmail apps.", "setup_broken"),
        (403, "insufficientPermissions", "Insufficient Permission", "access_denied"),
        (403, "forbidden", "Delegation denied for a@b.c", "access_denied"),
        (403, "forbidden", "Metadata scope doesn't allow format FULL", "access_denied"),
        (403, "accessNotConfigured", "Gmail API has not been used in project 1", "setup_broken"),
        (404, "notFound", "Requested entity was not found.", "not_found"),
        (429, "rateLimitExceeded", "Too many concurrent requests for user.", "throttled"),
        (503, "backendError", "Backend Error", "transient"),
    ],
)
def test_gmails_errors(code, reason, message, kind):
    assert classify(code, refusal(code, reason, message), NOW).kind == kind


@pytest.mark.parametrize(
    ("error", "description", "kind"),
    [
        ("invalid_grant", "Token has been expired or revoked.", "access_denied"),
        ("invalid_grant", "Invalid email or User ID", "access_denied"),
        ("invalid_grant", "Invalid JWT Signature.", "setup_broken"),
        ("invalid_grant", "Invalid JWT: Token must be a short-lived token", "setup_broken"),
        ("unauthorized_client", "Unauthorized client or scope in request.", "setup_broken"),
        ("temporarily_unavailable", "", "transient"),
    ],
)
def test_the_token_endpoints_errors(error, description, kind):
    assert classify_token(400, json.dumps({"error": error, "error_description": description}).encode(), "").kind == kind


@pytest.mark.parametrize("code", [403, 429])
def test_the_end_of_a_ban_is_read_from_the_text_or_the_header(code):
    text = "User-rate limit exceeded.  Retry after 2023-11-14T22:28:20.000Z (Mail sending)"
    assert classify(code, refusal(code, "rateLimitExceeded", text), NOW).until == NOW + 900
    assert classify(code, refusal(code, "rateLimitExceeded", "Slow down"), NOW, "30").until == NOW + 30


def test_replies_that_google_really_sent():
    files = sorted(shared("google/recorded").glob("error-*"))
    kinds = [classify(int(file.name[6:9]), file.read_bytes(), NOW).kind for file in files]
    assert kinds == ["rejected", "throttled", "rejected", "not_found", "transient", "throttled", "transient"]


def test_pubsubs_cancelling_is_transient_and_its_scope_refusal_names_the_vm():
    assert (
        classify(499, refusal(499, "cancelled", "The operation was cancelled."), NOW, is_gmail=False).kind
        == "transient"
    )
    refused = classify(403, refusal(403, "insufficientPermissions", "Insufficient scopes."), NOW, is_gmail=False)
    assert (refused.kind, "cloud-platform" in str(refused)) == ("setup_broken", True)


@pytest.mark.parametrize(
    ("code", "description", "cause", "is_everyones"),
    [
        ("invalid_grant", "The account has been deleted", "account_closed", False),
        ("invalid_request", "Invalid impersonation prn email address.", "account_closed", False),
        ("access_not_configured", "Account restricted", "account_closed", False),
        ("admin_policy_enforced", "Access blocked", "blocked_by_their_admin", False),
        ("invalid_grant", "Robot is disabled.", "service_account_off", True),
        ("invalid_grant", "No valid verifier found for issuer", "service_account_off", True),
    ],
)
def test_a_token_error_is_put_down_to_one_user_or_to_the_service_account(code, description, cause, is_everyones):
    body = json.dumps({"error": code, "error_description": description}).encode()
    error = errors.classify_token(400, body, Problem.of("check_client"))
    assert error.problem.code == cause
    assert isinstance(error, errors.SetupBroken) == is_everyones
