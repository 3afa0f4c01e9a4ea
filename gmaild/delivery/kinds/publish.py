"""[[publish]]: sends an event to a Pub/Sub topic, with its mailbox as the ordering key."""

from typing import ClassVar

from gmaild.config import Config
from gmaild.config.values import Topic
from gmaild.delivery.json_sender import EventDestination, JsonSender
from gmaild.delivery.sender import Clients, Envelope, Outcome, Sender
from gmaild.delivery.spool import Spool
from gmaild.google.errors import GoogleError, Rejected, Throttled
from gmaild.problems import Problem

MOST_BYTES = 7 << 20  # a request may have 10 MB, and carries the event as base64


class Publish(EventDestination, kw_only=True):
    kind: ClassVar[str] = "publish"
    topic: Topic

    @property
    def target(self) -> str:
        return self.topic

    def check_against(self, config: Config) -> None:
        super().check_against(config)
        if not config.google.has_service_account:
            raise ValueError(
                "google.service_account_file is missing: [[publish]] needs it, or google.keyless_service_account on a "
                "Google VM"
            )
        if self.topic == config.google.topic:
            raise ValueError("publish.topic is the topic that Gmail notifies: give events a topic of their own")

    def sender(self, clients: Clients) -> Sender:
        return PublishSender(clients, self)


class PublishSender(JsonSender):
    def __init__(self, clients: Clients, table: Publish) -> None:
        super().__init__(clients, table, MOST_BYTES, MOST_BYTES)
        self._pubsub = clients.pubsub
        self._topic = table.topic

    async def _transmit(self, envelope: Envelope, body: Spool) -> Outcome:
        about = (
            {"mailbox": envelope.data.mailbox}
            if envelope.data.mailbox
            else {"destination": envelope.data.destination or ""}
        )
        try:
            await self._pubsub.publish(
                self._topic,
                await body.piece(0),
                next(iter(about.values())),
                about | {"type": envelope.type, "id": envelope.id},
            )
        except Rejected as error:
            problem = Problem.of("publish_refused", error.problem, topic=self._topic)
            return Outcome(problem, error.status, blames_event=error.is_invalid)
        except GoogleError as error:
            return Outcome(Problem.of("publish_failed", error.problem), slows_down=isinstance(error, Throttled))
        return Outcome(status=200)
