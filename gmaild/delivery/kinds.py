"""Which sender serves each kind of destination."""

from gmaild.config import schema
from gmaild.delivery.archive import ArchiveSender
from gmaild.delivery.chat import ChatSender
from gmaild.delivery.publish import PublishSender
from gmaild.delivery.sender import Clients, Sender
from gmaild.delivery.webhook import WebhookSender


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
