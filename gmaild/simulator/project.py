"""The Google Cloud project and the Workspace that every simulated service shares."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from gmaild.simulator.mailbox import Mailbox
from gmaild.simulator.replies import Refusal

PROJECT = "acme"
PROJECT_NUMBER = 123456789012
SERVICE_ACCOUNT = "gmaild@acme.iam.gserviceaccount.com"
OWNER = "owner@acme.com"
GMAIL_PUBLISHER = "gmail-api-push@system.gserviceaccount.com"
SCOPES = "https://www.googleapis.com/auth/"
FULL_ACCESS = "https://mail.google.com/"


class Bearer(NamedTuple):
    subject: str
    scopes: frozenset[str]  # without their prefix
    expires_at: float


@dataclass
class Project:
    now: Callable[[], float]
    mailboxes: dict[str, Mailbox] = field(default_factory=dict)  # a renamed one is here under both addresses
    tokens: dict[str, Bearer] = field(default_factory=dict)
    disabled_apis: set[str] = field(default_factory=set)

    def authorise(self, authorization: str, api: str, *scopes: str) -> Bearer:
        bearer = self.tokens.get(authorization.removeprefix("Bearer "))
        box = bearer and self.mailboxes.get(bearer.subject)
        if bearer is None or bearer.expires_at <= self.now() or (box and (box.is_revoked or box.is_suspended)):
            raise Refusal(401, "authError", "Invalid Credentials")
        if api in self.disabled_apis:
            text = f"{api} API has not been used in project {PROJECT_NUMBER} before or it is disabled."
            raise Refusal(403, "accessNotConfigured", text)
        if bearer.scopes.isdisjoint(scopes):
            raise Refusal(403, "insufficientPermissions", "Request had insufficient authentication scopes.")
        return bearer
