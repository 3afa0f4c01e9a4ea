"""Publishes an event to a Pub/Sub topic, with its mailbox as the ordering key."""

from gmaild.delivery.sender import Outgoing, Undelivered
from gmaild.google.errors import GoogleError, Rejected
from gmaild.google.pubsub import PubSub


class PublishSender:
    def __init__(self, pubsub: PubSub, topic: str) -> None:
        self._pubsub = pubsub
        self._topic = topic

    async def send(self, outgoing: Outgoing) -> None:
        mailbox = outgoing.event["data"]["mailbox"]
        attributes = {"mailbox": mailbox, "type": outgoing.event["type"], "id": outgoing.event["id"]}
        try:
            await self._pubsub.publish(self._topic, outgoing.body, mailbox, attributes)
        except Rejected as error:
            remedy = f"Check that {self._topic} exists, and that gmaild has roles/pubsub.publisher on it."
            raise Undelivered(f"{error}. {remedy}", blames_event=error.status in (400, 413)) from None
        except GoogleError as error:
            raise Undelivered(str(error)) from None
