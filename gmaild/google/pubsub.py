"""Pull, acknowledge and publish, through gcloud-aio-pubsub."""

from collections.abc import Awaitable
from typing import Any, NamedTuple, TypeVar

import aiohttp
from gcloud.aio.pubsub import PublisherClient, PubsubMessage, SubscriberClient

from gmaild.google.errors import Transient, classify
from gmaild.google.http import Http, TokenSource, unreachable

PULL_DEADLINE = 60
T = TypeVar("T")


class Pulled(NamedTuple):
    ack_id: str
    data: bytes


class Undecodable(Transient):
    """One message of a batch could not be parsed, and the library dropped them all."""


class PubSub:
    def __init__(self, http: Http, root: str, token: TokenSource) -> None:
        self._http = http
        self._root = root
        self._token = token
        # Without api_is_dev=False, naming a root turns off both the token and TLS checks.
        settings: dict[str, Any] = {
            "api_root": f"{root}/v1",
            "api_is_dev": False,
            "token": token,
            "session": http.session,
        }
        self._subscriber = SubscriberClient(**settings)
        self._publisher = PublisherClient(**settings)

    async def pull(self, subscription: str, limit: int) -> list[Pulled]:
        messages = await self._classified(self._pull(subscription, limit))
        return [Pulled(message.ack_id, message.data or b"") for message in messages]

    async def _pull(self, subscription: str, limit: int) -> list[Any]:
        try:
            return await self._subscriber.pull(subscription, limit, timeout=PULL_DEADLINE)
        except TimeoutError:
            return []  # idle or hung: either way, pull again
        except aiohttp.ClientResponseError as error:
            if error.status == 504:  # how an idle pull may end
                return []
            raise

    async def acknowledge(self, subscription: str, ack_ids: list[str]) -> None:
        await self._classified(self._subscriber.acknowledge(subscription, ack_ids))

    async def publish(self, topic: str, data: bytes, ordering_key: str, attributes: dict[str, str]) -> None:
        await self._classified(self._publisher.publish(topic, [PubsubMessage(data, ordering_key, **attributes)]))

    async def _classified(self, call: Awaitable[T]) -> T:
        try:
            return await call
        except aiohttp.ClientResponseError as error:
            body = error.message.partition(": ")[2].encode()  # the library puts the reason and the body here
            if error.status == 401:
                self._token.forget(error.request_info.headers["Authorization"].removeprefix("Bearer "))
                raise Transient("Pub/Sub refused the access token") from None
            raise classify(error.status, body, self._http.clock.now()) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise unreachable(self._root, error) from None
        except (KeyError, ValueError, TypeError, AttributeError):
            raise Undecodable("Pub/Sub sent a reply that could not be parsed") from None
