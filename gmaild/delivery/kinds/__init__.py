"""Which sender serves each kind of destination."""

from gmaild.config import schema
from gmaild.delivery.kinds.archive import ArchiveSender
from gmaild.delivery.kinds.chat import ChatSender
from gmaild.delivery.kinds.publish import PublishSender
from gmaild.delivery.kinds.webhook import WebhookSender
from gmaild.delivery.sender import Clients, Sender


def sender_for(clients: Clients, table: schema.Destination) -> Sender:
    match table:
        case schema.Webhook(format="json"):
            return WebhookSender(clients, table)
        case schema.Webhook():
            return ChatSender(clients, table)
        case schema.Publish():
            return PublishSender(clients, table)
        case schema.Archive():
            return ArchiveSender(clients, table)
    raise TypeError(type(table))
