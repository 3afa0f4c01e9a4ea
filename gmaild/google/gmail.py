"""The Gmail methods that gmaild uses, for one mailbox. Every call is charged to the quota first."""

from typing import Any
from urllib.parse import quote, urlencode

from gmaild.google.errors import MinuteSpent, Rejected, classify_watch
from gmaild.google.http import Http, Reply, SizeCheck, TokenSource
from gmaild.google.quota import Quota
from gmaild.google.resources import Format, HistoryPage, LabelList, MessagePage, Profile, WatchReply
from gmaild.priority import Priority
from gmaild.runtime import metrics

PAGE_SIZE = 500


class Gmail:
    def __init__(self, http: Http, root: str, address: str, token: TokenSource, quota: Quota) -> None:
        self._http = http
        self._address = address
        self._base = f"{root}/gmail/v1/users/{quote(address)}/"  # never "me": Google then refuses a wrong token
        self._token = token
        self._quota = quota

    def seconds_to_fetch(self, count: int, form: Format, priority: Priority, sharers: int = 1) -> float:
        costs = self._quota.limits.costs
        units = count * (costs.get_raw if form == "raw" else costs.get_metadata)
        return self._quota.seconds_to_spend(self._address, units, priority, sharers)

    async def watch(self, topic: str, label_ids: list[str]) -> WatchReply:
        narrowed = {"labelIds": label_ids, "labelFilterBehavior": "include"} if label_ids else {}
        try:
            return (await self._call("watch", "POST", "watch", {"topicName": topic} | narrowed)).decode(WatchReply)
        except Rejected as error:
            raise classify_watch(error, topic) from None

    async def stop(self) -> None:
        await self._call("stop", "POST", "stop")

    async def profile(self) -> Profile:
        return (await self._call("profile", "GET", "profile")).decode(Profile)

    async def labels(self) -> dict[str, str]:
        reply = await self._call("labels", "GET", "labels")
        return {label.id: label.name for label in reply.decode(LabelList).labels}

    async def history(self, start: int, page_token: str | None) -> HistoryPage:
        # No label filter: it would hide departures and deletions.
        path = _path("history", startHistoryId=start, maxResults=PAGE_SIZE, pageToken=page_token)
        return (await self._call("history", "GET", path)).decode(HistoryPage)

    async def list_messages(
        self, label: str | None, after: int, spam_and_trash: bool, page_token: str | None, priority: Priority
    ) -> MessagePage:
        path = _path(
            "messages",
            labelIds=label,
            q=f"after:{after}" if after > 0 else None,
            includeSpamTrash="true" if spam_and_trash else None,
            maxResults=PAGE_SIZE,
            pageToken=page_token,
        )
        return (await self._call("list", "GET", path, priority=priority)).decode(MessagePage)

    async def get(
        self, message_id: str, form: Format, priority: Priority, check_size: SizeCheck | None = None
    ) -> Reply:
        """A Snapshot, not yet decoded: the caller chooses when there is memory for it."""
        path = f"messages/{quote(message_id, safe='')}?format={form}"
        name = "get_raw" if form == "raw" else "get_metadata"
        reply = await self._call(name, "GET", path, priority=priority, check_size=check_size)
        self._quota.count_download(self._address, reply.size)
        return reply

    async def _call(
        self,
        name: str,
        method: str,
        path: str,
        json: Any = None,
        priority: Priority = Priority.LIVE,
        check_size: SizeCheck | None = None,
    ) -> Reply:
        await self._token.get()  # first, so that the units are counted when they are spent
        units = getattr(self._quota.limits.costs, name)
        self._quota.spend(self._address, units, priority)
        metrics.gmail_calls.labels(name).inc()
        metrics.gmail_units.inc(units)
        try:
            return await self._http.call(self._token, method, self._base + path, json, check_size)
        except MinuteSpent:
            self._quota.count_refusal(self._address, units)
            raise


def _path(resource: str, **query: str | int | None) -> str:
    return f"{resource}?{urlencode({name: value for name, value in query.items() if value is not None})}"
