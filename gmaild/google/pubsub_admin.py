"""Topics, subscriptions and their IAM policies, by REST: gcloud-aio-pubsub has no IAM calls."""

from typing import Any
from urllib.parse import quote

from gmaild.google.errors import NotFound
from gmaild.google.http import Http, TokenSource

Json = dict[str, Any]
POLICY_VERSION = 3  # the one that shows conditions; writing back a lower one would drop them


class PubSubAdmin:
    def __init__(self, http: Http, root: str, token: TokenSource) -> None:
        self._http = http
        self._root = root
        self._token = token

    async def get(self, name: str) -> Json | None:
        try:
            return await self._call("GET", name)
        except NotFound:
            return None

    async def create(self, name: str, settings: Json) -> None:
        await self._call("PUT", name, body=settings)

    async def delete(self, name: str) -> None:
        await self._call("DELETE", name)

    async def update_subscription(self, name: str, settings: Json) -> None:
        await self._call("PATCH", name, body={"subscription": settings, "updateMask": ",".join(settings)})

    async def policy(self, name: str) -> Json:
        return await self._call("GET", name, f":getIamPolicy?options.requestedPolicyVersion={POLICY_VERSION}")

    async def replace_policy(self, name: str, policy: Json) -> None:
        await self._call("POST", name, ":setIamPolicy", {"policy": policy | {"version": POLICY_VERSION}})

    async def _call(self, method: str, name: str, verb: str = "", body: Json | None = None) -> Json:
        url = f"{self._root}/v1/{quote(name, safe='/:')}{verb}"
        return (await self._http.call(self._token, method, url, body)).decode(Json)
