"""Pull, acknowledge and publish, through gcloud-aio-pubsub."""

from collections.abc import Awaitable
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import aiohttp
from gcloud.aio.pubsub import PublisherClient, PubsubMessage, SubscriberClient, subscriber_message

from gmaild.google.errors import Transient, classify
from gmaild.google.http import TokenSource
from gmaild.net.outgoing import explain
from gmaild.runtime.clock import Clock

PULL_DEADLINE = 60
CONNECT_DEADLINE = 10
PUBLISH_DEADLINE = 30
T = TypeVar("T")

# Version 7 cannot read a publishTime with nine digits, and drops the whole batch.
subscriber_message.parse_publish_time = datetime.fromisoformat  # type: ignore[assignment]


class Pulled(NamedTuple):
    ack_id: str
    data: bytes


class Undecodable(Transient):
    """One message of a batch could not be parsed, and the library dropped them all."""


class PubSub:
    def __init__(self, clock: Clock, session: aiohttp.ClientSession, root: str, token: TokenSource) -> None:
        self._clock = clock
        self._root = root
        self._token = token
        # Without api_is_dev=False, naming a root turns off both the token and TLS checks.
        settings: dict[str, Any] = {
            "api_root": f"{root}/v1",
            "api_is_dev": False,
            "token": token,
            "session": session,
        }
        self._subscriber = SubscriberClient(**settings)
        self._publisher = PublisherClient(**settings)

    async def pull(self, subscription: str, limit: int) -> list[Pulled]:
        messages = await self._classified(self._pull(subscription, limit))
        return [Pulled(message.ack_id, message.data or b"") for message in messages]

    async def _pull(self, subscription: str, limit: int) -> list[Any]:
        timeout: Any = aiohttp.ClientTimeout(total=PULL_DEADLINE, connect=CONNECT_DEADLINE)
        await self._token.get()  # first, so that a token that cannot be had is not taken for an idle pull
        try:
            return await self._subscriber.pull(subscription, limit, timeout=timeout)
        except aiohttp.ConnectionTimeoutError:
            raise
        except TimeoutError:
            return []  # idle or hung: either way, pull again
        except aiohttp.ClientResponseError as error:
            if error.status == 504 and not isinstance(error, aiohttp.ClientHttpProxyError):  # how an idle pull may end
                return []
            raise

    async def acknowledge(self, subscription: str, ack_ids: list[str]) -> None:
        await self._classified(self._subscriber.acknowledge(subscription, ack_ids))

    async def publish(self, topic: str, data: bytes, ordering_key: str, attributes: dict[str, str]) -> None:
        message = PubsubMessage(data, ordering_key, **attributes)
        await self._classified(self._publisher.publish(topic, [message], timeout=PUBLISH_DEADLINE))

    async def _classified(self, call: Awaitable[T]) -> T:
        try:
            return await call
        except aiohttp.ClientHttpProxyError as error:
            raise Transient(explain(error, self._root)) from None
        except aiohttp.ClientResponseError as error:
            body = error.message.partition(": ")[2].encode()  # the library puts the reason and the body here
            if error.status == 401:
                self._token.forget(error.request_info.headers["Authorization"].removeprefix("Bearer "))
                raise Transient("Pub/Sub refused the access token") from None
            raise classify(error.status, body, self._clock.now(), is_gmail=False) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Transient(explain(error, self._root)) from None
        except (KeyError, ValueError, TypeError, AttributeError):
            raise Undecodable("Pub/Sub sent a reply that could not be parsed") from None
