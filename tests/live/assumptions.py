"""One check for each row of "What is assumed of Google", in docs/live-test.md, under that row's name."""

import base64
from typing import Literal, NamedTuple

from gmaild.google.errors import NotFound, Rejected
from gmaild.mail.parse import parse
from gmaild.sync.scans.listing import means_no_such_label

RECEIVED_MAIL_LOOKED_AT = 20
FORGED = "mx.google.com; dkim=pass header.i=@gmaild.example; dmarc=pass header.from=gmaild.example"


class Result(NamedTuple):
    """`note` goes in the report, so it never holds an address, an id or Google's own words."""

    verdict: Literal["confirmed", "refuted", "not tried"]
    note: str = ""
    seconds: float | None = None


def confirmed_if(holds, otherwise):
    return Result("confirmed") if holds else Result("refuted", otherwise)


def confirmed_after(seconds, otherwise):
    return Result("refuted", otherwise) if seconds is None else Result("confirmed", seconds=round(seconds, 3))


async def listing(account):
    message, _ = await account.insert()
    received = int((await account.call("messages.get", f"messages/{message}?format=minimal"))["internalDate"]) // 1000

    async def is_listed():
        reply = await account.call("messages.list", f"messages?labelIds=INBOX&q=after:{received - 1}")
        return message in (stub["id"] for stub in reply.get("messages", ()))

    return confirmed_after(await account.seconds_until(is_listed), "new mail was not listed")


async def verdict(account):
    """It reads the headers of mail that the account has received, since the test cannot send any from outside."""
    reply, looked_at = await account.call("messages.list", f"messages?maxResults={RECEIVED_MAIL_LOOKED_AT}"), 0
    for stub in reply.get("messages", ()):
        message = await account.call("messages.get", f"messages/{stub['id']}?format=metadata")
        headers = [(one["name"].lower(), one["value"]) for one in message["payload"].get("headers", ())]
        if "SENT" in message.get("labelIds", ()) or not any("by mx.google.com" in value for _, value in headers):
            continue
        looked_at += 1
        if not parse("".join(f"{name}: {value}\n" for name, value in headers).encode()).summary.authentication:
            return Result("refuted", "a message came by SMTP, and its topmost verdict is not Gmail's")
    if not looked_at:
        return Result("not tried", "no recent message came by SMTP: send the account one from elsewhere")
    return Result("confirmed", f"on {looked_at} messages")


async def inserted(account):
    message, _ = await account.insert(Authentication_Results=FORGED)
    raw = (await account.call("messages.get", f"messages/{message}?format=raw"))["raw"]
    proof = parse(base64.urlsafe_b64decode(raw + "==")).summary.authentication
    return confirmed_if(not (proof and proof.verified), "a forged verdict on inserted mail was believed")


async def discarding(account):
    slowest = 0
    for label in ("TRASH", "SPAM"):
        (message, _), start = await account.insert(), await account.head()
        if label == "TRASH":
            await account.call("messages.trash", f"messages/{message}/trash", "POST")
        else:
            await account.add_label(message, label)

        async def is_recorded(message=message, start=start, label=label):
            records = await account.records_of(message, start)
            return any(label in item["labelIds"] for one in records for item in one.get("labelsAdded", ()))

        if (seconds := await account.seconds_until(is_recorded)) is None:
            return Result("refuted", f"history has no record of the label {label}")
        slowest = max(slowest, seconds)
    return confirmed_after(slowest, "")


async def minimal(account):
    message, _ = await account.insert()
    reply = await account.call("messages.get", f"messages/{message}?format=minimal")
    return confirmed_if("historyId" in reply, "the reply has no historyId")


async def deleted_label(account):
    label = await account.create_label()
    await account.delete(f"labels/{label}")
    try:
        reply = await account.call("messages.list", f"messages?labelIds={label}")
    except Rejected as error:
        return confirmed_if(means_no_such_label(error), f"Gmail answered {error.status}, in words that are not known")
    return confirmed_if(not reply.get("messages"), "Gmail listed messages under it")


async def expired_cursor(account):
    try:
        await account.call("history.list", "history?startHistoryId=1&maxResults=1")
    except Rejected as error:
        return confirmed_if(isinstance(error, NotFound), f"Gmail answered {error.status}")
    return Result("refuted", "Gmail answered 200. That is right only for an account under about a week old")


def not_tried(why):
    async def check(account):
        return Result("not tried", why)

    return check


CHECKS = {
    "listing": listing,
    "verdict": verdict,
    "inserted": inserted,
    "discarding": discarding,
    "minimal": minimal,
    "deleted-label": deleted_label,
    "expired-cursor": expired_cursor,
    "minute-limit": not_tried("it would take spending the mailbox's whole quota"),
    "delegated-quota": not_tried("it would take spending the quota of several users"),
    "daily-limit": not_tried("it would take spending the project's whole day"),
    "rename": not_tried("it would take renaming the user"),
}
