"""The kinds of destination. A new kind is one file here, and one entry in KINDS."""

from gmaild.config import schema
from gmaild.delivery.kinds import archive, database, publish, webhook

KINDS = (webhook.Webhook, publish.Publish, archive.Archive, database.Postgres)

FULL_CONFIG = schema.with_kinds(*KINDS)
