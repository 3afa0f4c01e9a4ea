"""An event as a message for Slack's incoming webhooks. Mail stays text: it can neither mention nor link."""

import html
from typing import Any

import msgspec

MAX_BLOCK_CHARACTERS = 2900  # Slack refuses a block of over 3,000


def render(event: dict[str, Any]) -> bytes:
    data, message = event["data"], event["data"].get("message", {})
    sender = message.get("from") or {}
    title = message.get("subject") or ("(no subject)" if "subject" in message else event["type"])
    lines = [
        f"From: {sender['name']} <{sender['address']}>".replace(":  ", ": ") if sender else "",
        "Attached: " + ", ".join(item["filename"] for item in message["attachments"])
        if message.get("attachments")
        else "",
        data.get("error") or message.get("text") or message.get("snippet") or "",
    ]
    detail = "\n".join(filter(None, lines))
    blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(title, 150)}]
    if detail:
        blocks.append({"type": "section", "text": _plain(detail, MAX_BLOCK_CHARACTERS)})
    blocks.append(
        {"type": "context", "elements": [_plain(f"{data['mailbox']} · {event['type']}", MAX_BLOCK_CHARACTERS)]}
    )
    preview = _escape(f"{data['mailbox']}: {title}", MAX_BLOCK_CHARACTERS)
    quiet = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return msgspec.json.encode({"text": preview, "blocks": blocks} | quiet)


def _plain(text: str, limit: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escape(text, limit), "emoji": False}


def _escape(text: str, limit: int) -> str:
    escaped = html.escape(text[: limit + 1], quote=False)
    return escaped if len(escaped) <= limit else escaped[: limit - 1] + "…"
