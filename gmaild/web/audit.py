"""Endpoints for the log of who read or changed what."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from gmaild.runtime.clock import to_datetime
from gmaild.runtime.terminal import counted
from gmaild.store.admin import audit
from gmaild.web.destinations import catch_up
from gmaild.web.routing import Call, Endpoints, Limit, Parameters, Seq

routes = Endpoints()


class AuditEntry(Struct):
    """`changed` names the settings that a change touched."""

    id: int
    at: datetime
    key: str
    action: str
    target: str
    changed: list[str]


class AuditLog(Struct):
    """Newest first."""

    entries: list[AuditEntry]


class AuditParameters(Parameters):
    key: str | None = None
    mailbox: str | None = None
    message: Annotated[str, Meta(description="Gmail's id of a message.")] | None = None
    destination: str | None = None
    action: Annotated[str, Meta(description='Such as "message.read", or "destination" for all of those.')] | None = None
    before: Annotated[Seq, Meta(description="The `id` of an earlier entry, for those older than it.")] | None = None
    limit: Limit = 100


class ExportParameters(Parameters):
    count: Seq
    mailbox: list[str] = []


@routes.add("GET", "/v1/audit", "main token")
async def list_audit_entries(call: Call, asked: AuditParameters) -> AuditLog:
    """Who read, searched or changed what."""
    await catch_up(call.services)
    wanted = audit.Filter(
        asked.key, asked.mailbox and asked.mailbox.lower(), asked.message, asked.destination, asked.action
    )
    rows = await call.services.readers.read(audit.newest, wanted, asked.before, asked.limit)
    return AuditLog(
        [AuditEntry(row.id, to_datetime(row.at), row.key, row.action, row.target, row.changed) for row in rows]
    )


@routes.add("POST", "/v1/audit/exports", "main token")
async def record_export(call: Call, asked: ExportParameters) -> AuditLog:
    """`gmaild export` reads the database itself, and says so here."""
    for address in [call.mailbox(address).address for address in asked.mailbox] or [""]:
        call.audit(
            "export",
            f"{counted(asked.count, 'message')} of {address or 'every mailbox'}",
            address,
            () if address else None,
        )
    return await list_audit_entries(call, AuditParameters(limit=len(asked.mailbox) or 1))
